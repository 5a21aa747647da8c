"""The second depth: a sandbox that is encrypted on disk and holds no memory."""

import secrets
import shutil
import signal

import e2b
import pytest
from depths import (
    AT_ONCE,
    await_disk,
    count,
    images,
    query,
    record,
    start_counter,
    start_unsavable,
    write_out,
)
from e2b_code_interpreter import Sandbox

from harness import host, wait_until

KEY_HEADER = "X-Areia-Workspace-Key"


def reboot(server, *flags):
    """Stops the server, and takes away all that a host forgets when it goes down."""
    server.stop(*flags)
    assert host.processes(server) == host.loop_devices(server) == []
    shutil.rmtree(host.run_folder(server), ignore_errors=True)
    server.start()


def found_on_disk(server, needle):
    for path in host.paths_below(server.data):
        if path.is_file() and any(needle in part for part in host.stored_bytes(path)):
            return True
    return False


@pytest.mark.parametrize("cycles", [10, pytest.param(50, marks=pytest.mark.long)])
def test_a_counter_goes_through_many_cycles_and_a_reboot(make_server, cycles):
    server = make_server(*AT_ONCE)
    sandbox = Sandbox.create("base")
    start_counter(sandbox)

    for cycle in range(1, cycles + 1):
        assert count(sandbox) == cycle
        write_out(server, sandbox)
        if cycle == cycles // 2:
            reboot(server)
        sandbox.connect()

    assert count(sandbox) == cycles + 1
    wait_until(lambda: images(server) == [])


def test_everything_carries_over(server, make_sandbox):
    sandbox = make_sandbox("code-interpreter-v1", network={"allow_public_traffic": False})
    sandbox.run_code(
        "import pandas\nframe = pandas.DataFrame({'a': [1, 2]})\nlog = open('log', 'w')"
    )
    sandbox.run_code("log.write('before '); log.flush()")
    sandbox.files.make_dir("watched")
    watcher = sandbox.files.watch_dir("watched")
    terminal = sandbox.pty.create(e2b.PtySize(24, 80), timeout=0)
    sandbox.pty.send_stdin(terminal.pid, b"kept=seven; touch typed\n")
    script = "until [ -e go ]; do sleep 0.01; done; echo pending; touch said; sleep 600"
    talker = sandbox.commands.run(script, background=True, timeout=0)
    talker.disconnect()
    sandbox.commands.run("python3 -m http.server 8000", background=True, timeout=0)
    sandbox.commands.run(
        "touch go; until [ -e said -a -e typed ] && curl -s localhost:8000; do sleep 0.02; done"
    )
    signed = sandbox.download_url("/home/user/log")

    write_out(server, sandbox)
    wait_until(lambda: not host.processes(server, sandbox.sandbox_id))
    sandbox.connect()

    assert sandbox.run_code("log.write('after'); log.close(); int(frame.a.sum())").text == "3"
    assert server.request("GET", signed, headers={}).text == "before after"
    assert next(iter(sandbox.commands.connect(talker.pid)))[0] == "pending\n"
    sandbox.pty.send_stdin(terminal.pid, b"touch watched/$kept\n")
    assert wait_until(watcher.get_new_events)[0].name == "seven"
    headers = {"Host": sandbox.get_host(8000)}
    assert server.request("GET", "/log", headers=headers).status_code == 403
    headers["E2B-Traffic-Access-Token"] = sandbox.traffic_access_token
    assert server.request("GET", "/log", headers=headers).text == "before after"


def test_only_traffic_that_is_let_in_wakes_it(server, make_sandbox):
    sandbox = make_sandbox(lifecycle={"on_timeout": "pause", "auto_resume": True})
    start_counter(sandbox)
    sandbox.set_timeout(0)
    await_disk(server, sandbox)

    stranger = server.request("GET", "/files?path=/a", headers={"Host": sandbox.get_host(49983)})
    assert (stranger.status_code, record(server, sandbox)["state"]) == (401, "paused")
    assert count(sandbox) == 1


@pytest.mark.parametrize("when", ["pause", "timeout", "resume"])
def test_without_memory_only_files_and_variables_stay(server, make_sandbox, when):
    on_timeout = {"action": "pause", "keep_memory": when != "timeout"}
    sandbox = make_sandbox(envs={"GIVEN": "é"}, lifecycle={"on_timeout": on_timeout})
    sandbox.files.write("note", "kept")
    sandbox.commands.run("sleep 600", background=True)

    if when == "timeout":
        sandbox.set_timeout(0)
    else:
        sandbox.pause(keep_memory=when != "pause")
    await_disk(server, sandbox)
    assert record(server, sandbox)["pauseMode"] == ("full" if when == "resume" else "filesystem")
    sandbox.connect(on_resume="reboot" if when == "resume" else "restore")

    assert sandbox.commands.list() == []
    assert sandbox.commands.run("cat note; echo $GIVEN").stdout == "kepté\n"


@pytest.mark.sqlite
def test_no_canary_is_on_disk_and_a_kill_destroys_the_key(server, make_sandbox):
    in_memory, in_file, in_variable, in_clear = (secrets.token_hex(16) for _ in range(4))
    sandbox = make_sandbox(envs={"A": in_variable}, metadata={"clear": in_clear})
    sandbox.commands.run(f"x={in_memory}; sleep 600; echo $x", background=True)
    sandbox.files.write("file", in_file)
    write_out(server, sandbox)
    sql = "SELECT id, sealed_key FROM saved_states WHERE sandbox_id = ?"
    [(saved_id, key)] = query(server, sql, sandbox.sandbox_id)

    assert found_on_disk(server, in_clear.encode()) and found_on_disk(server, key)
    assert any(saved_id in image.name for image in images(server))
    for canary in in_memory, in_file, in_variable:
        assert not found_on_disk(server, canary.encode())

    assert sandbox.kill()
    assert not found_on_disk(server, key)
    assert not any(saved_id in image.name for image in images(server))


def test_its_history_spans_the_write_out(server, make_sandbox):
    sandbox = make_sandbox()
    path = f"/areia/v1/sandboxes/{sandbox.sandbox_id}/receipt"
    sandbox.commands.run(
        "touch first; python3 -c 'import time\nwhile time.process_time() < 0.3: 0'"
    )
    before = sandbox.get_metrics()
    write_out(server, sandbox)
    assert sandbox.get_metrics()[: len(before)] == before
    sandbox.connect().commands.run("touch second")
    sandbox.kill()

    receipt = server.request("GET", path).json()
    assert receipt["usage"]["cpuMs"] >= 300
    assert {"/home/user/first", "/home/user/second"} <= set(receipt["files"]["created"])
    log = server.request("GET", f"/v2/sandboxes/{sandbox.sandbox_id}/logs").json()["logs"]
    told = [entry["message"].split()[1] for entry in log if entry["message"].startswith("sandbox ")]
    assert told == ["started", "paused", "written", "resumed", "ended"]


def test_a_customers_key_locks_the_memory_too(server, make_sandbox):
    right = {"headers": {KEY_HEADER: secrets.token_hex(32)}}
    volume = e2b.Volume.create("locked", **right)
    sandbox = make_sandbox(volume_mounts={"/data": "locked"}, **right)
    script = "exec 3>/data/open; echo a >&3; echo; read -r; echo b >&3"
    writer = sandbox.commands.run(script, background=True, stdin=True)
    next(iter(writer))
    write_out(server, sandbox)

    with pytest.raises(Exception, match="in use by the pause"):
        e2b.Volume.destroy(volume.volume_id)
    with pytest.raises(e2b.SandboxException, match="needs its key"):
        Sandbox.connect(sandbox.sandbox_id)
    with pytest.raises(e2b.SandboxException, match="does not open this sandbox"):
        Sandbox.connect(sandbox.sandbox_id, headers={KEY_HEADER: secrets.token_hex(32)})

    Sandbox.connect(sandbox.sandbox_id, **right).commands.send_stdin(writer.pid, "\n")
    wait_until(lambda: sandbox.files.read("/data/open") == "a\nb\n")


def test_what_cannot_be_saved_says_why_and_loses_nothing(make_server):
    server = make_server(*AT_ONCE)
    sandbox = Sandbox.create("base")
    start_counter(sandbox)
    obstacle = start_unsavable(sandbox)

    for call in sandbox.fork, sandbox.create_snapshot:
        with pytest.raises(e2b.SandboxException, match="python3"):
            call()
    assert count(sandbox) == 1

    sandbox.pause()
    assert "python3" in wait_until(lambda: record(server, sandbox).get("staysFrozen"))
    assert sandbox.sandbox_id in server.admin("stop", check=False).stderr
    server.terminate()
    assert "--force" in server.admin("stop", check=False).stderr
    server.start()
    assert (count(sandbox.connect()), images(server)) == (2, [])

    sandbox.commands.kill(obstacle.pid)
    write_out(server, sandbox)


def test_stopping_keeps_what_is_paused_and_so_does_a_new_master_key(make_server):
    server = make_server()
    paused, plain = Sandbox.create("base"), Sandbox.create("base")
    pausing = Sandbox.create("base", lifecycle={"on_timeout": "pause"})
    for sandbox in paused, pausing:
        start_counter(sandbox)
    paused.pause()

    reboot(server)
    server.admin("vault", "rotate")
    server.restart(signal.SIGKILL)

    assert record(server, plain)["endCause"] == "server_stopped"
    assert [count(sandbox.connect()) for sandbox in (paused, pausing)] == [1, 1]
    pausing.kill()
    reboot(server, "--pause")
    assert count(paused.connect()) == 2
