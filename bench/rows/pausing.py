"""Pausing and resuming in memory, of a Python sandbox with a 100 MB DataFrame."""

import functools
import time
from collections.abc import Iterator

from bench.client import Client, Sandbox
from bench.context import PYTHON_TEMPLATE, Bench, expect, milliseconds
from bench.report import Comparison, TimesLess

REFILL_S = 0.15  # so that each call finds the host at rest and the pool full
ROWS_IN_FRAME = 1_250_000
FILL = f"import numpy, pandas\nframe = pandas.DataFrame(numpy.random.rand({ROWS_IN_FRAME}, 10))\n0"


def check_frame(sandbox: Sandbox) -> None:
    expect(sandbox.run_cell("len(frame)")["text"], str(ROWS_IN_FRAME))


def _create(client: Client) -> float:
    created: list[Sandbox] = []
    took = milliseconds(lambda: created.append(client.create(PYTHON_TEMPLATE)))
    client.kill(created[0].id)
    return took


def frozen(bench: Bench) -> Iterator[Comparison]:
    client = bench.client()
    pauses, resumes, creates = [], [], []
    with client.create(PYTHON_TEMPLATE) as sandbox:
        sandbox.run_cell(FILL)
        for _ in range(bench.count(30)):
            time.sleep(REFILL_S)
            creates.append(_create(client))
            time.sleep(REFILL_S)
            pauses.append(milliseconds(functools.partial(client.act, sandbox.id, "pause")))
            time.sleep(REFILL_S)
            resumes.append(milliseconds(functools.partial(client.act, sandbox.id, "connect")))
            check_frame(sandbox)
    yield Comparison("Pause", pauses, "a create from the pool", creates, TimesLess(1))
    yield Comparison("Resume from frozen", resumes, "a create from the pool", creates, TimesLess(1))


ROWS = {"pause": frozen}
