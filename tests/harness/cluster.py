"""Nodes in network namespaces with no uplink, joined by a hub on which PostgreSQL listens."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from harness.network import Network
from harness.postgres import Postgres
from harness.project import AREIA, ROOT
from harness.server import Server
from harness.waiting import wait_until

HUB_ADDRESS = "10.77.0.1"
SUBNET = "10.77.0.0/16"


def run_tests(on: str, *arguments: str, **environ: str) -> None:
    """Other tests, with that value of AREIA_TEST_ON."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        *arguments,
    ]
    environ = {**os.environ, "AREIA_TEST_ON": on, **environ}
    done = subprocess.run(command, cwd=ROOT, env=environ, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout[-8000:]
    print(done.stdout.splitlines()[-1])


class Node(Server):
    """A Server whose commands run on its own host."""

    def __init__(self, cluster: "Cluster", name: str, *flags: str | Path) -> None:
        self.cluster, self.name = cluster, name
        self.host, self.address, self._device = cluster.add_host()
        super().__init__(*flags, "--node-name", name, network=self.host)

    def cli(
        self, *args: str | Path, check: bool = True, **options: Any
    ) -> subprocess.CompletedProcess[Any]:
        with self.host.entered():
            return super().cli(*args, check=check, **options)

    @property
    def id(self) -> str:
        return (self.data / "store/node").read_text().split()[1]

    def partition(self) -> None:
        """Its packets vanish, both ways. The tests still reach it, on its loopback."""
        self.cluster.hub.run("ip", "link", "set", self._device, "down")

    def heal(self) -> None:
        self.cluster.hub.run("ip", "link", "set", self._device, "up")
        self.host.run("ip", "neighbour", "flush", "all")

    def kill(self) -> None:
        """As a power cut: its processes and sandboxes end, and it tells nobody."""
        gateway = self.service_pid("gateway")
        assert gateway
        os.kill(gateway, signal.SIGSTOP)
        self.terminate(signal.SIGKILL)
        self.admin("stop", "--force")


class Entrance(Server):
    """A node that another process runs. `env` is what `areia env` printed there."""

    def __init__(self, env: dict[str, str]) -> None:
        super().__init__()
        self.env, self.url = env, env["E2B_API_URL"]
        self.port = int(self.url.rpartition(":")[2])
        self._http.base_url = self.url


class Cluster:
    """`flags` go to every node. Services of a test's own can listen on HUB_ADDRESS in `hub`."""

    def __init__(self, *flags: str | Path, lease_s: int = 60, durable: bool = False) -> None:
        self._owned = ExitStack()
        self._hosts = 0
        self.nodes: list[Node] = []
        self.hub = self._owned.enter_context(closing(Network()))
        self.hub.run("ip", "address", "add", HUB_ADDRESS, "dev", "lo")
        self.hub.run("ip", "route", "add", "blackhole", SUBNET)
        self.hub.run("sysctl", "-qw", "net.ipv4.ip_forward=1")
        self.postgres = self._owned.enter_context(closing(Postgres(self.hub, HUB_ADDRESS, durable)))
        self.database = self.postgres.create_database()
        self.url = self.postgres.url(self.database)

        secrets = Path(self._owned.enter_context(tempfile.TemporaryDirectory()))
        self.seed, self.master_key = secrets / "seed", secrets / "master.key"
        for path, command in (self.seed, ("node", "seed")), (self.master_key, ("vault", "keygen")):
            path.touch(0o600)
            path.write_bytes(subprocess.check_output([AREIA, *command]))
        self.flags: Sequence[str | Path] = (
            *("--database", self.url, "--node-lease", str(lease_s), "--pool", "0"),
            *("--seed-file", self.seed, "--master-key-file", self.master_key, *flags),
        )

    def close(self) -> None:
        self._owned.close()

    def add_host(self) -> tuple[Network, str, str]:
        """A namespace on the hub, its address, and the hub's device for it."""
        self._hosts += 1
        host, prefix = self._owned.enter_context(closing(Network())), f"10.77.{self._hosts}"
        self.hub.link(f"{prefix}.1/24", host, f"{prefix}.2/24")
        host.run("ip", "route", "add", SUBNET, "via", f"{prefix}.1")
        return host, f"{prefix}.2", f"eth{self._hosts}"

    def add_node(self, *flags: str | Path, start: bool = True) -> Node:
        """Clients are told the first node's domain, as they would be a load balancer's."""
        node = Node(self, f"node{len(self.nodes) + 1}", *self.flags, *flags)
        self._owned.callback(node.close)
        self.nodes.append(node)
        node.flags += ("--domain", f"localhost:{self.nodes[0].port}")
        if start:
            node.start()
        return node

    def query(self, sql: str) -> list[list[str]]:
        return self.postgres.query(self.database, sql)

    def owner(self, sandbox_id: str) -> Node:
        [[node_id]] = self.query(f"SELECT node FROM sandboxes WHERE id = '{sandbox_id}'")
        return next(node for node in self.nodes if node.data.exists() and node.id == node_id)

    def states(self, asked: Node) -> dict[str, str]:
        listed = json.loads(asked.admin("node", "ls", "--json").stdout)
        return {node["name"]: node["state"] for node in listed}

    def await_death(self, node: Node) -> None:
        buried = f"SELECT 1 FROM nodes WHERE id = '{node.id}' AND buried = 1"
        wait_until(lambda: self.query(buried), f"{node.name} to be declared dead", timeout=90)

    def place_on(self, *chosen: Node) -> None:
        """From now on only these nodes are given anything new."""
        ids = ", ".join(f"'{node.id}'" for node in chosen)
        self.query(f"UPDATE nodes SET state = (id NOT IN ({ids}))::int WHERE state <> 2")
