"""The configuration file, the AREIA_* variables, and which of them wins."""

import json
import os
import signal
import subprocess

import pytest

from harness.project import AREIA
from harness.waiting import wait_until


def areia(*args, **environ):
    return subprocess.run(
        [AREIA, *args], env={**os.environ, **environ}, capture_output=True, text=True, timeout=20
    )


def test_a_flag_wins_over_a_variable_and_a_variable_over_the_file(tmp_path):
    config = tmp_path / "areia.conf"
    config.write_text(f"data = {tmp_path}/file\n")
    chosen = {"AREIA_CONFIG": str(config)}

    def made():
        return {path.name for path in tmp_path.iterdir() if path.is_dir()}

    both = {**chosen, "AREIA_DATA": f"{tmp_path}/variable"}
    assert areia("metrics-token", "--data", tmp_path / "flag", **both).returncode == 0
    assert made() == {"flag"}
    areia("metrics-token", **both)
    assert made() == {"flag", "variable"}
    areia("metrics-token", **chosen)
    assert made() == {"flag", "variable", "file"}
    for name in made():
        areia("stop", "--data", tmp_path / name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_sandbox = 3", "unknown key 'max_sandbox'; did you mean 'max-sandboxes'?"),
        ("colour = blue", "unknown key 'colour'"),
        ("pool = many", "--pool takes a whole number"),
        ("log-json = perhaps", "log-json is true or false"),
        ("data = ~/areia", "data needs an absolute path"),
        ("# fine\nlisten: 0.0.0.0:80", "line 2: expected NAME=VALUE"),
        ("max-sandboxes = 1\nmax_sandboxes = 2", "max-sandboxes is set twice"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    config = tmp_path / "areia.conf"
    config.write_text(text)
    done = areia(
        "serve", "--listen=127.0.0.1:0", "--data", tmp_path / "data", AREIA_CONFIG=str(config)
    )
    assert done.returncode == 2
    assert f"{config}: " in done.stderr and message in done.stderr
    assert not (tmp_path / "data").exists()


def test_a_bad_variable_and_a_missing_file_are_named(tmp_path):
    serve = ["serve", "--listen", "127.0.0.1:0", "--data", tmp_path / "data"]
    assert "AREIA_POOL: --pool takes" in areia(*serve, AREIA_POOL="-1").stderr
    assert "/no/such.conf" in areia(*serve, AREIA_CONFIG="/no/such.conf").stderr


def test_clients_do_not_read_the_file():
    assert areia("completions", "bash", AREIA_CONFIG="/no/such.conf").returncode == 0


def test_a_restarted_service_keeps_the_settings_of_the_start(make_server, tmp_path):
    config = tmp_path / "areia.conf"
    lines = ["\ufeff# From Notepad", "Domain = 'one.test'", "LOG_JSON=yes"]
    lines += ["allow-private = 192.0.2.0/24, 198.51.100.0/24  # two"]
    config.write_bytes("\r\n".join(lines).encode())
    server = make_server(environ={"AREIA_CONFIG": str(config)})
    assert server.env["E2B_DOMAIN"] == "one.test"

    config.write_text("domain = two.test\nnonsense")
    gateway = server.service_pid("gateway")
    os.kill(gateway, signal.SIGKILL)
    wait_until(lambda: server.service_pid("gateway") not in (None, gateway), "a new gateway")
    server.wait_until_healthy()
    assert "one.test" in server.admin("env").stdout
    assert all(json.loads(line)["level"] for line in server.log.read_text().splitlines())
