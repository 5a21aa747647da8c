"""What Areia promises of a workspace beyond E2B's volumes."""

import itertools
import os
import secrets
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from e2b import CommandExitException, Sandbox, Volume

from harness import host, wait_until

KEY_HEADER = "X-Areia-Workspace-Key"


def create(server, size_mb=32, key=None):
    headers = {"X-API-Key": server.api_key} | ({KEY_HEADER: key} if key else {})
    body = {"name": f"test-{secrets.token_hex(4)}", "sizeMB": size_mb}
    reply = server.request("POST", "/volumes", json=body, headers=headers)
    assert reply.status_code == 201, reply.text
    return Volume.connect(reply.json()["volumeID"])


def image_of(server, volume):
    return server.data / "workspaces" / f"{volume.volume_id}.img"


def manage(server, method, volume, path="", **body):
    return server.request(method, f"/areia/v1/workspaces/{volume.name}{path}", json=body)


def found_in(folder, *needles):
    os.sync()
    files = [path for path in host.paths_below(folder) if path.is_file()]
    parts = [part for path in files for part in host.stored_bytes(path)]
    return [needle for needle in needles if any(needle.encode() in part for part in parts)]


def is_open(server, volume):
    backing = host.read_all("/sys/block", "loop/backing_file").values()
    return any(image_of(server, volume).name in file for file in backing)


def begin_upload(server, volume):
    client = socket.create_connection(("127.0.0.1", server.port))
    client.sendall(
        f"PUT /volumecontent/{volume.volume_id}/file?path=/file HTTP/1.1\r\nHost: x\r\n"
        f"Authorization: Bearer {volume.token}\r\nContent-Length: 9000000\r\n\r\n".encode()
        + bytes(8_000_000)
    )
    return client


def test_no_content_or_name_is_anywhere_in_the_data_folder(make_server):
    server = make_server()
    content, name, attribute = (f"canary-{secrets.token_hex(8)}" for _ in range(3))
    volume = create(server)
    volume.write_file(f"/{name}/uploaded", content * 1000)
    sandbox = Sandbox.create(volume_mounts={"/data": volume})
    sandbox.commands.run(
        f"for folder in /data ~; do yes {content} | head -1000 >$folder/{name}.txt; done;"
        f"ln -s {content} /data/link;"
        f"python3 -c \"import os; os.setxattr('/data/{name}.txt', 'user.x', b'{attribute}')\""
    )
    assert manage(server, "POST", volume, "/checkpoints").status_code == 201

    # Extended attributes are not encrypted, which shows that the search can find plain text.
    assert found_in(server.data, content, name, attribute) == [attribute]
    sandbox.kill()
    server.stop()
    assert found_in(server.data, content, name, attribute) == [attribute]


def test_the_key_is_in_the_kernel_only_while_the_workspace_is_in_use(server):
    volume = create(server)
    wait_until(lambda: not is_open(server, volume))
    with Sandbox.create(volume_mounts={"/data": volume}):
        assert is_open(server, volume)
    wait_until(lambda: not is_open(server, volume), "the unmount, which drops the key")


@pytest.mark.sqlite
def test_deleting_destroys_the_key_and_every_image(make_server):
    server = make_server()
    volume = create(server)
    manage(server, "POST", volume, "/checkpoints")
    with closing(sqlite3.connect(f"file:{server.data}/store/areia.db?mode=ro", uri=True)) as store:
        (sealed,) = store.execute(
            "SELECT sealed_key FROM workspaces WHERE parent_id = ''"
        ).fetchone()

    def key_is_stored():
        return any(sealed in path.read_bytes() for path in server.data.glob("store/areia.db*"))

    with Sandbox.create(volume_mounts={"/data": volume}), pytest.raises(Exception, match="in use"):
        Volume.destroy(volume.volume_id)
    assert key_is_stored()
    assert Volume.destroy(volume.volume_id)
    assert not key_is_stored()
    assert os.listdir(server.data / "workspaces") == []


def test_a_customer_held_key(make_server):
    server = make_server()
    key, wrong = secrets.token_hex(32), secrets.token_hex(32)
    volume = create(server, key=key)

    def check_refusals():
        for headers, cause in ({}, "needs its key"), ({KEY_HEADER: wrong}, "is wrong"):
            with pytest.raises(Exception, match=cause):
                volume.read_file("/note", headers=headers)
            with pytest.raises(Exception, match=cause):
                Sandbox.create(volume_mounts={"/data": volume}, api_headers=headers)

    check_refusals()
    volume.write_file("/note", "mine", headers={KEY_HEADER: key})
    with Sandbox.create(volume_mounts={"/data": volume}, api_headers={KEY_HEADER: key}) as sandbox:
        assert sandbox.files.read("/data/note") == "mine"
        check_refusals()  # also while the right key is in the kernel
    assert Sandbox.list().next_items() == []
    dump = server.dumped_database().decode()
    assert found_in(server.folder, volume.name) or volume.name in dump
    assert not found_in(server.folder, key) and key not in dump


def test_another_team_cannot_read_mount_or_detect_a_workspace(server):
    volume, other = create(server), f"other-{secrets.token_hex(4)}"
    headers = {"X-API-Key": server.add_team(other)}

    def answers(name, volume_id):
        mount = {"templateID": "base", "volumeMounts": [{"name": name, "path": "/data"}]}
        replies = [
            server.request("GET", f"/volumes/{volume_id}", headers=headers),
            server.request("DELETE", f"/volumes/{volume_id}", headers=headers),
            server.request("POST", f"/areia/v1/workspaces/{name}/checkpoints", headers=headers),
            server.request("POST", "/v2/sandboxes", json=mount, headers=headers),
            server.request("GET", f"/volumecontent/{volume_id}/dir?path=/", headers=headers),
        ]
        return [(r.status_code, r.text.replace(name, "").replace(volume_id, "")) for r in replies]

    real = answers(volume.name, volume.volume_id)
    assert [status for status, _ in real] == [404, 404, 404, 400, 401]
    assert real == answers("nonesuch", "v" + "0" * 20)
    assert server.request("GET", "/volumes", headers=headers).json() == []

    theirs = server.request(
        "POST", "/volumes", json={"name": volume.name, "sizeMB": 16}, headers=headers
    )
    bearer = {"Authorization": f"Bearer {theirs.json()['token']}"}
    for volume_id, status in (theirs.json()["volumeID"], 200), (volume.volume_id, 401):
        assert (
            server.request(
                "GET", f"/volumecontent/{volume_id}/dir?path=/", headers=bearer
            ).status_code
            == status
        )
    assert "has workspaces" in server.admin("team", "rm", other, check=False).stderr


def test_links_resolve_inside_the_workspace(server, make_sandbox):
    volume = create(server)
    sandbox = make_sandbox(volume_mounts={"/data": volume})
    sandbox.commands.run("cd /data; ln -s /etc/passwd absolute; ln -s ../../.. up; mkfifo pipe")
    assert sandbox.files.read("/data/absolute").startswith("root:")

    assert not volume.exists("/up/etc/passwd")
    volume.write_file("/../up/etc/passwd", "inside")
    assert volume.read_file("/absolute") == sandbox.files.read("/data/etc/passwd") == "inside"
    assert volume.get_info("/absolute").target == "/etc/passwd"
    with pytest.raises(Exception, match="not a regular file"):
        volume.read_file("/pipe")


def test_root_cannot_undo_a_read_only_mount(server, make_sandbox):
    volume = create(server)
    volume.write_file("/kept", "whole")
    attack = (
        "for path in /data /etc; do mount -o remount,rw $path; umount -l $path;"
        "touch $path/new && echo $path; done 2>/dev/null; true"
    )
    guarded = make_sandbox(
        volume_mounts={"/data": volume}, metadata={"areia.readonly": "/data, /etc"}
    )
    assert guarded.commands.run(attack, user="root").stdout.split() == []
    assert guarded.files.read("/data/kept") == "whole"
    unguarded = make_sandbox(volume_mounts={"/data": volume})
    assert unguarded.commands.run(attack, user="root").stdout.split() == ["/data", "/etc"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("data", "absolute"),
        ("/", "'/'"),
        ("/a/../b", "plain"),
        ("/proc/x", "another mount"),
        ("/bin/x", "symbolic link"),
        ("/etc/passwd", "Not a directory"),
        ("/" + "a" * 2000, "at most"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_mount_path_is_named(server, path, cause):
    body = {"templateID": "base", "volumeMounts": [{"name": create(server, 16).name, "path": path}]}
    reply = server.request("POST", "/v2/sandboxes", json=body)
    assert reply.status_code == 400
    assert cause in reply.json()["message"]


def test_one_mount_cannot_hide_another(server):
    volume = create(server, 16)
    with pytest.raises(Exception, match="overlap"):
        Sandbox.create(volume_mounts={"/a/b": volume, "/a/": volume})
    with Sandbox.create(volume_mounts={"/a": volume, "/ab/": volume}) as sandbox:
        assert sandbox.commands.run("touch /a/file; ls /ab").stdout == "file\n"


def test_a_full_workspace_keeps_the_old_file_and_can_grow(server):
    volume = create(server, 16)
    volume.write_file("/file", "old")
    with pytest.raises(Exception, match="workspace is full"):
        volume.write_file("/file", bytes(20 << 20))
    assert volume.read_file("/file") == "old"
    with Sandbox.create(volume_mounts={"/data": volume}) as sandbox:
        with pytest.raises(CommandExitException, match="No space left"):
            sandbox.commands.run("dd if=/dev/zero of=/data/big bs=1M count=20")
        sandbox.files.remove("/data/big")

    assert manage(server, "PATCH", volume, sizeMB=64).json()["sizeMB"] == 64
    assert volume.write_file("/big", bytes(40 << 20)).size == 40 << 20
    assert volume.read_file("/file") == "old"
    assert "cannot shrink" in manage(server, "PATCH", volume, sizeMB=32).text


def test_a_host_without_room_refuses_a_new_workspace(make_server):
    server = make_server("--disk-reserve-mb", str(1 << 30))
    reply = server.request("POST", "/volumes", json={"name": "large"})
    assert reply.status_code == 507
    assert "no room" in reply.text
    assert server.request("GET", "/volumes").json() == os.listdir(server.data / "workspaces") == []


def test_a_teams_workspaces_add_up_to_a_limit(make_server):
    server = make_server("--team-workspaces-mb", "100")
    first, second = create(server, 32), create(server, 48)

    for refused in (
        server.request("POST", "/volumes", json={"name": "third", "sizeMB": 32}),
        manage(server, "PATCH", first, sizeMB=64),
        manage(server, "POST", first, "/checkpoints"),
    ):
        assert refused.status_code == 429
        assert "112 MB, and may take 100 (--team-workspaces-mb)" in refused.json()["message"]
    assert len(list(image_of(server, first).parent.iterdir())) == 2

    other = {"X-API-Key": server.add_team("other")}
    body = {"name": "theirs", "sizeMB": 32}
    assert server.request("POST", "/volumes", json=body, headers=other).status_code == 201
    Volume.destroy(second.volume_id)
    assert manage(server, "POST", first, "/checkpoints").status_code == 201
    assert manage(server, "PATCH", first, sizeMB=68).status_code == 200


def test_a_growth_and_a_create_cannot_count_on_the_same_room(make_server):
    server = make_server("--team-workspaces-mb", "100")

    for head_start in (0, 0.005, 0.01, 0.02, 0.04):
        volume = create(server, 32)
        with ThreadPoolExecutor() as pool:
            growth = pool.submit(manage, server, "PATCH", volume, sizeMB=96)
            time.sleep(head_start)
            rival = server.request("POST", "/volumes", json={"name": "rival", "sizeMB": 32})
        outcome = growth.result().status_code, rival.status_code
        assert outcome in [(200, 429), (429, 201), (429, 429)]
        for left in Volume.list():
            Volume.destroy(left.volume_id)

    create(server, 100)  # no room is held any longer


def test_room_that_a_killed_growth_held_is_free_again(make_server):
    server = make_server("--team-workspaces-mb", "100")
    volume = create(server, 32)
    gateway = server.service_pid("gateway")

    with ThreadPoolExecutor() as pool:
        server.process.send_signal(signal.SIGSTOP)
        pool.submit(manage, server, "PATCH", volume, sizeMB=96)
        try:
            held = "SELECT id FROM workspaces WHERE size_mb = 64"
            wait_until(lambda: server.query(held), "the growth to hold its room")
        finally:
            os.kill(gateway, signal.SIGKILL)
            server.restart(signal.SIGKILL)

    create(server, 68)


@pytest.mark.parametrize("then", ["restart", "mount"])
def test_a_workspace_that_a_killed_copy_left_frozen_is_thawed(make_server, cleanup, then):
    server = make_server()
    volume = create(server)
    sandbox = Sandbox.create(volume_mounts={"/data": volume})
    mounted = f"/proc/{host.guest_pid(server, sandbox.sandbox_id)}/root/data"
    subprocess.run(["fsfreeze", "--freeze", mounted], check=True)
    cleanup.callback(subprocess.run, ["fsfreeze", "--unfreeze", mounted], capture_output=True)

    if then == "restart":
        server.terminate(signal.SIGKILL)
        server.start()
    else:
        Sandbox.create(volume_mounts={"/data": volume})
    sandbox.commands.run("echo thawed >/data/note", timeout=30)
    assert volume.read_file("/note") == "thawed\n"


def test_a_checkpoint_undoes_a_bad_step(server):
    volume = create(server)
    with Sandbox.create(volume_mounts={"/data": volume}) as sandbox:
        sandbox.commands.run("echo good >/data/work")  # not synced
        assert manage(server, "POST", volume, "/checkpoints", name="before").status_code == 201
        sandbox.commands.run("rm /data/work; echo bad >/data/junk")
        assert manage(server, "POST", volume, "/checkpoints/before/restore").status_code == 409
    assert volume.exists("/junk")

    assert manage(server, "POST", volume, "/checkpoints/before/restore").status_code == 200
    assert [entry.name for entry in volume.list("/")] == ["work"]
    assert volume.read_file("/work") == "good\n"
    assert [each["name"] for each in manage(server, "GET", volume, "/checkpoints").json()] == [
        "before"
    ]
    assert manage(server, "DELETE", volume, "/checkpoints/before").status_code == 204
    assert manage(server, "POST", volume, "/checkpoints/before/restore").status_code == 404


def test_a_damaged_image_is_named_and_a_checkpoint_mends_it(server):
    damaged, healthy = create(server), create(server)
    with Sandbox.create(volume_mounts={"/data": damaged}) as sandbox:
        sandbox.files.write("/data/note", "saved")
    manage(server, "POST", damaged, "/checkpoints", name="good")
    wait_until(lambda: not is_open(server, damaged))
    with image_of(server, damaged).open("r+b") as image:
        image.write(b"\xff" * 65536)

    with pytest.raises(Exception, match="damaged"):
        damaged.list("/")
    with pytest.raises(Exception, match="damaged"):
        Sandbox.create(volume_mounts={"/data": damaged})
    assert healthy.list("/") == []
    manage(server, "POST", damaged, "/checkpoints/good/restore")
    assert damaged.read_file("/note") == "saved"


def test_an_interrupted_upload_leaves_the_old_file(server):
    volume = create(server)
    volume.write_file("/file", "old")
    with begin_upload(server, volume):
        assert volume.read_file("/file") == "old"
    assert [(entry.name, entry.size) for entry in volume.list("/")] == [("file", 3)]


def test_deleting_waits_for_a_request_that_is_about_to_end(server):
    volume = create(server)
    threading.Timer(0.2, begin_upload(server, volume).close).start()
    assert Volume.destroy(volume.volume_id)


def test_changes_wait_for_a_killed_sandbox_that_is_slow_to_unmount(server):
    deleted, grown, restored = volumes = [create(server, 32) for _ in range(3)]
    assert manage(server, "POST", restored, "/checkpoints", name="empty").status_code == 201
    sandbox = Sandbox.create(volume_mounts={f"/data{n}": each for n, each in enumerate(volumes)})
    mounts = os.open(f"/proc/{host.guest_pid(server, sandbox.sandbox_id)}/ns/mnt", os.O_RDONLY)
    sandbox.kill()
    threading.Timer(6, os.close, [mounts]).start()  # twice what a running sandbox is given

    with ThreadPoolExecutor(3) as pool:
        changes = [
            pool.submit(server.request, "DELETE", f"/volumes/{deleted.volume_id}"),
            pool.submit(manage, server, "PATCH", grown, sizeMB=64),
            pool.submit(manage, server, "POST", restored, "/checkpoints/empty/restore"),
        ]
    assert [change.result().status_code for change in changes] == [204, 200, 200]


@pytest.mark.parametrize("victim", ["gateway", "egress", "supervisor", "keeper"])
def test_acknowledged_writes_survive_kill_9(make_server, victim):
    server = make_server()
    volume = create(server)
    acknowledged, finished = [], threading.Event()

    def write():
        for version in itertools.count():
            with suppress(Exception):
                volume.write_file("/file", f"{version:08}" * 50_000, request_timeout=10)
                acknowledged.append(version)
            if finished.wait(0.01):
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_until(lambda: len(acknowledged) > 2)
        if victim == "supervisor":
            server.terminate(signal.SIGKILL)
        else:
            pid = host.processes(server)[0] if victim == "keeper" else server.service_pid(victim)
            os.kill(pid, signal.SIGKILL)
    finally:
        finished.set()
        writer.join()
    if victim == "supervisor":
        server.start()
    server.wait_until_healthy()

    def read():  # a keeper that is still dying may take a request with it
        with suppress(Exception):
            return volume.read_file("/file")

    text = wait_until(read)
    assert text == text[:8] * 50_000
    assert int(text[:8]) >= acknowledged[-1]
