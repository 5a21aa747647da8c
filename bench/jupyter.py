"""The peer for Python: ipykernel, in the template's root and with the template's packages."""

import itertools
import os
import queue
import shutil
import subprocess
from pathlib import Path
from typing import Any

import zmq
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.connect import write_connection_file

from bench.context import PYTHON_TEMPLATE, Bench

PACKAGES = "/opt/ipykernel"
WORKDIR = "home/user"
TIMEOUT_S = 120

_numbers = itertools.count()


def prepare_root(bench: Bench) -> Path:
    """Adds ipykernel, and runs it once so that it starts from compiled, cached files."""
    root = bench.root(PYTHON_TEMPLATE)
    packages = root / PACKAGES.lstrip("/")
    if not packages.exists():
        shutil.copytree(os.environ["AREIA_BENCH_IPYKERNEL"], packages)
        with Kernel(root) as kernel:
            kernel.run_cell("import pandas, matplotlib.pyplot; 0")
    return root


class Kernel:
    def __init__(self, root: Path) -> None:
        connection = f"tmp/kernel-{next(_numbers)}.json"
        write_connection_file(str(root / connection), ip="127.0.0.1", key=b"bench")
        command = ["chroot", str(root), "env", "-C", f"/{WORKDIR}"]
        command += ["python3", "-m", "ipykernel_launcher", "-f", f"/{connection}"]
        env = {"PATH": os.environ["PATH"], "HOME": "/root", "PYTHONPATH": PACKAGES}
        self._process = subprocess.Popen(
            command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        self._context = zmq.Context()
        self._context.setsockopt(zmq.RECONNECT_IVL, 5)  # The default would add up to 100 ms.
        self._client = BlockingKernelClient(context=self._context)
        self._client.load_connection_file(str(root / connection))
        self._client.start_channels(stdin=False, hb=False, control=False)

    def __enter__(self) -> "Kernel":
        try:
            self._await_subscription()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception: object) -> None:
        self._process.kill()
        self._process.wait()
        self._context.destroy(linger=0)

    def _await_subscription(self) -> None:
        """Output is lost until then."""
        while True:
            self._client.kernel_info()
            self._client.get_shell_msg(timeout=TIMEOUT_S)
            try:
                self._client.get_iopub_msg(timeout=0.005)
            except queue.Empty:
                continue
            return

    def run_cell(self, code: str) -> dict[str, Any]:
        """The cell's last result, by MIME type."""
        request = self._client.execute(code)
        data: dict[str, Any] = {}
        while True:
            message = self._client.get_iopub_msg(timeout=TIMEOUT_S)
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["msg_type"] == "error":
                raise RuntimeError(f"a cell failed in ipykernel: {message['content']['evalue']}")
            data = message["content"].get("data", data)
            if message["content"].get("execution_state") == "idle":
                return dict(data)
