"""A sandbox that misbehaves harms only itself. Each hog is bounded, and its limit is read first."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from e2b import CommandExitException

from harness import template_root
from harness.host import cgroups, guest_pid
from harness.levels import in_vms, qemu_pid

SPIN = """python3 -c "
import os, time
end = time.monotonic() + {seconds}
for _ in range({processes}):
    if os.fork() == 0:
        {pin}
        while time.monotonic() < end: pass
        os._exit(0)
for _ in range({processes}): os.wait()
print(os.times().children_user + os.times().children_system)
\""""


@pytest.fixture
def bystander(make_sandbox):
    """Fails the test if a neighbouring sandbox has not come through whole."""
    neighbour = make_sandbox("code-interpreter-v1")
    neighbour.files.write("kept", "whole")
    neighbour.run_code("kept = 'whole'")
    yield
    assert neighbour.commands.run("cat kept; head -c 30M /dev/zero >more").stdout == "whole"
    assert neighbour.run_code("kept").text == "whole"


def workload_limit(server, sandbox, *files):
    folders = [
        Path(each) for each in cgroups(server) if each.endswith(f"{sandbox.sandbox_id}/work")
    ]
    paths = [folder / file for folder in folders for file in files]
    return int(next(path for path in paths if path.exists()).read_text().split()[0])


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def assert_memory_limit(server, sandbox, megabytes):
    limit = workload_limit(server, sandbox, "memory.max", "memory.limit_in_bytes") >> 20
    # A VM keeps to the figure itself. The host's limit has its Linux and QEMU on top.
    assert megabytes < limit < megabytes + 600 if in_vms() else limit == megabytes


def test_removing_everything(server, make_sandbox, bystander):
    vandal = make_sandbox()
    with pytest.raises(CommandExitException):  # /proc and the tools stay
        vandal.commands.run("rm -rf --no-preserve-root / 2>/dev/null", user="root", timeout=300)
    assert in_vms() or not Path(f"/proc/{guest_pid(server, vandal.sandbox_id)}/root/usr").exists()
    assert (template_root("base") / "usr/bin/bash").exists()
    assert make_sandbox().commands.run("git --version").stdout.startswith("git version")


def test_a_fork_bomb(server, make_sandbox, bystander):
    bomber = make_sandbox()
    assert workload_limit(server, bomber, "pids.max") == 1024
    bomber.files.write(
        "bomb.c",
        """#include <stdio.h>
        #include <unistd.h>
        int main(void) {
            int refused = 0;
            for (int generation = 0; generation < 12; generation++)
                if (fork() < 0 && !refused++) puts("refused"), fflush(stdout);
            sleep(60);
        }""",
    )
    bomb = bomber.commands.run("cc bomb.c && exec ./a.out", background=True)
    assert next(stdout for stdout, _, _ in bomb if stdout).startswith("refused")
    assert len(bomber.files.list("/proc")) < 1024 + 100
    bomb.kill()


def test_a_memory_hog(server, make_sandbox, bystander):
    hog = "python3 -c 'print(len(b\"x\" * (300 << 20)))'"
    assert make_sandbox().commands.run(hog).stdout.strip() == str(300 << 20)

    small = make_sandbox(metadata={"areia.memory_mb": "128"})
    assert_memory_limit(server, small, 128)
    with pytest.raises(CommandExitException) as killed:
        small.commands.run(hog)
    assert "memory" in killed.value.error
    assert small.commands.run("echo alive").stdout == "alive\n"


def test_shared_memory_counts_as_memory(server, make_sandbox, bystander):
    small = make_sandbox(metadata={"areia.memory_mb": "128"})
    assert_memory_limit(server, small, 128)
    with pytest.raises(CommandExitException):
        small.commands.run("head -c 300M /dev/zero >/dev/shm/hog")
    assert small.files.get_info("/dev/shm/hog").size <= 128 << 20


def test_a_full_disk(server, make_sandbox, bystander):
    small = make_sandbox(metadata={"areia.disk_mb": "24"})
    with pytest.raises(CommandExitException, match="No space left"):
        small.commands.run("head -c 30M /dev/zero >more")
    image = server.data / "disks" / f"{small.sandbox_id}.img"
    assert image.stat().st_blocks * 512 < 48 << 20 if in_vms() else image.stat().st_size == 24 << 20
    assert small.commands.run("rm more; echo free >file; cat file").stdout == "free\n"


def test_terminals_are_capped(interpreter, bystander):
    result = interpreter.run_code(
        "import os; ptys = []\nfor _ in range(200): ptys += [os.openpty()]"
    )
    assert result.error.name == "OSError"
    assert interpreter.run_code("len(ptys)").text == "128"


def test_the_cpu_figure_is_a_ceiling(server, make_sandbox):
    narrow = make_sandbox(metadata={"areia.cpu": "1"})
    assert narrow.commands.run("nproc; getconf _NPROCESSORS_ONLN").stdout.split() == ["1", "1"]
    assert workload_limit(server, narrow, "cpu.max", "cpu.cfs_quota_us") == 100_000
    spin = SPIN.format(seconds=2, processes=4, pin="")
    # Load can only lower the figure. Without the ceiling, two idle cores double it.
    if in_vms():
        # A VM's Linux also counts the time for which the host holds it back.
        qemu = qemu_pid(server, narrow.sandbox_id)
        started, used_before = time.monotonic(), cpu_seconds(qemu)
        narrow.commands.run(spin)
        assert (cpu_seconds(qemu) - used_before) / (time.monotonic() - started) < 1.3
    else:
        assert float(narrow.commands.run(spin).stdout) < 2.6


def test_the_cpu_figure_is_a_share_under_contention(make_sandbox):
    pin = f"os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    runs = [
        (make_sandbox(metadata={"areia.cpu": "1"}), SPIN.format(seconds=3, processes=8, pin=pin)),
        (make_sandbox(metadata={"areia.cpu": "2"}), SPIN.format(seconds=3, processes=1, pin=pin)),
    ]
    with ThreadPoolExecutor() as pool:
        greedy, modest = pool.map(lambda run: float(run[0].commands.run(run[1]).stdout), runs)
    # Two thirds are due, whatever the load. Shared by process, it would be a ninth.
    assert modest / (modest + greedy) > 0.4
