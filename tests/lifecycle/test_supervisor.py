"""Sandboxes through restarts, crashes and a full host, and what is left when they have gone."""

import os
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from e2b_code_interpreter import Sandbox

from harness import AREIA, CACHE, host, wait_until
from harness.host import holdings, wait_until_nothing_is_held


def end_of(server, sandbox):
    headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "49983"}

    def message():
        reply = server.request("GET", "/health", headers=headers)
        return reply.status_code == 502 and reply.json()["message"].removeprefix(
            "The sandbox was not found"
        )

    return wait_until(message, "the end of the sandbox")


def test_nothing_is_left_after_200_lifecycles(make_server):
    server = make_server("--pool", "0")
    pids = [server.process.pid, server.service_pid("gateway"), server.service_pid("egress")]
    mounts_before = Path(f"/proc/{pids[0]}/mountinfo").read_text().count("areia")
    keys_before, keys_seen = host.disk_keys(), set()

    def lifecycle(number):
        with Sandbox.create("code-interpreter-v1" if number % 2 else "base") as sandbox:
            sandbox.files.write("number", str(number))
            sandbox.commands.run("sleep 100 >/dev/null 2>&1 &")
            if number % 2:
                assert sandbox.run_code("open('number').read()").text == str(number)
            if number == 0:  # the search finds what a live sandbox holds
                assert all(items for kind, items in holdings(server).items() if kind != "mounts")
                keys_seen.update(host.disk_keys() - keys_before)

    lifecycle(0)
    wait_until_nothing_is_held(server)
    descriptors_before = [host.descriptors(pid) for pid in pids]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lifecycle, range(1, 200)))

    wait_until_nothing_is_held(server)
    assert Path(f"/proc/{pids[0]}/mountinfo").read_text().count("areia") == mounts_before
    assert keys_seen
    wait_until(lambda: not keys_seen <= host.disk_keys(), "the disk's key to go")
    idle_connections = 24  # the SDK keeps some open, per thread
    for pid, before in zip(pids, descriptors_before, strict=True):
        wait_until(
            lambda p=pid, b=before: host.descriptors(p) <= b + idle_connections, "descriptors"
        )


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
def test_the_next_server_adopts_sandboxes(make_server, signal_number):
    server = make_server()
    sandbox = Sandbox.create()
    sandbox.run_code("kept = 41")
    sandbox.files.write("kept", "file")
    job = sandbox.commands.run("sleep 300", background=True)
    job.disconnect()

    server.restart(signal_number)
    assert signal_number == signal.SIGKILL or "adopted 1 " in server.log.read_text()
    assert [listed.sandbox_id for listed in Sandbox.list().next_items()] == [sandbox.sandbox_id]
    assert sandbox.run_code("kept + 1").text == "42"
    assert sandbox.files.read("kept") == "file"
    assert [process.pid for process in sandbox.commands.list()] == [job.pid]
    assert Sandbox.create().run_code("'new'").text == "new"

    server.stop()
    wait_until_nothing_is_held(server)


def test_a_killed_gateway_comes_back(make_server):
    server = make_server()
    sandbox = Sandbox.create()
    sandbox.run_code("kept = 41")
    old = server.service_pid("gateway")
    os.kill(old, signal.SIGKILL)
    wait_until(lambda: server.service_pid("gateway") not in (old, None))
    server.wait_until_healthy()
    assert sandbox.run_code("kept + 1").text == "42"


def test_a_killed_zygote_harms_no_sandbox(make_server):
    server = make_server("--pool", "0")
    before = Sandbox.create()
    before.run_code("kept = 41")
    found = subprocess.check_output(["pgrep", "-P", str(server.process.pid), "-f", "zygote.py"])
    for pid in found.split():
        os.kill(int(pid), signal.SIGKILL)
    assert before.run_code("kept + 1").text == "42"
    assert Sandbox.create().run_code("import numpy; int(numpy.add(1, 2))").text == "3"


def test_stop_ends_sandboxes_that_no_server_holds(make_server):
    server = make_server()
    sandbox = Sandbox.create("base")
    server.terminate()
    assert host.processes(server, sandbox.sandbox_id)

    server.admin("stop")
    wait_until_nothing_is_held(server, but=["files"])  # the record of its end
    server.start()
    assert "stop" in end_of(server, sandbox)
    wait_until(lambda: sandbox.sandbox_id not in str(holdings(server)))


@pytest.mark.parametrize("successor", ["stop", "serve"])
def test_a_sandbox_without_a_record_is_ended(make_server, successor):
    server = make_server("--pool", "0")
    sandbox = Sandbox.create("base")
    server.terminate(signal.SIGKILL)
    (host.run_folder(server) / "records" / sandbox.sandbox_id).write_bytes(b"")
    assert host.processes(server, sandbox.sandbox_id)

    server.admin("stop") if successor == "stop" else server.start()
    wait_until_nothing_is_held(server)


def test_a_record_of_the_first_version_is_adopted(make_server):
    server = make_server("--pool", "0")
    sandbox = Sandbox.create("base")
    server.terminate()
    path = host.run_folder(server) / "records" / sandbox.sandbox_id
    record = bytearray(path.read_bytes()[:248])
    record[0] = 1
    for padding in 124, 156, 236:
        record[padding] = 1
    path.write_bytes(record)

    server.start()
    assert sandbox.commands.run("echo here").stdout == "here\n"


def test_a_restart_waits_for_the_port_of_a_killed_server(make_server):
    server = make_server("--pool", "0")
    server.terminate(signal.SIGKILL)

    def take_the_port():
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", server.port))

    threading.Timer(1, wait_until(take_the_port).close).start()
    server.start()
    assert Sandbox.create("base").is_running()


def test_a_sandbox_expires_without_its_client_or_the_gateway(make_server):
    server = make_server()
    sandbox = Sandbox.create("base", timeout=300)
    gateway = server.service_pid("gateway")
    assert host.processes(server, sandbox.sandbox_id)
    sandbox.set_timeout(1)
    os.kill(gateway, signal.SIGSTOP)
    try:
        wait_until(lambda: not host.processes(server, sandbox.sandbox_id), "the sandbox to expire")
    finally:
        os.kill(gateway, signal.SIGCONT)
    assert "time" in end_of(server, sandbox)


def test_a_reboot_is_recorded_and_its_disks_are_removed(make_server):
    server = make_server()
    sandbox = Sandbox.create("base")
    guest = host.guest_pid(server, sandbox.sandbox_id)
    server.terminate()
    os.kill(guest, signal.SIGKILL)
    wait_until(lambda: not host.loop_devices(server))
    for folder in sorted(host.cgroups(server), reverse=True):
        os.rmdir(folder)
    for name in "records", "guests", "logs":
        shutil.rmtree(host.run_folder(server) / name)

    server.start()
    assert "restart" in end_of(server, sandbox)
    assert not (server.data / "disks" / f"{sandbox.sandbox_id}.img").exists()


@pytest.mark.parametrize(
    ("flags", "metadata"),
    [
        (["--max-sandboxes", "1"], {}),
        (["--cpu-overcommit", "1"], {"areia.cpu": str(min(len(os.sched_getaffinity(0)), 2))}),
    ],
    ids=["count", "cpu"],
)
def test_a_full_host_refuses_until_there_is_room(make_server, flags, metadata):
    server = make_server(*flags)
    body = {"templateID": "base", "metadata": metadata}
    admitted = []
    for _ in range(os.cpu_count() + 1):
        reply = server.request("POST", "/v2/sandboxes", json=body)
        if reply.status_code != 201:
            break
        admitted.append(reply.json()["sandboxID"])

    assert reply.status_code == 503
    assert flags[0] in reply.json()["message"]
    assert int(reply.headers["Retry-After"]) > 0
    Sandbox.kill(admitted[0])
    assert server.request("POST", "/v2/sandboxes", json=body).status_code == 201


def test_a_filling_host_disk_ends_only_the_largest_writer(make_server):
    small_volume = 'mount -t tmpfs -o size=200m small "$3/disks" && exec "$0" "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", f'mkdir -p "$3/disks" && {small_volume}']
    server = make_server("--disk-reserve-mb", "160", "--pool", "0", wrapper=wrapper)
    writer, bystander = Sandbox.create("base"), Sandbox.create("base")
    bystander.files.write("kept", "whole")
    writer.commands.run("head -c 140M /dev/zero >big")
    os.sync()

    assert "disk" in end_of(server, writer)
    assert bystander.files.read("kept") == "whole"


def test_a_second_server_on_the_same_data_is_refused(server):
    done = server.admin("serve", "--cache", CACHE, "--listen", "127.0.0.1:0", check=False)
    assert done.returncode == 1
    assert "already running" in done.stderr


def test_doctor_passes_this_host_and_explains_a_fault():
    assert "can run sandboxes" in subprocess.check_output([AREIA, "doctor"], text=True)
    done = subprocess.run([AREIA, "doctor", "--cache", "/proc"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "MISSING  template cache" in done.stdout
    assert "ext4" in done.stdout
