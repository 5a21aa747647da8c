"""The first boot, in order: install, use, upgrade."""

from pathlib import Path

from e2b import Sandbox
from service import PAUSED, connect, shell


def test_the_machine_is_debian_13_with_cgroup_v2_alone():
    assert "trixie" in Path("/etc/os-release").read_text()
    assert shell("stat --file-system --format %T /sys/fs/cgroup") == "cgroup2fs\n"
    assert shell("cat /proc/1/comm") == "systemd\n"


def test_the_package_starts_a_service():
    shell("rm /etc/dpkg/dpkg.cfg.d/*mmdebstrap")  # it leaves out manuals
    shell("dpkg --install /srv/areia.deb")
    connect()
    assert "areia serve" in shell("man areia")
    assert "areia (unconfined)" in Path("/sys/kernel/security/apparmor/profiles").read_text()
    assert "starting on" in shell("journalctl --identifier areia")


def test_a_fork_has_the_processes_of_its_parent():
    with Sandbox.create(timeout=600) as parent:
        sleeper = parent.commands.run("sleep 600", background=True, timeout=0).pid
        [child] = parent.fork(count=1, request_timeout=300)
        assert isinstance(child, Sandbox), child
        assert child.commands.run(f"cat /proc/{sleeper}/comm").stdout == "sleep\n"
        child.kill()


def test_the_main_job(tmp_path):
    assert "72 sales" in shell(f"cd {tmp_path} && python /usr/share/doc/areia/examples/chart.py")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_an_upgrade_keeps_sandboxes_running():
    sandbox = Sandbox.create(timeout=600)
    sleeper = sandbox.commands.run("sleep 600", background=True, timeout=0).pid
    before = shell("systemctl show --property MainPID areia")

    shell("dpkg --install /srv/areia.deb")
    connect()
    assert shell("systemctl show --property MainPID areia") != before
    assert sandbox.commands.run(f"cat /proc/{sleeper}/comm").stdout == "sleep\n"
    assert Sandbox.create().commands.run("echo new").stdout == "new\n"
    sandbox.kill()


def test_a_sandbox_is_left_paused_for_the_reboot():
    sandbox = Sandbox.create(timeout=600)
    sleeper = sandbox.commands.run("sleep 6000", background=True, timeout=0)
    sleeper.disconnect()
    assert sandbox.pause()
    PAUSED.write_text(f"{sandbox.sandbox_id} {sleeper.pid}")
