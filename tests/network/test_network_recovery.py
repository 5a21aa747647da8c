"""Limits, and what happens when one of the server's processes dies."""

import os
import signal
from pathlib import Path

import pytest
from lab import ECHO_PORT, GOOD, only

from harness import wait_until

RULES = {"good.test": [{"transform": {"headers": {"A": "literal-credential"}}}]}


@pytest.mark.parametrize("victim", ["egress", "gateway", "supervisor"])
def test_policy_trust_and_record_survive_a_kill(server, make_client, victim):
    client = make_client(network={**only("good.test"), "rules": RULES})
    assert client.get("https://good.test/", trust="")

    if victim == "supervisor":
        server.restart(signal.SIGKILL)
    else:
        pid = server.service_pid(victim)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: server.service_pid(victim) not in (pid, None), "a new process")
        server.wait_until_healthy()

    assert client.get("https://good.test/", trust="")["headers"]["a"] == "literal-credential"
    assert client.get("https://other.test/") is None
    assert client.record()["connections"] == 2
    for path in filter(Path.is_file, server.data.glob("store/**/*")):
        assert b"literal-credential" not in path.read_bytes()


def test_nothing_gets_out_without_egress(server, make_client, lab):
    client = make_client()
    assert client.get(f"http://{GOOD}/")
    lab.forget()

    # Stopped, so that it is not replaced before the attempt.
    pid = server.service_pid("egress")
    os.kill(pid, signal.SIGSTOP)
    try:
        assert client.run(f"curl -s -m 0.5 http://{GOOD}/; echo $?") == "28\n"
        assert lab.requests == []
    finally:
        os.kill(pid, signal.SIGKILL)
    assert client.get("http://good.test/")


def test_an_ended_sandbox_leaves_nothing_in_egress(server, make_client):
    def holdings():
        process = Path(f"/proc/{server.service_pid('egress')}")
        return [len(list((process / kind).iterdir())) for kind in ("fd", "task")]

    wait_until(lambda: holdings()[1] == 1, "earlier sandboxes to go")
    before = holdings()
    client = make_client(network={"rules": RULES})
    assert client.get("https://good.test/", trust="")
    client.sandbox.commands.run(f"cat </dev/tcp/{GOOD}/{ECHO_PORT}", background=True)
    wait_until(lambda: client.record()["connections"] == 2)
    assert holdings() > before
    client.sandbox.kill()
    wait_until(lambda: holdings() == before, "egress to let go")


def test_a_sandbox_at_its_connection_limit_holds_up_no_other(make_lab_server, make_client):
    server = make_lab_server("--max-outbound", "8")
    greedy, modest = make_client(on=server), make_client(on=server)
    greedy.sandbox.commands.run(
        f"for i in $(seq 12); do cat </dev/tcp/{GOOD}/{ECHO_PORT} & done; wait", background=True
    )
    wait_until(lambda: [greedy.record()[key] for key in ("connections", "refusals")] == [8, 4])
    greedy.await_log("too many open connections")
    assert modest.get("http://good.test/")
