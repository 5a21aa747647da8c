"""Nodes that die, are cut off or hang, and a database that restarts, all under load."""

import os
import signal
import threading
from contextlib import closing, contextmanager, suppress

import e2b
import httpx
import pytest

from harness import wait_until
from harness.host import cgroups, loop_devices, processes
from harness.providers import Provider, Reply

LEASE_S = 15


@contextmanager
def load(front, clients):
    """Creates and kills sandboxes, and gives the ids of those that were acknowledged."""
    made, finished = [], threading.Event()

    def churn():
        while not finished.wait(0.2):
            with suppress(httpx.TransportError):
                reply = front.request("POST", "/sandboxes", json={"templateID": "base"})
                if reply.status_code == 201:
                    made.append(reply.json()["sandboxID"])
                    front.request("DELETE", f"/sandboxes/{made[-1]}")

    threads = [threading.Thread(target=churn) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield made
    finally:
        finished.set()
        for thread in threads:
            thread.join()


def sandbox_on(cluster, node):
    cluster.place_on(node)
    sandbox = e2b.Sandbox.create(timeout=900)
    cluster.place_on(*cluster.nodes)
    assert processes(node, sandbox.sandbox_id)
    return sandbox


def start_work_on(cluster, node, cleanup):
    """A task and a build that never finish. Returns the paths of their states."""
    front = cluster.nodes[0]
    with node.host.entered():
        provider = cleanup.enter_context(closing(Provider()))
    provider.register(front, "coder")
    provider.script(Reply("Thinking", hang=True))

    cluster.place_on(node)
    body = {"prompt": "go", "model": "coder", "workspace": False}
    task = front.request("POST", "/areia/v1/tasks", json=body).json()
    recipe = e2b.Template().from_base_image().run_cmd("sleep 900")
    build = e2b.Template.build_in_background(recipe, "endless")
    wait_until(lambda: provider.hanging, "the model's call")
    cluster.place_on(*cluster.nodes)
    status = f"/templates/{build.template_id}/builds/{build.build_id}/status"
    return f"/areia/v1/tasks/{task['taskID']}", status


def assert_books_are_whole(cluster, made):
    front = cluster.nodes[0]

    def all_have_ended():
        for [left] in (unended := cluster.query("SELECT id FROM sandboxes WHERE cause = 0")):
            front.request("DELETE", f"/sandboxes/{left}")
        return not unended

    wait_until(all_have_ended, "the sandboxes to end", timeout=60)
    assert set(made) <= {known for [known] in cluster.query("SELECT id FROM sandboxes")}
    wait_until(lambda: not cluster.query("SELECT id FROM credit_holds"), "all holds to be settled")
    assert cluster.query("SELECT held FROM credit_balances") == [["0"]]
    used = "SELECT sum(abs(amount)) FROM credit_entries WHERE kind IN ('sandbox', 'model')"
    assert cluster.query(f"SELECT balance + ({used}) FROM credit_balances") == [[str(10**12)]]
    for node in cluster.nodes:
        wait_until(lambda node=node: not (processes(node) or loop_devices(node) or cgroups(node)))


def metered_cluster(make_cluster, count):
    cluster = make_cluster(count, lease_s=LEASE_S)
    cluster.nodes[0].admin("credits", "price", "--cpu-hour", "900", "--gib-hour", "1800")
    cluster.nodes[0].admin("credits", "add", "1000000")
    return cluster


@pytest.mark.parametrize("clients", [1, pytest.param(6, marks=pytest.mark.long)])
def test_nodes_that_die_hang_or_are_cut_off_stop_and_are_reported(make_cluster, cleanup, clients):
    cluster = metered_cluster(make_cluster, 4)
    front, killed, cut_off, stuck = cluster.nodes
    sandboxes = {node: sandbox_on(cluster, node) for node in cluster.nodes}
    task, build = start_work_on(cluster, killed, cleanup)

    with load(front, clients) as made:
        wait_until(lambda: made, "the load to start")
        cut_off.partition()
        os.kill(stuck.service_pid("gateway"), signal.SIGSTOP)
        stuck.partition()
        killed.kill()

        for node in cut_off, stuck, killed:
            lapsed = "SELECT 1 FROM nodes WHERE lease_end_ms < extract(epoch FROM now()) * 1000"
            wait_until(lambda q=f"{lapsed} AND id = '{node.id}'": cluster.query(q), timeout=60)
            assert not processes(node)
        for node in cut_off, stuck, killed:
            cluster.await_death(node)
            with pytest.raises(Exception, match="its node died or was cut off"):
                sandboxes[node].commands.run("true")
        assert sandboxes[front].commands.run("echo alive").stdout == "alive\n"
        assert "its node died" in front.request("GET", build).text
        wait_until(lambda: "node died" in front.request("GET", task).text, "the task to end")

        cut_off.heal()
        stuck.heal()
        killed.start()
        wait_until(lambda: set(cluster.states(front).values()) == {"active"}, timeout=60)

    assert cluster.query("SELECT epoch FROM nodes ORDER BY name") == [["1"], ["2"], ["2"], ["2"]]
    cut_off.wait_until_healthy()
    assert sandbox_on(cluster, cut_off).commands.run("echo back").stdout == "back\n"
    assert_books_are_whole(cluster, made)


def test_a_restart_of_the_database_or_of_a_node_costs_no_sandbox(make_cluster):
    cluster = metered_cluster(make_cluster, 2)
    sandboxes = [sandbox_on(cluster, node) for node in cluster.nodes]

    with load(cluster.nodes[0], 2) as made:
        for crash in False, True:
            before = len(made)
            wait_until(lambda before=before: len(made) > before, "a create", timeout=60)
            cluster.postgres.stop(crash)
            cluster.postgres.start()
        cluster.nodes[1].restart()

    for sandbox in sandboxes:
        assert sandbox.commands.run("echo alive").stdout == "alive\n"
    assert cluster.query("SELECT DISTINCT epoch FROM nodes") == [["1"]]
    assert_books_are_whole(cluster, made)


def test_a_settlement_outlives_the_loss_of_its_connection(make_cluster, cleanup):
    cluster = metered_cluster(make_cluster, 1)
    [node] = cluster.nodes
    with node.host.entered():
        cleanup.enter_context(closing(Provider())).register(node, "coder")
    sandbox = e2b.Sandbox.create(timeout=900)
    cluster.query("""
        CREATE SEQUENCE tries;
        CREATE FUNCTION break_off() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('tries') % 2 = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF;
            RETURN OLD;
        END $$;
        CREATE TRIGGER break_off BEFORE DELETE ON credit_holds
            FOR EACH ROW EXECUTE FUNCTION break_off()""")

    def await_settlement(tries):
        wait_until(lambda: not cluster.query("SELECT id FROM credit_holds"), "the settlement", 60)
        assert int(cluster.query("SELECT last_value FROM tries")[0][0]) >= tries

    sandbox.pause()
    await_settlement(2)
    chat = {"model": "coder", "messages": [{"role": "user", "content": "hi"}]}
    assert node.request("POST", "/v1/chat/completions", json=chat).status_code == 200
    await_settlement(4)
    assert cluster.query("SELECT count(*) FROM credit_entries WHERE kind = 'model'") == [["1"]]


@pytest.mark.long
def test_the_fence_is_what_stops_a_node_and_it_binds_the_next_supervisor(make_cluster):
    cluster = make_cluster(2, lease_s=9)
    node = cluster.nodes[1]
    sandbox = sandbox_on(cluster, node)

    node.terminate()
    cluster.await_death(node)
    assert processes(node, sandbox.sandbox_id)

    node.partition()
    node.start_process()
    wait_until(lambda: not processes(node), "the new supervisor to end it")


@pytest.mark.long
def test_a_long_outage_of_the_database_stops_sandboxes_and_buries_no_node(make_cluster):
    cluster = make_cluster(2, lease_s=9)
    front, node = cluster.nodes
    sandbox = sandbox_on(cluster, node)

    cluster.postgres.stop()
    wait_until(lambda: not processes(node), "the node to stop")
    cluster.postgres.start()

    receipt = f"/areia/v1/sandboxes/{sandbox.sandbox_id}/receipt"
    wait_until(lambda: "node_cut_off" in front.request("GET", receipt).text, timeout=60)
    assert cluster.query("SELECT DISTINCT epoch FROM nodes") == [["1"]]
