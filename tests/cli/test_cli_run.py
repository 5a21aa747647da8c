import json
import signal
import subprocess
import zipfile

import pytest

from harness import AREIA, SAMPLES


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def state_of(server, start_event):
    path = f"/areia/v1/sandboxes/{json.loads(start_event)['sandboxID']}"
    return server.request("GET", path).json()


def test_code_prints_and_leaves_no_sandbox(server):
    code = "import sys; print('olá'); print('oops', file=sys.stderr); 6 * 7"
    done = server.cli("run", "-c", code)
    assert (done.stdout, done.stderr) == ("olá\n42\n", "oops\n")

    start, *rest = server.cli("run", "--json", "-", input="print(1, end='')").stdout.splitlines()
    assert list(map(json.loads, rest)) == [
        {"type": "stdout", "text": "1"},
        {"type": "exit", "code": 0},
    ]
    assert state_of(server, start)["endCause"] == "killed"
    assert state_of(server, start)["metadata"]["areia.network"] == "packages"


@pytest.mark.parametrize(
    ("code", "status", "stderr"),
    [
        ("import sys; sys.exit(3)", 3, ""),
        ("raise SystemExit", 0, ""),
        ("exit(-1)", 255, ""),
        ("import sys; sys.exit('why')", 1, "why\n"),
    ],
)
def test_python_exit_status(server, code, status, stderr):
    done = server.cli("run", "-c", code, check=False)
    assert (done.returncode, done.stderr) == (status, stderr)


def test_python_file_runs_as_a_script(server, tmp_path):
    source = "# coding: latin-1\nimport sys\nprint(__name__, sys.argv, 'é')\n1 / 0\n"
    (tmp_path / "my job.py").write_text(source, encoding="latin-1")
    done = server.cli("run", "my job.py", "--", "-x", "a'\"\\\n", check=False)
    assert done.stdout == "__main__ " + repr(["./my job.py", "-x", "a'\"\\\n"]) + " é\n"
    assert done.returncode == 1
    assert "my job.py" in done.stderr and "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.sh", 'echo "$(cat) $1 $V"; exit 4'),
        ("a", '#!/bin/sh\necho "$(cat) $1 $V"; exit 4'),
        (
            "a.mjs",
            "import fs from 'fs'; process.exitCode = 4;"
            "console.log(fs.readFileSync(0, 'utf8'), process.argv[2], process.env.V)",
        ),
    ],
)
def test_other_programs_get_input_arguments_and_variables(server, tmp_path, name, source):
    (tmp_path / name).write_text(source)
    done = server.cli("run", name, "arg", "-e", "V", input="in", env={"V": "v"}, check=False)
    assert (done.returncode, done.stdout) == (4, "in arg v\n")


def test_typescript(server):
    assert server.cli("run", "-l", "ts", "-c", "const n: number = 2; n * 2").stdout == "4\n"


def test_chart_is_saved_beside_existing_files(server, tmp_path):
    (tmp_path / "figure-1.png").write_text("mine")
    code = "import pandas as pd; d = pd.read_csv('vendas.csv'); d.plot(); d.to_json('out.json')"
    done = server.cli("run", "-c", code, "-u", SAMPLES / "vendas.csv", "-d", "out.json")
    assert "figure-2.png" in done.stderr
    assert (tmp_path / "figure-1.png").read_text() == "mine"
    assert (tmp_path / "figure-2.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "out.json").read_text())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_output_streams_and_a_signal_ends_the_sandbox(server, number):
    code = "import time; print('early'); time.sleep(200)"
    with subprocess.Popen([AREIA, "run", "--json", "-c", code], stdout=subprocess.PIPE) as run:
        start = run.stdout.readline()
        assert b"early" in run.stdout.readline()
        run.send_signal(number)
        assert run.wait(60) == 128 + number
    assert state_of(server, start)["endCause"] == "killed"


def test_timeout(server):
    done = server.cli("run", "--timeout", "1", "-c", "import time; time.sleep(200)", check=False)
    assert done.returncode == 124
    assert "--timeout" in done.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "give a FILE"),
        (["missing.py"], "missing.py: No such file"),
        ([SAMPLES / "vendas.csv"], "cannot tell the language"),
        (["-c", "1", "-l", "cobol"], "unknown language 'cobol'"),
        (["-c", "1", "--template", "nope"], "nope"),
        (["-c", "1", "--network", "some"], "packages"),
        (["-c", "1", "--secret", "NOPE"], "secret 'nope' was not found"),
        (["-c", "1", "-e", "NOT_SET_HERE"], "not set here"),
        (["-c", "pass", "--download", "nothing"], "--download"),
        (["-c", "print(1)", "--network", "none", "--apt", "; true"], "installation failed"),
    ],
)
def test_own_failures(server, args, message):
    done = server.cli("run", *args, check=False)
    assert (done.returncode, done.stdout) == (125, "")
    assert message in done.stderr


def test_wrong_key(server):
    done = server.cli("run", "-c", "1", env={"E2B_API_KEY": "e2b_00"}, check=False)
    assert "refused E2B_API_KEY" in done.stderr


def test_default_network_yields_to_the_teams_ceiling(server):
    env = {"E2B_API_KEY": server.add_team("offline", "--network", "none")}
    assert server.cli("run", "-c", "1", env=env).stdout == "1\n"
    assert server.cli("run", "-c", "1", "--network", "open", env=env, check=False).returncode == 125


def test_packages_are_installed_first(server, tmp_path):
    wheel = "greet-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greet.py", "word = 'from pip'")
        archive.writestr(
            "greet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1"
        )
        archive.writestr("greet-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("greet-1.dist-info/RECORD", "")
    (tmp_path / "hello").mkdir()
    (tmp_path / "hello/package.json").write_text('{"name": "hello", "version": "1.0.0"}')
    (tmp_path / "hello/index.js").write_text("console.log('from npm')")

    code = "import greet; print(greet.word)\n!node -e 'require(\"hello\")'"
    flags = ["-u", wheel, "--pip", f"./{wheel}", "-u", "hello", "--npm", "./hello"]
    done = server.cli("run", "--network", "none", *flags, "-c", code)
    assert done.stdout.splitlines() == ["from pip", "from npm"]
