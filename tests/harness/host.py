"""What a server and its sandboxes hold on the host."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from harness.server import Server
from harness.waiting import wait_until

OTHER_TREE = re.compile("areia-[0-9a-f]{16}")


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


def attached_images(server: Server) -> dict[str, str]:
    """The file behind each of its loop devices."""
    found = {}
    for device in os.listdir("/sys/block"):
        path = f"/sys/block/{device}/loop/backing_file"
        # A host may have a thousand that are idle, and an exception for each takes long.
        if os.access(path, os.F_OK):
            with suppress(OSError):
                found[device] = Path(path).read_text(errors="replace")
    return {device: file for device, file in found.items() if server.folder.name in file}


def loop_devices(server: Server) -> list[str]:
    return list(attached_images(server))


def cgroups(server: Server) -> list[str]:
    tree, found = f"areia-{instance_name(server)}", []
    for folder, below, _ in os.walk("/sys/fs/cgroup"):
        below[:] = [name for name in below if name == tree or not OTHER_TREE.fullmatch(name)]
        if f"/{tree}/" in folder:
            found.append(folder)
    return found


def belongings(server: Server) -> dict[str, list[str]]:
    """What its sandboxes hold on the host, as far as each item names its sandbox."""
    run = run_folder(server)
    claims = []
    for claim in Path("/run/areia/uids").glob("*"):
        with suppress(OSError):
            claims.append(os.readlink(claim))
    return {
        "loop devices": list(attached_images(server).values()),
        "cgroups": cgroups(server),
        "disks": os.listdir(server.data / "disks"),
        "files": [str(file) for n in ("guests", "logs", "records") for file in run.glob(f"{n}/*")],
        "uids": [witness for witness in claims if run.name in witness],
    }


def holdings(server: Server) -> dict[str, list[str]]:
    """Everything on the host that belongs to the server's sandboxes."""
    stage, mounts = f"{run_folder(server)}/stage/", read_all("/proc", "mountinfo")
    return belongings(server) | {
        "processes": [str(pid) for pid in processes(server)],
        "mounts": [str(path) for path, text in mounts.items() if stage in text],
    }


def wait_until_nothing_is_held(server: Server, but: Collection[str] = ()) -> None:
    def held() -> dict[str, list[str]]:
        return {k: items for k, items in holdings(server).items() if items and k not in but}

    try:
        wait_until(lambda: not held())
    except TimeoutError:
        assert held() == {}, held()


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


def paths_below(folder: Path) -> list[Path]:
    """As rglob("*"), which fails if a running server deletes a folder meanwhile."""
    return [Path(top, name) for top, folders, files in os.walk(folder) for name in folders + files]


def stored_bytes(path: Path) -> Iterator[bytes]:
    """The parts of a sparse file that hold data; none if it has just been deleted."""
    with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError:
                return
            end = file.seek(start, os.SEEK_HOLE)
            yield os.pread(file.fileno(), end - start, start)
