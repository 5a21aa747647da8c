"""What the pools and ipykernels cost the host, in MemAvailable."""

import re
import resource
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

from bench import jupyter
from bench.context import MIB, Bench, expect
from bench.report import Comparison

CELL = "import pandas as pd\nint(pd.DataFrame({'a': [1, 2, 3]})['a'].sum())"


def _per_cpu_free_mib() -> float:
    """Free pages on the per-CPU lists, which MemAvailable misses. They swing by 100s of MiB."""
    counts = re.findall(r"^\s+count:\s+(\d+)", Path("/proc/zoneinfo").read_text(), re.MULTILINE)
    return sum(map(int, counts)) * resource.getpagesize() / MIB


def available_mib() -> float:
    """Once teardown and the kernel's counters have settled."""
    time.sleep(2)
    readings = []
    for _ in range(5):
        time.sleep(0.1)
        fields = Path("/proc/meminfo").read_text().split()
        readings.append(int(fields[fields.index("MemAvailable:") + 1]) / 1024 + _per_cpu_free_mib())
    return statistics.median(readings)


def per_ipykernel(bench: Bench, count: int) -> float:
    root = jupyter.prepare_root(bench)
    with ExitStack() as kernels:
        before = available_mib()
        for _ in range(count):
            expect(kernels.enter_context(jupyter.Kernel(root)).run_cell(CELL)["text/plain"], "6")
        return (before - available_mib()) / count


def pool_memory(bench: Bench) -> list[Comparison]:
    costs = []
    for pool in 0, bench.pool:
        before = available_mib()
        with bench.own_server("--pool", str(pool)) as server:
            bench.await_zygote(server)
            costs.append(before - available_mib())
    bench.note(
        f"An idle server with its zygotes takes {costs[0]:.0f} MiB, and a pool of {bench.pool} "
        f"for each built template {costs[1] - costs[0]:.0f} MiB more."
    )
    return []


ROWS = {"pool-memory": pool_memory}
