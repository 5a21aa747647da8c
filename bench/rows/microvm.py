"""Emulated VMs, restored from their snapshot, beside a cold boot of the same VM.

The product itself makes the cold one: a sandbox that was paused without its memory boots when it is
connected to. That is timed from the start of QEMU, so that making its initramfs does not count.
"""

import json
import re
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.client import Client, Sandbox
from bench.context import PYTHON_TEMPLATE, SHELL_TEMPLATE, Bench, expect, milliseconds
from bench.report import Comparison, TimesLess
from harness import Server, wait_until
from harness.host import processes
from harness.levels import EMULATED, bake_default_templates, qemu_pid

CELL = "import pandas as pd\nint(pd.DataFrame({'a': [1, 2, 3]})['a'].sum())"
FLAGS = ("--isolation", "microvm", "--write-out-after", "0", *EMULATED)
POOL = 3
REST_S = 2  # for the last VM to be erased, and the pool to fill again
GUEST_RAM_MIN_KIB = 1 << 20

Work = Callable[[Sandbox], None]


def _command(sandbox: Sandbox) -> None:
    expect(sandbox.run("echo hi"), b"hi\n")


def _cell(sandbox: Sandbox) -> None:
    expect(sandbox.run_cell(CELL)["text"], "6")


def _own_mib(server: Server, sandbox: Sandbox) -> tuple[float, float]:
    """QEMU's anonymous memory, which it shares with nobody: all of it, and that outside the VM."""
    text = Path(f"/proc/{qemu_pid(server, sandbox.id)}/smaps").read_text()
    mappings = [
        (int(size), int(own), "dd" in flags.split())
        for size, own, flags in re.findall(
            r"^Size: +(\d+).*?^Anonymous: +(\d+).*?^VmFlags:([^\n]*)", text, re.M | re.S
        )
    ]
    total = sum(own for _, own, _ in mappings)
    guest = sum(own for size, own, undumped in mappings if undumped and size >= GUEST_RAM_MIN_KIB)
    return total / 1024, (total - guest) / 1024


def _count_vms(server: Server) -> int:
    return len(processes(server)) // 2  # a monitor and a QEMU each


def _restored(client: Client, template: str, work: Work, count: int) -> list[float]:
    samples = []
    for _ in range(count):
        time.sleep(REST_S)
        started = time.perf_counter()
        with client.create(template) as sandbox:
            work(sandbox)
            samples.append((time.perf_counter() - started) * 1000)
    return samples


def _boot(server: Server, sandbox: Sandbox, work: Work) -> float:
    def call(action: str, **body: object) -> None:
        path = f"/sandboxes/{sandbox.id}/{action}"
        server.request("POST", path, content=json.dumps(body)).raise_for_status()

    call("pause", memory=False)
    wait_until(lambda: qemu_pid(server, sandbox.id) is None, "the write-out")
    with ThreadPoolExecutor() as pool:
        connected = pool.submit(call, "connect", timeout=300)
        wait_until(lambda: connected.done() or qemu_pid(server, sandbox.id), "QEMU")
        return milliseconds(connected.result) + milliseconds(lambda: work(sandbox))


def microvm(bench: Bench) -> Iterator[Comparison]:
    bake_default_templates()
    bench.note(f"VMs are emulated (`--vm-accel tcg`). From rest, their pool holds {POOL}.")
    count = bench.count(3, 1)

    with bench.own_server("--pool", str(POOL), *FLAGS) as server:
        client = bench.connect(server)
        wait_until(lambda: _count_vms(server) >= 2 * POOL, "the pool")
        commands = _restored(client, SHELL_TEMPLATE, _command, count)
        cells = _restored(client, PYTHON_TEMPLATE, _cell, count)

    with bench.own_server("--pool", "0", *FLAGS) as server:
        client = bench.connect(server)
        drained = _restored(client, SHELL_TEMPLATE, _command, 1)
        with client.create(SHELL_TEMPLATE) as sandbox:
            _command(sandbox)
            clone, emulator = _own_mib(server, sandbox)
            boot = _boot(server, sandbox, _command)
            booted, _ = _own_mib(server, sandbox)
        with client.create(PYTHON_TEMPLATE) as sandbox:
            boot_and_import = _boot(server, sandbox, _cell)

    peer = "cold boot of the same VM"
    yield Comparison("VM: create and first command", commands, peer, [boot], TimesLess(15))
    yield Comparison("VM: the same with no pool", drained, peer, [boot], TimesLess())
    work = "VM: create and first pandas cell"
    yield Comparison(work, cells, "cold boot and import", [boot_and_import], TimesLess(20))
    yield Comparison(
        "VM: memory of an idle clone", [clone], "a booted VM", [booted], TimesLess(2), "MiB"
    )
    bench.note(f"Of an idle clone's {clone:.0f} MiB, {emulator:.0f} are the emulator's own.")
    verdict = "under" if statistics.median(commands) < 1000 else "**not** under"
    bench.note(f"A VM's create and first command take {verdict} the target of a second.")


ROWS = {"microvm": microvm}
