import itertools
import os
import signal
import subprocess
from pathlib import Path

import e2b
import pytest
from vault_tools import injected, search, store_secret, stored_column

from harness import AREIA, wait_until


def keygen():
    return subprocess.check_output([AREIA, "vault", "keygen"], text=True)


def refusal_at_start(server):
    with pytest.raises(AssertionError) as failure:
        server.start()
    return str(failure.value)


@pytest.mark.sqlite
def test_rotation_while_serving(make_server):
    server = make_server()
    file = server.data / "master.key"
    store_secret(server, "before", "1")
    running = e2b.Sandbox.create()
    old_key, old_wrappings = (
        file.read_bytes(),
        stored_column(server, "SELECT wrapped FROM team_keys"),
    )
    assert search(server.data, [old_key]) and search(server.data, old_wrappings)
    gateway = server.service_pid("gateway")

    server.admin("vault", "rotate")
    assert (file.stat().st_uid, file.stat().st_mode & 0o777) == (0, 0o600)
    assert not search(server.data, [old_key, *old_wrappings])
    later = {"E2B_API_KEY": server.add_team("later")}
    server.cli("secret", "set", "after", input="2", env=later)
    assert server.service_pid("gateway") == gateway

    server.restart(signal.SIGKILL)
    assert (injected(server, "before"), injected(server, "after", env=later)) == ("1", "2")
    assert running.is_running()


def test_rotation_survives_a_crash_at_every_write(make_server, tmp_path):
    library = tmp_path / "crash_at.so"
    source = Path(__file__).with_name("crash_at.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library], check=True)
    server = make_server()
    store_secret(server, "kept", "value")
    server.stop()

    command, key_counts = [AREIA, "vault", "rotate", "--data", server.data], set()
    for step in itertools.count(1):
        env = {"LD_PRELOAD": library, "CRASH_AT": str(step)}
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE) as rotation:
            line = rotation.stderr.readline()
            if not line.startswith(b"stopped "):
                break
            for pid in rotation.pid, int(line.split()[1]):
                os.kill(pid, signal.SIGKILL)
        key_counts.add(len((server.data / "master.key").read_text().split()))
        # This fails unless the file opens every team's key.
        server.admin("vault", "rotate")

    assert rotation.returncode == 0
    assert step > (10 if server.database else 15) and key_counts == {1, 2}
    assert not list(server.data.glob("*.draft"))
    server.start()
    assert injected(server, "kept") == "value"


@pytest.mark.parametrize("source", ["command", "credential"])
def test_a_key_that_is_kept_elsewhere(make_server, tmp_path, source):
    file, old, new = tmp_path / "areia-master-key", keygen(), keygen()
    flags = ["--master-key-command", f"cat {file}"] if source == "command" else []
    environ = {"CREDENTIALS_DIRECTORY": str(tmp_path)} if source == "credential" else {}
    file.write_text(old)
    server = make_server(*flags, environ=environ)
    store_secret(server, "kept", "value")

    def rotate(keys):
        file.write_text(keys)
        return server.admin("vault", "rotate", *flags, env=environ, check=False).stderr

    assert "No such file" in server.admin("vault", "rotate", check=False).stderr
    assert "no new key" in rotate(old)
    assert "not the vault's master key" in rotate(new)
    assert "line 2 is not a key" in rotate(new + old[:-2])
    assert rotate(new + old) == ""
    file.write_text(new)
    server.restart()
    assert injected(server, "kept") == "value"
    assert not search(server.folder, [old.strip().encode(), new.strip().encode()])


def test_a_key_file_behind_a_link_stays_there(make_server, tmp_path):
    file, link, old = tmp_path / "key", tmp_path / "link", keygen()
    file.touch(0o600)
    file.write_text(old)
    link.symlink_to(file)
    server = make_server("--master-key-file", link)
    server.admin("vault", "rotate", "--master-key-file", link)
    assert link.is_symlink() and file.read_text() != old


def test_a_wrong_or_exposed_key_stops_the_server(make_server):
    server = make_server()
    file = server.data / "master.key"
    store_secret(server, "lost", "value")
    assert "running" in server.admin("vault", "reset", "--yes", check=False).stderr
    server.stop()

    file.chmod(0o640)
    assert "mode 600" in refusal_at_start(server)
    file.unlink()
    assert "not the vault's master key" in refusal_at_start(server)

    assert (
        "workspace unreadable; confirm with --yes"
        in server.admin("vault", "reset", check=False).stderr
    )
    wait_until(
        lambda: server.admin("vault", "reset", "--yes", check=False).returncode == 0,
        "a reset, which on PostgreSQL is refused until the lease has run out",
        timeout=90,
    )
    server.start()
    store_secret(server, "lost", "again")
    assert injected(server, "lost") == "again"
