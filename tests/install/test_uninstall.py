"""`areia uninstall`."""

import os
import signal
import subprocess

import pytest
from e2b import Sandbox, Volume


def traces(server, sandbox):
    """What the host still holds of a server: loop devices, and its sandbox's cgroups."""
    loops = subprocess.run(["losetup", "--list"], capture_output=True, text=True).stdout
    places = ["find", "/sys/fs/cgroup", "/run/areia", "-name", sandbox.sandbox_id]
    found = subprocess.run(places, capture_output=True, text=True).stdout.split()
    ours = server.folder.name, sandbox.sandbox_id
    return found + [loop for loop in loops.splitlines() if any(name in loop for name in ours)]


@pytest.mark.parametrize("server_died", [False, True])
def test_nothing_runs_afterwards_and_the_data_stays(make_server, server_died):
    server = make_server()
    with server.activated():
        volume = Volume.create("kept")
        sandbox = Sandbox.create(volume_mounts={"/data": volume})
        sandbox.commands.run("echo hello >/data/note")
        if server_died:
            server.terminate(signal.SIGKILL)
        assert traces(server, sandbox)

        assert "The data stays" in server.admin("uninstall").stdout
        server.process.wait(60)
        assert traces(server, sandbox) == []

        server.start()
        assert volume.read_file("/note") == "hello\n"


def test_a_paused_sandbox_that_no_server_can_write_out_ends_too(make_server):
    server = make_server()
    with server.activated():
        sandbox = Sandbox.create()
        sandbox.pause()
    server.terminate()

    assert "still in memory ends" in server.admin("uninstall").stdout
    assert traces(server, sandbox) == []


def test_a_gateway_that_hangs_fails_a_stop_and_does_not_hold_up_an_uninstall(make_server):
    server = make_server()
    sandbox, gateway = Sandbox.create(), server.service_pid("gateway")
    os.kill(gateway, signal.SIGSTOP)
    refusal = server.admin("stop", "--pause", "--wait", "1", check=False)
    assert refusal.returncode != 0 and "has not answered for 1 s" in refusal.stderr

    os.kill(gateway, signal.SIGCONT)
    assert sandbox.commands.run("echo running").stdout == "running\n"

    os.kill(gateway, signal.SIGSTOP)
    assert "has not answered" in server.admin("uninstall", "--wait", "1").stdout
    server.process.wait(60)
    assert traces(server, sandbox) == []


def test_data_is_deleted_when_told_but_no_file_of_anyone_else(make_server):
    server = make_server()
    with server.activated():
        Volume.create("doomed").write_file("/note", "x")
        Sandbox.create().pause()
    (server.data / "thesis.txt").write_text("mine")

    assert "The folder stays" in server.admin("uninstall", "--delete-data").stdout
    assert [path.name for path in server.data.iterdir()] == ["thesis.txt"]

    (server.data / "thesis.txt").unlink()
    server.admin("uninstall", "--delete-data")
    assert not server.data.exists()
    server.admin("uninstall", "--delete-data")
