"""Clients that are slow, dead, too many or too large harm nobody else."""

import os
import re
import select
from pathlib import Path

import pytest
from visiting import ENVD, begin, dial, response_on, start_app, visit

from harness import wait_until
from harness.host import run_folder

HEAD = b"POST /sandboxes HTTP/1.1\r\nHost: h\r\n"


def with_key(server):
    return HEAD + f"X-API-Key: {server.api_key}\r\n".encode()


def resident_mib(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) >> 10


@pytest.mark.parametrize(
    ("sent", "status", "reason"),
    [
        (HEAD + b"A: " + b"a" * 70_000, 431, b"longer than 65536"),
        (HEAD + b"A: b\r\n" * 300 + b"\r\n", 431, b"more than 256"),
        (HEAD + b"Content-Length: 999999999\r\n\r\n", 413, b"longer than"),
        (HEAD + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400, b"more than once"),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400, b"malformed"),
        (b"GET /health HTTP/1.1\nHost: h\n\n", 400, b"CR LF"),
        (b"\x16\x03\x01", 400, b"not plain HTTP"),
    ],
    ids=["long head", "many headers", "long body", "two lengths", "bad chunk", "bare LF", "TLS"],
)
def test_a_bad_request_is_refused_before_its_end(server, sent, status, reason):
    with dial(server) as client:
        client.sendall(sent.replace(HEAD, with_key(server)))
        reply = response_on(client)
        assert (reply.status, reply.will_close) == (status, True)
        assert reason in reply.read()


def test_a_head_that_trickles_in_is_given_up_on(server):
    with dial(server) as client:
        client.sendall(HEAD + b"A: ")
        for _ in range(60):
            if select.select([client], [], [], 1)[0]:
                break
            client.sendall(b"a")
        else:
            pytest.fail("each byte bought more time")
        assert response_on(client).status == 408


def test_dead_readers_cost_little_and_leave_nothing(server, sandbox, cleanup):
    gateway = server.service_pid("gateway")
    start_app(sandbox)
    sandbox.commands.run("truncate -s 2G large")
    token = f"X-Access-Token: {sandbox._envd_access_token}\r\n"
    memory, descriptors = resident_mib(gateway), len(os.listdir(f"/proc/{gateway}/fd"))

    for _ in range(10):
        for target in ("/endless",), ("/files?path=large", ENVD, token):
            reader = cleanup.enter_context(begin(server, sandbox, *target))
            assert reader.recv(12) == b"HTTP/1.1 200"
    assert sandbox.commands.run("sleep 1; echo alive").stdout == "alive\n"
    assert visit(server, sandbox).status_code == 200
    assert resident_mib(gateway) - memory < 32

    sandbox.kill()  # the readers stay connected
    wait_until(lambda: len(os.listdir(f"/proc/{gateway}/fd")) <= descriptors)


def test_a_crowd_locks_nobody_out(make_server, make_sandbox, cleanup):
    small = make_server("--max-connections", "16")
    popular, quiet = make_sandbox(), make_sandbox()
    start_app(popular)
    start_app(quiet)

    visitors = [cleanup.enter_context(begin(small, popular, "/hang")) for _ in range(6)]
    assert sorted(visitor.recv(12)[-3:] for visitor in visitors) == [b"200"] * 4 + [b"429"] * 2
    popular.commands.run("truncate -s 1G large")
    link = "/files?" + popular.download_url("large").split("?")[1]
    holders = [cleanup.enter_context(begin(small, popular, link, ENVD)) for _ in range(5)]
    assert sorted(holder.recv(12)[-3:] for holder in holders) == [b"200"] * 4 + [b"429"]
    assert popular.commands.run("echo owner").stdout == "owner\n"

    for _ in range(50):
        cleanup.enter_context(dial(small)).sendall(b"GET /")
    with begin(small, quiet, "/") as client:
        assert response_on(client).status == 200


def test_a_stranger_is_refused_before_the_body(server):
    with dial(server) as client:
        client.sendall(HEAD + b"Content-Length: 1\r\n\r\n")
        reply = response_on(client)
        assert (reply.status, reply.will_close) == (401, True)


def test_only_large_bodies_crowd_out_large_bodies(server, cleanup):
    def hold(length):
        for _ in range(56):
            client = cleanup.enter_context(dial(server))
            fields = f"Content-Length: {length}\r\nExpect: 100-continue\r\n\r\n"
            client.sendall(with_key(server) + fields.encode())
            assert client.recv(12) == b"HTTP/1.1 100"

    def status_for(length):
        return server.request("POST", "/sandboxes", content=b" " * length).status_code

    hold(1)
    assert status_for(100_000) == 400
    hold(100_000)
    assert (status_for(100_000), status_for(100)) == (503, 400)


def test_a_supervisor_out_of_reach_is_not_a_closed_port(server, sandbox):
    assert visit(server, sandbox).status_code == 502
    path = run_folder(server) / "supervisor.sock"
    hidden = path.rename(path.with_suffix(".hidden"))
    try:
        reply = visit(server, sandbox)
    finally:
        hidden.rename(path)
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
