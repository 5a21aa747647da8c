"""A restored sandbox is as confined as the one that was saved."""

import fcntl
import os
import re
import struct
from pathlib import Path

from harness import host

NS_GET_OWNER_UID = 0xB704
FIELDS = [
    "CapInh",
    "CapPrm",
    "CapEff",
    "CapBnd",
    "CapAmb",
    "NoNewPrivs",
    "Seccomp",
    "Seccomp_filters",
]
LIMITS = [
    "memory.limit_in_bytes",
    "memory.max",
    "pids.max",
    "cpu.cfs_quota_us",
    "cpu.max",
    "cpu.shares",
]

# Each works for the host's root.
FORBIDDEN = {
    "a namespace": "unshare -U true",
    "a mount": "unshare -m mount -t tmpfs tmpfs /mnt",
    "a raw socket": "python3 -c 'import socket; socket.socket(socket.AF_INET, socket.SOCK_RAW, 1)'",
    "the first process": "readlink /proc/1/exe || readlink /proc/$PPID/exe",
    "the kernel's symbols": "grep -q . /proc/kallsyms",
    "a sysctl": "test -w /proc/sys/kernel/hostname",
}


def confinement(server, sandbox):
    """What the host sees of each process, by its pid in the sandbox."""
    found = {}
    for pid in host.processes(server, sandbox.sandbox_id):
        proc = Path(f"/proc/{pid}")
        found[host.status_field(pid, "NSpid")[-1]] = {
            "status": [host.status_field(pid, field) for field in FIELDS],
            "uid": host.host_uid(pid) % 65536,
            "cgroups": (proc / "cgroup").read_text().replace(sandbox.sandbox_id, "ID"),
            "rlimits": (proc / "limits").read_text(),
            "oom": (proc / "oom_score_adj").read_text(),
        }
    return found


def limits(server, sandbox):
    folders = [Path(folder) for folder in host.cgroups(server) if sandbox.sandbox_id in folder]
    return {
        str(file).replace(sandbox.sandbox_id, "ID"): file.read_text()
        for file in (folder / name for folder in folders for name in LIMITS)
        if file.exists()
    }


def mounts(server, sandbox):
    table = Path(f"/proc/{host.guest_pid(server, sandbox.sandbox_id)}/mountinfo").read_text()
    return sorted((line.split()[4], line.split()[5]) for line in table.splitlines())


def namespaces(pid):
    kinds = "user", "mnt", "pid", "net", "ipc", "uts", "cgroup"
    return {os.readlink(f"/proc/{pid}/ns/{kind}") for kind in kinds}


def owner_of_user_namespace(pid):
    with open(f"/proc/{pid}/ns/user") as users:
        return struct.unpack("I", fcntl.ioctl(users, NS_GET_OWNER_UID, bytes(4)))[0]


def test_the_host_sees_the_same_confinement_under_new_uids(server, make_sandbox, fork):
    parent = make_sandbox("code-interpreter-v1")
    parent.run_code("0")
    parent.commands.run("exec sleep 600", background=True)

    child = fork(fork(parent))

    assert len(confinement(server, child)) == 4  # the guest, the kernel, a keeper and its job
    for look in confinement, limits, mounts:
        assert look(server, child) == look(server, parent)
    old, new = (host.guest_pid(server, each.sandbox_id) for each in (parent, child))
    assert not namespaces(new) & (namespaces(old) | namespaces("self"))
    assert owner_of_user_namespace(new) == host.host_uid(new) != host.host_uid(old)

    # What the restored guest starts is confined like what it started before.
    for sandbox in parent, child:
        sandbox.commands.run("exec sleep 600", background=True)
    newest = [
        max(found.items(), key=lambda item: int(item[0]))[1]
        for found in (confinement(server, parent), confinement(server, child))
    ]
    assert newest[0] == newest[1]


def test_root_in_it_gains_nothing(make_sandbox, fork):
    child = fork(make_sandbox())

    for what, probe in FORBIDDEN.items():
        assert os.system(f"({probe}) >/dev/null") == 0, what
        verdict = child.commands.run(f"({probe}) >/dev/null 2>&1 || echo refused", user="root")
        assert verdict.stdout == "refused\n", what


def test_it_holds_nothing_of_the_saved_state_or_of_criu(server, make_sandbox, fork):
    parent = make_sandbox("code-interpreter-v1")
    parent.run_code("0")

    child = fork(parent)

    def holdings(sandbox):
        links = (
            re.sub(r"\[\d+\]|.*" + sandbox.sandbox_id, "", os.readlink(fd))
            for pid in host.processes(server, sandbox.sandbox_id)
            for fd in Path(f"/proc/{pid}/fd").iterdir()
            if os.path.lexists(fd)
        )
        return set(links)

    child.run_code("0")
    assert holdings(child) == holdings(parent)
    assert child.run_code("'.img' in open('/proc/self/maps').read()").text == "False"
