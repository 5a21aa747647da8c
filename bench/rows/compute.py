"""Work for the CPU alone: the same Python from the same files, inside a sandbox and outside."""

import subprocess
from collections.abc import Iterator

from bench.context import SHELL_TEMPLATE, Bench
from bench.report import Comparison, ShareOf

PROGRAM = """
import json, time, zlib

def work():
    rows = [{"id": n, "square": n * n % 1009} for n in range(20_000)]
    rows.sort(key=lambda row: row["square"])
    assert len(json.loads(zlib.decompress(zlib.compress(json.dumps(rows).encode())))) == 20_000

work()
started = time.perf_counter()
for _ in range(4):
    work()
print(4 / (time.perf_counter() - started))
"""


def compute(bench: Bench) -> Iterator[Comparison]:
    root = bench.root(SHELL_TEMPLATE)
    (root / "tmp/work.py").write_text(PROGRAM)
    ours, theirs = [], []
    with bench.client().create(SHELL_TEMPLATE) as sandbox:
        sandbox.upload("/tmp/work.py", PROGRAM.encode())
        # In turns, so that both meet the same changes in the machine's speed.
        for _ in range(bench.count(21)):
            ours.append(float(sandbox.run("python3 /tmp/work.py")))
            theirs.append(
                float(subprocess.check_output(["chroot", root, "python3", "/tmp/work.py"]))
            )
    yield Comparison("CPU work in Python", ours, "native", theirs, ShareOf(97), "runs/s")


ROWS = {"compute": compute}
