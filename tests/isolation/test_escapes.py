"""The conditions that published container escapes have needed, and that a sandbox lacks.

test_boundary.py has the rest: io_uring, mounting, unshare(), chroot and the guest's program.
"""

import os
import shlex
import stat
import sys
from contextlib import suppress
from pathlib import Path

import e2b
import pytest
from probing import in_cell, in_command, on_host

from harness import AREIA
from harness.host import guest_pid, processes

# Starts a command with a folder left open, and with a terminal of its own.
CARELESS_PARENT = """
import fcntl, os, sys, termios
os.setsid()
master, terminal = os.openpty()
fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
os.dup2(terminal, 0)
os.dup2(master, 40)
for number in 7, 8, 9, 41:
    os.dup2(os.open(sys.argv[1], os.O_RDONLY), number)
os.chdir(sys.argv[1])
os.execvp(sys.argv[2], sys.argv[2:])
"""


def python(code):
    return f"python3 -c {shlex.quote(code)}"


def test_nothing_that_the_server_inherits_gets_in(make_server, make_sandbox, public_folder, canary):
    """Leaked descriptors (CVE-2024-21626), and a terminal to type into (CVE-2017-5226)."""
    (public_folder / canary).touch()
    wrapper = [sys.executable, "-c", CARELESS_PARENT, str(public_folder)]
    probe = f"ls /proc/self/{{fd/*,cwd}}/ | grep -om1 {canary}; : </dev/tty && echo terminal"
    assert on_host(shlex.join([*wrapper, "bash", "-c", probe]) + "; :").split() == [
        canary,
        "terminal",
    ]

    server = make_server(wrapper=wrapper)
    sandbox = make_sandbox("code-interpreter-v1")
    assert (in_command(sandbox, probe), in_cell(sandbox, probe)) == ("", "")
    for number in range(3, 12):
        with suppress(e2b.SandboxException):
            listing = sandbox.commands.run("ls", cwd=f"/proc/self/fd/{number}", user="root")
            assert canary not in listing.stdout

    # The guest hides its descriptors from the sandbox, but not from the host.
    members = processes(server, sandbox.sandbox_id)
    assert len(members) > 1
    assert terminal_of(server.process.pid) != 0
    for pid in members:
        with suppress(FileNotFoundError, ProcessLookupError):
            assert terminal_of(pid) == 0
            assert not any(leads_out(link, pid) for link in Path(f"/proc/{pid}/fd").iterdir())
            assert not leads_out(Path(f"/proc/{pid}/cwd"), pid)


def terminal_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[4])


def leads_out(link, pid):
    """Whether it is a folder of a mount that is not the sandbox's."""
    if not stat.S_ISDIR(link.stat().st_mode):
        return False
    fd = os.open(link, os.O_PATH)
    mount = Path(f"/proc/self/fdinfo/{fd}").read_text().split("mnt_id:")[1].split()[0]
    os.close(fd)
    mounts = Path(f"/proc/{pid}/mountinfo").read_text().splitlines()
    return mount not in [line.split()[0] for line in mounts]


def test_no_process_runs_a_program_of_the_host(server, interpreter):
    """/proc/self/exe (CVE-2019-5736) needs a process inside whose program is the runtime's."""
    assert Path(f"/proc/{server.process.pid}/exe").samefile(AREIA)
    interpreter.run_code("1")
    interpreter.commands.run("sleep 60", background=True)
    for pid in processes(server, interpreter.sandbox_id):
        with suppress(FileNotFoundError):
            assert not Path(f"/proc/{pid}/exe").samefile(AREIA)
    guest = f"/proc/{guest_pid(server, interpreter.sandbox_id)}/exe"
    assert os.statvfs(guest).f_flag & os.ST_RDONLY


def test_no_file_of_the_kernel_or_of_a_cgroup_is_writable(interpreter, run_as_root):
    """core_pattern, modprobe, sysrq-trigger, pressure, and release_agent (CVE-2022-0492)."""
    # A masked file is /dev/null, which only stat() reveals.
    # In a VM root owns all of /proc, so access() alone says yes to files that take no writes.
    search = "find {} -path '/proc/[0-9]*' -prune -o -type f -perm /222 -writable"
    search += " -exec test -f {{}} ';' -print -quit | wc -l;"
    probe = search.format("/proc") + search.format("/sys")
    probe += "grep -m1 -c ' - cgroup' /proc/self/mountinfo"
    assert on_host(probe).split() == ["1", "1", "1"]
    assert run_as_root(interpreter, probe).split() == ["0", "0", "0"]


def test_mounts_are_private_and_stay_in_place(interpreter, run_as_root):
    """A race needs a mount that spreads to the host, or one that can be moved or uncovered."""
    assert run_as_root(interpreter, "grep -cE ' (shared|master):' /proc/self/mountinfo") == "0"
    probe = "for place in /proc /sys /dev /.areia; do mv -T $place /moved && echo $place; done"
    assert run_as_root(interpreter, probe + "; umount -l /proc/kallsyms && echo uncovered") == ""
    assert run_as_root(interpreter, "mkdir /a$$; mv -T /a$$ /moved$$ && echo plain") == "plain"


def test_clone_makes_no_user_namespace_either(interpreter, run_as_root):
    probe = python("""
import ctypes, os, platform, struct
libc, new_user, on_exit = ctypes.PyDLL(None), 0x10000000, 17
clone = {"x86_64": 56, "aarch64": 220}[platform.machine()]
arguments = struct.pack("8Q", new_user, 0, 0, 0, on_exit, 0, 0, 0)
for call in (clone, new_user | on_exit, None, None, None, None), (435, arguments, 64):
    child = libc.syscall(*call)
    if child == 0:
        os._exit(0)
    print(child > 0)
""")
    assert run_as_root(interpreter, probe).split() == ["False", "False"]
    if "True" not in on_host(probe):
        pytest.skip("this host refuses the calls too, so the refusal shows nothing")


def test_no_device_can_be_made(interpreter, run_as_root, tmp_path):
    probe = "mknod {}/null c 1 3 && echo made"
    assert on_host(probe.format(tmp_path)) == "made"
    assert run_as_root(interpreter, probe.format("/tmp")) == ""
