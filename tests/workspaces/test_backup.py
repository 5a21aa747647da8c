"""`areia backup` and `areia restore`"""

import json
import resource
import secrets
import shutil
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
from e2b import Sandbox, Volume

from harness import Server, host, wait_until

pytestmark = pytest.mark.sqlite

WRITER = """import itertools, os, time
for n in itertools.count():
    with open("/data/next", "w") as file:
        file.write(f"{n}\\n" * 1000)
    os.rename("/data/next", "/data/count")
    time.sleep(0.002)
"""


def create(server, name, **options):
    done = server.cli("workspace", "create", name, "--size-mb", "16", "--json", **options)
    return json.loads(done.stdout)["volumeID"]


def read(server, workspace, path, **options):
    return server.cli("workspace", "get", workspace, path, "-", **options).stdout


@pytest.fixture(scope="module")
def saved():
    """A backup that was taken while a sandbox wrote, and the server, which still runs."""
    with closing(Server("--pool", "0")) as server:
        server.start()
        canary, control = secrets.token_hex(12), secrets.token_hex(12)
        own_key = {"AREIA_WORKSPACE_KEY": secrets.token_hex(32)}
        server.cli("secret", "set", "token", input=canary)
        busy = create(server, "busy")
        create(server, "private", env=own_key)
        server.cli("workspace", "put", "private", "-", canary, input=canary, env=own_key)
        server.cli("workspace", "checkpoint", "busy", "empty")
        (server.data / "workspaces" / f"{create(server, 'gone')}.img").unlink()

        with server.activated():
            mounts = {"/data": Volume.connect(busy)}
            sandbox = Sandbox.create(volume_mounts=mounts, metadata={"control": control})
        sandbox.files.write("writer.py", WRITER)
        sandbox.commands.run("python3 writer.py", background=True)
        wait_until(lambda: sandbox.files.exists("/data/count"))

        def count():
            return int(sandbox.commands.run("head -1 /data/count").stdout)

        folder, least = server.folder / "backup", count()
        done = server.admin("backup", folder)
        most = count()
        wait_until(lambda: count() > most, "the writer to go on")
        sandbox.kill()
        yield SimpleNamespace(
            server=server,
            folder=folder,
            warnings=done.stderr,
            master=("--master-key-file", server.data / "master.key"),
            canary=canary,
            control=control,
            own_key=own_key,
            sandbox_id=sandbox.sandbox_id,
            counts=range(least, most + 1),
        )


def test_a_restored_server_has_everything(saved):
    with closing(Server("--pool", "0")) as server:
        server.data.mkdir(0o700)
        shutil.copy(saved.server.data / "master.key", server.data)
        server.admin("restore", saved.folder)
        for image in (server.data / "workspaces").iterdir():
            subprocess.run(["e2fsck", "-fn", image], check=True, capture_output=True)
        server.start()

        assert server.api_key == saved.server.api_key
        shown = server.cli("shell", "--template=base", "--secret=V=token", input="echo $V")
        assert shown.stdout.strip() == saved.canary
        assert read(server, "private", saved.canary, env=saved.own_key) == saved.canary
        lines = read(server, "busy", "count").split()
        assert lines == lines[:1] * 1000
        assert int(lines[0]) in saved.counts
        server.cli("workspace", "restore", "busy", "empty")
        assert server.cli("workspace", "ls", "busy", "--json").stdout == "[]\n"

        assert "left out" in saved.warnings
        listed = json.loads(server.cli("workspace", "ls", "--json").stdout)
        assert [workspace["name"] for workspace in listed] == ["busy", "private"]
        receipt = json.loads(server.cli("receipt", saved.sandbox_id, "--json").stdout)
        assert (receipt["endCause"], receipt["files"]) == ("host_restart", None)

        server.stop()
        assert " 3 workspaces" in server.admin("backup", server.folder / "stopped").stdout


def test_half_a_restore_is_not_taken_for_a_server(saved, tmp_path):
    def die_at_the_first_image():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    restore = "restore", saved.folder, *saved.master, "--data", tmp_path
    assert saved.server.cli(*restore, preexec_fn=die_at_the_first_image, check=False).returncode
    assert "did not finish" in (tmp_path / "seed").read_text()
    assert "not empty" in saved.server.cli(*restore, check=False).stderr
    (tmp_path / "address").write_text("127.0.0.1:1")
    assert "seed is damaged" in saved.server.cli("env", "--data", tmp_path, check=False).stderr


def test_a_backup_holds_no_key_and_no_plain_text(saved):
    files = [path for path in saved.folder.rglob("*") if path.is_file()]
    stored = b"".join(part for path in files for part in host.stored_bytes(path))
    keys = [(saved.server.data / name).read_text().split()[-1] for name in ("seed", "master.key")]
    assert saved.control.encode() in stored
    for text in saved.canary, saved.server.api_key, *saved.own_key.values(), *keys:
        assert text.encode() not in stored
    assert not any(path.stat().st_mode & 0o077 for path in [saved.folder, *files])
    assert not any((saved.server.data / "store/snapshot").iterdir())


def test_refusals_write_nothing(saved, tmp_path):
    data, copy, wrong = tmp_path / "data", tmp_path / "copy", tmp_path / "wrong.key"
    subprocess.run(["cp", "-a", "--sparse=always", saved.folder, copy], check=True)

    def refusal(*args, into=data):
        before = sorted(data.glob("*"))
        done = saved.server.cli(*args, "--data", into, check=False)
        assert (done.returncode, sorted(data.glob("*"))) == (1, before)
        return done.stderr

    restore = "restore", copy, *saved.master
    assert "already running" in refusal(*restore, into=saved.server.data)
    assert "not empty" in refusal(*restore, into=tmp_path)
    assert "not empty" in refusal("backup", copy, into=saved.server.data)
    assert "needs the master key" in refusal("restore", copy)
    assert "no server has run" in refusal("backup", tmp_path / "new")
    wrong.touch(0o600)
    wrong.write_text(saved.server.cli("vault", "keygen").stdout)
    assert "not the master key" in refusal("restore", copy, "--master-key-file", wrong)

    for path in copy / "areia.db", next((copy / "workspaces").iterdir()):
        with path.open("r+b") as file:
            file.seek(-9, 2)
            file.write(b"damage")
        assert f"{path} is damaged" in refusal(*restore)
    (copy / "backup.json").write_text('{"version": 99}')
    assert "newer release" in refusal(*restore)
    (copy / "backup.json").unlink()
    assert "not a finished backup" in refusal(*restore)


def test_an_empty_workspace_takes_little_of_a_backup(make_server):
    server = make_server()
    server.cli("workspace", "create", "large", "--size-mb", "1024")
    server.cli("workspace", "put", "large", "-", "note", input="short")
    server.stop()
    server.admin("backup", server.folder / "backup")
    (image,) = (server.folder / "backup/workspaces").iterdir()
    assert image.stat().st_blocks * 512 < 256 << 20
