"""Through a socket in a shared workspace, one sandbox can hand its root folder to another. That one
is not frozen with the first, outlives it, and can rename its mount points."""

import os
import secrets
import shlex
import shutil
from contextlib import closing

import pytest
from e2b import Sandbox, Volume

from harness import Server, host, wait_until

SEND = """import os, socket
os.chmod("/", 0o777)
with socket.socket(socket.AF_UNIX) as door:
    door.bind("/shared/door"), door.listen(), print(flush=True)
    socket.send_fds(door.accept()[0], [b"x"], [os.open("/", os.O_RDONLY)])
os.unlink("/shared/door")"""
KEEP = """import os, socket, time
line = socket.socket(socket.AF_UNIX)
line.connect("/shared/door")
print(f"/proc/{os.getpid()}/fd/{socket.recv_fds(line, 1, 1)[1][0]}", flush=True)
time.sleep(600)"""

# It goes through each link as cp would, had that been a folder a moment before.
NOSY_CP = """#!/bin/sh
{cp} "$@" || exit
for link in "$3/lead" "$4${{3##*/}}/lead"; do
    if [ -L "$link" ]; then cat "$link/file" || echo refused; fi
done >>{findings} 2>/dev/null
"""


@pytest.fixture(scope="module")
def server():
    with closing(Server("--pool", "0", "--write-out-after", "0")) as shared:
        shared.start()
        with shared.activated():
            yield shared


def run(sandbox, script):
    return sandbox.commands.run(script, user="root").stdout


def start(sandbox, code):
    command = sandbox.commands.run(f"python3 -c {shlex.quote(code)}", user="root", background=True)
    return next(iter(command))[0].strip()


def make_pair():
    """An owner, a holder, and the path by which the holder reaches the owner's root."""
    mounts = {"/shared": Volume.create(f"test-{secrets.token_hex(4)}")}
    owner, holder = Sandbox.create(volume_mounts=mounts), Sandbox.create(volume_mounts=mounts)
    start(owner, SEND)
    return owner, holder, start(holder, KEEP)


@pytest.mark.parametrize("place", ["dev", "sys", "proc", ".areia"])
def test_a_restore_follows_no_link_in_the_place_of_a_mount_point(server, tmp_path, place):
    owner, holder, root = make_pair()
    run(owner, f"ln -s {tmp_path} /link")
    run(holder, f"mv {root}/{place} {root}/aside && mv {root}/link {root}/{place}")
    holder.kill()
    owner.pause(keep_memory=False)
    record = f"/areia/v1/sandboxes/{owner.sandbox_id}"
    wait_until(lambda: server.request("GET", record).json().get("pauseDepth") == "disk")
    with pytest.raises(Exception, match=f"/{place} is not a folder"):
        owner.connect()


def test_a_save_follows_no_link(make_server, tmp_path):
    (tmp_path / "file").write_text("bait\n")
    findings = tmp_path / "findings"
    (tmp_path / "cp").write_text(NOSY_CP.format(cp=shutil.which("cp"), findings=findings))
    (tmp_path / "cp").chmod(0o755)
    make_server(environ={"PATH": f"{tmp_path}:{os.environ['PATH']}"})

    sandbox = Sandbox.create()
    run(sandbox, f"ln -s {tmp_path} /lead; ln -s {tmp_path} /dev/lead")
    sandbox.create_snapshot()
    # The root and /dev, each where it is read and where it is written.
    assert findings.read_text().split() == ["refused"] * 4


def test_a_disk_that_another_sandbox_holds_is_erased_all_the_same(server):
    owner, holder, root = make_pair()
    run(owner, "echo kept >/file; chmod 666 /file")
    probe = f"cat {root}/file; echo >>{root}/file && echo written; true"
    assert run(holder, probe).split() == ["kept", "written"]

    image = server.data / "disks" / f"{owner.sandbox_id}.img"
    with image.open("rb") as file:
        owner.kill()
        wait_until(lambda: not image.exists(), "the image to be deleted", timeout=30)
        assert file.read(1) == b""
    assert run(holder, probe) == ""
    holder.kill()
    wait_until(lambda: not host.loop_devices(server), "the devices to be let go")
