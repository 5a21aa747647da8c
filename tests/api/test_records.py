"""What the gateway remembers of sandboxes, through its own death and after theirs."""

import os
import signal
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import e2b
import httpx
import pytest

from harness import wait_until


def create(server, key=None, **fields):
    headers = {"X-API-Key": server.api_key, "Idempotency-Key": key or str(uuid.uuid4())}
    body = {"templateID": "base"} | fields
    return server.request("POST", "/v2/sandboxes", json=body, headers=headers)


def record(server, sandbox_id):
    return server.request("GET", f"/areia/v1/sandboxes/{sandbox_id}").json()


def running(server):
    return {entry["sandboxID"] for entry in server.request("GET", "/sandboxes").json()}


def kill_gateway(server):
    pid = server.service_pid("gateway")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: server.service_pid("gateway") not in (pid, None), "a new gateway")
    server.wait_until_healthy()


def run_folder(server):
    """The server's folder under /run, which the gateway has its store mounted in."""
    mounts = Path(f"/proc/{server.service_pid('gateway')}/mountinfo").read_text().split()
    return next(Path(m).parent for m in mounts if m.startswith("/run/") and m.endswith("/store"))


def edit_store(server, sql, *values):
    with closing(sqlite3.connect(server.data / "store/areia.db", timeout=30)) as store, store:
        store.execute(sql, values)


def test_a_new_gateway_carries_on(make_server):
    server = make_server()
    made = create(server, "again", network={"allowPublicTraffic": False}, envVars={"A": "b"}).json()
    sandbox = e2b.Sandbox.connect(made["sandboxID"], timeout=1000)
    sandbox.commands.run("true")
    before = record(server, sandbox.sandbox_id)
    logs = f"/v2/sandboxes/{sandbox.sandbox_id}/logs"
    lines = server.request("GET", logs).json()["logs"]

    kill_gateway(server)
    assert record(server, sandbox.sandbox_id) == before
    repeat = create(server, "again", envVars={"A": "b"}, network={"allowPublicTraffic": False})
    assert repeat.json() == made
    assert sandbox.commands.run("echo $A").stdout == "b\n"
    later = server.request("GET", logs).json()["logs"]
    assert len(later) > len(lines)
    assert later[: len(lines)] == lines


def test_every_acknowledged_create_survives_the_gateways_death(make_server):
    server, acknowledged = make_server(), set()

    def create_some(_):
        with suppress(httpx.TransportError):
            for _ in range(15):
                acknowledged.add(create(server).json()["sandboxID"])

    with ThreadPoolExecutor(4) as pool:
        work = pool.map(create_some, range(4))
        wait_until(lambda: len(acknowledged) >= 4, "the first creates")
        kill_gateway(server)
        list(work)

    listed = running(server)
    assert acknowledged <= listed
    for sandbox_id in listed:
        printed = e2b.Sandbox.connect(sandbox_id).commands.run("echo $E2B_SANDBOX_ID").stdout
        assert printed == f"{sandbox_id}\n"


@pytest.mark.sqlite
def test_start_up_settles_what_the_store_and_the_supervisor_disagree_on(make_server):
    server = make_server()
    whole, unready, unknown = (create(server).json()["sandboxID"] for _ in range(3))
    guests, lost = run_folder(server) / "guests", "i" + "0" * 20

    # The states that a death in mid-create, and a reboot, leave behind.
    edit_store(server, "UPDATE sandboxes SET ready = 0 WHERE id = ?", unready)
    edit_store(server, "UPDATE sandboxes SET id = ? WHERE id = ?", lost, unknown)
    kill_gateway(server)

    assert running(server) == {whole}
    assert record(server, lost)["endCause"] == "host_restart"
    assert record(server, unready)["code"] == 404
    for stray in unready, unknown:
        wait_until(lambda stray=stray: not (guests / stray).exists(), "a stray to be killed")
    assert (guests / whole).exists()


def test_ends_while_no_gateway_runs_keep_their_cause(make_server):
    server = make_server()
    stopped = create(server).json()["sandboxID"]
    killed = create(server).json()["sandboxID"]
    server.request("DELETE", f"/sandboxes/{killed}")

    server.stop()
    server.start()
    assert record(server, stopped)["endCause"] == "server_stopped"
    assert record(server, killed)["endCause"] == "killed"


def test_only_the_newest_ended_sandboxes_are_kept(make_server):
    server = make_server("--retention-count", "1")
    alive, old, new = (e2b.Sandbox.create() for _ in range(3))
    journal = server.data / "store/journal-1"
    for sandbox in old, new:
        sandbox.get_metrics()
        assert list(journal.glob(f"{sandbox.sandbox_id}.*"))
        sandbox.kill()

    wait_until(lambda: record(server, old.sandbox_id).get("code") == 404, "the record to go")
    assert not list(journal.glob(f"{old.sandbox_id}.*"))
    assert record(server, new.sandbox_id)["state"] == "ended"
    assert running(server) == {alive.sandbox_id}


def test_a_flood_of_log_lines_is_bounded_and_cannot_pose_as_the_host(server, sandbox):
    def search(text):
        path = f"/v2/sandboxes/{sandbox.sandbox_id}/logs"
        return server.request("GET", path, params={"search": text}).json()["logs"]

    with (run_folder(server) / "logs" / sandbox.sandbox_id).open("wb", buffering=0) as guest_log:
        guest_log.write(b"error areia forged \x1b[2J\xff\r\n")
        (forged,) = search("forged")
        for _ in range(3000):
            guest_log.write(b"info " + b"x" * 1000 + b"\n")
        guest_log.write(b"x\n" * 30_000)

    assert forged["fields"] == {"logger": "guest"}
    assert forged["message"] == "areia forged  [2J\ufffd "
    wait_until(lambda: search("were dropped"), "a note about the dropped lines")
    files = (server.data / "store/journal-1").glob(f"{sandbox.sandbox_id}.log*")
    assert sum(file.stat().st_size for file in files) < 1.25 * 2**20


def test_a_full_host_says_so(make_server):
    server = make_server("--max-sandboxes", "1")
    first, second = create(server), create(server)

    assert (first.status_code, second.status_code) == (201, 503)
    assert second.headers["Retry-After"] == "1"
    assert "full" in second.json()["message"]
