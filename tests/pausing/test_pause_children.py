"""Forks, and the children of snapshots."""

import e2b
import pytest
from depths import count, images, query, start_counter
from e2b_code_interpreter import Sandbox

from harness import wait_until

DRAW = "random.random(), numpy.random.rand(), os.environ['E2B_SANDBOX_ID']"


def test_children_have_their_parents_memory_and_their_own_future(server, make_sandbox, cleanup):
    parent = make_sandbox("code-interpreter-v1", envs={"A": "1"}, metadata={"team": "blue"})
    parent.run_code("import numpy, os, random\nitems = ['parent']")
    parent.files.write("file", "parent")
    attached = parent.commands.run("head -n1", background=True, stdin=True)

    children = [cleanup.enter_context(child) for child in parent.fork(count=2, timeout=120)]
    family = [parent, *children]
    for number, member in enumerate(family):
        member.run_code(f"items.append({number})")
        member.commands.run(f"echo -n ' {number}' $A $E2B_SANDBOX_ID >> file")

    for number, member in enumerate(family):
        assert member.run_code("items").text == str(["parent", number])
        assert member.files.read("file") == f"parent {number} 1 {member.sandbox_id}"
        assert member.get_info().metadata == {"team": "blue"}
    draws = [member.run_code(DRAW).text.split(",") for member in family]
    assert [len(set(column)) for column in zip(*draws, strict=True)] == [3, 3, 3]

    headers = {"Host": children[0].get_host(49983), "X-Access-Token": parent._envd_access_token}
    assert server.request("GET", "/files?path=/etc/hostname", headers=headers).status_code == 401
    parent.commands.send_stdin(attached.pid, "still here\n")
    assert attached.wait().stdout == "still here\n"
    parent.kill()
    wait_until(lambda: images(server) == [])
    assert children[1].run_code("len(items)").text == "2"


def test_each_fork_fails_by_itself(make_server):
    server = make_server()
    server.admin("team", "set", "default", "--sandboxes", "2")
    parent = Sandbox.create("base")

    kinds = {type(result) for result in parent.fork(count=2)}
    assert kinds == {Sandbox, e2b.RateLimitException}
    parent.pause()
    with pytest.raises(e2b.SandboxException, match="is paused"):
        parent.fork()


def test_a_snapshot_is_a_template_that_outlasts_its_source(server, make_sandbox):
    e2b.Volume.create("shared")
    source = make_sandbox(envs={"A": "old", "B": "kept"}, volume_mounts={"/data": "shared"})
    start_counter(source)
    assert count(source) == 1
    snapshot = source.create_snapshot("counting")
    assert count(source) == 2
    source.files.write("/data/later", "not copied, but shared")
    source.kill()

    for name in snapshot.snapshot_id, "counting":
        child = make_sandbox(name, envs={"A": "new"})
        assert count(child) == 2
        assert child.commands.run("echo $A $B; ls /data").stdout == "new kept\nlater\n"
    with pytest.raises(e2b.SandboxException, match="keeps the size"):
        make_sandbox("counting", metadata={"areia.memory_mb": "512"})

    stranger = server.add_team("other")
    query(server, "UPDATE templates SET is_public = 1")
    with pytest.raises(e2b.SandboxException, match="holds its team's secrets"):
        Sandbox.create("default/counting", api_key=stranger)
    assert Sandbox.list_snapshots(api_key=stranger).next_items() == []
    for action in "fork", "snapshots", "pause", "connect", "resume", "paused-retention":
        method, path = "PUT" if "-" in action else "POST", f"/sandboxes/{child.sandbox_id}/{action}"
        assert server.request(method, path, headers={"X-API-Key": stranger}).status_code == 404
        assert server.request(method, path).status_code != 404


def test_a_snapshot_without_memory_boots_on_its_files(server, make_sandbox):
    source = make_sandbox(envs={"A": "kept"})
    source.commands.run("touch made; sleep 600", background=True)
    wait_until(lambda: source.files.exists("made"))
    snapshot = source.create_snapshot(mode="filesystem")

    with Sandbox.create(snapshot.snapshot_id) as child:
        assert (child.commands.list(), child.commands.run("ls; echo $A").stdout) == (
            [],
            "made\nkept\n",
        )
    assert len(source.commands.list()) == 1
    sql = "SELECT id FROM saved_states WHERE sandbox_id = ?"
    [(saved_id,)] = query(server, sql, source.sandbox_id)
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert query(server, sql, source.sandbox_id) == []
    wait_until(lambda: saved_id not in str(images(server)))


def test_a_slow_start_command_runs_once(server, make_sandbox):
    start = "sleep 1; head -c8 /dev/urandom | od -x > drawn; exec sleep 600"
    template = e2b.Template().from_base_image().set_start_cmd(start, "test -s drawn")
    e2b.Template.build(template, "slow")

    first, restored, own = (
        make_sandbox("slow"),
        make_sandbox("slow"),
        make_sandbox("slow", envs={"A": "1"}),
    )

    assert first.files.read("drawn") == restored.files.read("drawn") != own.files.read("drawn")
    assert restored.commands.run("pgrep -c sleep; echo $E2B_SANDBOX_ID").stdout.split() == [
        "1",
        restored.sandbox_id,
    ]

    restored.files.remove("drawn")
    restored.pause(keep_memory=False)
    assert restored.connect().files.read("drawn") != first.files.read("drawn")


def test_the_command_line(server, make_sandbox):
    sandbox = make_sandbox()
    start_counter(sandbox)

    server.cli("pause", sandbox.sandbox_id)
    assert "paused" in next(
        line for line in server.cli("ls").stdout.splitlines() if sandbox.sandbox_id in line
    )
    assert "is paused" in server.cli("fork", sandbox.sandbox_id, check=False).stderr
    server.cli("resume", sandbox.sandbox_id)

    forks = server.cli("fork", sandbox.sandbox_id, "-n", "2").stdout.split()
    assert [count(Sandbox.connect(fork)) for fork in forks] == [1, 1]
    for fork in forks:
        assert server.cli("snapshot", fork, "twice").stdout == "default/twice:default\n"
    sources = "SELECT sandbox_id FROM saved_states WHERE sandbox_id IN (?, ?)"
    assert query(server, sources, *forks) == [(forks[1],)]
