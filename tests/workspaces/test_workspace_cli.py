"""`areia workspace`"""

import json
import os
import secrets
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from e2b import Sandbox, Volume


@pytest.fixture
def areia(server, tmp_path):
    """Runs `areia workspace VERB NAME ARGS…` in an empty folder, always with the same name."""
    name = f"cli-{secrets.token_hex(4)}"

    def run(verb, *args, **options):
        return server.cli("workspace", verb, name, *args, cwd=tmp_path, **options)

    run.name = name
    return run


def refusal(areia, *args, **options):
    done = areia(*args, check=False, **options)
    assert done.returncode == 1, done.stdout
    return done.stderr


def tree(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def test_a_folder_goes_in_and_comes_out(areia, tmp_path):
    source = tmp_path / "project"
    (source / "empty").mkdir(parents=True)
    (source / "a b").mkdir()
    (source / "a b/ação &?%#.bin").write_bytes(os.urandom(1_000_000))
    (source / "nothing").touch()
    (source / "run").touch(0o755)
    wanted = tree(source)
    (source / ".env").write_text("KEY=1")
    (source / "link").symlink_to("run")

    areia("create", "--size-mb", "32")
    sent = areia("put", "project/", "--json")
    assert json.loads(sent.stdout) == {"files": 3, "bytes": 1_000_000, "skipped": 2}
    assert "left out project/.env: it may hold credentials" in sent.stderr
    areia("get", "/project", "copy")
    areia("get", "project", "out/")
    assert tree(tmp_path / "copy") == tree(tmp_path / "out/project") == wanted
    assert os.access(tmp_path / "copy/run", os.X_OK)
    assert not os.access(tmp_path / "copy/nothing", os.X_OK)

    areia("put", "project/.env", "/named")
    assert areia("get", "/named", "-").stdout == "KEY=1"
    areia("rm", "/project")
    areia("put", "project/a b/.")
    names = [entry["name"] for entry in json.loads(areia("ls", "--json").stdout)]
    assert sorted(names) == ["ação &?%#.bin", "named"]
    assert areia("ls", "/named").stdout.splitlines()[1].split()[:2] == ["file", "5"]
    assert "does not exist" in refusal(areia, "get", "/project")
    assert "No such file" in refusal(areia, "put", "missing")


def test_checkpoints_growth_and_removal(areia, server):
    created = json.loads(areia("create", "--size-mb", "16", "--json").stdout)
    assert (created["sizeMB"], "token" in created) == (16, False)
    areia("put", "-", "/note", input="good")
    areia("checkpoint", "before")
    areia("put", "-", "/note", input="bad")
    assert "full" in refusal(areia, "put", "-", "/large", input="x" * 14_000_000)
    assert "32 MB" in areia("grow", "--size-mb", "32").stdout
    areia("put", "-", "/large", input="x" * 14_000_000)

    assert "before" in areia("ls", "--checkpoints").stdout
    areia("restore", "before")
    assert areia("get", "/note", "-").stdout == "good"
    areia("rm", "--checkpoint", "before")
    assert json.loads(areia("ls", "--checkpoints", "--json").stdout) == []

    assert "--all" in refusal(areia, "rm")
    assert areia.name in server.cli("workspace", "ls").stdout
    areia("rm", "--all")
    assert areia.name not in server.cli("workspace", "ls").stdout


def test_a_key_from_a_file_or_a_variable(areia, tmp_path):
    key = secrets.token_hex(32)
    (tmp_path / "key").write_text(key + "\n")
    (tmp_path / "blank").write_text("\n")
    assert "one line" in refusal(areia, "create", "--key-file", "blank")
    assert "one line" in refusal(areia, "create", env={"AREIA_WORKSPACE_KEY": ""})
    assert "your key" in areia("create", "--size-mb", "16", "--key-file", "key").stdout
    areia("put", "-", "/note", input="mine", env={"AREIA_WORKSPACE_KEY": key})
    assert "--key-file" in refusal(areia, "ls")
    assert "wrong" in refusal(areia, "get", "/note", env={"AREIA_WORKSPACE_KEY": key[::-1]})
    assert areia("get", "/note", "-", "--key-file", "key").stdout == "mine"


def test_what_a_sandbox_left_cannot_harm_this_machine(areia, tmp_path):
    volume = Volume.connect(
        json.loads(areia("create", "--size-mb=32", "--json").stdout)["volumeID"]
    )
    with Sandbox.create(volume_mounts={"/data": volume}) as sandbox:
        sandbox.commands.run(
            "cd /data; mkdir odd huge through; ln -s ../.. odd/up; mkfifo odd/pipe;"
            "echo new | tee odd/setuid odd/file odd/$'\\xff' through/file; chmod 6755 odd/setuid;"
            "truncate -s 100G huge/sparse; mkdir -p deep/$(printf 'd/%.0s' {1..130})",
            user="root",
        )
    outside, out = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    (outside / "file").write_text("old")
    (out / "odd").mkdir(parents=True)
    (out / "odd/file").symlink_to(outside / "file")
    (out / "through").symlink_to(outside)

    assert json.loads(areia("get", "/odd", "out", "--json").stdout)["skipped"] == 3
    assert tree(out / "odd") == {"setuid": b"new\n", "file": b"new\n"}
    assert (out / "odd/setuid").stat().st_mode & 0o7100 == 0o100
    assert "Not a directory" in refusal(areia, "get", "/through", "out")
    assert tree(outside) == {"file": b"old"}
    assert "--max-mb" in refusal(areia, "get", "/huge", "out")
    assert tree(out / "huge") == {}
    assert "128 deep" in refusal(areia, "get", "/deep", "out")


@pytest.mark.parametrize(
    ("name", "message"),
    [("../escaped", "no file can have"), ("..", "no file can have"), ("longer", "--max-mb")],
)
def test_a_listing_that_lies(areia, tmp_path, cleanup, name, message):
    replies = {
        "volumes": {"volumeID": "id", "token": "token"},
        "/path?": {"type": "directory"},
        "/dir?": [{"name": name, "type": "file", "size": 1}],
        "/file?": "x" * 2_000_000,
    }

    class Liar(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            (reply,) = (reply for part, reply in replies.items() if part in self.path)
            self.wfile.write(json.dumps(reply).encode())

    liar = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Liar))
    threading.Thread(target=liar.serve_forever, args=[0.01]).start()
    cleanup.callback(liar.shutdown)
    env = {"E2B_API_URL": f"http://127.0.0.1:{liar.server_port}"}
    assert message in refusal(areia, "get", "/", "out", "--max-mb", "1", env=env)
    assert tree(tmp_path) == {"out": None}
