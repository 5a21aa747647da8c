"""What every row gets: servers, the templates' roots, and ways to take samples."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bench.client import Client
from harness import Server, template_root

DEFAULT_POOL = 4
PYTHON_TEMPLATE = "code-interpreter-v1"
SHELL_TEMPLATE = "base"
MIB = 1 << 20


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def expect(actual: object, expected: object) -> None:
    """A figure counts only if the work was done."""
    if actual != expected:
        raise RuntimeError(f"expected {expected!r:.200}, got {actual!r:.200}")


class Bench:
    """It mounts, so it has to run in a mount namespace of its own."""

    def __init__(self, *, quick: bool, pool: int, churn_s: int) -> None:
        self.quick = quick
        self.pool = pool
        self.churn_s = churn_s
        self.notes = ["Quick mode: too few samples to quote."] if quick else []
        self.cleanup = ExitStack()
        self.folder = Path(tempfile.mkdtemp(prefix="areia-bench-", dir="/var/tmp"))
        self.cleanup.callback(shutil.rmtree, self.folder)
        self._servers: dict[int, Server] = {}
        self._roots: dict[str, Path] = {}

    def close(self) -> None:
        self.cleanup.close()

    def count(self, full: int, quick: int = 3) -> int:
        return quick if self.quick else full

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @contextmanager
    def own_server(self, *flags: str) -> Iterator[Server]:
        with closing(Server(*flags)) as server:
            server.start()
            server.admin("credits", "add", "1000")  # so that every sandbox is metered
            yield server

    def connect(self, server: Server) -> Client:
        return self.cleanup.enter_context(closing(Client(server.port, server.api_key)))

    def client(self, pool: int | None = None) -> Client:
        """A new connection to the shared server that has this pool size."""
        pool = self.pool if pool is None else pool
        if pool not in self._servers:
            server = self.cleanup.enter_context(self.own_server("--pool", str(pool)))
            self.await_zygote(server)
            self._servers[pool] = server
        return self.connect(self._servers[pool])

    def await_zygote(self, server: Server) -> None:
        with self.connect(server).create(PYTHON_TEMPLATE) as sandbox:
            sandbox.run_cell("0")
        time.sleep(1)

    def root(self, template: str) -> Path:
        """A writable view of the template, for the peers."""
        if template not in self._roots:
            root, upper, work = (self.folder / template / name for name in ("root", "up", "work"))
            for folder in root, upper, work:
                folder.mkdir(parents=True)
            layers = f"lowerdir={template_root(template)},upperdir={upper},workdir={work}"
            subprocess.run(["mount", "-t", "overlay", "-o", layers, "overlay", root], check=True)
            self.cleanup.callback(subprocess.check_call, ["umount", "--lazy", str(root)])
            for name in "dev", "proc", "sys":
                subprocess.run(["mount", "--rbind", f"/{name}", root / name], check=True)
            self._roots[template] = root
        return self._roots[template]
