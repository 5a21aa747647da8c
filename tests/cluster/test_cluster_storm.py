"""Three nodes under Nomad, with PostgreSQL and SeaweedFS: the compatibility suite, and then one
fault after another under load. The tests run in order on one cluster, and the last audit it."""

import json
import subprocess
import time
from contextlib import ExitStack, closing

import e2b
import pytest

from harness import nomad as agents
from harness import wait_until
from harness.cluster import HUB_ADDRESS, Cluster, run_tests
from harness.host import cgroups, loop_devices, processes
from harness.load import Churner, Scribe, Sleeper, running
from harness.seaweed import Seaweed

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(bool(agents.missing()), reason=agents.missing()),
]

LEASE_S = 45
PATIENCE_S = 300
CREDITS = 10**6
CPU_HOUR, GIB_HOUR = 900, 1800


class Storm:
    def __init__(self, stack):
        self.cluster = stack.enter_context(closing(Cluster()))
        self.bucket = stack.enter_context(closing(Seaweed(self.cluster.hub, HUB_ADDRESS)))
        self.nodes = [self.cluster.add_node(start=False) for _ in range(3)]
        self.front = self.nodes[0]
        flags = ("--node-lease", str(LEASE_S), "--workspace-sync", "2", "--write-out-after", "2")
        self.nomad = stack.enter_context(closing(agents.Nomad(self.cluster, self.bucket, *flags)))
        self.nomad.start()
        self.nomad.run_job("1")
        self.nomad.await_release(0)

        self.front.env = json.loads(self.front.admin("env", "--json").stdout)
        stack.enter_context(self.front.activated())
        prices = ("--cpu-hour", str(CPU_HOUR), "--gib-hour", str(GIB_HOUR))
        self.front.admin("credits", "price", *prices)
        self.front.admin("credits", "add", str(CREDITS))
        self.load = stack.enter_context(ExitStack())
        self.clients, self.scribes = [], []
        self.may_be_lost = set()  # of writes, each with its sandbox

    def column(self, sql):
        return [row[0] for row in self.cluster.query(sql)]

    def until(self, probe, what, timeout=PATIENCE_S):
        return wait_until(lambda: probe() or time.sleep(0.3), what, timeout)

    def holder(self, volume):
        [node_id] = self.column(f"SELECT node FROM workspaces WHERE id = '{volume.volume_id}'")
        return next(node for node in self.nodes if node.id == node_id)

    def send(self, volume, node):
        """A team's workspaces gather on one node, so this asks for one as another node would."""
        ask = f"UPDATE workspaces SET wanted_by = '{node.id}' WHERE id = '{volume.volume_id}'"
        ask += f" AND node <> '{node.id}'"
        self.until(lambda: self.cluster.query(ask) or self.holder(volume) is node, "the hand-over")

    def start_load(self):
        if self.clients:
            return
        for node in self.nodes:
            made = self.front.request("POST", "/volumes", json={"name": node.name, "sizeMB": 16})
            self.scribes.append(Scribe(e2b.Volume.connect(made.json()["volumeID"])))
            self.send(self.scribes[-1].volume, node)
        churners = [Churner(node, self.front.port, self.front.api_key) for node in self.nodes]
        self.clients = [*self.scribes, *churners, Sleeper()]
        self.load.enter_context(running(self.clients))

    def await_progress(self, clients):
        """The second step from now began after now."""
        goals = [(client, client.steps + 2) for client in clients]
        self.until(lambda: all(client.steps >= goal for client, goal in goals), "the clients")

    def await_calm(self):
        self.until(lambda: set(self.cluster.states(self.front).values()) == {"active"}, "all nodes")
        self.await_progress(self.clients)

    def await_stored(self):
        """Returns the writes so far, once the store has them: in the second version from now."""
        writes = {write for scribe in self.scribes for write in scribe.written}
        for scribe in self.scribes:
            shelf = f"FROM shelves WHERE subject = '{scribe.volume.volume_id}'"
            [serial] = self.column(f"SELECT serial {shelf}")
            newer = f"SELECT 1 {shelf} AND serial >= {serial} + 2"
            self.until(lambda newer=newer: self.column(newer), "a version")
        return writes

    def paused_on(self, node):
        """A paused sandbox with a process, once it is in the store."""
        while self.cluster.owner((sandbox := e2b.Sandbox.create(timeout=900)).sandbox_id) != node:
            sandbox.kill()
        sandbox.commands.run("sleep 9000 >/dev/null 2>&1 & echo $! > pid")
        sandbox.pause()
        stored = (
            "SELECT 1 FROM shelves v JOIN sandboxes s ON s.saved_id = v.subject"
            f" WHERE s.id = '{sandbox.sandbox_id}' AND v.serial > 0"
        )
        self.until(lambda: self.column(stored), "the pause, with all of `base`", timeout=900)
        return sandbox

    def ids_of_scribes(self):
        return [scribe.sandbox.sandbox_id for scribe in self.scribes]


@pytest.fixture(scope="module")
def shared_storm():
    with ExitStack() as stack:
        yield Storm(stack)


@pytest.fixture
def storm(shared_storm):
    seen = {node: len(shared_storm.nomad.log(node)) for node in shared_storm.nodes}
    yield shared_storm
    for node, length in seen.items():
        print(node.name, shared_storm.nomad.log(node)[length:][-6000:], sep="\n")


@pytest.fixture
def loaded(storm):
    storm.start_load()
    storm.await_calm()
    return storm


def test_the_compatibility_suite_passes_through_a_gateway_that_owns_nothing(storm):
    storm.front.admin("node", "drain", storm.front.name)
    try:
        run_tests("cluster", "tests/compat", AREIA_TEST_GATEWAY=json.dumps(storm.front.env))
    finally:
        storm.front.admin("node", "undrain", storm.front.name)
    owners = set(storm.column("SELECT node FROM sandboxes"))
    assert owners == {node.id for node in storm.nodes[1:]}


def lose(storm, node, fault, repair):
    """The node's running sandboxes are reported lost, and all else goes on elsewhere."""
    paused = storm.paused_on(node)
    bereaved = [scribe for scribe in storm.scribes if storm.holder(scribe.volume) is node]
    lost = [scribe.sandbox for scribe in bereaved]
    spared = set(storm.ids_of_scribes()) - {sandbox.sandbox_id for sandbox in lost}
    assert lost and spared
    stored = storm.await_stored()

    fault(node)
    try:
        lapsed = "SELECT 1 FROM nodes WHERE lease_end_ms < extract(epoch FROM now()) * 1000"
        storm.until(lambda: storm.column(f"{lapsed} AND id = '{node.id}'"), "its lease to end")
        assert not processes(node)
        storm.cluster.await_death(node)
        for sandbox in lost:
            with pytest.raises(Exception, match="its node died or was cut off"):
                sandbox.commands.run("true")
        storm.await_progress(storm.scribes)
        assert all(storm.holder(scribe.volume) is not node for scribe in bereaved)
        paused.connect(timeout=900)
        assert paused.commands.run("cat /proc/$(cat pid)/comm").stdout == "sleep\n"
        paused.kill()
    finally:
        ids = {sandbox.sandbox_id for sandbox in lost}
        last = {write for scribe in bereaved for write in scribe.written if write[1] in ids}
        storm.may_be_lost |= last - stored
        repair(node)
    storm.await_calm()
    assert spared <= set(storm.ids_of_scribes())


def test_a_node_loses_power(loaded):
    lose(loaded, loaded.nodes[1], loaded.nomad.power_off, loaded.nomad.power_on)


def test_a_node_is_partitioned(loaded):
    lose(loaded, loaded.nodes[2], lambda node: node.partition(), lambda node: node.heal())


@pytest.mark.parametrize("crash", [False, True], ids=["shut down", "crashed"])
def test_postgres_restarts(loaded, crash):
    before, epochs = loaded.ids_of_scribes(), loaded.column("SELECT epoch FROM nodes ORDER BY id")
    loaded.cluster.postgres.stop(crash)
    loaded.cluster.postgres.start()
    loaded.await_calm()
    assert loaded.ids_of_scribes() == before
    assert loaded.column("SELECT epoch FROM nodes ORDER BY id") == epochs


def test_the_object_store_stalls(loaded):
    before = loaded.ids_of_scribes()
    with loaded.bucket.stalled():
        refused = loaded.front.request("POST", "/volumes", json={"name": "late", "sizeMB": 16})
        assert (refused.status_code, "object store" in refused.text) == (503, True)
        loaded.await_progress(loaded.clients)
    loaded.await_stored()
    assert loaded.ids_of_scribes() == before


@pytest.fixture
def settled(storm):
    """The load has ended, and so has every sandbox."""
    storm.start_load()
    storm.load.close()

    def all_have_ended():
        for left in (unended := storm.column("SELECT id FROM sandboxes WHERE cause = 0")):
            storm.front.request("DELETE", f"/sandboxes/{left}")
        return not unended

    storm.until(all_have_ended, "the sandboxes to end")
    return storm


def test_afterwards_the_ledger_is_whole(settled):
    made = {sandbox_id for client in settled.clients for sandbox_id in client.made}
    assert made <= set(settled.column("SELECT id FROM sandboxes"))
    assert not [lie for client in settled.clients for lie in client.lies]

    def number(sql):
        return int(settled.column(sql)[0])

    settled.until(lambda: not settled.column("SELECT id FROM credit_holds"), "all holds to settle")
    assert number("SELECT held FROM credit_balances") == 0
    assert number("SELECT sum(held) FROM credit_counters") == 0
    usage = "WHERE kind IN ('sandbox', 'model')"
    spent = number(f"SELECT sum(abs(amount)) FROM credit_entries {usage}")
    assert number("SELECT balance FROM credit_balances") == CREDITS * 10**6 - spent
    assert number(f"SELECT sum(abs(amount)) FROM credit_days {usage}") == spent
    assert number("SELECT spent FROM credit_counters WHERE subject = 'team'") == spent
    assert number("SELECT max(number) - count(*) FROM credit_entries") == 0

    # Nothing is charged twice, and the scribes, which never paused, are charged in full.
    charged = number("SELECT sum(sandbox_ms) FROM credit_entries")
    lifetimes = "SELECT sum(end_ms - started_ms) FROM sandboxes"
    scribes = ", ".join(f"'{made}'" for scribe in settled.scribes for made in scribe.made)
    assert number(f"{lifetimes} WHERE id IN ({scribes})") <= charged <= number(lifetimes)


def test_afterwards_the_workspaces_have_all_that_was_promised(settled):
    for scribe in settled.scribes:
        # By way of the store, so that its copy is what is read.
        node = next(node for node in settled.nodes if node is not settled.holder(scribe.volume))
        settled.send(scribe.volume, node)
        found = [int(line) for line in scribe.volume.read_file("/log").split()]
        assert len(found) == len(set(found))
        missing = {write for write in scribe.written if write[0] not in found}
        assert missing <= settled.may_be_lost
        print(f"{scribe.volume.name} lost {len(missing)} of {len(scribe.written)} writes")

        settled.send(scribe.volume, other := settled.nodes[settled.nodes.index(node) - 1])
        assert scribe.volume.exists("/log")
        settled.until(lambda other=other: not loop_devices(other), "it to be unmounted")
        image = other.data / f"workspaces/{scribe.volume.volume_id}.img"
        checked = subprocess.run(["e2fsck", "-fn", image], capture_output=True, text=True)
        assert checked.returncode == 0, checked.stdout


def test_afterwards_there_are_no_orphans(settled):
    snapshots = "SELECT template_id FROM template_builds WHERE snapshot_id <> ''"
    for template_id in settled.column(snapshots):
        e2b.Sandbox.delete_snapshot(template_id)
    for volume_id in settled.column("SELECT id FROM workspaces WHERE parent_id = ''"):
        e2b.Volume.destroy(volume_id)

    def orphans():
        states = {f"{name}.img" for name in settled.column("SELECT id FROM saved_states")}
        found = settled.column("SELECT 'state ' || id FROM saved_states")
        found += settled.column("SELECT 'workspace ' || id FROM workspaces")
        found += settled.column("SELECT 'stale image ' || id FROM stale_images")
        for node in settled.nodes:
            found += [*processes(node), *loop_devices(node), *cgroups(node)]
            found += [*node.data.glob("workspaces/*"), *node.data.glob("disks/*")]
            found += [path for path in node.data.glob("saved/*") if path.name not in states]
        layers = "SELECT id FROM shelves WHERE subject IN (SELECT subject FROM shared_layers)"
        shelves = set(settled.bucket.names()) - set(settled.column(layers))
        return found + [f"shelf {shelf}" for shelf in shelves if settled.bucket.names(shelf)]

    try:
        settled.until(lambda: not orphans(), "all to be cleared away")
    except TimeoutError:
        sweeps = settled.cluster.query("SELECT id, kind, stored_ms, sweep_ms FROM shelves")
        pytest.fail(f"left behind at {time.time()}: {orphans()}\nshelves: {sweeps}")
    found = {service["Address"] for service in settled.nomad.get("/v1/service/areia")}
    assert found == {node.address for node in settled.nodes}
