"""exec, shell, ls, logs and kill."""

import json
import os
import signal
import subprocess
from contextlib import closing

import e2b
from terminal import Terminal

from harness import AREIA, wait_until


def test_exec_passes_arguments_as_they_are(server, sandbox):
    done = server.cli("exec", sandbox.sandbox_id, "printf", "%s|", "a b", "$HOME", "--help", "")
    assert done.stdout == "a b|$HOME|--help||"


def test_exec_options_and_status(server, sandbox):
    line = "echo $USER $PWD $V; echo err >&2; exit 7"
    flags = ["-u", "root", "-w", "/tmp", "-e", "V=a=b"]
    done = server.cli("exec", *flags, sandbox.sandbox_id, line, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, "root /tmp a=b\n", "err\n")

    for args, status in [(["kill -TERM $$"], 143), (["--timeout=1", "sleep 200"], 124)]:
        assert server.cli("exec", sandbox.sandbox_id, *args, check=False).returncode == status
    done = server.cli("exec", "--json", "-u", "nobody-here", sandbox.sandbox_id, "id", check=False)
    assert done.returncode == json.loads(done.stdout)["code"] == 125


def test_exec_is_a_binary_pipe(server, sandbox):
    data = os.urandom(5_000_000)
    assert server.cli("exec", sandbox.sandbox_id, "cat", input=data, text=False).stdout == data
    assert server.cli("exec", sandbox.sandbox_id, "true", input=data, text=False).stdout == b""
    assert server.cli("exec", "-n", sandbox.sandbox_id, "cat", input="unread").stdout == ""


def start_sleeper(sandbox):
    command = [AREIA, "exec", "-n", sandbox.sandbox_id, "echo up; sleep 200"]
    client = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert client.stdout.readline() == "up\n"
    return client


def test_interrupting_exec_kills_its_command(sandbox):
    with start_sleeper(sandbox) as client:
        assert sandbox.commands.list()
        client.send_signal(signal.SIGINT)
        assert client.wait(60) == 130
    wait_until(lambda: not sandbox.commands.list())


def test_exec_says_why_the_sandbox_went_away(sandbox):
    with start_sleeper(sandbox) as client:
        sandbox.set_timeout(1)
        assert client.wait(60) == 125
        assert "timeout" in client.stderr.read()


def test_shell_is_a_terminal(sandbox):
    with closing(Terminal(AREIA, "shell", sandbox.sandbox_id)) as terminal:
        terminal.expect("$ ")
        assert not terminal.echoes
        terminal.type("stty size; while [ \"$(stty size)\" != '40 90' ]; do sleep .1; done; ")
        terminal.type("bash -c 'echo re$((1+1)); exec sleep 200'\n")
        terminal.expect("30 100")
        terminal.resize(40, 90)
        terminal.expect("re2")
        terminal.type("\x03")
        terminal.expect("^C")
        terminal.type("exit 5\n")
        assert terminal.process.wait(60) == 5
        assert terminal.echoes


def test_shell_without_an_id_has_a_sandbox_of_its_own(server):
    sandbox_id = server.cli("shell", input="echo $E2B_SANDBOX_ID").stdout.strip()
    assert server.request("GET", f"/areia/v1/sandboxes/{sandbox_id}").json()["endCause"] == "killed"


def test_ls_and_kill(make_server):
    server = make_server()
    ids = [e2b.Sandbox.create(metadata={"a": "b\x1b[2J\n\x9b"}).sandbox_id for _ in range(3)]
    assert sorted(server.cli("ls", "-q").stdout.split()) == sorted(ids)
    assert server.cli("ls").stdout.count("a=b?[2J??\n") == 3

    done = server.cli("kill", "unknown", ids[0], check=False)
    assert (done.returncode, done.stdout) == (1, f"{ids[0]}\n")
    assert "unknown" in done.stderr
    assert server.cli("kill", check=False).returncode == 1
    assert sorted(json.loads(server.cli("kill", "--all", "--json").stdout)) == sorted(ids[1:])
    assert json.loads(server.cli("ls", "--json").stdout) == []
    assert server.cli("ls", "--all").stdout.count("ended: killed") == 3


def test_logs_follow_to_the_end(server, sandbox):
    with subprocess.Popen(
        [AREIA, "logs", "-f", sandbox.sandbox_id], stdout=subprocess.PIPE
    ) as logs:
        assert b"started" in logs.stdout.readline()
        sandbox.commands.run("true")
        sandbox.kill()
        rest = logs.communicate(timeout=60)[0].decode().splitlines()
    assert "killed" in rest[-1]
    entries = server.cli("logs", "--json", sandbox.sandbox_id).stdout.splitlines()
    assert len(entries) == len(rest) + 1
    assert json.loads(entries[-1])["message"] in rest[-1]
