"""The first depth: a sandbox that keeps its memory and gets no CPU."""

import os
import signal

import e2b
import pytest
from depths import await_disk, count, images, query, record, start_counter
from e2b_code_interpreter import Sandbox

from harness import host, wait_until

PAUSES = {"lifecycle": {"on_timeout": "pause"}}
SPIN = "import threading\ndef spin():\n    while True: pass\nthreading.Thread(target=spin).start()"


def test_a_frozen_kernel_gets_no_cpu_and_outlives_its_deadline_and_the_server(make_server):
    server = make_server("--pool", "1", "--write-out-below", "0")
    sandbox = Sandbox.create()
    sandbox.run_code(f"kept = 41\n{SPIN}")

    def cpu_ms():
        path = f"/areia/v1/sandboxes/{sandbox.sandbox_id}/receipt"
        return server.request("GET", path).json()["usage"]["cpuMs"]

    assert not host.is_frozen(server, sandbox.sandbox_id)
    sandbox.set_timeout(2)
    sandbox.pause()
    wait_until(lambda: host.is_frozen(server, sandbox.sandbox_id))
    used = cpu_ms()
    witness = Sandbox.create("base", timeout=2)
    server.restart(signal.SIGKILL)
    wait_until(lambda: record(server, witness)["state"] == "ended")

    assert (cpu_ms(), record(server, sandbox)["pauseDepth"]) == (used, "frozen")
    assert sandbox.connect().run_code("kept + 1").text == "42"
    wait_until(lambda: cpu_ms() > used)

    sandbox.pause()
    assert sandbox.kill()
    wait_until(lambda: not host.processes(server, sandbox.sandbox_id))


def test_the_deadline_pauses_with_no_gateway(make_server):
    server = make_server()
    sandbox = Sandbox.create("base", **PAUSES)
    start_counter(sandbox)
    assert count(sandbox) == 1

    gateway = server.service_pid("gateway")
    sandbox.set_timeout(1)
    os.kill(gateway, signal.SIGSTOP)
    try:
        wait_until(lambda: host.is_frozen(server, sandbox.sandbox_id))
    finally:
        os.kill(gateway, signal.SIGKILL)
    server.wait_until_healthy()

    assert record(server, sandbox)["state"] == "paused"
    assert count(sandbox.connect()) == 2


def test_limits_on_running_and_on_paused_sandboxes(make_server, monkeypatch):
    server = make_server("--saved-count", "1")
    monkeypatch.setenv("E2B_API_KEY", server.add_team("small", "--sandboxes", "1"))
    first = Sandbox.create("base")
    first.pause()
    second = Sandbox.create("base")

    with pytest.raises(e2b.RateLimitException, match="limit of 1 running"):
        first.connect()
    for refused in second.pause, second.create_snapshot:
        with pytest.raises(e2b.RateLimitException, match="1 paused sandboxes and snapshots"):
            refused()
    assert second.is_running()

    second.kill()
    with pytest.raises(e2b.RateLimitException, match="1 paused sandboxes and snapshots"):
        Sandbox.create("base", **PAUSES)
    assert "paused ones" in server.admin("team", "rm", "small", check=False).stderr
    assert first.connect().is_running()


def test_a_shortage_of_memory_writes_out_at_once(make_server):
    server = make_server("--write-out-after", "3600", "--write-out-below", "100")
    sandbox = Sandbox.create("base")
    sandbox.pause()

    await_disk(server, sandbox)
    wait_until(lambda: not host.processes(server, sandbox.sandbox_id))


def test_what_is_unused_for_too_long_is_deleted(make_server):
    server = make_server()
    frozen, written, kept = (Sandbox.create("base") for _ in range(3))
    stale, fresh = kept.create_snapshot(), frozen.create_snapshot()
    frozen.pause()
    written.pause(keep_memory=False)
    kept.pause()

    query(server, "UPDATE sandboxes SET expires_ms = 1 WHERE id <> ?", kept.sandbox_id)
    query(server, "UPDATE saved_states SET used_ms = 1 WHERE sandbox_id = ?", kept.sandbox_id)
    wait_until(lambda: len(images(server)) == 1)

    causes = [record(server, sandbox).get("endCause") for sandbox in (frozen, written, kept)]
    assert causes == ["expired", "expired", None]
    assert Sandbox.list_snapshots().next_items() == [fresh]
    with pytest.raises(e2b.SandboxException, match="not found"):
        Sandbox.create(stale.snapshot_id)
