"""Code in a sandbox calls models on its team's budget, and holds no key."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import e2b
import openai
import pytest

from harness import wait_until
from harness.providers import Reply

ADDRESS = "198.18.255.254"
URL = f"http://{ADDRESS}/v1"


@pytest.fixture
def create(gateway, team, cleanup):
    def make(models, network="none", **options):
        metadata = {"areia.network": network} | ({"areia.models": models} if models else {})
        created = e2b.Sandbox.create(metadata=metadata, api_key=team.key, **options)
        cleanup.callback(created.kill)
        return created

    cleanup.enter_context(gateway.activated())
    return make


def curl(path, body=None):
    data = f"--data {shlex.quote(json.dumps(body))}" if body else ""
    return f"curl -sSN {URL}{path} {data}"


def question(model, content="Hi", **options):
    return {"model": model, "messages": [{"role": "user", "content": content}], **options}


def call(sandbox, path, body=None):
    return json.loads(sandbox.commands.run(curl(path, body)).stdout)


@pytest.mark.parametrize("network", ["none", "packages", "open"])
def test_a_grant_works_under_every_preset(team, offer, create, network):
    provider, sandbox = offer("anthropic"), create("*", network)
    reply = call(sandbox, "/chat/completions", question(provider.model))
    assert reply["choices"][0]["message"]["content"] == "Hello."

    (row,) = team.get("/areia/v1/credits/usage", by="model,key")["rows"]
    assert (row["model"], row["key"], row["cost"]) == (provider.model, team.key_id, 0.02)
    variables = sandbox.commands.run("env").stdout
    assert f"OPENAI_BASE_URL={URL}\n" in variables
    assert provider.key not in variables and team.key not in variables


def test_openais_client_needs_no_settings(offer, create):
    """The host's copy of the client, in the sandbox's network and with its variables."""
    provider, sandbox = offer(), create("*")
    sandbox.commands.run(f"exec -a {sandbox.sandbox_id} sleep 600", background=True)
    find = ["pgrep", "--full", f"^{sandbox.sandbox_id}"]
    pid = int(wait_until(lambda: subprocess.run(find, capture_output=True).stdout))
    variables = Path(f"/proc/{pid}/environ").read_text().split("\0")

    code = f"""import openai
for chunk in openai.OpenAI().chat.completions.create(**{question(provider.model, stream=True)}):
    print(chunk.choices[0].delta.content or "", end="")"""
    command = ["nsenter", f"--net=/proc/{pid}/ns/net", "env", "-i"]
    command += [*(v for v in variables if v.startswith("OPENAI_")), sys.executable, "-c", code]
    assert subprocess.check_output(command, text=True) == "Hello."


def test_only_what_was_granted(offer, create):
    allowed, other = offer(), offer()
    granted, plain = create(f"{allowed.model}, auto"), create(None)

    def refusal(sandbox, path, body=None):
        return call(sandbox, path, body).get("error", {}).get("message", "")

    path = "/chat/completions"
    assert refusal(granted, path, question(allowed.model)) == ""
    assert "may not call models" in refusal(plain, path, question(allowed.model))
    assert "OPENAI" not in plain.commands.run("env").stdout
    assert "only these models" in refusal(granted, path, question(other.model))
    assert [model["id"] for model in call(granted, "/models")["data"]] == ["auto", allowed.model]
    assert "has only POST" in refusal(granted, "/../sandboxes")
    assert (len(allowed.requests), other.requests) == (1, [])

    with pytest.raises(e2b.SandboxException, match="for all models"):
        create("false")


def test_a_link_to_an_image_is_no_way_out(team, offer, create):
    provider = offer()
    linked = [{"type": "image_url", "image_url": {"url": "https://pictures.invalid/data.png"}}]
    reply = call(create("*"), "/chat/completions", question(provider.model, linked))
    assert "data: URL" in reply["error"]["message"]
    assert provider.requests == []
    assert team.ask(provider.model, linked).choices, "with a key, it may"


def test_the_cap_of_the_key_that_made_the_sandbox_holds(team, offer, create):
    provider, sandbox = offer(), create("*")
    assert "choices" in call(sandbox, "/chat/completions", question(provider.model))
    team.credits("cap", "0.05", "--key", team.key_id)

    reply = call(sandbox, "/chat/completions", question(provider.model))
    assert reply["error"]["code"] == "insufficient_quota"
    with pytest.raises(openai.APIStatusError, match="402"):
        team.ask(provider.model)


def test_the_end_of_the_sandbox_ends_its_calls(offer, create):
    provider, sandbox = offer(), create("*")
    provider.script(Reply("Slowly", hang=True))
    command = curl("/chat/completions", question(provider.model, stream=True))
    sandbox.commands.run(command, background=True)
    wait_until(lambda: provider.hanging, "the call to arrive")
    sandbox.kill()
    wait_until(lambda: not provider.hanging, "the call to be dropped")


def test_one_sandbox_cannot_take_all_connections(create):
    greedy, modest = create("*"), create("*")
    code = f"""import http.client, collections
links = [http.client.HTTPConnection("{ADDRESS}") for _ in range(130)]
statuses = [c.request("GET", "/v1/models") or c.getresponse().status for c in links]
print(dict(collections.Counter(statuses)))
input()"""
    holding = greedy.commands.run(f"python3 -uc {shlex.quote(code)}", background=True, stdin=True)
    assert next(iter(holding))[0].strip() == "{200: 128, 429: 2}"
    assert call(modest, "/models") == {"object": "list", "data": []}
