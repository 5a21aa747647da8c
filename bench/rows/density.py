"""Many Python sandboxes: made at once, made for minutes on end, and alive together."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from bench import jupyter, starts
from bench.client import Client, Sandbox
from bench.context import PYTHON_TEMPLATE, Bench, expect, milliseconds
from bench.report import Comparison, TimesAtMost, TimesLess, TimesMore
from bench.rows import memory
from harness import Server
from harness.host import cgroups, status_field

LOOPS = 2 * len(os.sched_getaffinity(0))  # enough to keep every core busy
CHURN_PARTS = 10
DRIFT = TimesAtMost(1.1)
MIB_EACH_AT_MOST = 8  # to refuse a machine that is too small
SETTLING_S = 15  # for the metrics to find every sandbox idle
IDLE_S = 60  # they then measure each once


def _sum(sandbox: Sandbox) -> None:
    expect(sandbox.run_cell("1 + 1")["text"], "2")


def _service_pids(server: Server) -> list[int]:
    pids = [server.process and server.process.pid, *map(server.service_pid, ("gateway", "egress"))]
    expect(all(pids), True)
    return [pid for pid in pids if pid]


def _all_at_once(server: Server, count: int) -> float:
    """From the first request to the last result. One failure ends the run."""
    start = threading.Barrier(count + 1)

    def create(client: Client) -> Sandbox:
        start.wait()
        sandbox = client.create(PYTHON_TEMPLATE)
        _sum(sandbox)
        return sandbox

    with ExitStack() as stack, ThreadPoolExecutor(count) as threads:
        clients = [Client(server.port, server.api_key) for _ in range(count)]
        results = threads.map(create, [stack.enter_context(closing(each)) for each in clients])
        started = time.perf_counter()
        start.wait()
        for sandbox in results:
            stack.enter_context(sandbox)
        return (time.perf_counter() - started) * 1000


def burst(bench: Bench) -> Iterator[Comparison]:
    count = bench.count(100, 10)
    theirs = starts.drained(bench, PYTHON_TEMPLATE, _sum, bench.count(50))
    ours = []
    with bench.own_server("--pool", str(bench.pool)) as server:
        bench.await_zygote(server)
        for _ in range(bench.count(5, 1)):
            ours.append(_all_at_once(server, count))
            time.sleep(2)  # for them to be erased
    work = f"{count} creates at once, each to its first cell"
    yield Comparison(work, ours, "one, drained", theirs, TimesAtMost(count))


def _repeat(cycles: list[Callable[[], None]], seconds: float) -> tuple[float, list[float]]:
    """Runs each in a loop of its own. Gives the rate of all, and the time of every turn."""
    started = time.monotonic()

    def loop(cycle: Callable[[], None]) -> list[float]:
        times = []
        while time.monotonic() < started + seconds:
            times.append(milliseconds(cycle))
        return times

    with ThreadPoolExecutor(len(cycles)) as threads:
        times = [each for one_loop in threads.map(loop, cycles) for each in one_loop]
    return len(times) / (time.monotonic() - started), times


def _cycle_of(client: Client) -> Callable[[], None]:
    def cycle() -> None:
        with client.create(PYTHON_TEMPLATE) as sandbox:
            _sum(sandbox)

    return cycle


def _services_mib(server: Server) -> float:
    return sum(int(status_field(pid, "RssAnon")[0]) for pid in _service_pids(server)) / 1024


def churn(bench: Bench) -> Iterator[Comparison]:
    seconds = bench.count(bench.churn_s, 5)
    root = jupyter.prepare_root(bench)

    def peer_cycle() -> None:
        with jupyter.Kernel(root) as kernel:
            expect(kernel.run_cell("1 + 1")["text/plain"], "2")

    theirs = [_repeat([peer_cycle] * LOOPS, 3)[0] for _ in range(bench.count(3, 1))]
    before = memory.available_mib()
    with bench.own_server("--pool", str(bench.pool)) as server:
        bench.await_zygote(server)
        cycles = [_cycle_of(bench.connect(server)) for _ in range(LOOPS)]

        def weigh() -> tuple[float, float]:
            return before - memory.available_mib(), _services_mib(server)

        parts = [_repeat(cycles, seconds / CHURN_PARTS)]
        early = weigh()
        parts += [_repeat(cycles, seconds / CHURN_PARTS) for _ in range(CHURN_PARTS - 1)]
        unerased = len(list((server.data / "disks").iterdir()))
        late = weigh()

    work, first = f"Create, cell and kill for {seconds} s", "the first tenth"
    rates = [rate for rate, _ in parts]
    yield Comparison(work, rates, "cold ipykernel", theirs, TimesMore(30), "cycles/s")
    yield Comparison("A cycle in its last tenth", parts[-1][1], first, parts[0][1], DRIFT)
    for what, now, then in zip(("the host's", "the services' own"), late, early, strict=True):
        yield Comparison(f"Memory after it, {what}", [now], f"after {first}", [then], DRIFT, "MiB")
    cycle_count = sum(len(times) for _, times in parts)
    bench.note(
        f"Create, cell and kill: {cycle_count:,} cycles in {len(cycles)} loops. At the end "
        f"{unerased} disks were there, those of the pools included."
    )


def _cpu_seconds(server: Server) -> float:
    """Of the services, and of all sandboxes together."""
    # The clock of a process, as clock_getcpuclockid(3) names it.
    services = sum(time.clock_gettime(~pid << 3 | 2) for pid in _service_pids(server))
    for tree in {Path(folder).parent for folder in cgroups(server)}:
        if tree.name.startswith("areia-") and (tree / "cpuacct.usage").exists():
            return services + int((tree / "cpuacct.usage").read_text()) / 1e9
        if tree.name.startswith("areia-") and (tree / "cgroup.controllers").exists():
            return services + int((tree / "cpu.stat").read_text().split()[1]) / 1e6
    raise RuntimeError("the sandboxes' cgroup was not found")


def _idle_ms_per_second(server: Server, seconds: float) -> float:
    before, started = _cpu_seconds(server), time.monotonic()
    time.sleep(seconds)
    elapsed = time.monotonic() - started
    return (_cpu_seconds(server) - before) / elapsed * 1000


def _populate(client: Client, sandboxes: dict[int, Sandbox], numbers: range) -> list[float]:
    """Each sandbox keeps its number in a variable. Gives the time that each took."""

    def add(number: int) -> None:
        sandboxes[number] = client.create(PYTHON_TEMPLATE, timeout=3600)
        expect(sandboxes[number].run_cell(f"mine = {number}\n{memory.CELL}")["text"], "6")

    return [milliseconds(functools.partial(add, number)) for number in numbers]


def crowd(bench: Bench) -> Iterator[Comparison]:
    count, kernels = bench.count(1000, 20), bench.count(20, 2)
    few = count // 20
    sandboxes: dict[int, Sandbox] = {}
    theirs = memory.per_ipykernel(bench, kernels)
    with bench.own_server("--pool", "0") as server:
        bench.await_zygote(server)
        client = bench.connect(server)
        before = memory.available_mib()
        if before < count * MIB_EACH_AT_MOST:
            raise RuntimeError(f"{count} sandboxes need {count * MIB_EACH_AT_MOST} MiB available")

        first = _populate(client, sandboxes, range(few))
        with ThreadPoolExecutor(LOOPS) as threads:
            parts = [range(few + i, count - few, LOOPS) for i in range(LOOPS)]
            clients = [bench.connect(server) for _ in parts]
            list(threads.map(_populate, clients, [sandboxes] * LOOPS, parts))
        last = _populate(bench.connect(server), sandboxes, range(count - few, count))
        each = (before - memory.available_mib()) / count
        time.sleep(bench.count(SETTLING_S, 0))
        idle = _idle_ms_per_second(server, bench.count(IDLE_S))
        expect(len(sandboxes), count)
        for number, sandbox in sandboxes.items():
            expect(sandbox.run_cell("mine")["text"], str(number))

    work, peer = f"Memory after one pandas cell, each of {count:,}", f"each of {kernels} ipykernels"
    yield Comparison(work, [each], peer, [theirs], TimesLess(15), "MiB")
    work = f"Create and that cell, the last {few} of {count:,}"
    yield Comparison(work, last, f"the first {few}", first, TimesAtMost(2))
    work = f"CPU time in a second, idle with those {count:,}"
    yield Comparison(work, [idle], "a core", [1000], TimesLess(50))


ROWS = {"burst": burst, "churn": churn, "crowd": crowd}
