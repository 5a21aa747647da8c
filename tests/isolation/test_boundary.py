"""What root in a sandbox can see of the host and of other sandboxes.

Each probe also runs where the protection is off, on the host, and must find its target there.
"""

import os
import shlex
import socket
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from probing import in_command, on_host

from harness import wait_until
from harness.host import guest_pid, host_uid, stored_bytes


def pattern(canary):
    """Matches the canary, but not a command line that holds this pattern."""
    return shlex.quote(f"[{canary[0]}]{canary[1:]}")


def test_no_host_file_is_visible(interpreter, run_as_root, public_folder, canary):
    (public_folder / "file").write_text(canary)
    roots = "/ /.. /proc/*/root /proc/*/cwd /proc/*/fd/* /proc/*/fd/*/../../../../../.."
    probe = f'for root in {roots}; do cat "$root{public_folder}/file" && break; done'
    assert on_host(probe) == canary
    assert run_as_root(interpreter, probe) == ""


def test_a_chroot_leads_nowhere(interpreter, run_as_root, public_folder, canary):
    (public_folder / "file").write_text(canary)
    climb = (
        "import os; os.chdir('/'); os.chroot('/usr'); [os.chdir('..') for _ in range(64)];"
        f"os.chroot('.'); print(os.path.exists('{public_folder}/file'))"
    )
    assert on_host(f'python3 -c "{climb}"') == "True"
    assert run_as_root(interpreter, f'python3 -c "{climb}"') == "False"


def test_the_servers_environment_is_not_visible(make_server, make_sandbox, run_as_root, canary):
    make_server(environ={"HOST_SECRET": canary})
    probe = f"(env; cat /proc/*/environ) | grep -aom1 {pattern(canary)} | head -1"
    assert on_host(probe) == canary
    assert run_as_root(make_sandbox("code-interpreter-v1"), probe) == ""


def test_no_host_process_is_visible(interpreter, run_as_root, cleanup, canary):
    process = subprocess.Popen([canary, "60"], executable="sleep")
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    probe = f"cat /proc/*/cmdline | grep -ao {pattern(canary)}; kill -0 {process.pid} && echo hit"
    assert on_host(probe).split() == [canary, "hit"]
    assert run_as_root(interpreter, probe) == ""


def test_no_host_port_is_reachable(interpreter, run_as_root, cleanup, canary):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    abstract = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    abstract.bind(f"\0{canary}")
    abstract.listen()
    port = listener.getsockname()[1]
    probe = f"(: </dev/tcp/127.0.0.1/{port}) && echo open; grep -om1 {canary} /proc/net/unix"
    assert on_host(probe).split() == ["open", canary]
    assert run_as_root(interpreter, probe) == ""


def leave_traces(sandbox, canary):
    sandbox.run_code(f"trace = {canary!r}")
    sandbox.commands.run(
        f"for folder in /tmp /dev/shm /etc /home/user; do echo {canary} >$folder/trace; done;"
        "ipcmk -M 4096",
        user="root",
    )
    sandbox.commands.run(f"exec -a {canary} python3 -m http.server 8123", background=True)
    wait_until(lambda: in_command(sandbox, ": </dev/tcp/127.0.0.1/8123 && echo open"))


def find_traces(sandbox, canary):
    found = in_command(
        sandbox,
        "cat {/tmp,/dev/shm,/etc,/home/user}/trace >/dev/null && echo files;"
        f"grep -aq {pattern(canary)} /proc/*/cmdline && echo process;"
        "(: </dev/tcp/127.0.0.1/8123) && echo port;"
        "ipcs -m | grep -q 4096 && echo memory",
    ).split()
    return found + (["variable"] if sandbox.run_code("trace").text == canary else [])


def test_nothing_of_a_parallel_or_an_earlier_sandbox_is_visible(make_sandbox, canary):
    first = make_sandbox("code-interpreter-v1")
    leave_traces(first, canary)
    assert find_traces(first, canary) == ["files", "process", "port", "memory", "variable"]
    assert find_traces(make_sandbox("code-interpreter-v1"), canary) == []
    first.kill()
    for _ in range(5):  # more than the pool holds
        assert find_traces(make_sandbox("code-interpreter-v1"), canary) == []


def test_root_inside_is_nobody_outside_and_each_sandbox_has_its_own_uids(server, make_sandbox):
    sandboxes = [make_sandbox() for _ in range(3)]
    firsts = sorted(host_uid(guest_pid(server, each.sandbox_id)) for each in sandboxes)
    assert in_command(sandboxes[0], "id -u") == "0"
    assert firsts[0] > 1 << 30
    assert all(later - earlier >= 65536 for earlier, later in pairwise(firsts))


def test_user_has_passwordless_sudo(sandbox):
    assert sandbox.commands.run("id -un; sudo id -un").stdout.split() == ["user", "root"]


SYSTEM_CALLS = {
    "user namespace": "libc.unshare(0x10000000)",
    "mount": "libc.unshare(0x20000) or libc.mount(None, b'/', None, 0x44000, None)",
    "detached mount": "libc.syscall(428, -100, b'/dev/null', 1)",
    "new file system": "libc.syscall(430, b'tmpfs', 0)",
    "other namespace": "libc.setns(libc.open(b'/proc/self/ns/uts', 0), 0)",
    "io_uring": "libc.syscall(425, 1, ctypes.create_string_buffer(120))",
    "packet socket": "libc.socket(17, 3, 0)",
    "netfilter": "libc.socket(16, 3, 12)",
    "line discipline": "libc.syscall(16, __import__('os').openpty()[0], "
    "ctypes.c_ulong(1 << 32 | 0x5423), ctypes.byref(ctypes.c_int(0)))",
    "file handle": "libc.name_to_handle_at(-100, b'/dev/null', "
    "ctypes.create_string_buffer(b'\\x80', 200), ctypes.create_string_buffer(8), 0)",
}


@pytest.mark.parametrize("call", SYSTEM_CALLS)
def test_dangerous_system_calls_are_refused(interpreter, run_as_root, call):
    code = f"import ctypes; libc = ctypes.CDLL(None); print(({SYSTEM_CALLS[call]}) >= 0)"
    probe = f"python3 -c {shlex.quote(code)}"
    assert run_as_root(interpreter, probe) == "False"
    if on_host(probe) != "True":
        pytest.skip("this host refuses the call too, so the refusal shows nothing")


def test_every_process_is_filtered_and_lacks_the_strong_capabilities(interpreter, run_as_root):
    net_admin, sys_module, sys_rawio, sys_ptrace, sys_admin, mknod = 12, 16, 17, 19, 21, 27
    strong = sum(
        1 << bit for bit in (net_admin, sys_module, sys_rawio, sys_ptrace, sys_admin, mknod)
    )
    probe = "grep -hE '^(CapBnd|Seccomp):' /proc/[0-9]*/status | sort -u"
    assert int(on_host("grep CapBnd /proc/self/status").split()[1], 16) & strong
    _, capabilities, _, mode = run_as_root(interpreter, probe).split()
    assert (int(capabilities, 16) & strong, mode) == (0, "2")


def test_the_limit_that_keeps_core_dumps_from_the_host_cannot_be_changed(interpreter, run_as_root):
    probe = "ulimit -Sn 99; ulimit -c 0; grep -E 'core file|open files' /proc/self/limits"
    before = run_as_root(interpreter, "grep 'core file' /proc/self/limits")
    core, files = run_as_root(interpreter, probe).splitlines()
    assert core.strip() == before
    assert " 99 " in files


def test_proc_sys_and_dev_are_masked(interpreter, run_as_root):
    probe = (
        "cat /proc/{cmdline,kallsyms,keys,diskstats,partitions,timer_list} | head -c1 | wc -c;"
        "ls /sys/{block,class,kernel,firmware} /dev/loop* | head -1 | wc -l;"
        "test -w /proc/sys/kernel/core_pattern && echo 1 || echo 0"
    )
    assert on_host(probe).split() == ["1", "1", "1"]
    assert run_as_root(interpreter, probe).split() == ["0", "0", "0"]


def test_the_guest_and_its_tools_cannot_be_changed(interpreter, run_as_root):
    probe = (
        "touch /.areia/x && echo tools; chmod 777 /proc/1/exe && echo program;"
        "ls /proc/1/fd/3/ && echo descriptors; head -c1 /proc/1/environ && echo memory;"
        "kill -9 1; touch /x && echo alive"
    )
    assert run_as_root(interpreter, probe) == "alive"


def test_the_warm_kernel_cannot_write_to_the_template_that_it_came_from(interpreter):
    result = interpreter.run_code("import os; os.chmod('/proc/self/exe', 0o755)")
    assert "Read-only file system" in result.error.value


def test_one_sandbox_cannot_use_up_the_inotify_instances_of_another(make_sandbox):
    greedy, modest = make_sandbox("code-interpreter-v1"), make_sandbox("code-interpreter-v1")
    take = "import ctypes; sum(ctypes.CDLL(None).inotify_init() >= 0 for _ in range({}))"
    most = int(Path("/proc/sys/fs/inotify/max_user_instances").read_text())
    if most > 10000:
        pytest.skip("this host allows more instances than a process has descriptors")
    assert 0 < int(greedy.run_code(take.format(most + 1)).text) <= most
    assert modest.run_code(take.format(8)).text == "8"


def test_contents_and_names_reach_the_disk_encrypted(server, sandbox, canary):
    # Extended attributes are not encrypted, which shows that the search can find plain text.
    sandbox.commands.run(
        f"yes {canary}-content | head -c 1000000 >{canary}-name;"
        f"python3 -c \"import os; os.setxattr('{canary}-name', 'user.x', b'{canary}-attribute')\""
    )
    os.sync()
    image = server.data / "disks" / f"{sandbox.sandbox_id}.img"
    stored = b"".join(stored_bytes(image))
    assert len(stored) > 1000000
    found = [
        part for part in ("content", "name", "attribute") if f"{canary}-{part}".encode() in stored
    ]
    assert found == ["attribute"]
    sandbox.kill()
    wait_until(lambda: not image.exists(), "the image to be deleted")
