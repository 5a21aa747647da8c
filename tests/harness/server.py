"""A real `areia serve` with a data folder and a loopback port of its own."""

import json
import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx

from harness.network import Network
from harness.ports import free_port
from harness.postgres import shared_postgres
from harness.project import AREIA, CACHE
from harness.waiting import wait_until

# "postgres" puts every server on PostgreSQL; "cluster" makes the shared one a mere gateway.
TEST_ON = os.environ.get("AREIA_TEST_ON", "sqlite")


class Server:
    """`flags` go to `areia serve`, `environ` into its environment, and `wrapper` before it."""

    def __init__(
        self,
        *flags: str | Path,
        network: Network | None = None,
        environ: Mapping[str, str] | None = None,
        wrapper: Sequence[str | Path] = (),
    ) -> None:
        self.flags, self.network, self.wrapper = flags, network, wrapper
        self.database: dict[str, str] = {}
        if TEST_ON == "postgres" and "--database" not in flags:
            self._database_name = shared_postgres().create_database()
            url = shared_postgres().url(self._database_name)
            self.database = {"AREIA_DATABASE": url, "AREIA_NODE_ADDRESS": "127.0.0.1:0"}
        self.environ = {**os.environ, **self.database, **(environ or {})}
        # Not /tmp, which may be held in memory.
        self.folder = Path(tempfile.mkdtemp(prefix="areia-test-", dir="/var/tmp"))
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        self.port = free_port()
        self.url = f"{'https' if '--tls-cert' in flags else 'http'}://127.0.0.1:{self.port}"
        self.env: dict[str, str] = {}  # what `areia env` printed
        self.process: subprocess.Popen[bytes] | None = None
        self._http = httpx.Client(base_url=self.url, timeout=60, verify=False, trust_env=False)
        if network:
            network.expose(self.port)

    def start_process(self) -> None:
        command = [*self.wrapper, AREIA, "serve", "--data", self.data, "--cache", CACHE]
        command += ["--listen", f"127.0.0.1:{self.port}", *self.flags]
        with self.log.open("ab") as log, self.network.entered() if self.network else nullcontext():
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.environ
            )

    def start(self) -> None:
        self.start_process()
        self.wait_until_healthy()
        if not self.env:
            words = shlex.split(self.admin("env").stdout, comments=True)
            self.env = dict(word.split("=", 1) for word in words if word != "export")

    def wait_until_healthy(self) -> None:
        wait_until(self._is_healthy, "the server to start", timeout=120)

    def terminate(self, signal_number: int = signal.SIGTERM) -> None:
        """Ends the server and leaves its sandboxes for the next start() to adopt."""
        assert self.process
        self.process.send_signal(signal_number)
        self.process.wait(60)

    def restart(self, signal_number: int = signal.SIGTERM) -> None:
        self.terminate(signal_number)
        self.start()

    def stop(self, *flags: str) -> None:
        """Ends the server and its sandboxes, with the options of `areia stop`."""
        assert self.process
        try:
            self.admin("stop", *flags)
            self.process.wait(60)
        finally:
            self.process.kill()

    def close(self) -> None:
        self._http.close()
        if self.process and self.data.exists():
            self.stop("--force")
        shutil.rmtree(self.folder)

    @property
    def api_key(self) -> str:
        return self.env["E2B_API_KEY"]

    @contextmanager
    def activated(self) -> Iterator[None]:
        """Points the SDKs, and the programs started meanwhile, at this server."""
        with patch.dict(os.environ, self.env):
            yield

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """A plain HTTP call with httpx's options. It carries the key unless it sets headers."""
        options.setdefault("headers", {"X-API-Key": self.api_key})
        return self._http.request(method, path, **options)

    def cli(
        self, *args: str | Path, check: bool = True, **options: Any
    ) -> subprocess.CompletedProcess[Any]:
        """Runs `areia` as a client of this server, with the options of subprocess.run()."""
        options = {"text": True, "timeout": 120, **options}
        options["env"] = {**os.environ, **self.database, **self.env, **options.get("env", {})}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run([AREIA, *args], capture_output=True, **options)
        assert not check or done.returncode == 0, f"areia {args}: {done.stderr}"
        return done

    def admin(self, *args: str | Path, **options: Any) -> subprocess.CompletedProcess[Any]:
        """As cli(), for the commands that take --data."""
        return self.cli(*args, "--data", self.data, **options)

    def add_team(self, name: str, *limits: str) -> str:
        """Returns a key of the new team. `limits` are options of `areia team create`."""
        self.admin("team", "create", name, *limits)
        key: str = self.admin("key", "create", "--team", name).stdout.strip()
        return key

    def query(self, sql: str, *args: str | int) -> list[tuple[Any, ...]]:
        """Runs a statement on its store, with a "?" for each value."""
        if not self.database:
            path = self.data / "store/areia.db"
            with closing(sqlite3.connect(path, timeout=30)) as store, store:
                return store.execute(sql, args).fetchall()
        for value in args:
            sql = sql.replace("?", f"$text${value}$text$", 1)
        if sql.startswith("SELECT"):
            sql = f"SELECT row_to_json(found) FROM ({sql}) found"
        rows = shared_postgres().query(self._database_name, sql)
        return [tuple(json.loads("|".join(row)).values()) for row in rows]

    def dumped_database(self) -> bytes:
        """What it keeps on PostgreSQL. A store on SQLite is among the files of `data`."""
        return shared_postgres().dump(self._database_name) if self.database else b""

    def service_pid(self, name: str) -> int | None:
        """The pid of "gateway" or "egress", or None while it is down."""
        assert self.process
        found = subprocess.run(
            ["pgrep", "--parent", str(self.process.pid), "--full", rf"^\S+ {name}\b"],
            capture_output=True,
        )
        return int(found.stdout.split()[0]) if found.stdout else None

    def log_tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-20:])

    def _is_healthy(self) -> bool:
        assert self.process and self.process.poll() is None, self.log_tail()
        try:
            return self._http.get("/health").status_code == 200
        except httpx.TransportError:
            return False
