"""deploy/nomad under a real Nomad: discovery, restarts and a rolling upgrade."""

import json
import os
import signal
from contextlib import closing

import e2b
import pytest

from harness import nomad as agents
from harness import wait_until

pytestmark = [pytest.mark.long, pytest.mark.skipif(bool(agents.missing()), reason=agents.missing())]


@pytest.mark.timeout(900)
def test_nomad_runs_restarts_and_upgrades_nodes_that_keep_their_sandboxes(make_cluster, cleanup):
    cluster = make_cluster(0)
    nodes = [cluster.add_node(start=False) for _ in range(3)]
    nomad = cleanup.enter_context(closing(agents.Nomad(cluster)))
    nomad.start()
    nomad.run_job("1")
    nomad.await_release(0)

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

    crashed = nomad.supervisor_pid(nodes[1])
    os.kill(crashed, signal.SIGKILL)
    wait_until(lambda: nomad.supervisor_pid(nodes[1]) not in (0, crashed), "a restart", timeout=60)
    assert_all_run_on()

    before = {nomad.supervisor_pid(node) for node in nodes}
    nomad.run_job("2")
    nomad.await_release(1)
    assert not before & {nomad.supervisor_pid(node) for node in nodes}
    assert_all_run_on()

    # Nomad's default is to kill a task after 12 tries to read its variables.
    nomad.end_server()
    ends = "retry attempt 14", "Template failed"
    wait_until(lambda: any(end in nomad.agent_log(nodes[0]) for end in ends), "tries", timeout=240)
    assert ends[1] not in nomad.agent_log(nodes[0])
    assert_all_run_on()
