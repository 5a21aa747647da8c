"""`areia run` with inputs, outputs and workspaces."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

LIST_WORKSPACE = "cd /workspace; find . -type f | sort"


def test_only_named_inputs_go_in_and_outputs_come_back(run, write):
    source = "import os, src.lib\nprint(sorted(n for n in os.listdir() if n[0] != '.'))\n"
    source += "open('/out/result', 'w').write(src.lib.word + open('data.csv').read())"
    write({"job.py": source, "data.csv": "1,2", "src/lib.py": "word = 'é'", "other": ""})
    done = run("job.py", "--in", "data.csv", "--in", "src/", "--out", "deep/results/")
    assert done.stdout == "['data.csv', 'job.py', 'src']\n"
    assert Path("deep/results/result").read_text() == "é1,2"
    assert "saved 1 file in workspace default" in done.stderr


@pytest.mark.parametrize(
    ("flags", "changed"),
    [
        (["-i", "data", "-i", "src"], []),
        (["-i", "data", "-u", "src"], ["src/a", "src/new"]),
        (["-i", "data", "-i", "src", "--writable"], ["data", "src/a", "src/new"]),
    ],
)
def test_inputs_are_read_only_even_for_root(sh, write, flags, changed):
    write({"data": "old", "src/a": "old"})
    attempt = """for path in data src/a src/new; do
        sudo umount ${path%/*}; sudo mount -o remount,bind,rw ${path%/*}
        sudo tee $path <<<new >/dev/null && echo $path
    done; true"""
    assert sh(attempt, *flags).stdout.split() == changed
    assert Path("data").read_text() == "old"


def test_large_and_binary_data_survive_both_ways(sh):
    data = os.urandom(9 << 20)
    Path("in put").write_bytes(data)
    script = r"cp 'in put' '/out/a b%é'; mkdir -p /out/x/empty; : >/out/x/nil; printf '\377\0'"
    assert sh(script, "-i", "in put", "-o", "out", text=False).stdout == b"\xff\0"
    assert Path("out/a b%é").read_bytes() == data
    assert Path("out/x/empty").is_dir() and Path("out/x/nil").read_bytes() == b""
    sh("cmp 'in put' '/workspace/a b%é' && test -d /workspace/x/empty", "-i", "in put")


def test_a_large_program_runs(run):
    Path("big").write_text("#!/bin/sh\necho ran; exit\n" + "#" * (20 << 20))
    assert run("big").stdout == "ran\n"


@pytest.mark.parametrize(
    ("ending", "flags", "status"),
    [("exit 3", [], 3), ("kill -9 $$", [], 137), ("sleep 200", ["--timeout", "4"], 124)],
)
def test_outputs_are_kept_however_the_job_ends(sh, ending, flags, status):
    sh(f"echo partial >/out/log; {ending}", "-o", "out", *flags, status=status)
    assert Path("out/log").read_text() == "partial\n"
    assert sh("cat /workspace/log").stdout == "partial\n"


def test_background_writers_are_stopped_first(sh):
    writer = "import itertools as i\nfor n in i.count(): open('/out/a', 'a').write('x' * 10)"
    script = f'sudo setsid python3 -c "{writer}" &>/dev/null &\n'
    script += "until [ -s /out/a ]; do sleep 0.01; done; sudo ln /out/a /out/b"
    sh(script, "-o", "out")
    assert Path("out/a").stat().st_size == Path("out/b").stat().st_size


def test_the_next_job_finds_the_outputs_and_cannot_change_them(sh, make_team):
    sh("echo 1 >/out/count; echo gone >/tmp/scratch")
    sh("test ! -e /tmp/scratch && echo $(($(cat $AREIA_WORKSPACE/count) + 1)) >$AREIA_OUT/count")
    done = sh("sudo rm /workspace/count; cat /workspace/count")
    assert done.stdout == "2\n" and "Read-only" in done.stderr
    assert sh(LIST_WORKSPACE, env={"E2B_API_KEY": make_team()}).stdout == ""


def test_no_workspace(server, key, sh):
    done = sh("test ! -e /workspace && echo >/out/a", "--no-workspace")
    assert "discarded 1 output file" in done.stderr
    assert server.request("GET", "/volumes", headers={"X-API-Key": key}).json() == []


def test_a_named_workspace_with_a_customer_key(server, key, sh):
    secret = "ab" * 32
    headers = {"X-API-Key": key, "X-Areia-Workspace-Key": secret}
    server.request("POST", "/volumes", headers=headers, json={"name": "own"}).raise_for_status()
    env = {"AREIA_WORKSPACE_KEY": secret}
    sh("echo >/out/a", "-w", "own", env=env)
    assert sh(LIST_WORKSPACE, "-w", "own", env=env).stdout == "./a\n"
    assert sh(LIST_WORKSPACE).stdout == ""
    assert "key" in sh("true", "-w", "own", status=125).stderr
    assert "typo" in sh("true", "-w", "typo", status=125).stderr


def test_first_jobs_share_one_default_workspace(sh):
    with ThreadPoolExecutor() as pool:
        list(pool.map(sh, [f"echo >/out/{name}" for name in "abc"]))
    assert sh(LIST_WORKSPACE).stdout == "./a\n./b\n./c\n"


def test_a_full_workspace_keeps_the_old_file_and_the_client_gets_the_new(server, key, sh):
    body = {"name": "small", "sizeMB": 16}
    server.request("POST", "/volumes", headers={"X-API-Key": key}, json=body).raise_for_status()
    sh("echo old >/out/big", "-w", "small")
    done = sh("head -c 20M /dev/zero >/out/big", "-w", "small", "-o", "out", status=125)
    assert "the workspace is full" in done.stderr
    assert Path("out/big").stat().st_size == 20 << 20
    assert sh("cat /workspace/big", "-w", "small").stdout == "old\n"


def test_credentials_stay_out_of_folders_unless_named(sh, write):
    secrets = [".env", "sub/.env.local", ".ssh/config", "id_ed25519", "deploy"]
    write({f"app/{name}": "-" for name in [*secrets, ".env.example", "id_rsa.pub", "main.py"]})
    write({"app/deploy": "-----BEGIN OPENSSH " + "PRIVATE KEY-----\n"})
    listing = "find app -type f | LC_ALL=C sort"

    done = sh(listing, "-i", "app")
    assert done.stdout.split() == ["app/.env.example", "app/id_rsa.pub", "app/main.py"]
    for name in secrets:
        assert f"left out app/{name.removesuffix('/config')}:" in done.stderr

    done = sh(listing, "-i", "app", "-i", "app/.env")
    assert "app/.env" in done.stdout.split() and "left out app/.env:" not in done.stderr


def test_a_folders_contents_and_its_links(sh, write):
    write({"app/a": "inside", "outside": "private"})
    Path("app/link").symlink_to(Path("outside").absolute())
    assert sh("cat a link; test -L link && ! touch a", "-i", "app/.").stdout == "inside"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-i", "missing"], "missing: No such file"),
        (["-i", "a/x", "-i", "b/x"], "the same name"),
        (["-i", "/dev/null"], "neither a file nor a folder"),
        (["-o", "a/x"], "--out"),
        (["-w", "a", "--no-workspace"], "not both"),
    ],
)
def test_bad_options_run_nothing(sh, write, flags, message):
    write({"a/x": "", "b/x": ""})
    done = sh("echo ran", *flags, status=125)
    assert message in done.stderr and done.stdout == ""
