import io
import json
import os
import stat
import tarfile

import pytest


@pytest.fixture
def cp(server, sandbox, tmp_path, monkeypatch):
    """Runs `areia cp` in a scratch folder. A leading ":" stands for the sandbox."""
    monkeypatch.chdir(tmp_path)

    def run(*args, **options):
        args = [sandbox.sandbox_id + arg if arg.startswith(":") else arg for arg in args]
        return server.cli("cp", *args, **options)

    return run


def snapshot(root):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_dir() or (path.read_bytes(), path.stat().st_mode & stat.S_IXUSR)

    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


def test_file_both_ways(cp, sandbox, tmp_path):
    name, data = "日本 +%'\".bin", os.urandom(3_000_000)
    (tmp_path / name).write_bytes(data)
    (tmp_path / name).chmod(0o755)
    cp(name, ":")
    cp(name, ":new/folder/")
    cp("-u", "root", name, ":/etc/renamed")
    assert sandbox.files.read(f"new/folder/{name}", format="bytes") == data
    assert sandbox.files.get_info("/etc/renamed").owner == "root"

    totals = json.loads(cp("--json", f":~/{name}", "back").stdout)
    assert totals == {"files": 1, "bytes": len(data), "skipped": 0}
    assert snapshot(tmp_path)["back"] == (data, stat.S_IXUSR)
    assert cp(f":{name}", "/dev/stdout", text=False).stdout == data


def test_folder_both_ways(cp, sandbox, tmp_path):
    source = tmp_path / "src"
    deep = source / ("long name " * 20) / "é"
    deep.mkdir(parents=True)
    (source / "empty").mkdir()
    (deep / "big").write_bytes(os.urandom(3_000_000))
    (source / os.fsdecode(b"-not\xff\nutf8")).touch(0o755)
    (deep / "link").symlink_to("../../empty")

    cp("src/", ":")
    assert sandbox.files.get_info("src/empty").owner == "user"
    cp(":src", "renamed")
    assert snapshot(tmp_path / "renamed") == snapshot(source)
    cp(":src", "renamed")
    assert snapshot(tmp_path / "renamed/src") == snapshot(source)
    cp("src/.", ":/tmp/contents")
    (tmp_path / "into").mkdir()
    cp(":/tmp/contents/.", "into")
    assert snapshot(tmp_path / "into") == snapshot(source)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["a", "b"], "exactly one"),
        (["missing", ":"], "missing: No such file"),
        ([":missing", "."], "missing"),
        (["unknown:a", "."], "unknown"),
        ([":/etc/hosts", "no/such/folder"], "No such file"),
        ([":/root/../etc/ssl/private", "."], "Permission denied"),
        ([".", ":/usr/denied"], "Permission denied"),
    ],
)
def test_failures_are_explained(cp, args, message):
    done = cp(*args, check=False)
    assert done.returncode == 1
    assert message in done.stderr


def test_size_limit(cp, sandbox, tmp_path):
    sandbox.commands.run("mkdir d; truncate -s 3M d/sparse")
    (tmp_path / "kept").write_text("mine")
    for args in (":d/sparse", "kept"), (":d", "folder"):
        assert "--max-size-mb" in cp("--max-size-mb=2", *args, check=False).stderr
    assert snapshot(tmp_path) == {"kept": (b"mine", 0), "folder": True}
    cp("--max-size-mb=3", ":d", "enough")


def entry(name, kind=tarfile.REGTYPE, target="", mode=0o644):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mode, info.uid = kind, str(target), mode, 1234
    return info


@pytest.fixture
def receive(cp, sandbox, tmp_path):
    """Copies to dest/ from a sandbox whose tar answers with these entries."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/victim").write_text("mine")
    (tmp_path / "dest").mkdir()
    before = snapshot(tmp_path / "outside")

    def run(*entries):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as writer:
            for info in entries:
                writer.addfile(info)
        sandbox.files.write("/tmp/answer", archive.getvalue())
        sandbox.files.write("/usr/local/bin/tar", "#!/bin/sh\nexec cat /tmp/answer")
        sandbox.commands.run("chmod +x /usr/local/bin/tar")
        done = cp(":.", "dest", check=False)
        assert snapshot(tmp_path / "outside") == before
        assert sorted(os.listdir(tmp_path)) == ["dest", "outside"]
        return done

    return run


def test_paths_that_lead_out_are_refused(receive, tmp_path):
    assert receive(entry("fine")).returncode == 0
    assert (tmp_path / "dest/fine").exists()
    for name in "../outside/victim", "a/../../outside/victim", str(tmp_path / "outside/victim"):
        assert receive(entry(name)).returncode == 1


def test_links_that_lead_out_are_skipped(receive, tmp_path):
    done = receive(
        entry("absolute", tarfile.SYMTYPE, tmp_path / "outside"),
        entry("up", tarfile.SYMTYPE, "../outside"),
        entry("up/victim"),
        entry("a/top", tarfile.SYMTYPE, ".."),
        entry("a/chained", tarfile.SYMTYPE, "top/../outside"),
        entry("hard", tarfile.LNKTYPE, "../outside/victim"),
    )
    assert done.stderr.count("skipped") == 4
    expected = {"up": True, "up/victim": (b"", 0), "a": True, "a/top": ".."}
    assert snapshot(tmp_path / "dest") == expected


def test_existing_links_are_not_written_through(receive, tmp_path):
    (tmp_path / "dest/folder").symlink_to("../outside")
    (tmp_path / "dest/soft").symlink_to("../outside/victim")
    (tmp_path / "dest/hard").hardlink_to(tmp_path / "outside/victim")
    assert receive(entry("soft"), entry("hard")).returncode == 0
    assert receive(entry("folder/victim")).returncode == 1


def test_special_files_bits_and_names_are_defused(receive, tmp_path):
    done = receive(
        entry("setuid", mode=0o6777),
        entry("device", tarfile.CHRTYPE),
        entry("\x1b[2Jfifo", tarfile.FIFOTYPE),
    )
    assert os.listdir(tmp_path / "dest") == ["setuid"]
    info = (tmp_path / "dest/setuid").stat()
    assert (info.st_mode & 0o7000, info.st_uid) == (0, os.getuid())
    assert "skipped ?[2Jfifo" in done.stderr
