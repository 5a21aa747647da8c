"""A real PostgreSQL server of our own."""

import atexit
import functools
import shutil
import signal
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path

from harness.network import Network
from harness.waiting import wait_until

USER = "postgres"


def program(name: str) -> str:
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")))


class Postgres:
    """It listens on a Unix socket, and given a network, on `address` there. Any local user can
    enter it. Unless it is `durable` it does not wait for the disk."""

    def __init__(
        self, network: Network | None = None, address: str = "", durable: bool = False
    ) -> None:
        self.network, self.address, self.durable = network, address, durable
        self.folder = Path(tempfile.mkdtemp(prefix="areia-postgres-", dir="/var/tmp"))
        self.log = self.folder / "log"
        self.process: subprocess.Popen[bytes] | None = None
        self._databases = 0
        self.folder.chmod(0o755)
        shutil.chown(self.folder, USER)

        options = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C", "--username=areia"]
        command = [program("initdb"), *options, f"{self.folder}/data"]
        subprocess.run(command, user=USER, cwd="/", check=True, stdout=subprocess.DEVNULL)
        with (self.folder / "data/pg_hba.conf").open("a") as rules:
            rules.write("host all all all trust\n")
        self.start()

    def start(self) -> None:
        command = [program("postgres"), "-D", f"{self.folder}/data", "-k", str(self.folder)]
        command += ["-h", self.address, "-c", f"fsync={self.durable}", "-N", "200"]
        with self.log.open("ab") as log, self.network.entered() if self.network else nullcontext():
            self.process = subprocess.Popen(command, user=USER, cwd="/", stdout=log, stderr=log)
        ready = [program("pg_isready"), "--quiet", "--dbname", self.local_url("postgres")]
        wait_until(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL", timeout=60)

    def stop(self, crash: bool = False) -> None:
        if self.process:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait(60)
            self.process = None

    def close(self) -> None:
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def create_database(self) -> str:
        """Returns its name."""
        self._databases += 1
        name = f"areia{self._databases}"
        self.query("postgres", f"CREATE DATABASE {name}")
        return name

    def local_url(self, database: str) -> str:
        return f"postgres://areia@/{database}?host={self.folder}"

    def url(self, database: str) -> str:
        if not self.address:
            return self.local_url(database)
        return f"postgres://areia@{self.address}/{database}"

    def dump(self, database: str) -> bytes:
        """All its rows, with the printable bytes of binary values as they are."""
        environ = {"PGOPTIONS": "-c bytea_output=escape"}
        return subprocess.check_output([program("pg_dump"), self.local_url(database)], env=environ)

    def query(self, database: str, sql: str) -> list[list[str]]:
        command = [program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", self.local_url(database)]
        done = subprocess.run(command, input=sql, text=True, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return [line.split("|") for line in done.stdout.splitlines()]


@functools.cache
def shared_postgres() -> Postgres:
    """One for the whole of this process."""
    postgres = Postgres()
    atexit.register(postgres.close)
    return postgres
