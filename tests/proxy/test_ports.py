"""Servers inside a sandbox, as their visitors see them."""

import os
import random
import shutil
import socket
import subprocess
import time

import pytest
from visiting import INTERPRETER, PORT, begin, make_certificate, response_on, start_app, visit

from harness import wait_until


@pytest.fixture
def app(sandbox):
    start_app(sandbox)
    return sandbox


def test_the_default_host_name_needs_no_dns(server, app):
    assert app.get_host(PORT) == f"{PORT}-{app.sandbox_id}.localhost:{server.port}"
    url = f"http://{app.get_host(PORT)}/unframed"
    assert subprocess.check_output(["curl", "-sS", "--noproxy", "*", url]) == b"start"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_a_browser_opens_the_default_host_name(make_server, make_network, make_sandbox, tmp_path):
    network = make_network()
    make_server(network=network)
    sandbox = make_sandbox()
    start_app(sandbox)
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run"]
    command += ["--disable-background-networking", "--disable-component-update", "--log-level=3"]
    command += ["--no-proxy-server", f"--user-data-dir={tmp_path}", "--dump-dom"]
    page = network.run(*command, f"http://{sandbox.get_host(PORT)}/seen")
    assert f'"host": "{sandbox.get_host(PORT)}"' in page


def test_a_request_arrives_as_it_was_sent(server, app):
    sent = {"cookie": "a=b", "authorization": "Bearer c", "x-api-key": "the app's own"}
    seen = visit(server, app, "/health?a=%2F+b", headers=sent).json()
    assert seen["path"] == "/health?a=%2F+b"
    assert seen["headers"].items() >= {**sent, "host": app.get_host(PORT)}.items()

    body = os.urandom(8 << 20)
    assert visit(server, app, method="POST", content=body).content == body


def test_headers_route_under_any_host_but_a_sandbox_name_wins(server, app):
    routing = {"E2b-Sandbox-Id": app.sandbox_id, "E2b-Sandbox-Port": str(PORT)}
    seen = server.request("GET", "/", headers={**routing, "Host": "any.test"}).json()
    assert seen["headers"]["host"] == "any.test"
    assert not [name for name in seen["headers"] if name.startswith("e2b-")]

    assert visit(server, app, port=PORT + 1, headers=routing).json()["port"] == PORT + 1
    assert visit(server, app, headers={"Host": app.get_host(PORT).upper()}).status_code == 200
    foreign = {"Host": f"{PORT}-{app.sandbox_id}.other.test"}
    assert "console is not served" in visit(server, app, headers=foreign).json()["message"]


@pytest.mark.parametrize(
    ("name", "port"), [("../x", "80"), ("i1", "0"), ("i1", "65536"), ("i1", "")]
)
def test_malformed_routing_headers_are_named(server, name, port):
    reply = server.request("GET", "/", headers={"E2b-Sandbox-Id": name, "E2b-Sandbox-Port": port})
    assert reply.status_code == 400
    assert "E2b-Sandbox-" in reply.json()["message"]


@pytest.mark.parametrize("address", ["0.0.0.0", "::1", "::"])
def test_any_usual_listening_address_is_reached(server, sandbox, address):
    start_app(sandbox, address)
    assert visit(server, sandbox).status_code == 200


def test_localhost_ports_can_be_hidden(server, make_sandbox):
    hiding = make_sandbox(network={"expose_localhost_ports": False})
    statuses = {"127.0.0.1": 502, "::1": 502, "0.0.0.0": 200, "::": 200}
    for port, (address, status) in enumerate(statuses.items(), PORT):
        start_app(hiding, address, port)
        assert visit(server, hiding, port=port).status_code == status
    assert hiding.get_info().network["expose_localhost_ports"] is False


def test_a_reader_that_dawdles_gets_every_byte(server, app):
    with begin(server, app, "/chunks") as client:
        reply = response_on(client)
        received = b""
        while piece := reply.read(300_000):
            received += piece
            time.sleep(0.005)
    assert received == random.Random(1).randbytes(12 << 20)


def test_a_port_belongs_to_one_sandbox_and_never_to_the_host(server, app, make_sandbox):
    other = make_sandbox()
    assert visit(server, app).status_code == 200
    with socket.create_server(("127.0.0.1", 0)) as on_host:
        for port in PORT, 53, on_host.getsockname()[1]:
            reply = visit(server, other, port=port)
            assert reply.status_code == 502
            assert reply.json() == {
                "sandboxId": other.sandbox_id,
                "message": "The sandbox is running but port is not open",
                "code": 502,
                "port": port,
            }


def test_connections_are_reused_and_a_restarted_server_is_found(server, sandbox):
    handle = start_app(sandbox)
    wait_until(lambda: len({visit(server, sandbox).json()["peer"] for _ in range(3)}) == 1)
    handle.kill()
    wait_until(lambda: "not open" in visit(server, sandbox).text)
    start_app(sandbox)
    assert visit(server, sandbox, method="POST", content=b"again").content == b"again"


def test_a_misbehaving_server_spoils_only_its_own_response(server, app):
    reply = visit(server, app, "/garbage")
    assert reply.status_code == 502
    assert "not an HTTP response" in reply.json()["message"]
    assert visit(server, app, "/forged").text == "true"
    assert visit(server, app, "/next").json()["path"] == "/next"


def test_a_websocket_lasts_until_its_sandbox_ends(server, app):
    fields = "Connection: Upgrade\r\nUpgrade: websocket\r\n"
    fields += "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
    with begin(server, app, "/socket", fields=fields) as client:
        reply = response_on(client)
        assert reply.status == 101
        assert reply.headers["Sec-WebSocket-Accept"] == "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
        client.sendall(b"\x81\x82\0\0\0\0hi")
        assert client.recv(4) == b"\x81\x02hi"
        app.kill()
        assert client.recv(1) == b""


def test_a_response_cut_by_the_sandbox_s_end_does_not_look_whole(server, app):
    with begin(server, app, "/hang") as client, client.makefile("rb") as wire:
        while wire.readline() != b"start\r\n":
            pass
        app.kill()
        assert wire.read() == b""  # and not the last chunk


def test_a_private_sandbox_wants_its_traffic_token(server, make_sandbox):
    private = make_sandbox("code-interpreter-v1", network={"allow_public_traffic": False})
    start_app(private)
    header = "E2B-Traffic-Access-Token"
    for headers in {}, {header: ""}, {header: private.traffic_access_token[:-1]}:
        assert visit(server, private, headers=headers).status_code == 403
        assert visit(server, private, "/contexts", INTERPRETER, headers=headers).status_code == 403

    seen = visit(server, private, headers={header: private.traffic_access_token})
    assert seen.status_code == 200
    assert private.traffic_access_token not in seen.text
    assert private.run_code("6 * 7", context=private.create_code_context()).text == "42"


def test_the_host_can_be_masked(server, make_sandbox):
    masked = make_sandbox(network={"mask_request_host": "localhost:${PORT}"})
    start_app(masked)
    headers = visit(server, masked).json()["headers"]
    assert headers["host"] == f"localhost:{PORT}"
    assert headers["x-forwarded-host"] == masked.get_host(PORT)


def test_https_ports_are_spoken_to_in_tls(server, make_sandbox, tmp_path):
    secure = make_sandbox(network={"https_ports": [8443]})
    make_certificate(tmp_path / "cert", tmp_path / "key", "inside.test")
    secure.files.write("both.pem", (tmp_path / "cert").read_text() + (tmp_path / "key").read_text())
    start_app(secure, port=8443, pem_file="both.pem")
    start_app(secure)

    body = os.urandom(2 << 20)
    assert visit(server, secure, port=8443, method="POST", content=body).content == body
    assert visit(server, secure, "/unframed", port=8443).text == "start"
    assert visit(server, secure).status_code == 200
