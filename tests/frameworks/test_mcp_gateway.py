"""The gateway behind the SDKs' `mcp` option, through the official MCP client."""

import asyncio
import json
import shlex
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from e2b import BuildException, Sandbox, SandboxException, Template
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

SOURCE = Path(__file__).with_name("mcp_notes.py").read_text()
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def notes(name, **more):
    install = f"printf %s {shlex.quote(SOURCE)} >/tmp/notes.py"
    return {"install_cmd": install, "run_cmd": f"python3 /tmp/notes.py {name}", **more}


@asynccontextmanager
async def connect(server, sandbox, **options):
    url = urlsplit(sandbox.get_mcp_url())
    headers = {"Host": url.netloc, "Authorization": f"Bearer {sandbox.get_mcp_token()}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(server.url + url.path, http_client=http), **options) as mcp,
    ):
        yield mcp


def post(server, sandbox, authorization, **options):
    headers = {"Host": sandbox.get_host(50005), "Authorization": authorization}
    return server.request("POST", "/mcp", headers=headers, **options)


async def facts(client, tool="who"):
    return json.loads((await client.call_tool(tool, {})).content[0].text)


@pytest.fixture(scope="module")
def pair(server):
    servers = {"red": notes("red", envs={"INK": "it's red"}), "blue": notes("blue")}
    with Sandbox.create(mcp=servers, envs={"PAPER": "lined"}) as sandbox:
        yield sandbox


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_two_servers_look_like_one(server, pair, mode):
    async with connect(server, pair, mode=mode) as client:
        assert (await facts(client, "blue_who"))["name"] == "blue"
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names[:5] == ["who", "echo", "wait", "crash", "only_red"]
        assert names[5:] == ["blue_who", "blue_echo", "blue_wait", "blue_crash", "only_blue"]
        with pytest.raises(MCPError, match="no server has 'green' among its tools"):
            await client.call_tool("green", {})

        assert (await client.get_prompt("blue_greet")).messages[0].content.text == "blue"
        listed = [str(resource.uri) for resource in (await client.list_resources()).resources]
        assert listed == ["red://first", "blue://first"]
        for uri in "blue://first", "blue://unlisted":
            assert (await client.read_resource(uri)).contents[0].text == "blue"
        assert (await client.list_resource_templates()).resource_templates == []


async def test_a_server_gets_its_own_variables_and_not_the_token(server, pair):
    async with connect(server, pair) as client:
        red, blue = (await facts(client))["env"], (await facts(client, "blue_who"))["env"]
    assert (red["INK"], red["PAPER"], blue.get("INK")) == ("it's red", "lined", None)
    assert pair.get_mcp_token() not in red.values()


async def test_clients_with_the_same_ids_get_their_own_answers(server, pair):
    async def converse(letter):
        async with connect(server, pair) as client:
            texts = [f"{letter}\n\0é{size}" * size for size in (1, 300_000, 2, 20_000)]
            calls = (client.call_tool("echo", {"text": text}) for text in texts)
            assert [result.content[0].text for result in await asyncio.gather(*calls)] == texts

    await asyncio.gather(*map(converse, "abc"))


async def test_progress_and_cancellation_pass_through(server, pair):
    progressed = asyncio.Event()

    async def note(*_):
        progressed.set()

    async with connect(server, pair) as client, asyncio.timeout(60):
        call = asyncio.create_task(client.call_tool("wait", {}, progress_callback=note))
        await progressed.wait()
        assert (await facts(client))["waiting"] == 1
        call.cancel()
        while (await facts(client))["waiting"]:
            await asyncio.sleep(0.05)


async def test_a_server_that_crashes_is_explained_and_started_again(server, pair):
    async with connect(server, pair) as client:
        with pytest.raises(MCPError, match=r"(?s)'blue': it ended.*the notes are torn"):
            await client.call_tool("blue_crash", {})
        assert (await facts(client, "blue_who"))["name"] == "blue"


@pytest.mark.parametrize(
    ("line", "times", "message"),
    [('{"jsonrpc": ', 1, "cannot be read"), ("x", 65 << 20, "more than 64 MiB")],
)
async def test_an_unusable_answer_fails_the_call(server, pair, line, times, message):
    async with connect(server, pair) as client:
        with pytest.raises(MCPError, match=message):
            await client.call_tool("echo", {"line": line, "times": times})
        assert (await facts(client))["name"] == "red"


async def test_the_gateway_outlives_a_pause(server, pair):
    async with connect(server, pair) as client:
        pair.pause()
        pair.connect()
        assert (await facts(client))["name"] == "red"


@pytest.mark.long
def test_a_silent_server_is_reported_before_the_sdk_gives_up(server):
    with pytest.raises(SandboxException, match="'mute': runCmd: it did not answer in time"):
        Sandbox.create(mcp={"mute": {"runCmd": "sleep 600"}})


def test_only_the_token_opens_the_gateway(server, pair):
    token = pair.get_mcp_token()
    for wrong in "Bearer", f"Bearer {token[:-1]}", f"Bearer {token[:-1]}x", f"Basic {token}":
        assert post(server, pair, wrong, json=PING).status_code == 401
    assert post(server, pair, f"Bearer {token}", json=PING).json()["result"] == {}
    assert pair.commands.run("cat /etc/mcp-gateway/.token || echo shut").stdout == "shut\n"

    inside = f"curl -s $AREIA_MCP_URL -H 'Authorization: Bearer {token}' -d '{json.dumps(PING)}'"
    assert json.loads(pair.commands.run(inside).stdout)["result"] == {}


@pytest.mark.parametrize(("body", "code"), [("{", -32700), ("[]", -32600), ('{"id": 1}', -32600)])
def test_a_bad_message_is_refused(server, pair, body, code):
    response = post(server, pair, f"Bearer {pair.get_mcp_token()}", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, code)


async def test_a_repository_is_cloned_and_its_commands_run_there(server, make_sandbox):
    # Git's own setting leads the clone to a folder of the template.
    template = Template().from_template("mcp-gateway").set_user("root")
    template = template.run_cmd(
        "git config --system url./srv/git/.insteadOf https://github.com/"
        " && git init -q /srv/git/acme/notes && cd /srv/git/acme/notes"
        f" && printf %s {shlex.quote(SOURCE)} >source.py && git add ."
        " && git -c user.name=a -c user.email=a@example.com commit -qm Start"
    )
    Template.build(template, "with-repository")
    commands = {"install_cmd": "cp source.py built.py", "run_cmd": "python3 built.py cloned"}
    sandbox = make_sandbox("with-repository", mcp={"github/acme/notes": commands})
    async with connect(server, sandbox) as client:
        assert (await facts(client))["cwd"] == "/opt/mcp/github/acme/notes"

    with pytest.raises(SandboxException, match=r"(?s)git clone: exit status 128.*acme/absent"):
        Sandbox.create("with-repository", mcp={"github/acme/absent": commands})


async def test_a_snapshot_gets_a_gateway_with_a_new_token(server, make_sandbox):
    first = make_sandbox(mcp={"red": notes("red")})
    second = make_sandbox(first.create_snapshot().snapshot_id, mcp={"blue": notes("blue")})
    assert post(server, second, f"Bearer {first.get_mcp_token()}", json=PING).status_code == 401
    for sandbox, name in (first, "red"), (second, "blue"):
        async with connect(server, sandbox) as client:
            assert (await facts(client))["name"] == name


@pytest.mark.parametrize(
    ("servers", "message"),
    [
        ({"exa": {"apiKey": "k"}}, "'exa': Docker's MCP catalogue is not supported"),
        ({"github/acme/notes": {}}, "give 'runCmd'"),
        ({"github/../notes": {"runCmd": "true"}}, "a name is 'github/OWNER/REPO'"),
        ({"a": {"runCmd": "true", "envs": {"N": 1}}}, "'envs.N' must be a string"),
        ({f"s{n}": {"runCmd": "true"} for n in range(65)}, "at most 64 servers"),
        ({"a": {"runCmd": "no-such-server"}}, "(?s)'a': runCmd: it ended.*command not found"),
        ({"a": notes("a", install_cmd="echo no ink; exit 3")}, "(?s)exit status 3.*no ink"),
    ],
)
def test_a_create_that_cannot_work_says_why_and_leaves_nothing(server, servers, message):
    with pytest.raises(SandboxException, match=message):
        Sandbox.create(mcp=servers, metadata={"doomed": "yes"})
    assert server.request("GET", "/v2/sandboxes?metadata=doomed%3Dyes").json() == []


def test_a_template_cannot_pull_from_the_catalogue(server):
    with pytest.raises(BuildException, match="Docker's MCP catalogue is not supported"):
        Template.build(Template().from_template("mcp-gateway").add_mcp_server("exa"), "pulled")


@pytest.mark.long
async def test_a_server_made_with_the_official_sdk(server, make_sandbox):
    """It is installed from PyPI."""
    Template.build(Template().from_base_image().pip_install(f"mcp=={version('mcp')}"), "with-mcp")
    source = (
        "from mcp.server import MCPServer\n"
        "server = MCPServer('sums')\n"
        "@server.tool()\n"
        "def add(a: int, b: int) -> int: return a + b\n"
        "server.run()"
    )
    sandbox = make_sandbox(
        "with-mcp", mcp={"sums": {"runCmd": f"python3 -c {shlex.quote(source)}"}}
    )
    async with connect(server, sandbox) as client:
        result = await client.call_tool("add", {"a": 2, "b": 3})
    assert result.structured_content == {"result": 5}
