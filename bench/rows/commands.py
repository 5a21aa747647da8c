"""Commands, against container runtimes and against no sandbox API at all."""

import functools
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import starts
from bench.client import Sandbox
from bench.context import SHELL_TEMPLATE, Bench, expect, milliseconds
from bench.report import AddedAtMost, Comparison, TimesLess

COMMAND = "echo hello"
OUTPUT = b"hello\n"
ARGV = ["/bin/bash", "-l", "-c", COMMAND]
USER_ID = 1000
HOME = "/home/user"
FACTORS = {("runc", "from rest"): 2, ("runc", "drained"): 2, ("bwrap", "from rest"): 1}

DIRECT = f"""
import subprocess, sys, time
for _ in range(int(sys.argv[1])):
    started = time.perf_counter()
    assert subprocess.check_output({ARGV}) == {OUTPUT!r}
    print((time.perf_counter() - started) * 1000)
"""


def _echo(sandbox: Sandbox) -> None:
    expect(sandbox.run(COMMAND), OUTPUT)


def _peer_echo(command: list[str]) -> None:
    expect(subprocess.check_output(command, stdin=subprocess.DEVNULL), OUTPUT)


def _write_bundle(bundle: Path, root: Path) -> None:
    bundle.mkdir(exist_ok=True)
    subprocess.run(["runc", "spec", "--bundle", bundle], check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["root"]["path"] = str(root)
    config["process"] |= {"terminal": False, "args": ARGV, "cwd": HOME, "rlimits": []}
    config["process"]["user"] = {"uid": USER_ID, "gid": USER_ID}
    (bundle / "config.json").write_text(json.dumps(config))


def _peers(bench: Bench) -> dict[str, list[str]]:
    root, bundle = bench.root(SHELL_TEMPLATE), bench.folder / "bundle"
    _write_bundle(bundle, root)
    run = ["run", "--bundle", str(bundle), bench.folder.name]
    bubblewrap = ["bwrap", "--unshare-all", "--bind", str(root), "/", "--proc", "/proc"]
    bubblewrap += ["--dev", "/dev", "--uid", str(USER_ID), "--setenv", "HOME", HOME, *ARGV]
    gvisor = ["runsc", f"--root={bundle}/runsc", "--network=none", "--ignore-cgroups", *run]
    runc = ["runc", f"--root={bundle}/runc", *run]
    return {"`runc run`": runc, "bubblewrap": bubblewrap, "gVisor": gvisor}


def first_command(bench: Bench) -> Iterator[Comparison]:
    ours = {
        state: sample(bench, SHELL_TEMPLATE, _echo, bench.count(100))
        for state, sample in (("from rest", starts.from_rest), ("drained", starts.drained))
    }
    for peer, command in _peers(bench).items():
        echo = functools.partial(_peer_echo, command)
        echo()
        theirs = [milliseconds(echo) for _ in range(bench.count(30))]
        for state, samples in ours.items():
            target = TimesLess(FACTORS.get((command[0], state)))
            yield Comparison(f"Create and first command, {state}", samples, peer, theirs, target)


def later_command(bench: Bench) -> Iterator[Comparison]:
    count = bench.count(300, 20)
    with bench.client().create(SHELL_TEMPLATE) as sandbox:
        sandbox.upload("direct.py", DIRECT.encode())
        theirs = [float(line) for line in sandbox.run(f"python3 direct.py {count}").split()]
        ours = [milliseconds(lambda: _echo(sandbox)) for _ in range(count)]
    yield Comparison("A later command", ours, "run from inside", theirs, AddedAtMost(2))


ROWS = {"first-command": first_command, "later-command": later_command}
