"""Real Nomad agents on a Cluster's hosts. Each client takes a cgroup beneath ours for the root."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from harness.cluster import HUB_ADDRESS, Cluster, Node
from harness.network import Network
from harness.project import AREIA, CACHE, ROOT
from harness.waiting import wait_until

NOMAD = Path(os.environ.get("AREIA_DEV", "/var/cache/areia-dev"), "cluster/bin/nomad")
CGROUPS = Path("/sys/fs/cgroup")
CONTROLLERS = {"cpu", "cpuacct", "cpuset", "freezer", "memory", "pids"}
ENVIRON = {
    "PATH": os.environ["PATH"],
    "AREIA_CONFIG": "",
    "NOMAD_ADDR": f"http://{HUB_ADDRESS}:4646",
}
# Nothing that would look for a cloud, for updates, or for other services of the host.
CLIENT_OPTIONS = {
    "fingerprint.denylist": "env_aws,env_azure,env_digitalocean,env_gce,consul,vault",
    "driver.allowlist": "raw_exec",
}
QUIET = {
    "disable_update_check": True,
    "consul": {"auto_advertise": False, "client_auto_join": False, "server_auto_join": False},
}


def missing() -> str:
    """Why Nomad cannot run here, or nothing."""
    if not NOMAD.exists():
        return "needs Nomad, which scripts/install gets with micromamba"
    if (CGROUPS / "cgroup.controllers").exists():
        return "on cgroup v2 the job takes a scope from systemd, outside the test's cgroup"
    return ""


def own_cgroups() -> dict[Path, Path]:
    """Our cgroup in each hierarchy that Nomad or Areia uses, by where that is mounted."""
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        for name in CONTROLLERS.intersection(names.split(",")):
            mount = (CGROUPS / name).resolve()
            found[mount] = own if (own := mount / path.lstrip("/")).exists() else mount
    return found


def remove_cgroup(group: Path) -> bool:
    """Nomad's helpers outlive it. Everything in here descends from the agent that we started."""
    for folder, _, _ in os.walk(group, topdown=False):
        with suppress(OSError):
            for pid in Path(folder, "cgroup.procs").read_text().split():
                os.kill(int(pid), signal.SIGKILL)
            os.rmdir(folder)
    return not group.exists()


class Nomad:
    """A server on the hub, and a client on each node, which must not have been started."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._owned = ExitStack()
        self.folder = Path(tempfile.mkdtemp(prefix="areia-nomad-", dir="/var/tmp"))
        self._owned.callback(shutil.rmtree, self.folder)

    def start(self) -> None:
        server = {"server": {"enabled": True, "bootstrap_expect": 1}}
        self._start_agent("hub", self.cluster.hub, HUB_ADDRESS, server, [])
        for node in self.cluster.nodes:
            self._start_client(node)
        wait_until(self._all_are_ready, "Nomad's clients", timeout=120)
        items = [f"seed=@{self.cluster.seed}", f"master_key=@{self.cluster.master_key}"]
        put = [
            "var",
            "put",
            "-out=json",
            "nomad/jobs/areia",
            f"database={self.cluster.url}",
            *items,
        ]
        wait_until(lambda: self.run(*put, check=False), "Nomad's keyring", timeout=60)
        self._owned.callback(self.run, "job", "stop", "-detach", "areia", check=False)

    def close(self) -> None:
        self._owned.close()

    def run(self, *args: str | Path, check: bool = True) -> str:
        with self.cluster.hub.entered():
            done = subprocess.run(
                [NOMAD, *args], env=ENVIRON, text=True, capture_output=True, timeout=120
            )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def get(self, path: str) -> Any:
        return json.loads(self.run("operator", "api", path))

    def run_job(self, release: str) -> None:
        """Every node listens on the first one's port, by which the tests reach that one."""
        port = self.cluster.nodes[0].port
        variables = {
            "binary": AREIA,
            "release": release,
            "domain": f"localhost:{port}",
            "port": port,
            "data": "${meta.areia_data}",
            "flags": json.dumps(["--cache", str(CACHE), "--pool", "0"]),
        }
        options = [f"-var={name}={value}" for name, value in variables.items()]
        self.run("job", "run", "-detach", *options, ROOT / "deploy/nomad/areia.nomad.hcl")

    def _all_are_ready(self) -> bool:
        listed = self.run("node", "status", "-quiet", "-filter", 'Status=="ready"', check=False)
        return len(listed.split()) == len(self.cluster.nodes)

    def _start_agent(
        self, name: str, host: Network, address: str, role: dict[str, Any], prefix: Sequence[str]
    ) -> int:
        config = self.folder / f"{name}.json"
        place = {"name": name, "data_dir": str(self.folder / name), "bind_addr": address}
        config.write_text(json.dumps(QUIET | place | role))
        command: list[str | Path] = [*prefix, NOMAD, "agent", "-config", config]
        command += ["-config", ROOT / "deploy/nomad/client.hcl"]
        with (self.folder / f"{name}.log").open("wb") as log, host.entered():
            agent = subprocess.Popen(command, env=ENVIRON, stdout=log, stderr=log)
        self._owned.callback(agent.wait)
        self._owned.callback(agent.kill)
        return agent.pid

    def _confinement(self, node: Node) -> list[str]:
        """What to put before a command, for it to see only new cgroups of its own."""
        joins, mounts = ["set -e"], ["set -e"]
        for mount, own in own_cgroups().items():
            group = own / f"{self.folder.name}-{node.name}"
            group.mkdir()
            self._owned.callback(wait_until, lambda group=group: remove_cgroup(group))
            for name in ("cpuset.cpus", "cpuset.mems") if "cpuset" in mount.name else ():
                (group / name).write_text((own / name).read_text())
            joins.append(f"echo $$ > {group}/cgroup.procs")
            mounts.append(f"mount --bind {group} {mount}")
        join, enter = ("; ".join([*steps, 'exec "$@"']) for steps in (joins, mounts))
        return ["sh", "-c", join, "sh", "unshare", "--cgroup", "--mount", "sh", "-c", enter, "sh"]

    def _start_client(self, node: Node) -> None:
        client = {
            "enabled": True,
            "servers": [HUB_ADDRESS],
            "network_interface": "eth1",
            "cpu_total_compute": 2000,
            "options": CLIENT_OPTIONS,
            "meta": {"areia_data": str(node.data)},
        }
        prefix = self._confinement(node)
        pid = self._start_agent(node.name, node.host, node.address, {"client": client}, prefix)
        inside = ["nsenter", f"--target={pid}", "--mount", "--cgroup"]
        stop = [*inside, str(AREIA), "stop", "--force", "--data", str(node.data)]
        self._owned.callback(subprocess.run, stop, env=ENVIRON, timeout=120)
