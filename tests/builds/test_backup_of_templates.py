"""A backup holds built templates, paused sandboxes and snapshots, and what they lie on."""

import json
import os
import shutil
import subprocess
from contextlib import closing

import pytest
from e2b import Sandbox

from harness import Server, wait_until
from harness.images import Layout, bash_layer, busybox_layer, member, tar

pytestmark = pytest.mark.sqlite

COUNTER = """mkfifo /tmp/ask /tmp/told; exec 3<>/tmp/ask 4<>/tmp/told
while read -r _ <&3; do echo $((++n)) >&4; done"""
LISTING = "cd /data; find . | sort | xargs stat -c '%n %a %u %h %Y'"


def count(sandbox):
    ask = "until [ -p /tmp/told ]; do sleep 0.1; done; echo >/tmp/ask; head -n1 /tmp/told"
    return int(sandbox.commands.run(ask).stdout)


def start_counting(server, template):
    with server.activated():
        sandbox = Sandbox.create(template)
    sandbox.commands.run(COUNTER, background=True, timeout=0).disconnect()
    assert count(sandbox) == 1
    return sandbox


def write_out(server, sandbox):
    sandbox.pause()
    path = f"/areia/v1/sandboxes/{sandbox.sandbox_id}"
    wait_until(lambda: server.request("GET", path).json()["pauseDepth"] == "disk", timeout=120)


def import_image(server, name):
    layout = Layout(server.folder / "layout")
    lower = tar(*map(member, ("data/", "data/gone", "data/emptied/", "data/emptied/old")))
    upper = tar(
        member("data/.wh.gone"),
        member("data/emptied/"),
        member("data/emptied/.wh..wh..opq"),
        member("data/setuid", b"x", mode=0o4755, uid=1234),
    )
    layout.add("latest", [busybox_layer(), bash_layer(), lower, upper])
    archive = server.folder / "image.tar"
    subprocess.run(["tar", "-cf", archive, "-C", layout.folder, "."], check=True)
    server.cli("template", "import", name, archive)


def restore(backup, source, target):
    target.data.mkdir(0o700)
    shutil.copy(source.data / "master.key", target.data)
    source.stop()
    shutil.rmtree(source.data)
    target.admin("restore", backup, timeout=900)
    target.start()


def test_templates_and_saved_states_start_in_another_folder(make_server, cleanup, tmp_path):
    source = make_server("--write-out-after", "0")
    import_image(source, "small")
    source.cli(
        "template", "build", "derived", "--from-template", "small", "--run", "touch /tmp/built"
    )
    sandbox = start_counting(source, "derived")
    files = sandbox.commands.run(LISTING).stdout
    assert "setuid 4755 1234" in files and "gone" not in files and "old" not in files
    source.cli("snapshot", sandbox.sandbox_id, "counted")
    assert count(sandbox) == 2
    write_out(source, sandbox)

    no_room = "backup", tmp_path / "full", "--disk-reserve-mb", "2000000000"
    assert source.admin(*no_room, check=False).returncode == 1
    backup = source.folder / "backup"
    assert "2 builds of templates and 2 saved states" in source.admin("backup", backup).stdout
    assert not any(path.stat().st_mode & 0o4077 for path in backup.rglob("*"))

    target = cleanup.enter_context(closing(Server("--pool", "0")))
    restore(backup, source, target)
    assert "default/counted:default" in target.cli("template", "ls").stdout
    with target.activated():
        assert count(Sandbox.connect(sandbox.sandbox_id)) == 3
        assert count(Sandbox.create("counted")) == 2
        fresh = Sandbox.create("derived")
    assert fresh.commands.run(LISTING).stdout == files
    assert fresh.files.exists("/tmp/built")

    archive = next((backup / "layers").iterdir())
    os.truncate(archive, 512)
    again = "restore", backup, "--master-key-file", target.data / "master.key"
    refused = target.cli(*again, "--data", tmp_path / "data", check=False)
    assert f"{archive} is damaged" in refused.stderr


def test_what_a_backup_leaves_out_is_said(make_server):
    server = make_server()
    server.cli("template", "build", "on-base", "--run", "touch /tmp/built")
    with server.activated():
        frozen = Sandbox.create()
    frozen.pause()
    done = server.admin("backup", server.folder / "backup", "--no-built-in")
    assert f"left out sandbox {frozen.sandbox_id}" in done.stderr
    assert not any((server.folder / "backup/builtIn").iterdir())


@pytest.mark.long
def test_a_host_with_another_build_of_base_gets_the_old_one(make_server, cleanup):
    source = make_server("--write-out-after", "0")
    source.cli("template", "build", "on-base", "--run", "touch /tmp/built")
    sandbox = start_counting(source, "base")
    write_out(source, sandbox)
    backup = source.folder / "backup"
    source.admin("backup", backup, timeout=900)

    manifest = json.loads((backup / "backup.json").read_text())
    (base,) = manifest["builtIn"].values()
    base["pin"] += "0"
    (backup / "backup.json").write_text(json.dumps(manifest))

    target = cleanup.enter_context(closing(Server("--pool", "0")))
    restore(backup, source, target)
    (link,) = target.data.glob("layers/v1/templates/*/base")
    assert link.readlink().is_relative_to(target.data)
    with target.activated():
        assert count(Sandbox.connect(sandbox.sandbox_id)) == 2
        assert Sandbox.create("on-base").files.exists("/tmp/built")
