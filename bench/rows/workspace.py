"""A mounted workspace, against a plain folder on the disk that holds it."""

import subprocess
import time
from collections.abc import Iterator

from bench.context import SHELL_TEMPLATE, Bench, milliseconds
from bench.report import AddedAtMost, Comparison, ShareOf

PEER = "a folder of the host"
REST_S = 0.4

# Prints the seconds that each step took. Writes count until they are on the disk, and reads start
# from a cold cache.
WORK = """
import io, os, shutil, subprocess, sys, tarfile, time
folder, megabytes, files = sys.argv[1] + "/run", int(sys.argv[2]), int(sys.argv[3])
os.mkdir(folder)
block, archive = os.urandom(1 << 20), io.BytesIO()
with tarfile.open(fileobj=archive, mode="w") as tar:
    for number in range(files):
        entry = tarfile.TarInfo(f"{number // 100}/{number}.txt")
        entry.size = 2000
        tar.addfile(entry, io.BytesIO(block[:2000]))
marks = [time.perf_counter()]
with open(folder + "/large", "w+b", buffering=0) as large:
    for _ in range(megabytes):
        large.write(block)
    os.fsync(large.fileno())
    marks.append(time.perf_counter())
    os.posix_fadvise(large.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    large.seek(0)
    space = bytearray(1 << 20)
    while large.readinto(space):
        pass
    marks.append(time.perf_counter())
subprocess.run(["tar", "-xoC", folder], input=archive.getbuffer(), check=True)
marks.append(time.perf_counter())
shutil.rmtree(folder)
subprocess.run(["sync", "-f", sys.argv[1]])
print(*(later - earlier for earlier, later in zip(marks, marks[1:])))
"""


def workspace(bench: Bench) -> Iterator[Comparison]:
    megabytes, files = bench.count(512, 16), bench.count(10_000, 200)
    root = bench.root(SHELL_TEMPLATE)
    plain = bench.folder / "plain"
    for folder in plain, root / "plain":
        folder.mkdir()
    subprocess.run(["mount", "--bind", plain, root / "plain"], check=True)
    direct = ["chroot", str(root), "python3", "-c", WORK, "/plain", str(megabytes), str(files)]

    with bench.own_server("--pool", str(bench.pool)) as server:
        bench.await_zygote(server)
        server.request(
            "POST", "/volumes", json={"name": "bench", "sizeMB": 2048}
        ).raise_for_status()
        client = bench.connect(server)
        mounts = [{"name": "bench", "path": "/data"}]

        with client.create(SHELL_TEMPLATE, volumeMounts=mounts) as sandbox:
            sandbox.upload("work.py", WORK.encode())
            ours, theirs = [], []
            for _ in range(bench.count(5, 1)):
                ours.append(sandbox.run(f"python3 work.py /data {megabytes} {files}").split())
                theirs.append(subprocess.check_output(direct, text=True).split())

            def create_ms(**options: object) -> float:
                time.sleep(REST_S)
                made = []
                taken = milliseconds(lambda: made.append(client.create(SHELL_TEMPLATE, **options)))
                with made[0]:
                    return taken

            pairs = [(create_ms(volumeMounts=mounts), create_ms()) for _ in range(bench.count(20))]

    steps = [
        ("Write to a workspace", megabytes, "MiB/s"),
        ("Read from a workspace", megabytes, "MiB/s"),
        (f"Unpack {files:,} small files in a workspace", files, "files/s"),
    ]
    for step, (work, amount, unit) in enumerate(steps):
        inside, outside = ([amount / float(run[step]) for run in runs] for runs in (ours, theirs))
        yield Comparison(work, inside, PEER, outside, ShareOf(80), unit)
    mounted, bare = zip(*pairs, strict=True)
    yield Comparison("Create with an open workspace", mounted, "without", bare, AddedAtMost(3))


ROWS = {"workspace": workspace}
