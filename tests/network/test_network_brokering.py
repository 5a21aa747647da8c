"""Header rules and host-bound secrets: code can use a key, and cannot read it."""

import base64
import json
import secrets

import pytest
from lab import OTHER, only

PYTHON = """import os, urllib.request as r
r.urlopen(r.Request("https://good.test", None, {"Authorization": "Bearer " + os.getenv("API_KEY")}))
"""
NODE = 'fetch("https://good.test", {headers: {authorization: "Bearer " + process.env.API_KEY}})'
BEARER = '-H "Authorization: Bearer $API_KEY"'


def rules(domain, **headers):
    return {domain: [{"transform": {"headers": headers}}]}


@pytest.fixture
def key(server):
    """The value of the secret API_KEY, which is bound to good.test and uncertified.test."""
    value = f"sk-{secrets.token_hex(12)}"
    hosts = "--host", "good.test", "--host", "uncertified.test"
    server.cli("secret", "set", "API_KEY", *hosts, input=value)
    yield value
    server.cli("secret", "rm", "API_KEY", check=False)


@pytest.fixture
def holder(make_client, key):
    return make_client(metadata={"areia.secrets": "API_KEY"})


def test_rules_set_headers_on_their_hosts_alone(make_client):
    both = rules("*.good.test", A="wide", B="wide") | rules("API.good.test", A="exact")
    client = make_client(network={"rules": both})

    headers = client.get("-H 'a: mine' -H 'Connection: a' https://api.good.test/", "")["headers"]
    assert (headers["a"], headers.get("b")) == ("exact", None)
    assert client.get("https://www.good.test/", trust="")["headers"]["a"] == "wide"
    assert "a" not in client.get("http://api.good.test/")["headers"]
    # The lab's own certificate comes through, so this was not intercepted.
    assert "a" not in client.get("https://good.test/")["headers"]
    assert client.get("https://good.test/", trust="") is None


def test_a_rule_grants_no_access(make_client, lab):
    client = make_client(network={**only(OTHER), "rules": rules("good.test", A="x")})
    assert client.get(f"--resolve good.test:443:{OTHER} https://good.test/", "-k") is None
    assert lab.requests == lab.lookups == []


def test_a_rule_added_later_is_trusted_and_can_hold_a_secret(make_client, lab, key):
    client = make_client()
    added = rules("good.test", Authorization="Bearer ${e2b.secrets.API_KEY}")
    assert client.update(rules=added).status_code == 204

    assert key not in json.dumps(client.get("https://good.test/", trust=""))
    assert lab.requests[-1]["headers"]["authorization"] == f"Bearer {key}"
    assert client.server.request("GET", client.path).json()["network"]["rules"] == added


@pytest.mark.parametrize(
    "command",
    [
        f"curl -sf {BEARER} https://good.test/",
        f"python3 -c '{PYTHON}'",
        f"node -e '{NODE}'",
        'git -c http.extraHeader="Authorization: Bearer $API_KEY" ls-remote https://good.test/r; :',
    ],
    ids=["curl", "python", "node", "git"],
)
def test_clients_trust_the_interception_unaided(holder, lab, key, command):
    holder.run(command)
    assert lab.requests[0]["headers"]["authorization"] == f"Bearer {key}"


def test_the_warm_kernel_trusts_it_too(make_client, lab, key):
    client = make_client(template="code-interpreter-v1", metadata={"areia.secrets": "API_KEY"})
    cell = (
        "import os, requests as r; r.get('https://good.test', headers={'K': os.getenv('API_KEY')})"
    )
    assert client.sandbox.run_code(cell).text == "<Response [200]>"
    assert lab.requests[0]["headers"]["k"] == key


def test_the_value_goes_nowhere_else(holder, lab, key):
    placeholder = holder.run("echo $API_KEY").strip()
    for url in "https://other.test/", "https://shared.test/", "http://good.test/":
        assert holder.get(f"{BEARER} {url}")["headers"]["authorization"] == f"Bearer {placeholder}"
    assert holder.get(f"{BEARER} -H 'Host: shared.test' https://good.test/", trust="") is None
    assert holder.get("https://good.test/$API_KEY", trust="")["path"] == f"/{placeholder}"
    assert key not in json.dumps(lab.requests)

    holder.get(f"{BEARER} --resolve good.test:443:{OTHER} https://good.test/", trust="")
    assert lab.requests[-1]["address"] != OTHER


def test_a_host_that_is_intercepted_for_a_rule_gets_no_secret(holder, lab):
    placeholder = holder.run("echo $API_KEY").strip()
    assert holder.update(rules=rules("other.test", A="set")).status_code == 204

    holder.get(f"{BEARER} https://other.test/", trust="")
    headers = lab.requests[-1]["headers"]
    assert (headers["a"], headers["authorization"]) == ("set", f"Bearer {placeholder}")


def test_plain_http_that_egress_reads_gets_no_secret(make_client, lab, key):
    network = only("good.test") | {"rules": rules("good.test", A="set")}
    client = make_client(metadata={"areia.secrets": "API_KEY"}, network=network)

    assert "a" not in client.get(f"{BEARER} http://good.test/")["headers"]
    assert key not in json.dumps(lab.requests)


def test_a_server_that_cannot_prove_its_name_gets_nothing(holder, lab):
    reply = json.loads(holder.run(f"curl -s {BEARER} https://uncertified.test/"))
    assert (reply["code"], lab.requests) == (502, [])
    holder.await_log("the certificate of uncertified.test is not trusted")


def test_another_sandbox_cannot_use_the_placeholder(holder, make_client, lab):
    placeholder = holder.run("echo $API_KEY").strip()
    other = make_client(metadata={"areia.secrets": "API_KEY"})
    other.get(f"-H 'K: {placeholder}' https://good.test/", trust="")
    assert lab.requests[0]["headers"]["k"] == placeholder


@pytest.mark.parametrize("path", ["/", "/drip"])
def test_an_echo_is_masked(holder, lab, key, path):
    reply = holder.run(f"curl -si --compressed {BEARER} https://good.test{path}")
    assert reply.count(f"Bearer {'*' * len(key)}") == 2
    assert lab.requests[0]["headers"]["accept-encoding"] == "identity"


def test_basic_authentication_is_swapped_and_masked(holder, lab, key):
    token = base64.b64encode(f"git:{key}".encode()).decode()
    assert token not in holder.run("curl -sif -u git:$API_KEY https://good.test/")
    assert lab.requests[0]["headers"]["authorization"] == f"Basic {token}"


def test_running_sandboxes_follow_a_changed_or_deleted_secret(server, holder, lab):
    server.cli("secret", "set", "API_KEY", "--host", "good.test", input="second-value")
    holder.get(f"{BEARER} https://good.test/", trust="")
    assert lab.requests[-1]["headers"]["authorization"] == "Bearer second-value"

    server.cli("secret", "rm", "API_KEY")
    assert "placeholder" in holder.get(f"{BEARER} https://good.test/")["headers"]["authorization"]


def test_the_cuts_in_a_response_confirm_no_guess(holder, key):
    def chunk_sizes(guess):
        url = f"https://good.test/say/{'x' * 100}{guess}"
        return holder.run(f"curl -sf --raw {url}").split()[::2]

    assert chunk_sizes(key[:8]) == chunk_sizes(key[:7] + "z")


def test_git_clones_with_a_key_that_it_cannot_read(holder, lab, key):
    login = '-c http.extraHeader="Authorization: Bearer $API_KEY"'
    clone = f"git {login} clone -q https://good.test/repo.git && cat repo/README"
    assert holder.run(clone) == "from the lab\n"
    assert {seen["headers"]["authorization"] for seen in lab.requests} == {f"Bearer {key}"}
