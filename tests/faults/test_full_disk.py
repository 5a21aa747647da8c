"""Something else fills the disk of the data folder, to the last block."""

import errno
import os
import signal
import subprocess
from contextlib import closing, contextmanager

import pytest
from rig import ASK_EGRESS, COUNT, HOUR, SANDBOX, START_COUNTER, Rig

from harness import Server, wait_until
from harness.network import check, libc

pytestmark = pytest.mark.sqlite

CLONE_FS, CLONE_NEWNS = 0x200, 0x20000


@contextmanager
def own_mounts():
    """For this thread, and what it starts meanwhile."""
    folder = os.getcwd()
    with open("/proc/thread-self/ns/mnt", "rb") as home:
        check(libc.unshare(CLONE_NEWNS))
        try:
            subprocess.run(["mount", "--make-rprivate", "/"], check=True)
            yield
        finally:
            check(libc.unshare(CLONE_FS))
            check(libc.setns(home.fileno(), CLONE_NEWNS))
            os.chdir(folder)


@pytest.fixture
def rig(make_network, cleanup, tmp_path):
    flags = "--pool", "0", "--disk-reserve-mb", "32", "--write-out-after", "0"
    server = Server(*flags, network=make_network())
    image = tmp_path / "volume"
    cleanup.enter_context(closing(server))
    cleanup.enter_context(own_mounts())
    server.data.mkdir()
    subprocess.run(["mkfs.ext4", "-q", "-m", "0", image, "256M"], check=True)
    subprocess.run(["mount", "-o", "loop", image, server.data], check=True)
    image.unlink()
    (server.data / "lost+found").rmdir()
    try:
        server.start()
        yield Rig(server)
    finally:
        (server.data / "filler").unlink(missing_ok=True)
        print(server.log_tail())
        server.stop("--force")
        server.process = None  # or closing it would stop it again, outside of our mounts


def fill(server):
    with (server.data / "filler").open("ab", buffering=0) as filler:
        size = 1 << 28
        while size >= 1024:
            try:
                os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, size)
            except OSError as error:
                assert error.errno == errno.ENOSPC
                size //= 2


def check_refusal(answer):
    assert answer.status in (503, 507), answer
    assert any(word in answer.json()["message"] for word in ("full", "space", "no room")), answer


@pytest.mark.parametrize("restarts", [pytest.param(False, marks=pytest.mark.long), True])
def test_a_full_disk_is_named_and_loses_nothing(rig, restarts):
    server = rig.server
    server.admin("credits", "add", "1000")
    volume = rig.do("POST", "/volumes", {"name": "kept", "sizeMB": 16})
    running = rig.create(volumeMounts=[{"name": "kept", "path": "/w"}])
    paused, doomed = rig.create(), rig.create()
    for sandbox in running, paused:
        rig.run(sandbox, f"echo kept >file; sync file; {START_COUNTER}")
    rig.do("POST", f"/sandboxes/{paused}/pause", {})
    wait_until(lambda: len(os.listdir(server.data / "disks")) == 2, "the write-out", timeout=120)
    os.sync()  # what a sandbox has not written by now would be lost

    # The store has room in its log for a few more commits.
    secrets = []
    for number in range(5000):
        fill(server)
        answer = rig.ask("POST", "/secrets", {"name": f"s{number}", "value": "v" * 4000})
        if not answer.ok:
            break
        secrets.append(f"s{number}")
    check_refusal(answer)
    fill(server)
    if restarts:
        server.restart(signal.SIGKILL)

    check_refusal(rig.ask("POST", "/v2/sandboxes", SANDBOX))
    check_refusal(rig.ask("POST", "/volumes", {"name": "more", "sizeMB": 16}))
    check_refusal(rig.ask("POST", f"/sandboxes/{paused}/connect", HOUR))
    check_refusal(rig.ask("POST", f"/sandboxes/{running}/fork", HOUR))
    check_refusal(rig.ask("POST", f"/sandboxes/{running}/snapshots", {}))
    assert rig.listed() == {running, paused, doomed}
    assert rig.run(running, f"cat file; {COUNT}") == "kept\n1\n"
    rig.run(running, "head -c 4M /dev/zero | tr '\\0' x >/w/late; sync /w/late")
    rig.do("DELETE", f"/sandboxes/{doomed}")

    (server.data / "filler").unlink()
    wait_until(lambda: rig.record(doomed).get("endCause") == "killed", "the record of the end")
    rig.do("POST", f"/sandboxes/{paused}/connect", HOUR)
    assert rig.run(paused, f"cat file; {COUNT}") == "kept\n1\n"
    assert rig.run(running, f"echo more >>file; sync file; cat file; {COUNT}") == "kept\nmore\n2\n"
    assert all(rig.ask("GET", f"/secrets/{name}").ok for name in secrets)
    rig.run(rig.create(), ASK_EGRESS)
    rig.kill_all()
    rig.await_no_leak()
    assert rig.content(volume, "GET", "late").body == b"x" * (4 << 20)
    rig.do("DELETE", "/volumes/kept")
    rig.await_no_leak()
    assert server.query("PRAGMA integrity_check") == [("ok",)]
