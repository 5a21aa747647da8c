"""The SDKs' side of the `mcp` option. tests/frameworks has the gateway's."""

import shlex

import pytest
from e2b import AsyncSandbox, Sandbox, SandboxException

# It answers the handshake, whose id is 1, and then only listens.
HANDSHAKE = '{"jsonrpc": "2.0", "id": 1, "result": {"capabilities": {}}}'
QUIET = {"quiet": {"runCmd": f"read -r; echo {shlex.quote(HANDSHAKE)}; cat >/dev/null"}}


def ping(server, url, token):
    scheme, _, host, path = url.split("/")
    assert scheme == "https:"
    headers = {"Host": host, "Authorization": f"Bearer {token}"}
    message = {"jsonrpc": "2.0", "id": 7, "method": "ping"}
    return server.request("POST", f"/{path}", headers=headers, json=message).status_code


def test_mcp_url_and_token(server):
    with Sandbox.create(mcp=QUIET) as sandbox:
        assert ping(server, sandbox.get_mcp_url(), sandbox.get_mcp_token()) == 200
        assert Sandbox.connect(sandbox.sandbox_id).get_mcp_token() == sandbox.get_mcp_token()


async def test_mcp_url_and_token_async(server):
    async with await AsyncSandbox.create(mcp=QUIET) as sandbox:
        assert ping(server, sandbox.get_mcp_url(), await sandbox.get_mcp_token()) == 200


def test_a_catalogue_server_is_refused(server):
    with pytest.raises(SandboxException, match="'duckduckgo': Docker's MCP catalogue is not supp"):
        Sandbox.create(mcp={**QUIET, "duckduckgo": {}})
