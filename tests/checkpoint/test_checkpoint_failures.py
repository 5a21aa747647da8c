"""A save that cannot be made, or is cut off, leaves the sandbox as it was."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import e2b
import pytest
from e2b_code_interpreter import Sandbox

from harness import host, wait_until
from harness.ports import port_is_free

# Each prints the pid of the process that stands in the way.
OBSTACLES = {
    "a debugger": """
import ctypes, subprocess
child = subprocess.Popen(["sleep", "600"], stdout=-3, stderr=-3)
assert ctypes.CDLL(None).ptrace(0x4206, child.pid, 0, 0) == 0  # PTRACE_SEIZE
print(child.pid)""",
    "orphan": """
import ctypes, subprocess
ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
script = "sleep 600 >/dev/null 2>&1 & echo $!"
print(int(subprocess.check_output(script, shell=True, start_new_session=True)))""",
    "Can't": """
import ctypes, os
assert ctypes.CDLL(None).mq_open(b"/queue", os.O_CREAT | os.O_RDWR, 0o600, None) >= 0
print(os.getpid())""",
}


@pytest.mark.parametrize("reason", OBSTACLES)
def test_the_process_is_named_and_the_sandbox_goes_on(server, make_sandbox, fork, reason):
    sandbox = make_sandbox()
    sandbox.files.write("obstacle.py", OBSTACLES[reason] + "\ninput()")
    obstacle = sandbox.commands.run("exec python3 -u obstacle.py", background=True, stdin=True)
    pid = int(next(iter(obstacle))[0])

    with pytest.raises(
        Exception, match=rf"process {pid} \(\w+\) cannot be checkpointed: .*{reason}"
    ):
        fork(sandbox)

    sandbox.commands.send_stdin(obstacle.pid, "\n")
    assert obstacle.wait().exit_code == 0
    assert fork(sandbox).files.exists("obstacle.py")


def test_a_folders_name_cannot_rename_a_mount(make_sandbox, fork):
    sandbox = make_sandbox(volume_mounts={"/above/data": e2b.Volume.create("bracketed")})
    sandbox.commands.run("mv /above '/a]:b'", user="root")
    with pytest.raises(Exception, match="while its path has a"):
        fork(sandbox)

    sandbox.commands.run("mv '/a]:b' /above; touch /above/data/file", user="root")
    assert fork(sandbox).files.exists("/above/data/file")


def children(pid):
    with suppress(OSError):
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def find_criu(server, verb):
    """The server's worker and its CRIU."""
    for worker in children(server.process.pid):
        for pid in children(worker):
            with suppress(OSError):
                if Path(f"/proc/{pid}/cmdline").read_text().startswith(f"criu\0{verb}"):
                    return worker, pid
    return None


@pytest.mark.parametrize("verb", ["dump", "restore"])
def test_a_kill_while_criu_runs_harms_nothing(make_server, fork, verb):
    server = make_server()
    sandbox = Sandbox.create("base")
    echo = (
        "python3 -uc 'ballast = b\"x\" * (200 << 20); print(); [print(input()) for _ in range(9)]'"
    )
    holder = sandbox.commands.run(f"{echo} > said", background=True, stdin=True, timeout=0)
    wait_until(lambda: sandbox.files.exists("said") and sandbox.files.read("said"))

    # CRIU itself is spared in a dump: killed while it holds a process, it can take that with it.
    for victim in ["worker", "supervisor"] + ["criu"] * (verb == "restore"):
        with ThreadPoolExecutor() as pool:
            attempt = pool.submit(fork, sandbox)
            while not (found := find_criu(server, verb)):
                assert not attempt.done(), attempt.result()
                time.sleep(0.002)
            if victim == "supervisor":
                server.terminate(signal.SIGKILL)
                wait_until(lambda: port_is_free(server.port))
                server.start()
            else:
                os.kill(found[victim == "criu"], signal.SIGKILL)
            assert attempt.exception(), victim

        sandbox.commands.send_stdin(holder.pid, f"{victim}\n")
        wait_until(lambda victim=victim: victim in sandbox.files.read("said"))
        wait_until(lambda: host.processes(server) == host.processes(server, sandbox.sandbox_id))

    assert "supervisor" in fork(sandbox).files.read("said")


def test_a_paused_workload_does_not_run_while_it_is_saved(make_server):
    server = make_server("--write-out-after", "1")
    sandbox = Sandbox.create("base")
    script = "while :; do echo $EPOCHREALTIME; done > times"
    sandbox.commands.run(script, background=True, timeout=0).disconnect()
    wait_until(lambda: sandbox.files.exists("times"))

    sandbox.pause()
    time.sleep(0.2)  # a freeze does not wait for the process to stop
    began = time.time()
    wait_until(lambda: not host.processes(server), "the write-out")
    ended = time.time()

    within = f"awk '$1 > {began} && $1 < {ended}' times | wc -l"
    assert sandbox.connect().commands.run(within).stdout == "0\n"
    assert int(sandbox.commands.run(f"awk '$1 < {began}' times | wc -l").stdout) > 0
