"""Resuming from disk and forking, of a Python sandbox with a 100 MB DataFrame."""

import functools
import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.client import Sandbox
from bench.context import MIB, PYTHON_TEMPLATE, Bench, expect, milliseconds
from bench.report import Comparison, TimesAtMost
from bench.rows.memory import available_mib
from bench.rows.pausing import FILL, check_frame
from harness import CACHE, ROOT, template_root, wait_until

# The packages of a warm kernel and the same frame, in a plain process.
HOLDER = f"""import IPython, matplotlib.pyplot, signal
{FILL}
open("/tmp/ready", "w").close()
signal.pause()"""

RAISE_LOOPBACK = """import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 9))"""

# As PID 1. It prints the bytes saved, then the seconds at which each restore began and ended.
# Every second restore finds the images out of the page cache.
BARE_CRIU = """set -e
python3 -c "$2"; mkdir /tmp/images
OPENBLAS_NUM_THREADS=1 setsid python3 -c "$1" </dev/null >/dev/null 2>&1 &
holder=$!
until [ -e /tmp/ready ]; do sleep 0.05; done
criu dump -t $holder -D /tmp/images; sync -f /tmp/images
cat /tmp/images/* | wc -c
for turn in $(seq "$3"); do
    while [ -e /proc/$holder ]; do sleep 0.05; done
    if ((turn % 2)); then cat /tmp/images/* >/dev/null
    else for file in /tmp/images/*; do dd if=$file iflag=nocache count=0 status=none; done; fi
    sleep 0.3
    began=$EPOCHREALTIME; criu restore -d -D /tmp/images; echo "$began $EPOCHREALTIME"
    kill -KILL $holder
done"""


def _bare_restores(bench: Bench, count: int) -> tuple[int, list[float]]:
    subprocess.run([ROOT / "guest/templates/build", "--cache", CACHE, "tools"], check=True)
    root, upper, work = (bench.folder / "criu" / name for name in ("root", "up", "work"))
    for folder in root, upper, work:
        folder.mkdir(parents=True)
    lower = f"{template_root(PYTHON_TEMPLATE)}:{template_root('tools')}"
    enter = f"""set -e
        mount -t overlay -o lowerdir={lower},upperdir={upper},workdir={work} overlay {root}
        cd {root}; mount --rbind /dev dev; mount -t proc proc proc; mount -t tmpfs tmpfs run
        pivot_root . mnt
        exec bash -c "$@" """
    script = ["bash", "-c", enter, "-", BARE_CRIU, "-", HOLDER, RAISE_LOOPBACK, str(count)]
    done = subprocess.run(["unshare", "-mnpf", *script], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"bare CRIU failed: {done.stderr[-1000:]}")
    size, *lines = done.stdout.splitlines()
    times = (map(float, line.split()) for line in lines)
    return int(size), [(ended - began) * 1000 for began, ended in times]


def _record(sandbox: Sandbox) -> Any:
    client = sandbox.client
    return json.load(client.request("GET", f"/areia/v1/sandboxes/{sandbox.id}", client._key))


def _evict(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def resume(bench: Bench) -> Iterator[Comparison]:
    """Both sides are timed from the request until the processes run, with their files as they lie
    on disk either all in the host's page cache or all out of it."""
    count, ours = 2 * bench.count(7, 2), []
    with (
        bench.own_server("--pool", "0", "--write-out-after", "0") as server,
        bench.connect(server).create(PYTHON_TEMPLATE) as sandbox,
    ):
        sandbox.run_cell(FILL)
        for turn in range(count):
            sandbox.client.act(sandbox.id, "pause")
            wait_until(lambda: _record(sandbox).get("pauseDepth") == "disk", timeout=60)
            image = max((server.data / "saved").iterdir(), key=os.path.getmtime)
            our_size = image.stat().st_blocks * 512
            if turn % 2:
                _evict(image)
            time.sleep(0.3)  # for the old processes to go
            ours.append(milliseconds(functools.partial(sandbox.client.act, sandbox.id, "connect")))
            check_frame(sandbox)
    their_size, theirs = _bare_restores(bench, count)
    bench.note(f"The saved state has {our_size // MIB} MiB, and bare CRIU's {their_size // MIB}.")
    for first, state in enumerate(["cached", "not cached"]):
        work, peer = f"Resume from disk, {state}", "a bare CRIU restore"
        yield Comparison(work, ours[first::2], peer, theirs[first::2], TimesAtMost(1.5))


def _fork(parent: Sandbox, count: int, *, weigh: bool = False) -> tuple[float, float]:
    """The milliseconds, and the MiB that the children take."""
    before = available_mib() if weigh else 0
    replies: list[Any] = []
    took = milliseconds(
        lambda: replies.extend(parent.client.act(parent.id, "fork", count=count, timeout=300))
    )
    expect([reply for reply in replies if "sandbox" not in reply], [])
    found = [reply["sandbox"] for reply in replies]
    children = [Sandbox(parent.client, one["sandboxID"], one["envdAccessToken"]) for one in found]

    for child in children:
        check_frame(child)
    taken = before - available_mib() if weigh else 0
    for child in children:
        parent.client.kill(child.id)
    time.sleep(0.05 * count + 0.3)
    return took, taken


def forks(bench: Bench) -> Iterator[Comparison]:
    many = bench.count(20, 3)
    with bench.client().create(PYTHON_TEMPLATE) as parent:
        parent.run_cell(FILL)
        singles = [_fork(parent, 1)[0] for _ in range(bench.count(5, 2))]
        batches = [_fork(parent, many)[0] for _ in range(bench.count(2, 0))]
        took, taken = _fork(parent, many, weigh=True)
    bench.note(f"{many} forks of a sandbox with a 100 MB DataFrame take {taken:,.0f} MiB in all.")
    yield Comparison(f"{many} forks", [*batches, took], "one fork", singles, TimesAtMost(5))


ROWS = {"resume": resume, "fork": forks}
