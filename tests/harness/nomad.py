"""Real Nomad agents on a Cluster's hosts. Each client takes a cgroup beneath ours for the root."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness.cluster import HUB_ADDRESS, Cluster, Node
from harness.host import loop_devices
from harness.network import Network
from harness.project import AREIA, CACHE, ROOT
from harness.seaweed import Seaweed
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


def members(group: Path) -> list[int]:
    """Everything in here descends from an agent that we started."""
    found: list[int] = []
    for folder, _, _ in os.walk(group):
        with suppress(OSError):
            found += map(int, Path(folder, "cgroup.procs").read_text().split())
    return found


def signal_all(group: Path, number: int) -> None:
    for pid in members(group):
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def thaw_workspaces(pid: int, node: Node) -> None:
    """One that was being copied stays frozen in our kernel, and its writers cannot die."""
    devices = {f"/dev/{name}" for name in loop_devices(node)}
    with suppress(OSError):
        for device, point, *_ in map(
            str.split, Path(f"/proc/{pid}/mounts").read_text().splitlines()
        ):
            if device in devices:
                subprocess.run(["fsfreeze", "-u", f"/proc/{pid}/root{point}"], capture_output=True)


def remove_cgroup(group: Path) -> bool:
    """Nomad's helpers outlive it."""
    signal_all(group, signal.SIGKILL)
    for folder, _, _ in os.walk(group, topdown=False):
        with suppress(OSError):
            if (state := Path(folder, "freezer.state")).exists():
                state.write_text("THAWED")  # or they cannot die
            os.rmdir(folder)
    return not group.exists()


class Nomad:
    """A server on the hub, and a client on each node, which must not have been started."""

    def __init__(self, cluster: Cluster, bucket: Seaweed | None = None, *flags: str) -> None:
        self.cluster, self.bucket, self.flags = cluster, bucket, flags
        self._owned = ExitStack()
        self._agents: dict[str, subprocess.Popen[bytes]] = {}
        self.folder = Path(tempfile.mkdtemp(prefix="areia-nomad-", dir="/var/tmp"))
        self._owned.callback(shutil.rmtree, self.folder)

    def start(self) -> None:
        server = {"server": {"enabled": True, "bootstrap_expect": 1}}
        self._start_agent("hub", self.cluster.hub, HUB_ADDRESS, server, [])
        for node in self.cluster.nodes:
            for group in self._cgroups(node).values():
                self._owned.callback(wait_until, partial(remove_cgroup, group))
            self.power_on(node)
            self._owned.callback(self._stop_areia, node)
        wait_until(self._all_are_ready, "Nomad's clients", timeout=120)
        items = [f"seed=@{self.cluster.seed}", f"master_key=@{self.cluster.master_key}"]
        items += [f"database={self.cluster.url}"]
        items += [f"object_store_credentials=@{self.bucket.credentials}"] if self.bucket else []
        put = ["var", "put", "-out=json", "nomad/jobs/areia", *items]
        wait_until(lambda: self.run(*put, check=False), "Nomad's keyring", timeout=60)
        self._owned.callback(self.run, "job", "stop", "-detach", "areia", check=False)

    def close(self) -> None:
        self._owned.close()

    def power_on(self, node: Node) -> None:
        client = {
            "enabled": True,
            "servers": [HUB_ADDRESS],
            "network_interface": "eth1",
            "cpu_total_compute": 2000,
            "options": CLIENT_OPTIONS,
            # So that an outage of the server soon counts as a long one.
            "template": {"nomad_retry": {"backoff": "50ms", "max_backoff": "50ms"}},
            "meta": {"areia_data": str(node.data)},
        }
        self._start_agent(node.name, node.host, node.address, {"client": client}, self._jail(node))

    def power_off(self, node: Node) -> None:
        """Nomad, Areia and the sandboxes there end at once, and only their files are left."""
        node.partition()
        groups = self._cgroups(node).values()
        for group in groups:
            signal_all(group, signal.SIGSTOP)

        def have_ended() -> bool:
            is_empty = all(list(map(remove_cgroup, groups)))
            for pid in {pid for group in groups for pid in members(group)}:
                thaw_workspaces(pid, node)
            return is_empty

        wait_until(have_ended, "its processes to end", timeout=120)
        self._agents[node.name].wait()
        node.heal()

    def end_server(self) -> None:
        self._end_agent("hub")

    def agent_log(self, node: Node) -> str:
        return (self.folder / f"{node.name}.log").read_text()

    def supervisor_pid(self, node: Node) -> int:
        """Or 0."""
        pattern = rf"^\S+ serve --data {node.data} "
        return int(subprocess.run(["pgrep", "-of", pattern], capture_output=True).stdout or 0)

    def log(self, node: Node) -> str:
        files = sorted((self.folder / node.name).glob("alloc/*/alloc/logs/serve.stderr.*"))
        return "".join(sorted(file.read_text(errors="replace") for file in files))

    def await_release(self, version: int) -> None:
        def count_healthy() -> int:
            return sum(
                allocation["JobVersion"] == version
                and bool((allocation.get("DeploymentStatus") or {}).get("Healthy"))
                for allocation in self.get("/v1/job/areia/allocations")
            )

        wait_until(lambda: count_healthy() == len(self.cluster.nodes), "the release", timeout=300)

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
            "flags": json.dumps(["--cache", str(CACHE), "--pool", "0", *self.flags]),
            "object_store": self.bucket.url if self.bucket else "",
        }
        options = [f"-var={name}={value}" for name, value in variables.items()]
        self.run("job", "run", "-detach", *options, ROOT / "deploy/nomad/areia.nomad.hcl")

    def _all_are_ready(self) -> bool:
        listed = self.run("node", "status", "-quiet", "-filter", 'Status=="ready"', check=False)
        return len(listed.split()) == len(self.cluster.nodes)

    def _start_agent(
        self, name: str, host: Network, address: str, role: dict[str, Any], prefix: Sequence[str]
    ) -> None:
        config = self.folder / f"{name}.json"
        place = {"name": name, "data_dir": str(self.folder / name), "bind_addr": address}
        config.write_text(json.dumps(QUIET | place | role))
        command: list[str | Path] = [*prefix, NOMAD, "agent", "-config", config]
        command += ["-config", ROOT / "deploy/nomad/client.hcl"]
        with (self.folder / f"{name}.log").open("ab") as log, host.entered():
            agent = subprocess.Popen(command, env=ENVIRON, stdout=log, stderr=log)
        if name not in self._agents:
            self._owned.callback(self._end_agent, name)
        self._agents[name] = agent

    def _end_agent(self, name: str) -> None:
        self._agents[name].kill()
        self._agents[name].wait()

    def _cgroups(self, node: Node) -> dict[Path, Path]:
        name = f"{self.folder.name}-{node.name}"
        return {mount: own / name for mount, own in own_cgroups().items()}

    def _jail(self, node: Node) -> list[str]:
        """What to put before a command, for it to see only new cgroups of its own."""
        joins, mounts = ["set -e"], ["set -e"]
        for mount, group in self._cgroups(node).items():
            group.mkdir(exist_ok=True)
            for name in ("cpuset.cpus", "cpuset.mems") if "cpuset" in mount.name else ():
                (group / name).write_text((group.parent / name).read_text())
            joins.append(f"echo $$ > {group}/cgroup.procs")
            mounts.append(f"mount --bind {group} {mount}")
        join, enter = ("; ".join([*steps, 'exec "$@"']) for steps in (joins, mounts))
        return ["sh", "-c", join, "sh", "unshare", "--cgroup", "--mount", "sh", "-c", enter, "sh"]

    def _stop_areia(self, node: Node) -> None:
        if self._agents[node.name].poll() is not None:
            self.power_on(node)
            wait_until(lambda: self._runs_nomad(node))
        inside = ["nsenter", f"--target={self._agents[node.name].pid}", "--mount", "--cgroup"]
        stop = [*inside, str(AREIA), "stop", "--force", "--data", str(node.data)]
        subprocess.run(stop, env=ENVIRON, timeout=120)

    def _runs_nomad(self, node: Node) -> bool:
        return Path(f"/proc/{self._agents[node.name].pid}/exe").samefile(NOMAD)
