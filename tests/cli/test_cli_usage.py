"""Help, mistakes and completions. None of this needs a server."""

import os
import re
import shutil
import subprocess
from contextlib import closing

import pytest
from terminal import Terminal

from harness import AREIA, free_port


def areia(*args, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("E2B_")}
    return subprocess.run([AREIA, *args], capture_output=True, text=True, env=env | variables)


def test_version():
    assert re.fullmatch(r"areia \d+\.\d+\.\d+\n", areia("--version").stdout)


def test_every_listed_command_has_help():
    names = re.findall(r"^  (\w+(?: \w+)?)  ", areia("--help").stdout, re.MULTILINE)
    assert {"run", "serve", "secret import", "vault rotate"} <= set(names)
    for name in names:
        done = areia(*name.split(), "--help")
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.startswith(f"Usage: areia {name}")
        assert done.stdout == areia("help", *name.split()).stdout
        assert max(map(len, done.stdout.splitlines())) <= 100


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Usage: areia COMMAND"),
        (["rnu"], "did you mean 'run'?"),
        (["secret", "improt"], "did you mean 'secret import'?"),
        (["secrets", "ls"], "did you mean 'secret ls'?"),
        (["credits", "balance"], "Run 'areia credits --help'"),
        (["secret"], "secret rm"),
        (["run", "--netwrok", "none"], "did you mean --network?"),
        (["run", "--timeout", "soon"], "whole number"),
        (["cp", "one"], "an argument is missing"),
        (["ls", "extra"], "too many arguments"),
    ],
)
def test_usage_mistakes(args, message):
    done = areia(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_no_server_is_assumed(make_network):
    url = f"http://127.0.0.1:{free_port()}"
    with make_network().entered():
        assert "E2B_API_URL is not set" in areia("ls", E2B_API_KEY="e2b_00").stderr
        assert "E2B_API_KEY is not set" in areia("ls", E2B_API_URL=url).stderr
        assert "must start with http" in areia("ls", E2B_API_URL="localhost").stderr
        assert "is the server running?" in areia("ls", E2B_API_URL=url, E2B_API_KEY="k").stderr
        assert "line break" in areia("ls", E2B_API_URL=url, E2B_API_KEY="k\r").stderr
        by_domain = areia("ls", E2B_DOMAIN="localhost:1", E2B_API_KEY="k")
        assert "https://api.localhost:1" in by_domain.stderr


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        (["bash", "--norc"], "source <(areia completions bash)"),
        (["zsh", "-f"], "autoload compinit; compinit -uD; source <(areia completions zsh)"),
        (["fish", "--no-config", "--private"], "areia completions fish | source"),
    ],
    ids=["bash", "zsh", "fish"],
)
def test_completions(shell, setup, tmp_path):
    if not shutil.which(shell[0]):
        pytest.skip(f"{shell[0]} is not installed")
    env = {"PATH": f"{AREIA.parent}:/usr/bin:/bin", "HOME": tmp_path, "TERM": "xterm"}
    with closing(Terminal(*shell, env=env, cwd=tmp_path)) as terminal:
        terminal.type(f"{setup}; printf 'read%s\\n' y\n")
        terminal.expect("ready")
        # Both would be usage mistakes if a word were left incomplete.
        terminal.type("areia secr\timp\t--unb\t--help\n")
        terminal.expect("Usage: areia secret import")
        terminal.type("areia ru\t--netw\tnone --help\n")
        terminal.expect("Run a program in a fresh sandbox")
        assert "unknown" not in terminal.seen
