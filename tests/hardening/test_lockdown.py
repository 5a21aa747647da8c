"""The gateway and egress, from the inside: what they could do at their start, and cannot now."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from harness import AREIA, Server, wait_until
from harness.postgres import Postgres

FILES = ["read", "write", "create", "list"]
CALLS = ["exec", "fork", "trace", "unshare", "setns", "signal", "type", "packets"]

# Runs a command on what looks like a kernel that has no Landlock.
WITHOUT_LANDLOCK = """
import ctypes, errno, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
call = seccomp.seccomp_syscall_resolve_name(b"landlock_create_ruleset")
assert seccomp.seccomp_attr_set(rules, 3, 0) == 0  # leave no_new_privs alone
assert seccomp.seccomp_rule_add(rules, 0x50000 | errno.ENOSYS, call, 0) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture
def folder(cleanup):
    """File modes let anyone do anything here."""
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
    path.chmod(0o777)
    (path / "public").touch()
    (path / "public").chmod(0o666)
    return path


@pytest.fixture
def probing(folder):
    library, source = folder / "probe.so", Path(__file__).with_name("probe.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library), "PROBE_FOLDER": str(folder)}


def outcomes(server, service, stage):
    prefix = f"probe {service} {stage} "
    lines = server.log.read_text().splitlines()
    return dict(line.split()[3:] for line in lines if line.startswith(prefix))


def probe(server, service):
    def is_filtered():
        tasks = Path(f"/proc/{server.service_pid(service)}/task").iterdir()
        return all(filters(task) > filters(f"/proc/{server.process.pid}") for task in tasks)

    wait_until(is_filtered, f"a filter on each thread of the {service}")
    os.kill(server.service_pid(service), signal.SIGWINCH)
    wait_until(lambda: CALLS[-1] in outcomes(server, service, "after"), "the probe")
    return outcomes(server, service, "after")


def filters(process):
    return int(Path(process, "status").read_text().split("Seccomp_filters:")[1].split()[0])


def test_the_services_lose_what_they_do_not_need(make_server, probing):
    server = make_server(environ=probing)
    for service in "gateway", "egress":
        after, before = probe(server, service), outcomes(server, service, "before")
        assert [name for name in CALLS if before[name] == "ENOSYS"] == []
        assert {name: after[name] for name in CALLS} == dict.fromkeys(CALLS, "ENOSYS")
        if "does not offer Landlock" in server.log.read_text():
            pytest.skip("this kernel has no Landlock")
        assert {name: before[name] for name in FILES} == dict.fromkeys(FILES, "ok")
        assert {name: after[name] for name in FILES} == dict.fromkeys(FILES, "EACCES")
        assert after["hosts"] == "ok"
    assert server.request("GET", "/sandboxes").json() == []
    assert "restarting" not in server.log.read_text()


def test_a_kernel_without_landlock_is_reported(make_server, probing):
    wrapper = [sys.executable, "-c", WITHOUT_LANDLOCK]
    server = make_server(environ=probing, wrapper=wrapper)
    after = probe(server, "gateway")
    assert {name: after[name] for name in FILES} == dict.fromkeys(FILES, "ok")
    assert after["exec"] == "ENOSYS"
    wait_until(lambda: server.log.read_text().count("does not offer Landlock") == 2)

    report = subprocess.run([*wrapper, AREIA, "doctor"], capture_output=True, text=True).stdout
    assert "warning  Landlock: this kernel does not offer" in report


def give_to_gateway(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o600)
    os.chown(path, 0x70000001, 0)


def test_libpq_finds_its_password_and_certificates(make_server, make_network, folder, cleanup):
    network = make_network()
    postgres = cleanup.enter_context(closing(Postgres(network, "127.0.0.1")))
    database, data = postgres.create_database(), postgres.folder / "data"
    postgres.query(database, "ALTER USER areia PASSWORD 'sesame'; ALTER SYSTEM SET ssl = on;")
    postgres.query(database, "ALTER SYSTEM SET ssl_ca_file = 'server.crt'")
    postgres.stop()
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=areia"]
    command += ["-keyout", data / "server.key", "-out", data / "server.crt"]
    subprocess.run(command, user="postgres", cwd="/", check=True, capture_output=True)
    (data / "pg_hba.conf").write_text(
        "local all all trust\nhostssl all all all password clientcert=verify-full\n"
    )
    postgres.start()

    # Each in a folder of its own, and named in another way.
    give_to_gateway(folder / "home/.pgpass", "*:*:*:areia:sesame\n")
    give_to_gateway(folder / "key/pem", (data / "server.key").read_text())
    for name in "cert", "archive":
        give_to_gateway(folder / name / "pem", (data / "server.crt").read_text())
    (folder / "live").mkdir()
    (folder / "live/pem").symlink_to("../archive/pem")
    url = f"{postgres.url(database)}?sslmode=verify-ca&sslrootcert={folder}/live/pem"
    environ = {"HOME": f"{folder}/home", "PGSSLKEY": f"{folder}/key/pem"}
    flags = ["--database", f"{url}&sslcert={folder}/cert/pem", "--node-address", "127.0.0.1:0"]
    server = cleanup.enter_context(
        closing(Server(*flags, "--pool", "0", network=network, environ=environ))
    )
    server.start_process()
    server.wait_until_healthy()

    # A renewed certificate is a new file, which a new connection must be able to read.
    shutil.copy(folder / "cert/pem", folder / "cert/new")
    os.chown(folder / "cert/new", 0x70000001, 0)
    (folder / "cert/new").replace(folder / "cert/pem")
    postgres.stop(crash=True)
    postgres.start()
    wait_until(lambda: postgres.query(database, "SELECT 1 FROM pg_stat_ssl WHERE ssl"))
    assert "restarting" not in server.log.read_text()
