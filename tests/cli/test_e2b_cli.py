"""E2B's own command line, unmodified, in a network that has only our server."""

import json
import os
import re
import shutil
import subprocess
from contextlib import closing

import pytest
from terminal import Terminal

from harness import Network, Server, wait_until


class E2B:
    def __init__(self, server, home):
        program = shutil.which("e2b")
        assert program, "scripts/test puts @e2b/cli on the PATH"
        self.network, self.command = server.network, [program, "sandbox"]
        self.env = server.env | {"PATH": os.environ["PATH"], "HOME": home}
        self.env |= {"NO_UPDATE_NOTIFIER": "1", "DO_NOT_TRACK": "1", "NO_COLOR": "1"}

    def __call__(self, *args, status=0, given=""):
        with self.network.entered():
            done = subprocess.run(
                [*self.command, *args],
                env=self.env,
                input=given,
                capture_output=True,
                text=True,
                timeout=120,
            )
        assert done.returncode == status, done.stderr
        return done.stdout

    def json(self, *args):
        return json.loads(self(*args, "--format", "json"))

    def create(self):
        return re.search(r"\bi[a-z0-9]{20}\b", self("create", "--detach", "base"))[0]

    def terminal(self, *args):
        with self.network.entered():
            return closing(Terminal(*self.command, *args, env=self.env))


@pytest.fixture(scope="module")
def e2b(tmp_path_factory):
    with closing(Network()) as network, closing(Server(network=network)) as server:
        server.start()
        yield E2B(server, tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def sandbox_id(e2b):
    return e2b.create()


def test_list_and_info(e2b, sandbox_id):
    assert sandbox_id in e2b("list", "--template", "base")
    assert e2b.json("list", "--metadata", "no=such") == []
    assert e2b.json("info", sandbox_id)["state"] == "running"


def test_exec(e2b, sandbox_id):
    flags = ["-u", "root", "-c", "/tmp", "-e", "V=v"]
    line = "echo $USER $PWD $V; cat; exit 3"
    assert e2b("exec", *flags, sandbox_id, line, given="piped", status=3) == "root /tmp v\npiped"


def test_logs_and_metrics(e2b, sandbox_id):
    assert "sandbox started" in e2b("logs", sandbox_id)
    wait_until(lambda: "memTotal" in e2b("metrics", sandbox_id, "--format", "json"), timeout=120)


def test_terminals(e2b, sandbox_id):
    for args in ("connect", sandbox_id), ("create", "base"):
        with e2b.terminal(*args) as terminal:
            terminal.expect("$ ")
            terminal.type("echo $((6 * 7))x; exit\n")
            terminal.expect("42x")
            assert terminal.process.wait(60) == 0


def test_pause_resume_and_snapshots(e2b, sandbox_id):
    e2b("pause", sandbox_id)
    assert sandbox_id in e2b("list", "--state", "paused") and sandbox_id not in e2b("list")
    e2b("resume", sandbox_id)

    e2b("snapshot", "create", sandbox_id, "--name", "kept")
    assert "default/kept:default" in e2b("snapshot", "list", sandbox_id)
    e2b("snapshot", "delete", "default/kept:default")
    assert "kept" not in e2b("snapshot", "list")


def test_kill(e2b, sandbox_id):
    e2b.create()
    e2b("kill", sandbox_id)
    assert sandbox_id not in e2b("list")
    e2b("kill", "--all")
    assert e2b.json("list") == []
