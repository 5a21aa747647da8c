"""OpenAI's client against the gateway, in front of each wire format."""

import json
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import anthropic
import openai
import pytest
from google import genai

from harness import wait_until
from harness.providers import Provider, Reply

SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "run", "parameters": SCHEMA}}]
PIXELS = "iVBORw0KGgo="
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXELS}"}}


def test_a_whole_reply(team, provider):
    provider.script(Reply("Olá, mundo! 🌍", reasoning="Hm, a greeting.", usage=(30, 12), cached=4))
    reply = team.ask(provider.model)

    message, usage = reply.choices[0].message, reply.usage
    assert (message.content, message.reasoning_content) == ("Olá, mundo! 🌍", "Hm, a greeting.")
    assert (reply.model, reply.choices[0].finish_reason) == (provider.model, "stop")
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (30, 12, 42)
    assert usage.prompt_tokens_details.cached_tokens == 4
    assert reply.areia["cost"] == team.spent()["cost"] == 0.054
    assert not reply.areia["usage_is_estimate"]


def test_a_stream_arrives_while_the_model_still_writes(team, provider):
    provider.script(Reply("The first words", hang=True, truncated=True))
    stream = team.ask(provider.model, stream=True, stream_options={"include_usage": True})

    first = next(stream).choices[0].delta
    assert (first.role, first.content) == ("assistant", "The firs")
    provider.release()
    more, end, usage = stream
    assert more.choices[0].delta.content == "t words"
    assert end.choices[0].finish_reason == "length"
    assert (usage.choices, usage.usage.total_tokens) == ([], 15)


def test_tool_calls_go_round(team, provider):
    calls = [("run", {"code": "print('a long enough line')"}), ("run", {})]
    provider.script(Reply("Let me see.", calls, reasoning="Two cells."), Reply("Done."))
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go"}]
    options = {"model": provider.model, "messages": messages, "tools": TOOLS}

    with team.client.chat.completions.stream(**options) as stream:
        choice = stream.get_final_completion().choices[0]
    made = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls"
    assert [(call.function.name, json.loads(call.function.arguments)) for call in made] == calls

    messages.append(choice.message)
    messages += [{"role": "tool", "tool_call_id": call.id, "content": "result-7"} for call in made]
    messages.append({"role": "user", "content": [IMAGE]})
    assert team.ask(**options).choices[0].message.content == "Done."

    sent = json.dumps(provider.requests[-1])
    assert sent.count("result-7") == 2
    assert all(part in sent for part in ("Be brief.", json.dumps(SCHEMA), PIXELS, "a long enough"))
    assert ("c2lnbmVk" in sent) == (provider.kind != "openai"), "signed reasoning goes back"


OPTIONS = {
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "What is it?"}, IMAGE]},
    ],
    "tools": TOOLS,
    "tool_choice": {"type": "function", "function": {"name": "run"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
    "max_completion_tokens": 77,
    "reasoning_effort": "low",
    "stop": ["END"],
}


def test_anthropic_gets_what_its_own_client_would_send(team, offer):
    provider = offer("anthropic")
    team.ask(provider.model, temperature=0.5, **OPTIONS)
    image = {"type": "base64", "media_type": "image/png", "data": PIXELS}
    content = [{"type": "text", "text": "What is it?"}, {"type": "image", "source": image}]
    with anthropic.Anthropic(base_url=provider.url, api_key=provider.key) as official:
        stream = official.messages.create(
            model=provider.model,
            system=[{"type": "text", "text": "Be brief."}],
            messages=[{"role": "user", "content": content}],
            tools=[{"name": "run", "input_schema": SCHEMA}],
            tool_choice={"type": "tool", "name": "run"},
            output_config={"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
            max_tokens=77,
            stop_sequences=["END"],
            stream=True,
        )
        list(stream)
    assert provider.requests[0] == provider.requests[1]


def spelled_alike(value):
    """Google's API takes a field in either case, and its client mixes them."""
    if isinstance(value, dict):
        return {key.replace("_", "").lower(): spelled_alike(item) for key, item in value.items()}
    return [spelled_alike(item) for item in value] if isinstance(value, list) else value


def test_gemini_gets_what_its_own_client_would_send(team, offer):
    provider = offer("gemini")
    team.ask(provider.model, temperature=0.5, **OPTIONS)
    parts = [{"text": "What is it?"}, {"inline_data": {"mime_type": "image/png", "data": PIXELS}}]
    config = {
        "system_instruction": "Be brief.",
        "tools": [{"function_declarations": [{"name": "run", "parameters_json_schema": SCHEMA}]}],
        "tool_config": {
            "function_calling_config": {"mode": "ANY", "allowed_function_names": ["run"]}
        },
        "response_mime_type": "application/json",
        "response_json_schema": SCHEMA,
        "thinking_config": {"thinking_level": "LOW"},
        "max_output_tokens": 77,
        "stop_sequences": ["END"],
        "temperature": 0.5,
    }
    options = {"base_url": provider.url, "api_version": "v1beta"}
    with genai.Client(api_key=provider.key, vertexai=False, http_options=options) as official:
        contents = [{"role": "user", "parts": parts}]
        list(official.models.generate_content_stream(model="m", contents=contents, config=config))
    assert spelled_alike(provider.requests[0]) == spelled_alike(provider.requests[1])


def test_a_malformed_call_reaches_the_client_and_may_stay_in_the_history(team, provider):
    provider.script(Reply(calls=[("run", '{"code": "unfinished')]))
    choice = team.ask(provider.model, tools=TOOLS).choices[0]
    if provider.kind == "gemini":
        assert choice.finish_reason == "malformed_function_call"
    else:
        assert choice.message.tool_calls[0].function.arguments == '{"code": "unfinished'

    call = {"id": "run:0", "type": "function", "function": {"name": "run", "arguments": "{oops"}}
    history = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "run:0", "content": ""},
    ]
    assert team.ask(provider.model, messages=history, tools=TOOLS).choices[0].message.content


def test_passing_faults_are_tried_again_and_charged_once(team, provider):
    provider.script(Reply("Busy.", status=429, headers={"retry-after-ms": "5"}))
    provider.script(Reply("Half a rep", cut=True), Reply("Whole."))
    assert team.ask(provider.model).choices[0].message.content == "Whole."
    assert len(provider.requests) == 3
    assert (team.spent()["cost"], team.spent()["modelCalls"]) == (0.02, 1)


def test_refusals_keep_their_meaning_and_cost_nothing(team, provider):
    provider.script(Reply("Slow down.", status=429, headers={"Retry-After": "40"}))
    with pytest.raises(openai.RateLimitError, match="Slow down") as raised:
        team.ask(provider.model, stream=True)
    assert raised.value.response.headers["Retry-After"] == "40"

    provider.script(Reply(f"Too long for {provider.key}.", status=400))
    with pytest.raises(openai.BadRequestError, match=r"Too long for \*+\."):
        team.ask(provider.model)

    provider.script(*[Reply("On fire.", status=500, headers={"retry-after-ms": "5"})] * 3)
    with pytest.raises(openai.InternalServerError, match="On fire") as raised:
        team.ask(provider.model)
    assert (raised.value.status_code, len(provider.requests)) == (502, 5)

    old_key, provider.key = provider.key, "another"
    with pytest.raises(openai.InternalServerError, match="refused its key") as raised:
        team.ask(provider.model)
    assert old_key not in str(raised.value)
    assert team.spent()["cost"] == 0


@pytest.mark.parametrize("fault", [{"cut": True}, {"error": "Overloaded."}])
def test_a_stream_that_breaks_says_so(team, provider, fault):
    provider.script(Reply("Half a reply", **fault))
    stream = team.ask(provider.model, stream=True)
    with pytest.raises(openai.APIError, match=r"broke off|Overloaded"):
        list(stream)
    assert len(provider.requests) == 1
    assert team.spent()["outputTokens"] == 3


def test_servers_that_only_resemble_openai(team, offer):
    provider = offer()
    message = {"role": "assistant", "content": "In one piece."}
    whole = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
    provider.script(Reply(raw=whole, headers={"Content-Type": "application/json"}))
    assert team.ask(provider.model).choices[0].message.content == "In one piece."

    calls = [{"id": name, "function": {"name": name, "arguments": {"n": 1}}} for name in "ab"]
    event = json.dumps({"choices": [{"delta": {"tool_calls": calls}}]})
    provider.script(Reply(raw=f": waiting\r\n\r\ndata:{event}\r\n\r\ndata: [DONE]\n\n".encode()))
    made = team.ask(provider.model).choices[0].message.tool_calls
    assert [(call.id, call.function.arguments) for call in made] == [(n, '{"n":1}') for n in "ab"]

    provider.script(Reply(raw=b"data: <html>\n\n"))
    with pytest.raises(openai.InternalServerError, match="other than a JSON object"):
        team.ask(provider.model)


def user(content):
    return {"messages": [{"role": "user", "content": content}]}


def test_bad_requests_name_their_cause_and_reach_no_provider(team, offer):
    provider = offer(tools=False, images=False)
    local = {"type": "image_url", "image_url": {"url": "file:///picture.png"}}
    for options, cause in [
        ({"messages": []}, "at least one message"),
        ({"messages": [{"role": "king", "content": "Hi"}]}, r"messages\[0\]: .*role"),
        ({"messages": [{"role": "tool", "content": "Hi"}]}, "tool_call_id"),
        (user(7), "string or an array"),
        (user([{"type": "input_audio"}]), "text or an image_url"),
        (user([local]), "starts with https"),
        (user([IMAGE]), "takes no images"),
        ({"tools": TOOLS}, "takes no tools"),
        ({"tools": [{"type": "web_search"}]}, "only tools of the type"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"n": 2}, "'n.* is not supported"),
        ({"extra_body": {"n_predict": 99999}}, "n_predict"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            team.ask(provider.model, **options)
    with pytest.raises(openai.NotFoundError, match="no model"):
        team.ask("nonesuch")
    with pytest.raises(openai.AuthenticationError) as raised:
        team.client.with_options(api_key="e2b_wrong").chat.completions.create(
            model=provider.model, **user("Hi")
        )
    assert raised.value.code == "invalid_api_key"
    assert provider.requests == []
    assert team.ask(provider.model, n=1, user="someone", logprobs=False).choices


def test_the_size_of_a_request(team, offer):
    provider = offer()
    photo = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * (7 << 20)}}
    assert team.ask(provider.model, [photo]).choices
    with pytest.raises(openai.APIStatusError, match="above 20 MiB"):
        team.ask(provider.model, [photo] * 3)


def test_one_connection_serves_many_calls(team, provider):
    for _ in range(5):
        list(team.ask(provider.model, stream=True))
    assert len(provider.connections) == 1


def test_a_providers_certificate_is_checked(gateway, make_server, make_team, cleanup, tmp_path):
    public = Path(cleanup.enter_context(TemporaryDirectory()))
    public.chmod(0o755)
    key, cert = tmp_path / "key.pem", public / "cert.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=p"
    command += f" -addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {cert}"
    subprocess.run(command.split(), check=True, capture_output=True)
    cert.chmod(0o644)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    provider = cleanup.enter_context(closing(Provider(tls=context)))

    provider.register(gateway, "secure")
    cleanup.callback(gateway.admin, "provider", "rm", provider.name)
    with pytest.raises(openai.InternalServerError, match="certificate"):
        make_team(gateway).ask("secure")
    assert provider.requests == []

    trusting = make_server(environ={"SSL_CERT_FILE": str(cert)})
    provider.register(trusting, "secure")
    team = make_team(trusting)
    assert [team.ask("secure").choices[0].message.content for _ in range(2)] == ["Hello."] * 2
    assert len(provider.connections) == 1


def test_many_streams_at_once(team, offer):
    provider = offer()
    provider.respond = lambda body: Reply(body["messages"][0]["content"], hang=True)

    def echo(text):
        chunks = team.ask(provider.model, text, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    texts = [f"stream number {n}" for n in range(150)]
    with ThreadPoolExecutor(len(texts)) as pool:
        echoes = pool.map(echo, texts)
        try:
            wait_until(lambda: len(provider.hanging) == len(texts), "all streams to be open")
        finally:
            provider.release()
        assert list(echoes) == texts
