"""Debian 13 with systemd and cgroup v2 alone, emulated: what most users' hosts look like.

The package is installed there, and inside/run says what is tried. AREIA_MACHINE_SUITES replaces
the pytest arguments of its middle part.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import CACHE, ROOT, template_root

# Emulated, these two outlast their sandboxes' five minutes.
SUITES = "tests/isolation -k 'not GiB and not removing_everything'"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build_system(folder):
    """By the templates' builder, which follows the host's mirrors and keeps the result."""
    recipe = shutil.copytree(ROOT / "guest/templates", folder / "builder") / "recipes/machine"
    shutil.copytree(ROOT / "tests/machine/recipe", recipe)
    lists = [(ROOT / f"scripts/requirements/{name}.txt").read_text() for name in ("sdk", "test")]
    wanted = [line for line in "".join(lists).splitlines() if line.startswith(("e2b", "pytest"))]
    (recipe / "python.txt").write_text("\n".join(wanted))

    builder = [folder / "builder/build", "--cache", CACHE]
    run(*builder, "machine", "tools")
    return Path(re.search(r"^machine (.+)$", run(*builder, "--list"), re.M)[1], "rootfs")


def make_disk(folder, system):
    extra, root = folder / "extra", folder / "root"
    (extra / "srv/areia").mkdir(parents=True)
    root.mkdir()
    run("cp", "-r", "pyproject.toml", "tests", "guest", "examples", extra / "srv/areia", cwd=ROOT)
    shutil.copy(ROOT / run(ROOT / "scripts/package").strip(), extra / "srv/areia.deb")
    suites = shlex.split(os.environ.get("AREIA_MACHINE_SUITES", SUITES))
    (extra / "srv/suites").write_text("\n".join(suites))

    # Mounts, because hard links would change the times by which warm kernels know their files.
    steps = [["mount", "-t", "overlay", "-o", f"lowerdir={extra}:{system}", "root", root]]
    for template in map(template_root, ["base", "code-interpreter-v1", "tools"]):
        place = Path("var/cache/areia/templates", template.parent.name)
        (extra / place / "rootfs").mkdir(parents=True)
        for path in filter(Path.is_file, template.parent.iterdir()):
            shutil.copy(path, extra / place)
        steps.append(["mount", "--bind", template, root / place / "rootfs"])
    steps.append(["mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "40G"])
    run("unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, s)) for s in steps))
    return folder / "disk"


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_on_a_fresh_machine(cleanup):
    folder = Path(
        cleanup.enter_context(tempfile.TemporaryDirectory(prefix="machine-", dir="/var/tmp"))
    )
    system = build_system(folder)
    disk = make_disk(folder, system)

    tools = template_root("tools")
    qemu = [tools / "usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", "--library-path"]
    qemu += [tools / "usr/lib/x86_64-linux-gnu", tools / "usr/bin/qemu-system-x86_64"]
    qemu += ["-L", tools / "usr/share/qemu", "-L", tools / "usr/share/seabios"]
    qemu += ["-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "6G", "-nodefaults"]
    qemu += ["-display", "none", "-serial", "stdio", "-device", "virtio-rng-pci"]
    qemu += ["-kernel", *system.glob("boot/vmlinuz-*"), "-initrd", *system.glob("boot/initrd*")]
    qemu += ["-append", "root=/dev/vda rw console=ttyS0 quiet"]
    qemu += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]

    machine = subprocess.Popen(qemu, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    cleanup.callback(machine.wait)
    cleanup.callback(machine.kill)
    results = {}
    for line in machine.stdout:
        print(line.decode(errors="replace").rstrip(), flush=True)
        results.update(re.findall(rb"RESULT (\w+) (\d+)", line))
    assert results == {b"installed": b"0", b"suites": b"0", b"rebooted": b"0"}
