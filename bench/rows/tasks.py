"""A task against an instant model, and its three cells alone in a sandbox that is already there."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from bench.client import Client, Sandbox
from bench.context import PYTHON_TEMPLATE, Bench, expect, milliseconds
from bench.report import AddedAtMost, Comparison
from harness import SAMPLES
from harness.providers import Provider, Reply

REST_S = 0.4
SALES = (SAMPLES / "vendas.csv").read_text()
CELLS = [
    "from areia_kernel.tables import read\ndf = read('vendas.csv')\nlen(df)",
    "sums = df.groupby('regiao').valor.sum()\nlen(sums)",
    "sums.to_csv('/out/sums.csv')\nround(sums.sum())",
]


def run_task(client: Client, api_key: str) -> None:
    """From the request to the last event: sandbox, input, profile, four replies, saved output."""
    headers = {"X-API-Key": api_key}
    body = json.dumps({"prompt": "sums", "files": {"vendas.csv": {"text": SALES}}}).encode()
    task = json.load(client.request("POST", "/areia/v1/tasks", headers, body))
    stream = client.request("GET", f"/areia/v1/tasks/{task['taskID']}/events", headers).read()
    counts = [stream.count(text) for text in (b'"ok":true', b'"sha256"', b'"status":"done"')]
    expect(counts, [len(CELLS), 1, 1])


def run_cells(sandbox: Sandbox) -> None:
    for code in CELLS:
        sandbox.run_cell(code)


def tasks(bench: Bench) -> Iterator[Comparison]:
    with bench.own_server("--pool", str(bench.pool)) as server, closing(Provider()) as provider:
        bench.await_zygote(server)
        provider.register(server, "instant")
        client = bench.connect(server)
        ours, theirs = [], []

        for _ in range(bench.count(20) + 1):
            provider.script(*(Reply(calls=[("run_python", {"code": code})]) for code in CELLS))
            time.sleep(REST_S)
            ours.append(milliseconds(partial(run_task, client, server.api_key)))
            with client.create(PYTHON_TEMPLATE) as sandbox:
                sandbox.upload("vendas.csv", SALES.encode())
                sandbox.run_cell("__import__('os').mkdir('/out'); 0")
                time.sleep(REST_S)
                theirs.append(milliseconds(partial(run_cells, sandbox)))

    # The first task also makes the default workspace.
    yield Comparison("A task of three cells", ours[1:], "its cells", theirs[1:], AddedAtMost(100))


ROWS = {"tasks": tasks}
