"""Typical cells, which the zygote runs so that no sandbox pays for a first time."""

import contextlib
import importlib
import os
import sys
from pathlib import Path
from unittest import mock

from areia_kernel import hot_code, libraries
from areia_kernel.channel import Request
from areia_kernel.kernel import Kernel
from areia_kernel.tables import profile

# Python specialises its bytecode in place. Once that has settled, the pages stay shared.
SHELL_ROUNDS = 20
TABLE_ROUNDS = 8
CHART_ROUNDS = 2

SHELL_CELLS = ("x = 20\nx + 1", "print(end='')", "{'a': [1, 2.5, 'b']}", "display('text')")
RARE_SHELL_CELLS = ("import asyncio\nawait asyncio.sleep(0)", "%pwd")

FRAME_CELL = 'frame = pd.DataFrame({"n": [1, 2], "x": [0.5, 1]})\nframe["n"].sum()'

TABLE_CELL = """
import io
import numpy as np
import pandas as pd

rows = "".join(f"2026-{1 + n % 6:02}-{1 + n:02},{'abç'[n % 3]},{n},{n * 1.5}\\n" for n in range(24))
table = pd.read_csv(io.BytesIO(f"day,kind,count,value\\n{rows}".encode()), parse_dates=["day"])
table["month"] = pd.to_datetime(table["day"]).dt.to_period("M")
daily = table.groupby("day")["value"].sum()
monthly = table.groupby("month")["value"].sum()
display(table.describe(), daily, np.random.default_rng().random(3), table["value"].mean())
pd.DataFrame({"a": [1, 2], "b": [0.5, None]}).sum()
table.sort_values("value").head()
"""

CHART_CELL = """
import matplotlib.pyplot as plt

plt.figure(figsize=(4, 3))
plt.plot(daily.index, daily.values, marker="o", label="value")
plt.title("Title")
plt.xlabel("x (s)")
plt.ylabel("y")
plt.legend()
plt.grid(True)
plt.tight_layout()
plt.show()
"""

RARE_CHART_CELL = """
figure, axes = plt.subplots(1, 3, figsize=(4, 2))
monthly.plot(ax=axes[0])
table.groupby("kind")["count"].sum().plot.bar(ax=axes[1])
axes[2].scatter(table["count"], table["value"])

from PIL import Image
Image.new("RGB", (1, 1))
"""


def _run(kernel: Kernel, *cells: str) -> None:
    for cell in cells:
        kernel.run(Request(verb="run", count=1, code=cell))
        if outcome := kernel.shell.last_execution_result:
            outcome.raise_error()


def _wait_as_between_cells(kernel: Kernel) -> None:
    kernel.loop.close()
    readable = os.eventfd(1)
    kernel.loop.run_until_readable(readable)
    os.close(readable)


def _import_matplotlib() -> None:
    """It insists on writable folders. They will be, in a sandbox."""
    with (
        mock.patch.object(os, "access", return_value=True),
        mock.patch.object(Path, "is_dir", return_value=True),
        mock.patch.object(Path, "mkdir"),
    ):
        matplotlib = importlib.import_module("matplotlib")
        matplotlib.get_configdir()
        matplotlib.get_cachedir()


def rehearse_shell(kernel: Kernel) -> None:
    with kernel.shell.leaving_no_trace(), contextlib.closing(kernel.loop):
        kernel.run(Request(verb="run", count=1, code="def fail():\n    1 / 0\nfail()"))
        _run(kernel, *RARE_SHELL_CELLS, *SHELL_CELLS)
    profile.rehearse()


def rehearse_libraries(kernel: Kernel) -> None:
    with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
        importlib.import_module("numpy")
    libraries.openblas()
    _import_matplotlib()

    with kernel.shell.leaving_no_trace(), contextlib.closing(kernel.loop):
        _run(kernel, TABLE_CELL, FRAME_CELL, CHART_CELL, RARE_CHART_CELL)
        with hot_code.packing():
            _wait_as_between_cells(kernel)
            _run(kernel, *SHELL_CELLS, FRAME_CELL, TABLE_CELL, CHART_CELL)  # the commonest first
        _run(kernel, *[CHART_CELL] * CHART_ROUNDS, *[TABLE_CELL] * TABLE_ROUNDS)
        for _ in range(SHELL_ROUNDS):
            _wait_as_between_cells(kernel)
            _run(kernel, FRAME_CELL, *SHELL_CELLS)

    sys.modules["matplotlib.font_manager"]._get_font.cache_clear()  # holds open files
    sys.modules["pandas.plotting._core"]._backends.clear()  # holds this matplotlib
