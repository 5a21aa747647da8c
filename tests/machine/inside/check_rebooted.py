"""The second boot, in order: resume, remove."""

from pathlib import Path

from e2b import Sandbox
from service import PAUSED, connect, shell

from harness import wait_until


def test_a_paused_sandbox_came_through_the_reboot_with_its_processes():
    connect()
    sandbox_id, sleeper = PAUSED.read_text().split()
    sandbox = Sandbox.connect(sandbox_id)
    assert sandbox.commands.run(f"cat /proc/{sleeper}/comm").stdout == "sleep\n"


def test_removing_the_package_leaves_only_the_data():
    Sandbox.create(timeout=600)
    shell("dpkg --purge areia")
    assert shell("pgrep --list-name '^areia' || true") == ""
    assert shell("losetup --list") == ""
    # systemd removes the scope a moment after its last process.
    wait_until(lambda: not list(Path("/sys/fs/cgroup").glob("*/*/areia*")), "the scope to go")
    assert "areia" not in Path("/proc/mounts").read_text()
    assert not any(map(Path.exists, map(Path, ["/run/areia", "/etc/areia", "/usr/bin/areia"])))
    assert Path("/var/lib/areia/store/areia.db").exists()
