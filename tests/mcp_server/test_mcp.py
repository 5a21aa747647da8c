"""The official MCP SDK over both transports, and the wire itself."""

import asyncio
import base64
import itertools
import json
import os
import signal
import subprocess
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from harness import AREIA, wait_until

numbers = itertools.count()
both_transports = pytest.mark.parametrize("transport", ["stdio", "http"])
INITIALIZE = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {}}


def make_key(server):
    name = f"mcp-{next(numbers)}"
    return name, server.add_team(name)


@pytest.fixture
def team(server):
    return make_key(server)


@pytest.fixture
def key(team):
    return team[1]


@pytest.fixture
def sandboxes(server, key):
    return lambda: server.request("GET", "/v2/sandboxes", headers={"X-API-Key": key}).json()


@pytest.fixture
def connect(server, key):
    @asynccontextmanager
    async def client(transport="http", mode="auto"):
        env = {**server.env, "E2B_API_KEY": key}
        async with httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False
        ) as http:
            target = (
                StdioServerParameters(command=str(AREIA), args=["mcp"], env=env)
                if transport == "stdio"
                else streamable_http_client(f"{server.url}/mcp", http_client=http)
            )
            async with Client(target, mode=mode) as connected:
                yield connected

    return client


@pytest.fixture
def post(server, key):
    def send(message, session=None, method="POST", **headers):
        headers = {"Authorization": f"Bearer {key}", **headers}
        headers |= {"Mcp-Session-Id": session} if session else {}
        body = message if isinstance(message, bytes) else json.dumps(message)
        return server.request(method, "/mcp", content=body, headers=headers)

    return send


def tool_call(name, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


async def said(client, tool, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    text = "\n".join(block.text for block in result.content if block.type == "text")
    assert result.is_error == fails, text
    return text


@both_transports
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_tools_share_a_sandbox_that_ends_with_the_session(
    connect, sandboxes, transport, mode
):
    async with connect(transport, mode) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"run_code", "run_command", "read_file", "list_workspaces"} <= names
        assert sandboxes() == []

        await said(client, "write_file", path="dados/ação.txt", content="21")
        assert await said(client, "run_command", command="cat *", cwd="dados") == "21"
        await said(client, "run_code", code="x = int(open('dados/ação.txt').read())")
        assert await said(client, "run_code", code="x * 2") == "42\n"
        assert len(sandboxes()) == 1
    assert sandboxes() == []


async def test_a_client_of_the_stateless_revision_uses_its_keys_sandbox(connect, sandboxes):
    async with connect(mode="2026-07-28") as client:
        await said(client, "run_code", code="x = 5")
    async with connect(mode="2026-07-28") as client:
        assert (await client.list_tools()).tools
        assert await said(client, "run_code", code="x") == "5\n"
        await said(client, "stop_sandbox")
    assert sandboxes() == []


async def test_results_errors_and_limits(connect):
    async with connect() as client:
        code = (
            "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.savefig('c.png'); plt.close()"
        )
        for call in ("run_code", {"code": code}), ("read_file", {"path": "c.png"}):
            (image,) = (await client.call_tool(*call)).content
            assert base64.b64decode(image.data).startswith(b"\x89PNG")

        assert "ZeroDivisionError" in await said(client, "run_code", True, code="1 / 0")
        assert await said(client, "run_code", code="6 * 7", language="javascript") == "42\n"
        failed = await said(client, "run_command", True, command="cat; echo no >&2; exit 3")
        assert failed == "[stderr]\nno\n\n[exit status 3]"

        flood = await said(client, "run_command", command="seq 500000")
        assert flood.startswith("1\n2\n") and flood.endswith("\n500000\n")
        assert "bytes left out" in flood and len(flood) < 33000

        assert "'code'" in await said(client, "run_code", True)
        assert "no parameter 'file'" in await said(client, "read_file", True, file="x")
        assert "missing" in await said(client, "read_file", True, path="missing")


@pytest.mark.parametrize("place", [{}, {"workspace": "files"}], ids=["sandbox", "workspace"])
async def test_files(connect, sandboxes, place):
    async with connect() as client:
        if place:
            await said(client, "create_workspace", name="files", size_mb=16)
        text, raw = "a" + "é" * 40000, base64.b64encode(bytes(range(256))).decode()
        await said(client, "write_file", path="d/long & odd?.txt", content=text, **place)
        await said(client, "write_file", path="d/raw", content=raw, base64=True, **place)
        await said(client, "write_file", path="d/sub/empty", content="", **place)

        first, more = (await said(client, "read_file", path="d/long & odd?.txt", **place)).split(
            "\n"
        )
        assert more == "[the file goes on at offset 65535]"
        rest = await said(client, "read_file", path="d/long & odd?.txt", offset=65535, **place)
        assert first + rest == text
        (blob,) = (await client.call_tool("read_file", {"path": "d/raw", **place})).content
        assert blob.resource.blob == raw

        await said(client, "delete_file", path="d/raw", **place)
        listing = await said(client, "list_files", path="d", **place)
        assert listing == "long & odd?.txt\t80001 bytes\nsub/\n"
        assert len(sandboxes()) == (0 if place else 1)


async def test_a_workspace_outlasts_sandboxes(server, key, connect, sandboxes):
    async with connect() as client:
        await said(client, "create_workspace", name="kept", size_mb=16)
        assert await said(client, "list_workspaces") == "kept\t16 MB\n"
        await said(client, "start_sandbox", workspace="kept", network="none")
        await said(client, "run_command", command="echo safe >/workspace/a; touch lost")
        assert "nope" in await said(client, "start_sandbox", True, template="nope")

        (sandbox,) = sandboxes()
        server.request("DELETE", f"/sandboxes/{sandbox['sandboxID']}", headers={"X-API-Key": key})
        notice = await said(client, "run_command", command="test ! -e lost && cat /workspace/a")
        assert "this is a new one" in notice and notice.endswith("safe\n")
    async with connect() as client:
        assert await said(client, "read_file", path="a", workspace="kept") == "safe\n"


@both_transports
async def test_a_timeout_or_a_cancellation_ends_the_command(connect, sandboxes, transport):
    async def until(command):
        await said(client, "run_command", command=f"until {command}; do sleep 0.05; done")

    async with connect(transport) as client:
        # Both are first calls, and must agree on one sandbox.
        slow = asyncio.create_task(said(client, "run_command", command="sleep 987; true"))
        await until("pgrep -x -f 'sleep 987'")
        slow.cancel()
        await until("! pgrep -x -f 'sleep 987'")
        assert len(sandboxes()) == 1

        late = await said(client, "run_command", True, command="sleep 988; true", timeout=1)
        assert "timeout of 1 s" in late
        await until("! pgrep -x -f 'sleep 988'")


async def test_a_slow_call_is_answered_on_a_stream(connect):
    async with connect() as client:
        assert await said(client, "run_command", command="sleep 12; echo done") == "done\n"


async def test_the_model_is_told_when_the_credits_are_spent(server, team, connect):
    server.admin("credits", "add", "0", "--team", team[0])
    async with connect() as client:
        assert "out of credits" in await said(client, "run_code", True, code="1")


def test_origins(server, post):
    domain = server.env["E2B_DOMAIN"]
    for origin in f"http://{domain}", "http://127.0.0.1:6274", "https://localhost":
        assert post(INITIALIZE, Origin=origin).status_code == 200
    for origin in "null", "http://a.test", "http://localhost.a.test", f"http://80-id.{domain}":
        assert post(INITIALIZE, Origin=origin).status_code == 403
    assert post(INITIALIZE, Origin="http://a.test", Host="a.test").status_code == 403


def test_a_session_is_its_teams_until_it_is_deleted(server, post):
    ping = {"jsonrpc": "2.0", "id": "p", "method": "ping"}
    session = post(INITIALIZE).headers["Mcp-Session-Id"]
    assert post(ping, session).json() == {"jsonrpc": "2.0", "id": "p", "result": {}}
    assert post(ping, session, Authorization="").status_code == 401
    assert post(ping, session, Authorization=f"Bearer {make_key(server)[1]}").status_code == 404
    assert post(ping).status_code == 400
    assert post(ping, session, **{"MCP-Protocol-Version": "1999-01-01"}).status_code == 400
    assert post(b"", session, "GET").status_code == 405

    assert post(b"{", session).json()["error"]["code"] == -32700
    assert post({"id": 1}, session).json()["error"]["code"] == -32600
    assert post(ping | {"method": "nope"}, session).json()["error"]["code"] == -32601
    assert post(tool_call("nope"), session).json()["error"]["code"] == -32602

    assert post(b"", session, "DELETE").status_code == 204
    assert post(ping, session).status_code == 404


def test_sessions_are_bounded(post, sandboxes):
    oldest = post(INITIALIZE).headers["Mcp-Session-Id"]
    post(tool_call("start_sandbox", template="base"), oldest)
    for _ in range(999):
        post(INITIALIZE)
    assert len(sandboxes()) == 1
    post(INITIALIZE)
    assert sandboxes() == []
    assert post(tool_call("list_files"), oldest).status_code == 404


def test_an_abandoned_sessions_sandbox_meets_its_timeout(server, team, post, sandboxes):
    server.admin("team", "set", team[0], "--timeout", "3")
    session = post(INITIALIZE).headers["Mcp-Session-Id"]
    assert not post(tool_call("start_sandbox", template="base"), session).json()["result"][
        "isError"
    ]
    wait_until(lambda: sandboxes() == [], "the timeout")


def test_stdio_survives_bad_lines_and_cleans_up_at_a_signal(server, key, sandboxes):
    env = {**os.environ, **server.env, "E2B_API_KEY": key}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([AREIA, "mcp"], env=env, **pipes) as bridge:
        call = json.dumps(tool_call("run_command", command="sleep 100")).encode()
        bridge.stdin.write(b"nonsense\n\n" + b"x" * (5 << 20) + b"\n" + call + b"\r\n")
        bridge.stdin.flush()
        codes = [json.loads(bridge.stdout.readline())["error"]["code"] for _ in range(2)]
        assert codes == [-32700, -32600]
        wait_until(sandboxes, "the sandbox")
        bridge.send_signal(signal.SIGTERM)
        assert bridge.wait(60) == 0
    wait_until(lambda: sandboxes() == [], "its end")


def test_stdio_says_why_it_cannot_reach_the_server(server):
    line = json.dumps(INITIALIZE) + "\n"
    done = server.cli("mcp", input=line, env={"E2B_API_KEY": "e2b_wrong"})
    assert "refused E2B_API_KEY" in json.loads(done.stdout)["error"]["message"]
