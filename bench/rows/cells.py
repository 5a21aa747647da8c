"""Python cells, against ipykernel."""

import base64
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import jupyter, starts
from bench.client import Sandbox
from bench.context import PYTHON_TEMPLATE, Bench, expect, milliseconds
from bench.report import Comparison, TimesLess
from harness import SAMPLES

CSV = (SAMPLES / "vendas.csv").read_bytes()
SUM_CELL = "1 + 1"
CHART_CELL = """
import matplotlib.pyplot as plt
import pandas as pd

daily = pd.read_csv("vendas.csv", parse_dates=["data"]).groupby("data")["valor"].sum()
plt.plot(daily.index, daily.values)
plt.title("Sales per day")
plt.show()
"""


def _expect_png(encoded: str) -> None:
    expect(base64.b64decode(encoded)[:4], b"\x89PNG")


def _sum(sandbox: Sandbox) -> None:
    expect(sandbox.run_cell(SUM_CELL)["text"], "2")


def _peer_sum(kernel: jupyter.Kernel) -> None:
    expect(kernel.run_cell(SUM_CELL)["text/plain"], "2")


def _chart(sandbox: Sandbox) -> None:
    sandbox.upload("vendas.csv", CSV)
    _expect_png(sandbox.run_cell(CHART_CELL)["png"])


def _cold_start(root: Path, work: Callable[[jupyter.Kernel], None]) -> float:
    started = time.perf_counter()
    with jupyter.Kernel(root) as kernel:
        work(kernel)
        return (time.perf_counter() - started) * 1000


def first_cell(bench: Bench) -> Iterator[Comparison]:
    root = jupyter.prepare_root(bench)
    theirs = [_cold_start(root, _peer_sum) for _ in range(bench.count(10, 1))]
    for state, sample, factor in (
        ("from rest", starts.from_rest, 100),
        ("drained", starts.drained, 20),
    ):
        ours = sample(bench, PYTHON_TEMPLATE, _sum, bench.count(100))
        work = f"Create and first Python cell, {state}"
        yield Comparison(work, ours, "cold ipykernel", theirs, TimesLess(factor))


def first_chart(bench: Bench) -> Iterator[Comparison]:
    root = jupyter.prepare_root(bench)

    def peer_chart(kernel: jupyter.Kernel) -> None:
        (root / jupyter.WORKDIR / "vendas.csv").write_bytes(CSV)
        _expect_png(kernel.run_cell(CHART_CELL)["image/png"])

    theirs = [_cold_start(root, peer_chart) for _ in range(bench.count(7, 1))]
    for state, sample, factor in (
        ("from rest", starts.from_rest, 15),
        ("drained", starts.drained, 10),
    ):
        ours = sample(bench, PYTHON_TEMPLATE, _chart, bench.count(40))
        work = f"Create, upload and first chart, {state}"
        yield Comparison(work, ours, "cold ipykernel", theirs, TimesLess(factor))


def later_cell(bench: Bench) -> Iterator[Comparison]:
    count = bench.count(300, 20)
    with jupyter.Kernel(jupyter.prepare_root(bench)) as kernel:
        _peer_sum(kernel)
        theirs = [milliseconds(lambda: _peer_sum(kernel)) for _ in range(count)]
    with bench.client().create(PYTHON_TEMPLATE) as sandbox:
        _sum(sandbox)
        ours = [milliseconds(lambda: _sum(sandbox)) for _ in range(count)]
    yield Comparison("A later cell", ours, "ipykernel", theirs, TimesLess(5))


ROWS = {"first-cell": first_cell, "first-chart": first_chart, "later-cell": later_cell}
