"""Times from the create request to a result, from rest and back to back."""

import time
from collections.abc import Callable

from bench.client import Client, Sandbox
from bench.context import Bench

REST_S = 0.15  # for the last sandbox to be erased, and the pool to fill again

Work = Callable[[Sandbox], None]


def _sample(client: Client, template: str, work: Work) -> float:
    started = time.perf_counter()
    with client.create(template) as sandbox:
        work(sandbox)
        return (time.perf_counter() - started) * 1000


def from_rest(bench: Bench, template: str, work: Work, count: int) -> list[float]:
    bench.note(f"From rest: a full pool of {bench.pool} sandboxes for each template.")
    client = bench.client()
    samples = []
    for _ in range(count):
        time.sleep(REST_S)
        samples.append(_sample(client, template, work))
    return samples


def drained(bench: Bench, template: str, work: Work, count: int) -> list[float]:
    bench.note("Drained: back to back with `--pool 0`, while the last sandbox is being erased.")
    client = bench.client(pool=0)
    return [_sample(client, template, work) for _ in range(count)]
