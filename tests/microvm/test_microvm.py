"""What is particular to the microvm level. harness/levels.py runs the other suites on it."""

import ctypes
import json
import os
import secrets
import shutil
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path

import e2b
import pytest

from harness import AREIA, CACHE, Server, template_root, wait_until
from harness.host import cgroups, host_uid, loop_devices, status_field, stored_bytes
from harness.levels import EMULATED, bake_default_templates, qemu_pid
from harness.providers import Provider, Reply

VM = {"areia.isolation": "microvm"}
QEMU_FD_LINK = 3
SYS_PIDFD_GETFD = 438
# /dev/null in its place opens, and is no KVM.
HIDE_KVM = '[ ! -e /dev/kvm ] || mount --bind /dev/null /dev/kvm; exec "$@"'
NO_KVM = ["unshare", "--mount", "sh", "-c", HIDE_KVM, "sh"]

# Baking the snapshots is paid for once, by whichever test comes first.
pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def server():
    """It gives VMs only to those who ask."""
    bake_default_templates()
    with closing(Server("--pool", "0", "--write-out-after", "0", *EMULATED)) as own:
        own.start()
        with own.activated():
            yield own


def details(server, sandbox, part=""):
    return server.request("GET", f"/areia/v1/sandboxes/{sandbox.sandbox_id}{part}").json()


def run(sandbox, command):
    return sandbox.commands.run(command, user="root").stdout.strip()


def create(server, key, metadata):
    body = {"templateID": "base", "metadata": metadata}
    return server.request("POST", "/sandboxes", json=body, headers={"X-API-Key": key})


def test_a_vm_has_a_linux_of_its_own_and_says_so(server, make_sandbox):
    vm, plain = make_sandbox(metadata=VM), make_sandbox()
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    assert run(plain, "cat /proc/sys/kernel/random/boot_id") == boot_id
    assert run(vm, "cat /proc/sys/kernel/random/boot_id") != boot_id
    assert [details(server, each)["isolation"] for each in (vm, plain)] == ["microvm", "namespace"]

    run(vm, "echo x >/srv/new; echo >>/etc/passwd; rm /etc/issue")
    vm.kill()
    receipt = details(server, vm, "/receipt")
    assert (receipt["isolation"], receipt["reportedByGuest"]) == ("microvm", True)
    assert receipt["files"] == {
        "created": ["/srv/new"],
        "changed": ["/etc/passwd"],
        "deleted": ["/etc/issue"],
        "truncated": False,
    }
    assert "Isolation  microvm" in server.cli("receipt", vm.sandbox_id).stdout


def test_a_teams_floor_cannot_be_lowered(server):
    key = server.add_team("wary", "--isolation", "microvm")
    created = create(server, key, {}).json()
    assert created["isolation"] == "microvm"
    assert qemu_pid(server, created["sandboxID"])
    server.request("DELETE", f"/sandboxes/{created['sandboxID']}", headers={"X-API-Key": key})

    lowered = create(server, key, {"areia.isolation": "namespace"})
    assert (lowered.status_code, "team's floor" in lowered.text) == (400, True)
    misspelt = create(server, server.api_key, {"areia.isolation": "vm"})
    assert (misspelt.status_code, "namespace or microvm" in misspelt.text) == (400, True)

    server.admin("team", "set", "wary", "--isolation", "namespace")
    assert create(server, key, {"areia.isolation": "namespace"}).json()["isolation"] == "namespace"


def test_without_kvm_there_is_an_error_and_no_sandbox(make_server):
    own = make_server(wrapper=NO_KVM)
    # A size of its own, so that no snapshot from a working KVM is found.
    refused = create(own, own.api_key, VM | {"areia.memory_mb": "1025"})
    assert refused.status_code >= 500
    assert "--vm-accel tcg" in refused.text
    assert own.request("GET", "/v2/sandboxes").json() == []


def test_qemu_is_confined_and_has_no_network_card(server, make_sandbox):
    qemu = qemu_pid(server, make_sandbox(metadata=VM).sandbox_id)
    assert host_uid(qemu) > 1 << 30
    assert int(status_field(qemu, "CapPrm")[0], 16) == 0
    assert status_field(qemu, "NoNewPrivs") == ["1"]
    ours = int(status_field(os.getpid(), "Seccomp_filters")[0])
    assert int(status_field(qemu, "Seccomp_filters")[0]) == ours + 2  # Areia's, and its own
    for kind in "user", "mnt", "pid", "net", "ipc":
        assert os.readlink(f"/proc/{qemu}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
    assert "-netdev" not in Path(f"/proc/{qemu}/cmdline").read_text()
    with pytest.raises(OSError, match="Read-only"):
        os.open(f"/proc/{qemu}/root/snapshot/memory", os.O_RDWR)


def test_clones_share_no_randomness_and_know_the_time(make_sandbox):
    draw = """import os, random, ssl, uuid, numpy
for each in (os.urandom(8), random.random(), numpy.random.rand(), ssl.RAND_bytes(8), uuid.uuid4(),
             open('/proc/sys/kernel/random/boot_id').read().strip(), os.environ['E2B_SANDBOX_ID']):
    print(each)
"""
    clones = [make_sandbox("code-interpreter-v1", metadata=VM) for _ in range(2)]
    first, second = ("".join(each.run_code(draw).logs.stdout).splitlines() for each in clones)
    assert len(first) == 7
    assert all(mine != theirs for mine, theirs in zip(first, second, strict=True))
    # What is not drawn again is the same, which shows that both came from one warm process.
    assert len({each.run_code("hash('seed')").text for each in clones}) == 1

    before = time.time()
    assert before - 1 < float(run(clones[0], "date +%s.%N")) < time.time() + 1


DRAW_FOR_EVER = """import os, time
with open("/dev/shm/draws", "w", buffering=1) as log:
    while not os.path.exists("/tmp/enough"):
        print(time.monotonic_ns(), os.urandom(8).hex(), file=log)
        time.sleep(0.001)
"""


@pytest.mark.long
def test_a_fork_draws_nothing_before_it_has_its_own_seed(make_sandbox):
    parent = make_sandbox(metadata=VM)
    parent.files.write("draw.py", DRAW_FOR_EVER)
    parent.commands.run("python3 draw.py; touch /tmp/done", background=True, timeout=0)
    wait_until(lambda: parent.files.exists("/dev/shm/draws"), "the first draw")
    [child] = parent.fork(timeout=300)
    grown = "n=$(wc -l </dev/shm/draws); until (($(wc -l </dev/shm/draws) > n)); do :; done"

    look = f"{grown}; touch /tmp/enough; until [ -e /tmp/done ]; do :; done; cat /dev/shm/draws"
    mine, theirs = (set(run(each, look).splitlines()) for each in (parent, child))
    # A line whose time differs was drawn after the fork.
    mine, theirs = ({line.split()[1] for line in own} for own in (mine - theirs, theirs - mine))
    assert mine and theirs and not mine & theirs


def test_a_small_vm_gets_its_size_from_the_same_snapshot(server, make_sandbox):
    size = {"areia.cpu": "1", "areia.memory_mb": "64", "areia.disk_mb": "24"}
    small = make_sandbox(metadata=VM | size)
    assert "booting" not in server.log.read_text()
    assert run(small, "getconf _NPROCESSORS_ONLN") == "1"
    with pytest.raises(e2b.CommandExitException, match="No space left"):
        run(small, "head -c 30M /dev/zero >/big")
    with pytest.raises(e2b.CommandExitException) as killed:
        run(small, "rm /big; dd if=/dev/zero of=/dev/null bs=100M count=1")
    assert "memory" in killed.value.error
    assert run(small, "echo alive") == "alive"


def test_nothing_reaches_the_hosts_disk_in_clear_and_nothing_is_left(server, make_sandbox):
    canary = secrets.token_hex(12).encode()
    vm = make_sandbox(metadata=VM)
    run(vm, f"yes {canary.decode()} | head -c 1M | dd of=/trace conv=fsync")
    shell = Path(f"/proc/{qemu_pid(server, vm.sandbox_id)}/root")
    image = server.data / "disks" / f"{vm.sandbox_id}.img"

    def holds_canary(path):
        return any(canary in part for part in stored_bytes(path))

    # With the key, the same search finds it.
    wait_until(lambda: holds_canary(shell / "disk"), "the VM to write its cache", timeout=120)
    os.sync()
    assert sum(map(len, stored_bytes(image))) > 1 << 20
    assert not any(map(holds_canary, [image, shell / "snapshot/memory", shell / "snapshot/disk"]))

    devices = len(loop_devices(server))
    vm.kill()
    wait_until(lambda: not image.exists(), "the image to be deleted")
    assert len(loop_devices(server)) < devices
    assert not [each for each in cgroups(server) if vm.sandbox_id in each]


def wipe_linux(qemu):
    """Zeroes the pages of the VM's memory that it has written since its restore."""
    maps = Path(f"/proc/{qemu}/maps").read_text().splitlines()
    span = next(line for line in maps if line.endswith("/snapshot/memory")).split()[0]
    start, end = (int(address, 16) for address in span.split("-"))
    with open(f"/proc/{qemu}/pagemap", "rb") as pagemap, open(f"/proc/{qemu}/mem", "r+b") as memory:
        entries = os.pread(pagemap.fileno(), (end - start) // 512, start // 512)
        for page, flags in enumerate(entries[7::8]):
            if flags & 0xA0 == 0x80:  # present, and not the file's
                os.pwrite(memory.fileno(), bytes(4096), start + page * 4096)


def send_garbage(qemu):
    process = os.pidfd_open(qemu)
    link = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, QEMU_FD_LINK, 0)
    os.write(link, b"\xff" * 4096)
    os.close(link)
    os.close(process)


@pytest.mark.parametrize(
    ("harm", "causes"),
    [
        (lambda qemu: os.kill(qemu, signal.SIGKILL), {"vm_crashed"}),
        (wipe_linux, {"vm_crashed", "vm_hung"}),
        (send_garbage, {"vm_garbled"}),
        pytest.param(
            lambda qemu: os.kill(qemu, signal.SIGSTOP), {"vm_hung"}, marks=pytest.mark.long
        ),
    ],
    ids=["QEMU dies", "Linux dies", "garbage", "a hang"],
)
def test_a_failing_vm_costs_only_itself(server, make_sandbox, harm, causes):
    victim, bystander = make_sandbox(metadata=VM), make_sandbox(metadata=VM)
    harm(qemu_pid(server, victim.sandbox_id))
    wait_until(lambda: details(server, victim)["state"] == "ended", "its end", timeout=120)
    receipt = details(server, victim, "/receipt")
    assert (receipt["endCause"] in causes, receipt["files"]) == (True, None), receipt
    assert "the VM failed" in server.request("GET", f"/sandboxes/{victim.sandbox_id}/logs").text
    assert run(bystander, "echo whole") == "whole"


def test_a_vm_that_will_not_end_is_ended(server, make_sandbox):
    vm = make_sandbox(metadata=VM)
    qemu = qemu_pid(server, vm.sandbox_id)
    monitor = int(status_field(qemu, "PPid")[0])
    os.kill(monitor, signal.SIGSTOP)
    vm.kill()
    wait_until(lambda: not Path(f"/proc/{qemu}").exists(), "QEMU to be killed")
    assert details(server, vm, "/receipt")["endCause"] == "killed"


def test_a_vm_outlives_the_server_and_a_write_out(server, make_sandbox):
    volume = e2b.Volume.create("kept")
    vm = make_sandbox(metadata=VM, volume_mounts={"/mnt/kept": volume})
    run(vm, "echo memory >/dev/shm/a; echo disk >/b; echo workspace >/mnt/kept/c")
    look = "cat /dev/shm/a /b /mnt/kept/c"

    server.restart(signal.SIGKILL)
    assert run(vm, look).split() == ["memory", "disk", "workspace"]

    vm.pause()
    wait_until(
        lambda: details(server, vm).get("pauseDepth") == "disk", "the write-out", timeout=120
    )
    wait_until(lambda: qemu_pid(server, vm.sandbox_id) is None, "QEMU to end")
    vm.connect()
    assert run(vm, look).split() == ["memory", "disk", "workspace"]


@pytest.mark.long
def test_a_busy_vm_owes_no_cpu_time_for_a_pause(make_server):
    bake_default_templates()
    make_server("--pool", "0", *EMULATED)  # which leaves it frozen
    busy = e2b.Sandbox.create(metadata=VM | {"areia.cpu": "1"})
    run(busy, "for i in 1 2; do sh -c 'while :; do :; done' >/dev/null 2>&1 & done")
    paused_s = 20

    # A quota may have it at rest when one pause comes, but hardly at three.
    for _ in range(3):
        busy.pause()
        time.sleep(paused_s)
        busy.connect()
        assert busy.commands.run("echo awake", timeout=paused_s / 2).stdout == "awake\n"


@pytest.fixture(scope="module")
def model(server):
    with closing(Provider()) as provider:
        provider.register(server, "coder")
        yield provider


def test_a_vm_calls_models_only_with_a_grant(model, make_sandbox):
    question = json.dumps({"model": "coder", "messages": [{"role": "user", "content": "Hi"}]})
    offline = VM | {"areia.network": "none"}
    granted = make_sandbox(metadata=offline | {"areia.models": "coder"})
    url = run(granted, "echo $OPENAI_BASE_URL")
    ask = f"curl -sS {url}/chat/completions --data '{question}'"
    assert json.loads(run(granted, ask))["choices"][0]["message"]["content"] == "Hello."
    assert "may not call models" in run(make_sandbox(metadata=offline), ask)


def test_a_job_and_a_task_and_its_follow_up_run_in_vms(server, model, tmp_path):
    def cli(*args):
        env = {"XDG_STATE_HOME": str(tmp_path / "state")}
        return server.cli(*args, cwd=tmp_path, env=env, timeout=600).stdout

    def ask(code, *args):
        model.script(Reply(calls=[("run_python", {"code": code})]), Reply("Done."))
        assert cli("ask", *args) == "Done.\n"
        return model.requests[-1]["messages"][-1]["content"].split()

    keep = "import os; print(os.uname().release, file=open('/out/linux', 'w'), flush=True)"
    (tmp_path / "job.py").write_text(keep)
    cli("run", "job.py", "--isolation", "microvm", "--out", "job")
    linux = (tmp_path / "job/linux").read_text().strip()
    assert linux != os.uname().release

    ask(keep, "Which Linux?", "--isolation", "microvm", "--model", "coder", "--out", "task")
    assert (tmp_path / "task/linux").read_text().strip() == linux
    look = "import os; print(os.uname().release, open('/workspace/linux').read())"
    assert ask(look, "--continue", "And now?") == [linux, linux]


def test_stale_snapshots_are_deleted(server, make_server):
    store = template_root("base").parent / "vm"
    stale, in_use = (store / secrets.token_hex(8) for _ in range(2))
    for each in stale, in_use:
        each.mkdir()
        (each / "memory").touch()
    os.utime(stale, (0, 0))

    try:
        make_server()
        wait_until(lambda: not stale.exists(), "the sweep")
        assert in_use.exists() and (store / "root.erofs").exists()
    finally:
        for each in stale, in_use:
            shutil.rmtree(each, ignore_errors=True)


@pytest.mark.parametrize("sign", ["--vm-accel", "a team's floor"])
def test_a_server_that_expects_vms_bakes_unasked(make_server, sign):
    """With no KVM each bake fails at once, which leaves the shared cache as it was."""
    own = make_server(*(["--vm-accel", "kvm"] if sign == "--vm-accel" else []), wrapper=NO_KVM)

    def await_bakes(count):
        line = "booting a VM of code-interpreter-v1"
        wait_until(lambda: own.log.read_text().count(line) == count, "a bake", timeout=120)

    if sign != "--vm-accel":
        assert "booting" not in own.log.read_text()
        own.admin("team", "create", "wary", "--isolation", "microvm")
    await_bakes(1)
    own.restart()
    await_bakes(2)


@pytest.mark.long
def test_a_vm_team_builds_in_vms(server):
    key = server.add_team("builders", "--isolation", "microvm")
    step = "uname -r >/built-on; rm /etc/issue; mv /etc/apt /etc/moved; ln /built-on /linked"
    recipe = e2b.Template().from_template("base").run_cmd(step, user="root")
    e2b.Template.build(recipe, "in-a-vm", api_key=key)

    boots = server.log.read_text().count("booting")
    with e2b.Sandbox.create("in-a-vm", api_key=key) as built:
        assert server.log.read_text().count("booting") == boots
        assert run(built, "cat /linked") == run(built, "uname -r") != os.uname().release
        found = run(built, "ls -d /etc/{issue,apt,moved/sources.list} 2>/dev/null; true")
        assert found == "/etc/moved/sources.list"


def test_doctor_boots_a_vm():
    command = [AREIA, "doctor", "--cache", CACHE, "--vm-accel", "tcg"]
    assert "ok       micro-VMs: Linux booted" in subprocess.check_output(command, text=True)
