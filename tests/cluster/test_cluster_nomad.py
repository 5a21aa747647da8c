"""deploy/nomad under a real Nomad: discovery, restarts and a rolling upgrade."""

import json
import os
import signal
import subprocess
from contextlib import closing

import e2b
import pytest

from harness import nomad as agents
from harness import wait_until

pytestmark = [pytest.mark.long, pytest.mark.skipif(bool(agents.missing()), reason=agents.missing())]


def supervisor_pid(node):
    found = subprocess.run(["pgrep", "-of", f"serve --data {node.data} "], capture_output=True)
    return int(found.stdout or 0)


def healthy_allocations(nomad, version):
    return [
        allocation
        for allocation in nomad.get("/v1/job/areia/allocations")
        if allocation["JobVersion"] == version
        and (allocation.get("DeploymentStatus") or {}).get("Healthy")
    ]


def test_nomad_runs_restarts_and_upgrades_nodes_that_keep_their_sandboxes(make_cluster, cleanup):
    cluster = make_cluster(0)
    nodes = [cluster.add_node(start=False) for _ in range(3)]
    nomad = cleanup.enter_context(closing(agents.Nomad(cluster)))
    nomad.start()
    nomad.run_job("1")
    wait_until(lambda: len(healthy_allocations(nomad, 0)) == 3, "the first release", timeout=180)

    assert cluster.states(nodes[0]) == {node.name: "active" for node in nodes}
    found = {service["Address"] for service in nomad.get("/v1/service/areia")}
    assert found == {node.address for node in nodes}

    nodes[0].env = json.loads(nodes[0].admin("env", "--json").stdout)
    cleanup.enter_context(nodes[0].activated())
    sandboxes = []
    for node in nodes:
        cluster.place_on(node)
        sandboxes.append(e2b.Sandbox.create(timeout=900))
        sandboxes[-1].commands.run("sleep 900 >/dev/null 2>&1 & echo $! > pid")
        assert cluster.owner(sandboxes[-1].sandbox_id) is node

    def assert_all_run_on():
        for sandbox in sandboxes:
            assert sandbox.commands.run("cat /proc/$(cat pid)/comm").stdout == "sleep\n"

    crashed = supervisor_pid(nodes[1])
    os.kill(crashed, signal.SIGKILL)
    wait_until(lambda: supervisor_pid(nodes[1]) not in (0, crashed), "a restart", timeout=60)
    assert_all_run_on()

    before = {supervisor_pid(node) for node in nodes}
    nomad.run_job("2")
    wait_until(lambda: len(healthy_allocations(nomad, 1)) == 3, "the second release", timeout=180)
    assert not before & {supervisor_pid(node) for node in nodes}
    assert_all_run_on()
