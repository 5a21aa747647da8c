"""What a server and its sandboxes hold on the host."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.server import Server


def instance_name(server: Server) -> str:
    return hashlib.sha256(bytes(server.data.resolve())).hexdigest()[:16]


def run_folder(server: Server) -> Path:
    return Path("/run/areia", instance_name(server))


def read_all(root: str, pattern: str) -> dict[Path, str]:
    """The files that match and can still be read, with their text."""
    found = {}
    for entry in Path(root).iterdir():
        with suppress(OSError):
            found[entry] = (entry / pattern).read_text(errors="replace")
    return found


def processes(server: Server, sandbox_id: str = "") -> list[int]:
    """The pids in one of the server's sandboxes, or in all of them."""
    place = f"/areia-{instance_name(server)}/{sandbox_id}"
    cgroups = read_all("/proc", "cgroup")
    return [
        int(path.name) for path, text in cgroups.items() if place in text and path.name.isdigit()
    ]


def status_field(pid: int, name: str) -> list[str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line for line in lines if line.startswith(f"{name}:")).split()[1:]


def guest_pid(server: Server, sandbox_id: str) -> int:
    return next(
        pid for pid in processes(server, sandbox_id) if status_field(pid, "NSpid")[-1] == "1"
    )


def host_uid(pid: int) -> int:
    return int(status_field(pid, "Uid")[0])


def loop_devices(server: Server) -> list[str]:
    backing = read_all("/sys/block", "loop/backing_file")
    return [device.name for device, file in backing.items() if server.folder.name in file]


def cgroups(server: Server) -> list[str]:
    tree = f"/areia-{instance_name(server)}/"
    return [folder for folder, _, _ in os.walk("/sys/fs/cgroup") if tree in folder]


def is_frozen(server: Server, sandbox_id: str) -> bool:
    """Whether the kernel holds every process of the sandbox."""
    folders = [Path(f) for f in cgroups(server) if f.endswith(sandbox_id)]
    if v1 := [f for f in folders if (f / "freezer.state").exists()]:
        members = {int(pid) for pid in (v1[0] / "cgroup.procs").read_text().split()}
        everyone = members == set(processes(server, sandbox_id))
        return everyone and (v1[0] / "freezer.state").read_text() == "FROZEN\n"
    return "frozen 1" in (folders[0] / "cgroup.events").read_text()


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def disk_keys() -> set[str]:
    """The serial numbers of the host's fscrypt keys."""
    lines = Path("/proc/keys").read_text().splitlines()
    return {line.split()[0] for line in lines if ".fscrypt" in line}


def stored_bytes(path: Path) -> Iterator[bytes]:
    """The parts of a sparse file that hold data."""
    with path.open("rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError:
                return
            end = file.seek(start, os.SEEK_HOLE)
            yield os.pread(file.fileno(), end - start, start)
