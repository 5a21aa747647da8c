"""A stand-in takes the place of a sandbox's guest, and lies, stalls or floods."""

import json
import os
import signal
import socket
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress

import e2b
import httpx
import pytest

from harness import wait_until
from harness.host import descriptors, guest_pid, processes, run_folder, status_field

MIB = 1 << 20
FLOOD_MIB = 256
OK = b"HTTP/1.1 200 OK\r\n"
INITIALIZE = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {}}


def whole(body):
    return OK + b"Content-Length: %d\r\nConnection: close\r\n\r\n" % len(body) + body


def frame(body, flags=0):
    return bytes([flags]) + len(body).to_bytes(4, "big") + body


BROKEN_HEADS = [
    b"",
    b"\0\xff not HTTP\r\n\r\n",
    b"HTTP/1.1 9999 What\r\n\r\n",
    OK + b"Content-Length: -1\r\n\r\n",
    OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    OK + b"A: b\0c\r\n\r\n",
]
BROKEN_BODIES = [
    OK + b"Content-Length: 9223372036854775807\r\n\r\nshort",
    OK + b"Transfer-Encoding: chunked\r\n\r\nffffffffffffffffff\r\n",
]
FALSE_CONTENTS = [
    whole(b"[" * 100_000),
    whole(b'{"entries": [7, null, {"name": {}, "size": -1}], "entry": []}'),
    whole(b"\0\xff\xff\xff\xff"),
    whole(
        frame(b'{"event": {"start": {"pid": -1}}}') + frame(b'{"event": {"data": {"stdout": 1}}}')
    ),
    whole(frame(b"\xff", flags=0xFF)),
]
# A start, and what follows it again and again.
FLOODS = {
    "headers": (OK, b"A: b\r\n"),
    "interim responses": (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
    "one line": (OK + b"\r\n", b"a"),
    "one frame": (OK + b"\r\n\0\x7f\xff\xff\xff", b"a"),
    "values": (OK + b'\r\n{"entries": [', b"{},"),
}


class StandIn:
    """Listens where the gateway looks for the guest, and has `act` answer each request."""

    def __init__(self, path):
        self.act, self.lines, self.threads = None, [], []
        path.unlink()
        self.listener = socket.create_server(str(path), family=socket.AF_UNIX)
        path.chmod(0o666)
        self.acceptor = threading.Thread(target=self.accept)
        self.acceptor.start()

    def accept(self):
        with suppress(OSError):
            while True:
                self.lines.append(self.listener.accept()[0])
                self.threads.append(threading.Thread(target=self.serve, args=self.lines[-1:]))
                self.threads[-1].start()

    def serve(self, line):
        with line, suppress(OSError):
            line.recv(MIB)
            self.act(line)
            line.shutdown(socket.SHUT_WR)
            stall(line)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.acceptor.join()
        self.listener.close()
        for line in self.lines:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
        for thread in self.threads:
            thread.join()


def stall(line):
    while line.recv(MIB):
        pass


class Victim:
    """An MCP session's sandbox. The gateway parses what its guest tells a tool, and relays what
    it tells a client."""

    def __init__(self, server):
        self.server, self.headers = server, {"Authorization": f"Bearer {server.api_key}"}
        self.headers["Mcp-Session-Id"] = self.post(INITIALIZE).headers["Mcp-Session-Id"]
        assert not self.tool("start_sandbox", template="base")["isError"]
        # This uses up the connection to the true guest that a create leaves open.
        assert not self.tool("run_command", command="true")["isError"]
        (listed,) = server.request("GET", "/v2/sandboxes").json()
        self.id = listed["sandboxID"]
        self.guest = StandIn(run_folder(server) / "guests" / self.id)
        self.route = {"E2b-Sandbox-Id": self.id, "E2b-Sandbox-Port": "49983"}

    def post(self, message):
        return self.server.request("POST", "/mcp", json=message, headers=self.headers)

    def tool(self, name, **arguments):
        call = {"method": "tools/call", "params": {"name": name, "arguments": arguments}}
        return self.post({"jsonrpc": "2.0", "id": 1, **call}).json()["result"]

    def use_tools(self):
        return [
            self.tool("run_command", command="true"),
            self.tool("run_code", code="1"),
            self.tool("list_files", path="/"),
            self.tool("read_file", path="/etc/hosts"),
        ]

    def visit_without_reading(self):
        client = socket.create_connection(("127.0.0.1", self.server.port))
        fields = "".join(f"{name}: {value}\r\n" for name, value in self.route.items())
        client.sendall(f"GET /health HTTP/1.1\r\nHost: h\r\n{fields}\r\n".encode())
        return client

    def visit(self):
        return self.server.request("GET", "/health", headers=self.route)


def use_of(pid):
    return {
        "descriptors": descriptors(pid),
        "threads": int(status_field(pid, "Threads")[0]),
        "peak MiB": int(status_field(pid, "VmHWM")[0]) // 1024,
    }


@pytest.fixture
def victim(make_server, cleanup):
    """After each test the server has the same processes, which stayed small and hold nothing."""
    server = make_server()
    pids = server.process.pid, server.service_pid("gateway"), server.service_pid("egress")
    before = {pid: use_of(pid) for pid in pids}
    victim = Victim(server)
    cleanup.callback(victim.guest.close)
    yield victim

    assert server.request("DELETE", f"/sandboxes/{victim.id}").status_code == 204
    wait_until(lambda: not processes(server, victim.id), "the sandbox to end")
    # The test's own connections are among these.
    allowed = {"descriptors": 4, "threads": 4, "peak MiB": FLOOD_MIB // 2}

    def excess():
        growth = [
            (pid, name, n - before[pid][name]) for pid in pids for name, n in use_of(pid).items()
        ]
        return [(pid, name, n) for pid, name, n in growth if n > allowed[name]]

    with suppress(TimeoutError):
        wait_until(lambda: not excess())
    assert not excess()
    with e2b.Sandbox.create() as other:
        assert other.commands.run("echo alive").stdout == "alive\n"
    assert "restarting" not in server.log.read_text()


def test_a_guest_that_lies(victim):
    victim.guest.act = lambda line: line.sendall(whole(b"honest"))
    assert victim.visit().text == "honest"

    for lie in BROKEN_HEADS + BROKEN_BODIES + FALSE_CONTENTS:
        victim.guest.act = lambda line, lie=lie: line.sendall(lie)
        results = victim.use_tools()
        assert results[0]["isError"], lie[:80]
        if lie in BROKEN_HEADS:
            assert all(result["isError"] for result in results), lie
            assert victim.visit().status_code == 502, lie
        elif lie in BROKEN_BODIES:
            with suppress(httpx.TransportError):
                assert victim.visit().status_code == 502, lie


def test_a_guest_that_floods(victim):
    def flood(line, start, piece):
        line.sendall(start)
        for _ in range(FLOOD_MIB):
            line.sendall(piece * (MIB // len(piece)))

    for name, parts in FLOODS.items():
        victim.guest.act = lambda line, parts=parts: flood(line, *parts)
        results = victim.use_tools()
        assert results[0]["isError"] and results[2]["isError"], name
        assert len(json.dumps(results)) < 5 * MIB, name  # read_file gives 3 MiB, in base64


def test_a_flood_waits_for_a_client_that_does_not_read(victim):
    sent_mib = Future()

    def flood(line):
        line.sendall(OK + b"\r\n")
        line.settimeout(0.5)
        count = 0
        with suppress(TimeoutError):
            while count < FLOOD_MIB:
                line.sendall(bytes(MIB))
                count += 1
        sent_mib.set_result(count)

    victim.guest.act = flood
    with victim.visit_without_reading():
        assert sent_mib.result(120) < FLOOD_MIB // 2


def test_a_guest_that_floods_its_log(victim):
    server, lines = victim.server, b"error \x1b[2J\xff" + b"a" * 100 + b"\n"
    with (run_folder(server) / "logs" / victim.id).open("wb") as log:
        log.write(lines * (2 * MIB // len(lines)))

    logs = server.request("GET", f"/sandboxes/{victim.id}/logs")
    assert "aaaa" in logs.text and "u001b" not in logs.text.lower()
    journals = server.data.glob(f"store/journal-*/{victim.id}.log*")
    assert 0 < sum(journal.stat().st_size for journal in journals) < 1.5 * MIB


@pytest.mark.long
def test_a_guest_that_stalls_cannot_hold_off_a_policy_or_a_pause(victim):
    server, path = victim.server, f"/sandboxes/{victim.id}"
    os.kill(guest_pid(server, victim.id), signal.SIGSTOP)
    victim.guest.act = stall
    rules = {"a.test": [{"transform": {"headers": {"A": "b"}}}]}
    narrower = {"allowOut": ["a.test"], "denyOut": ["0.0.0.0/0"], "rules": rules}
    assert server.request("PUT", f"{path}/network", json=narrower).status_code == 204
    assert victim.guest.lines
    assert server.request("POST", f"{path}/pause", json={"memory": False}).status_code == 204
    assert not processes(server, victim.id)


def test_a_guest_that_stalls(victim, cleanup):
    server, clients = victim.server, cleanup.enter_context(ExitStack())
    os.kill(guest_pid(server, victim.id), signal.SIGSTOP)
    for start in b"", OK + b"\r\n":
        victim.guest.act = lambda line, start=start: (line.sendall(start), stall(line))
        assert victim.tool("run_command", command="true", timeout=1)["isError"]

    before = len(victim.guest.lines)
    for _ in range(50):
        clients.enter_context(victim.visit_without_reading())
    wait_until(lambda: len(victim.guest.lines) >= before + 50)
    for path in "", "/metrics", "/logs":
        assert server.request("GET", f"/sandboxes/{victim.id}{path}").status_code == 200
    clients.close()
