"""Workspaces, paused sandboxes and templates that change nodes through a real object store."""

import os
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack, closing

import e2b
import e2b_code_interpreter
import pytest

from harness import AREIA, CACHE, template_root, wait_until
from harness.cluster import HUB_ADDRESS, Cluster
from harness.host import processes
from harness.levels import EMULATED, qemu_pid
from harness.seaweed import WEED, Seaweed

pytestmark = pytest.mark.skipif(not WEED.exists(), reason="SeaweedFS is not installed")

QUICK = ("--workspace-sync", "1", "--object-store-timeout", "15", "--write-out-after", "0")
LEASE_S = 15
VM = {"areia.isolation": "microvm"}
ESSENTIALS = "bash cat chmod chown date env head id mkdir mv rm setsid sh sleep sync touch true"
# Its count is only in its memory.
COUNTER = "n=0; while :; do n=$((n+1)); echo $n > /tmp/next; mv /tmp/next /tmp/n; sleep 0.1; done"


def copy_essentials(source, target):
    """A few MB of `base`, of which CI has no time to send the whole."""
    programs = [f"/usr/bin/{name}" for name in ESSENTIALS.split()]
    needs = subprocess.check_output(["chroot", source, "ldd", *programs], text=True)
    target.mkdir()
    for top in source.iterdir():
        if top.is_symlink() or top.name in ("etc", "home", "root"):
            subprocess.run(["cp", "-a", top, target], check=True)
        elif top.is_dir():
            (target / top.name).mkdir()
            shutil.copymode(top, target / top.name)
    for path in {*programs, *re.findall(r"/lib\S+", needs)}:
        inside = subprocess.check_output(["chroot", source, "realpath", path], text=True).strip()
        copy = target / "usr" / path.removeprefix("/usr").lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / inside.lstrip("/"), copy)


def hollow_out(cache, name):
    """Empty, so it makes no VM, and only a fetched copy can serve."""
    original = template_root(name).parent
    own = cache / "templates" / original.name
    own.unlink()
    (own / "rootfs").mkdir(parents=True)
    shutil.copy(original / "template.json", own)


def own_cache(folder, mark):
    """As if a node had built `base` itself. The other templates are not used, and are shared."""
    original = template_root("base").parent
    own = folder / "templates" / original.name
    own.mkdir(parents=True)
    for other in (CACHE / "templates").glob("*-*"):
        if other != original:
            (own.parent / other.name).symlink_to(other)
    copy_essentials(original / "rootfs", own / "rootfs")
    shutil.copy(original / "template.json", own)
    (own / "rootfs/built-by").write_text(mark)
    return folder


class Site:
    """A gateway that owns nothing, in front of two nodes whose default templates differ."""

    def __init__(self, stack, *flags, lease_s=LEASE_S):
        self.cluster = stack.enter_context(closing(Cluster(*QUICK, lease_s=lease_s)))
        self.bucket = stack.enter_context(closing(Seaweed(self.cluster.hub, HUB_ADDRESS)))
        self.cluster.flags = (*self.cluster.flags, *self.bucket.flags)
        self.front = self.cluster.add_node("--gateway-only")
        self.workers = [self.cluster.add_node(start=False) for _ in range(2)]
        for node in self.workers:
            node.flags += ("--cache", own_cache(node.folder / "cache", node.name), *flags)
            hollow_out(node.folder / "cache", "code-interpreter-v1")
            node.start()
        stack.enter_context(self.front.activated())

    def other(self, node):
        return next(worker for worker in self.workers if worker is not node)

    def value(self, sql):
        rows = self.cluster.query(sql)
        return rows[0][0] if rows else None

    def holder(self, volume):
        node = self.value(f"SELECT node FROM workspaces WHERE id = '{volume.volume_id}'")
        return next(worker for worker in self.workers if worker.id == node)

    def shelf(self, subject, column="id"):
        return self.value(f"SELECT {column} FROM shelves WHERE subject = '{subject}'")

    def serial(self, volume):
        return int(self.shelf(volume.volume_id, "serial"))

    def workspace(self, size_mb=32):
        name = f"w{secrets.token_hex(4)}"
        made = self.front.request("POST", "/volumes", json={"name": name, "sizeMB": size_mb})
        assert made.status_code == 201, made.text
        return e2b.Volume.connect(made.json()["volumeID"])

    def await_version(self, volume, sandbox, path="/w"):
        """The second version from now on was begun after every write so far."""
        for _ in range(2):
            serial = self.serial(volume)
            sandbox.commands.run(f"date +%N > {path}/.tick")
            wait_until(lambda seen=serial: self.serial(volume) > seen, "a new version", timeout=60)

    def await_pause_stored(self, sandbox):
        stored = (
            "SELECT v.id FROM shelves v JOIN sandboxes s ON s.saved_id = v.subject"
            f" WHERE s.id = '{sandbox.sandbox_id}' AND v.serial > 0"
        )
        return wait_until(lambda: self.value(stored), "the pause to be stored", timeout=180)

    def empty(self, node):
        try:
            self.front.admin("node", "drain", node.name, "--wait", "240", timeout=300)
        finally:
            self.front.admin("node", "undrain", node.name)

    def revive(self, node):
        node.start()
        wait_until(lambda: self.cluster.states(self.front)[node.name] == "active", "its return")


@pytest.fixture(scope="module")
def shared_site():
    with ExitStack() as stack:
        yield Site(stack)


@pytest.fixture
def site(shared_site):
    yield shared_site
    for node in shared_site.workers:
        print(node.name, node.log_tail(), sep="\n")
    for [sandbox_id] in shared_site.cluster.query("SELECT id FROM sandboxes WHERE cause = 0"):
        shared_site.front.request("DELETE", f"/sandboxes/{sandbox_id}")


def counting_sandbox(template="base", **options):
    sandbox = e2b.Sandbox.create(template, timeout=900, **options)
    sandbox.commands.run(f"setsid -f sh -c '{COUNTER}' </dev/null >/dev/null 2>&1")
    wait_until(lambda: sandbox.files.exists("/tmp/n") and count_of(sandbox) > 3, "it to count")
    return sandbox


def count_of(sandbox):
    return int(sandbox.files.read("/tmp/n"))


def assert_counts_on(sandbox):
    reached = count_of(sandbox)
    wait_until(lambda: count_of(sandbox) > reached, "it to go on counting")


def image_of(node, volume):
    return node.data / f"workspaces/{volume.volume_id}.img"


def test_a_drain_moves_processes_and_workspaces(site):
    volume = site.workspace()
    volume.write_file("/note", "first")
    checkpoints = f"/areia/v1/workspaces/{volume.volume_id}/checkpoints"
    assert site.front.request("POST", checkpoints, json={"name": "one"}).status_code == 201
    sandbox = counting_sandbox(volume_mounts={"/w": volume.name})
    sandbox.files.write("/w/note", "second")
    source = site.holder(volume)
    assert site.cluster.owner(sandbox.sandbox_id) is source

    site.empty(source)

    assert_counts_on(sandbox)
    assert site.cluster.owner(sandbox.sandbox_id) is site.holder(volume) is site.other(source)
    assert sandbox.files.read("/w/note") == "second"
    assert sandbox.files.read("/built-by") == source.name
    assert not image_of(source, volume).exists()
    sandbox.kill()
    assert site.front.request("POST", f"{checkpoints}/one/restore").status_code == 200
    assert volume.read_file("/note") == "first"


@pytest.mark.long
def test_only_changes_are_sent_and_all_is_collected(site):
    volume = site.workspace(64)
    shelf = site.shelf(volume.volume_id)
    sandbox = e2b.Sandbox.create("base", timeout=900, volume_mounts={"/w": volume.name})
    sandbox.commands.run("head -c 24M /dev/urandom > /w/large")
    site.await_version(volume, sandbox)
    before = set(site.bucket.names(shelf))
    assert len(before) > 24

    site.await_version(volume, sandbox)
    assert 0 < len(set(site.bucket.names(shelf)) - before) < 16

    def holds_one_version():
        return len(site.bucket.names(shelf)) == int(site.shelf(volume.volume_id, "chunk_count")) + 1

    # It is still mounted, so this also shows that an idle workspace makes no versions.
    wait_until(holds_one_version, "old versions to go", timeout=60)
    sandbox.kill()
    e2b.Volume.destroy(volume.volume_id)
    wait_until(lambda: not site.bucket.names(shelf), "the last version to go", timeout=60)
    assert site.value(f"SELECT length(sealed_key) FROM shelves WHERE id = '{shelf}'") == "0"


def test_the_bucket_holds_nothing_readable_and_is_not_believed(site):
    volume, canary = site.workspace(16), secrets.token_hex(16)
    sandbox = e2b.Sandbox.create("base", timeout=900, volume_mounts={"/w": volume.name})
    sandbox.files.write("/w/note", canary)
    inside = min(processes(site.holder(volume), sandbox.sandbox_id))
    os.setxattr(f"/proc/{inside}/root/w/note", "user.tag", canary.encode())
    site.await_version(volume, sandbox)
    sandbox.kill()
    # What fscrypt leaves in clear would be found.
    assert canary.encode() in image_of(site.holder(volume), volume).read_bytes()

    site.empty(site.holder(volume))
    shelf, count = site.shelf(volume.volume_id), int(site.shelf(volume.volume_id, "chunk_count"))
    wait_until(lambda: len(site.bucket.names(shelf)) == count + 1, "old versions to go", timeout=60)
    objects = {name: site.bucket.read(shelf, name) for name in site.bucket.names(shelf)}
    assert not any(canary.encode() in content for content in objects.values())

    def refusal():
        body = {"templateID": "base", "volumeMounts": [{"name": volume.name, "path": "/w"}]}
        reply = site.front.request("POST", "/sandboxes", json=body)
        assert reply.status_code >= 400
        assert not image_of(site.holder(volume), volume).exists()
        return reply.json()["message"]

    *_, neighbour, name = sorted(objects, key=lambda name: len(objects[name]))
    good = objects[name]
    flipped = good[:99] + bytes([good[99] ^ 1]) + good[100:]
    for forgery in flipped, good[:-1], good + bytes(1 << 20), objects[neighbour]:
        site.bucket.write(shelf, name, forgery)
        assert "was changed in the object store" in refusal()
    site.bucket.delete(shelf, name)
    assert "has lost" in refusal()
    site.bucket.write(shelf, name, good)

    # The supervisor believes no gateway either.
    voucher = site.shelf(volume.volume_id, "voucher")
    site.cluster.query(f"UPDATE shelves SET voucher = '{voucher[::-1]}' WHERE id = '{shelf}'")
    assert "vouched" in refusal()
    site.cluster.query(f"UPDATE shelves SET voucher = '{voucher}' WHERE id = '{shelf}'")
    assert volume.read_file("/note") == canary


def test_a_dead_nodes_things_come_back_on_another(site):
    volume = site.workspace()
    source = site.holder(volume)
    sandbox = counting_sandbox(volume_mounts={"/w": volume.name})
    sandbox.files.write("/w/note", "kept")
    site.await_version(volume, sandbox)
    sandbox.pause()
    site.await_pause_stored(sandbox)

    source.kill()
    site.cluster.await_death(source)
    try:
        assert_counts_on(sandbox.connect(timeout=900))
        assert sandbox.files.read("/w/note") == "kept"
        assert site.holder(volume) is site.other(source)
        sandbox.files.write("/w/note", "newer")
    finally:
        site.revive(source)
    wait_until(lambda: not image_of(source, volume).exists(), "the stale image to go")
    assert volume.read_file("/note") == "newer"


@pytest.mark.long
def test_a_template_and_a_snapshot_start_on_any_node(site):
    canary = secrets.token_hex(16)
    steps = e2b.Template().from_template("base").set_user("root")
    e2b.Template.build(steps.run_cmd(f"echo {canary} > /built && rm /etc/debian_version"), "made")
    sandbox = counting_sandbox("made")
    own_base, snapshot = sandbox.files.read("/built-by"), sandbox.create_snapshot()
    sandbox.kill()
    maker = site.value("SELECT owner FROM template_roots ORDER BY length(name) LIMIT 1")
    shelf = site.shelf(site.value("SELECT subject FROM shared_layers WHERE place = 1"))
    assert not any(canary.encode() in site.bucket.read(shelf, n) for n in site.bucket.names(shelf))

    site.front.admin("node", "drain", maker, timeout=300)
    try:
        e2b.Template.build(e2b.Template().from_template("made").run_cmd("true"), "further")
        for template in "made", "further", snapshot.snapshot_id:
            sandbox = e2b.Sandbox.create(template, timeout=900)
            assert site.cluster.owner(sandbox.sandbox_id).id != maker
            assert sandbox.files.read("/built") == f"{canary}\n"
            assert not sandbox.files.exists("/etc/debian_version")
            assert sandbox.files.read("/built-by") == own_base
        assert_counts_on(sandbox)
    finally:
        site.front.admin("node", "undrain", maker)


@pytest.mark.long
def test_a_snapshots_children_start_on_its_node_and_wait_for_no_store(site):
    parent = e2b.Sandbox.create("base", timeout=900)
    with site.bucket.stalled():
        snapshot = parent.create_snapshot()
        for _ in range(6):
            with e2b.Sandbox.create(snapshot.snapshot_id) as child:
                assert site.cluster.owner(child.sandbox_id) is site.cluster.owner(parent.sandbox_id)
    e2b.Sandbox.delete_snapshot(snapshot.snapshot_id)


@pytest.mark.long
def test_a_fetched_default_template_goes_once_nothing_has_used_it_for_a_week(site):
    for [template_id] in site.cluster.query("SELECT id FROM templates"):
        site.front.request("DELETE", f"/templates/{template_id}")
    sandbox = counting_sandbox()
    site.empty(site.cluster.owner(sandbox.sandbox_id))
    assert_counts_on(sandbox)
    node = site.cluster.owner(sandbox.sandbox_id)
    name = site.value(f"SELECT root FROM root_users WHERE sandbox_id = '{sandbox.sandbox_id}'")
    [copy] = node.data.glob(f"layers/v1/templates/{name}")
    [fork] = sandbox.fork(timeout=900)
    sandbox.kill()

    def age_and_collect():
        """A root that nothing names shows when every node has been through a round."""
        site.cluster.query(
            "UPDATE shared_roots SET used_ms = 0; UPDATE root_users SET since_ms = 0"
        )
        for _ in range(2):
            site.cluster.query(f"INSERT INTO fetched_roots VALUES ('{node.id}', 'mark')")
            wait_until(lambda: not site.value("SELECT 1 FROM fetched_roots WHERE name = 'mark'"))

    age_and_collect()
    assert copy.exists()
    assert_counts_on(fork)
    fork.kill()
    wait_until(lambda: age_and_collect() or not copy.exists(), "the copy to go", timeout=120)

    sandbox = counting_sandbox()
    for _ in site.workers:
        site.empty(site.cluster.owner(sandbox.sandbox_id))
        assert_counts_on(sandbox)


@pytest.mark.long
@pytest.mark.timeout(2400)
def test_vms_and_their_snapshots_change_nodes(cleanup):
    site = Site(cleanup, *EMULATED, lease_s=45)
    for node in site.workers:
        cleanup.callback(lambda node=node: print(node.name, node.log_tail(), sep="\n"))
    steps = e2b.Template().from_template("base").set_user("root")
    e2b.Template.build(steps.run_cmd("echo yes > /built"), "made")
    volume = site.workspace()
    first = site.holder(volume)
    second = site.other(first)

    def vm(template, **options):
        """The first of a template gets 503 until its snapshot is made."""
        patience = {"request_timeout": 900, "retries": 15}
        return counting_sandbox(template, metadata=VM, **patience, **options)

    def assert_runs_on(node, sandbox):
        wait_until(lambda: qemu_pid(node, sandbox.sandbox_id), "it to arrive", timeout=180)
        assert_counts_on(sandbox)

    vms = [vm(template, volume_mounts={"/w": volume.name}) for template in ("base", "made")]
    vms[0].files.write("/w/note", "kept")
    site.empty(first)
    for sandbox in vms:
        assert_runs_on(second, sandbox)
        assert sandbox.files.read("/w/note") == "kept"
    # What was never read before comes from the disk that it began on.
    assert vms[0].files.read("/built-by") == first.name
    assert vms[1].files.read("/built") == "yes\n"

    site.empty(second)
    for sandbox in vms:
        assert_runs_on(first, sandbox)
        sandbox.kill()

    sandbox = vm("base")
    source, snapshot = site.cluster.owner(sandbox.sandbox_id), sandbox.create_snapshot()
    sandbox.pause()
    site.await_pause_stored(sandbox)
    unstored = "SELECT id FROM saved_states EXCEPT SELECT subject FROM shelves WHERE serial > 0"
    wait_until(lambda: not site.value(unstored), "the snapshot to be stored", timeout=180)
    source.kill()
    site.cluster.await_death(source)
    for heir in sandbox.connect(timeout=900), e2b.Sandbox.create(snapshot.snapshot_id):
        assert_runs_on(site.other(source), heir)
        assert heir.files.read("/built-by") == source.name


@pytest.mark.long
def test_a_shelf_of_several_pages_is_swept(site):
    volume = site.workspace(16)
    shelf = site.shelf(volume.volume_id)
    for number in range(1100):
        site.bucket.write(shelf, f"1-{number:064x}", b"litter")
    e2b.Volume.destroy(volume.volume_id)
    wait_until(lambda: not site.bucket.names(shelf), "all of it to go", timeout=120)


@pytest.mark.long
def test_a_stalled_store_holds_up_no_writer(site):
    volume = site.workspace()
    holder = site.holder(volume)
    sandbox = e2b.Sandbox.create("base", timeout=900, volume_mounts={"/w": volume.name})

    with site.bucket.stalled():
        sandbox.files.write("/w/note", "meanwhile")
        warning = f"workspace {volume.volume_id} are only on this node"
        wait_until(lambda: warning in holder.log.read_text(), "the warning", timeout=90)
        volume.write_file("/other", "too")
        refused = site.front.request("POST", "/volumes", json={"name": "late", "sizeMB": 16})
        assert refused.status_code == 503
        assert "object store" in refused.json()["message"]
        sandbox.kill()

    site.empty(holder)
    assert (volume.read_file("/note"), volume.read_file("/other")) == ("meanwhile", "too")


@pytest.mark.long
def test_a_partitioned_owner_stops_writing_before_another_starts(site):
    volume = site.workspace()
    source = site.holder(volume)
    writer = e2b.Sandbox.create("base", timeout=900, volume_mounts={"/w": volume.name})
    script = "while :; do echo old >> /w/log; sync /w/log; sleep 0.05; done"
    writer.commands.run(script, background=True, timeout=0).disconnect()
    site.await_version(volume, writer)

    source.partition()
    try:
        site.cluster.await_death(source)
        last_write = image_of(source, volume).stat().st_mtime_ns
        heir = e2b.Sandbox.create("base", timeout=900, volume_mounts={"/w": volume.name})
        heir.commands.run("echo new >> /w/log")
        site.await_version(volume, heir)
        assert image_of(source, volume).stat().st_mtime_ns == last_write
    finally:
        source.heal()

    wait_until(lambda: not image_of(source, volume).exists(), "the stale image to go", timeout=120)
    *earlier, last = volume.read_file("/log").split()
    assert (set(earlier), last) == ({"old"}, "new")


@pytest.mark.long
def test_a_workspace_comes_to_the_node_that_needs_it_unless_in_use(site):
    first, second = site.workspace(16), site.workspace(16)
    # A team's workspaces gather on one node, so one is sent away as another node would ask for it.
    away = site.other(site.holder(first))
    second.write_file("/note", "brought")
    site.cluster.query(
        f"UPDATE workspaces SET wanted_by = '{away.id}' WHERE id = '{second.volume_id}'"
    )
    wait_until(lambda: site.holder(second) is away, "the hand-over", timeout=60)
    both = {"/a": first.name, "/b": second.name}

    user = e2b.Sandbox.create("base", timeout=900, volume_mounts={"/w": second.name})
    with pytest.raises(e2b.SandboxException, match=f"in use on node {away.name}"):
        e2b.Sandbox.create("base", volume_mounts=both)
    user.kill()
    assert e2b.Sandbox.create("base", volume_mounts=both).files.read("/b/note") == "brought"


@pytest.mark.long
def test_a_single_machine_brings_its_things_into_a_cluster(cleanup):
    cluster = cleanup.enter_context(closing(Cluster(*QUICK)))
    bucket = cleanup.enter_context(closing(Seaweed(cluster.hub, HUB_ADDRESS)))
    first = cluster.add_node(start=False)
    first.flags += ("--cache", own_cache(first.folder / "cache", first.name))
    joined = first.flags
    first.flags = joined[2:]  # without --database
    first.start()
    cleanup.enter_context(first.activated())
    e2b.Template.build(e2b.Template().from_template("base").run_cmd("touch /tmp/built"), "made")
    first.request("POST", "/volumes", json={"name": "w", "sizeMB": 16})
    sandbox = counting_sandbox("made", volume_mounts={"/w": "w"})
    sandbox.files.write("/w/note", "kept")
    sandbox.pause()

    first.stop()
    first.admin("migrate", "--database", cluster.url)
    first.flags, cluster.flags = (*joined, *bucket.flags), (*cluster.flags, *bucket.flags)
    first.start()
    second = cluster.add_node()
    first.admin("node", "drain", first.name, timeout=300)

    assert_counts_on(sandbox.connect(timeout=900))
    assert cluster.owner(sandbox.sandbox_id) is second
    assert sandbox.files.read("/w/note") == "kept"
    assert e2b.Sandbox.create("made").files.exists("/tmp/built")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_python_kernel_moves_to_a_node_with_another_build_of_its_template(cleanup):
    cluster = cleanup.enter_context(closing(Cluster("--write-out-after", "0")))
    bucket = cleanup.enter_context(closing(Seaweed(cluster.hub, HUB_ADDRESS)))
    first = cluster.add_node(*bucket.flags)
    cleanup.enter_context(first.activated())
    sandbox = e2b_code_interpreter.Sandbox.create(timeout=1800)
    sandbox.run_code("import numpy; drawn = numpy.arange(5)")

    second = cluster.add_node(*bucket.flags, start=False)
    second.flags += ("--cache", own_cache(second.folder / "cache", second.name))
    hollow_out(second.folder / "cache", "code-interpreter-v1")
    second.start()
    first.admin("node", "drain", first.name, timeout=700)

    running = f"SELECT 1 FROM sandboxes WHERE node = '{second.id}' AND depth = 0"
    wait_until(lambda: cluster.query(running), "it to run again", timeout=600)
    assert sandbox.run_code("int(drawn.sum())").text == "10"


@pytest.mark.parametrize(
    ("url", "credentials", "complaint"),
    [
        ("s3://bucket", "", "wants http[s]://"),
        ("http://id:sesame@127.0.0.1:1/bucket", "", "no credentials"),
        ("http://127.0.0.1:1/bucket", "AWS_ACCESS_KEY_ID=sesame\n", "AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_bad_settings_are_named(tmp_path, url, credentials, complaint):
    (tmp_path / "keys").write_text(credentials)
    flags = ["--object-store", url, "--object-store-credentials", tmp_path / "keys"]
    command = [AREIA, "serve", "--data", tmp_path / "data", "--listen", "127.0.0.1:0", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    assert complaint in done.stderr
    assert "sesame" not in done.stderr
