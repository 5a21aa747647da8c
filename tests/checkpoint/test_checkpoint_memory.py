"""The short cuts that make a restore fast lose nothing, and leave nothing behind."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import e2b
import e2b_code_interpreter
import pytest

from harness import host, wait_until

PYTHON = "code-interpreter-v1"
MIB = 1 << 20

# Runs of every length with holes between them, and a child that shares some of them.
FILL = """
import hashlib, mmap, os, signal
private = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
block = mmap.mmap(-1, 200 << 20, private)
for at, size in (4096, 20 << 20), (41 << 20, 5000), (99 << 20, 3 << 20):
    block[at : at + size] = os.urandom(size)
if os.fork() == 0:
    signal.pause()
block[8192:8196] = b"mine"
"""
DIGEST = "hashlib.sha1(block).hexdigest()"
RESIDENT_KB = "int(open('/proc/self/status').read().split('RssAnon:')[1].split()[0])"


def cell(sandbox, code):
    execution = sandbox.run_code(code)
    assert not execution.error, execution.error.traceback
    return execution.text


def write_out(server, sandbox):
    sandbox.pause()
    wait_until(lambda: not host.processes(server, sandbox.sandbox_id), timeout=60)


def holder(server):
    """The process that has a saved state in the place of its standard output."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "fd/1").startswith(f"{server.data}/saved/"):
                return int(process.name)
    return None


@pytest.mark.parametrize("reserved", [0, pytest.param(1 << 40, marks=pytest.mark.long)])
def test_memory_comes_back_whole_and_no_larger(make_server, fork, reserved):
    server = make_server("--pool", "0", "--write-out-after", "0")
    parent = e2b_code_interpreter.Sandbox.create(PYTHON)
    cell(parent, FILL + f"vast = mmap.mmap(-1, {reserved} + 4096, private, prot=0)")
    resident = int(cell(parent, RESIDENT_KB))

    child = fork(parent)
    write_out(server, child)
    child.connect()

    assert int(cell(child, RESIDENT_KB)) < resident + 8192
    assert cell(child, DIGEST) == cell(parent, DIGEST)


def test_a_forks_state_goes_with_its_holder_and_does_not_depend_on_it(make_server):
    server = make_server("--pool", "0")
    parent = e2b.Sandbox.create()
    parent.files.write("kept", "sand")
    parent.fork()
    wait_until(lambda: not holder(server) and len(host.loop_devices(server)) == 2)

    with ThreadPoolExecutor() as threads:
        forking = threads.submit(parent.fork, count=8)
        os.kill(wait_until(lambda: holder(server)), signal.SIGKILL)
    assert [child.files.read("kept") for child in forking.result()] == ["sand"] * 8


def test_a_sandbox_from_before_an_upgrade_keeps_its_own_tools(make_server, fork):
    server = make_server("--pool", "0")
    tools = Path(f"/proc/{server.process.pid}/root{host.run_folder(server)}/stage/tools")
    (tools / "digest").write_text("older")
    parent = e2b.Sandbox.create()
    server.restart()

    assert fork(fork(parent)).commands.run("cat /.areia/digest").stdout == "older"


def test_memory_that_was_lent_is_taken_back(make_server, fork):
    server = make_server("--pool", "0")
    parent = e2b.Sandbox.create(metadata={"areia.memory_mb": "64"})
    parent.commands.run("head -c 50M /dev/zero >/dev/shm/ballast")
    child = fork(parent)
    [limit] = [
        file
        for folder in host.cgroups(server)
        if folder.endswith(f"{child.sandbox_id}/work")
        for file in (Path(folder, "memory.max"), Path(folder, "memory.limit_in_bytes"))
        if file.exists()
    ]
    server.restart()
    assert int(limit.read_text()) > 64 * MIB

    child.commands.run("rm /dev/shm/ballast")

    wait_until(lambda: int(limit.read_text()) == 64 * MIB)
