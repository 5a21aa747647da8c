"""The guest answers whatever the workload does, states causes, and keeps secrets to itself."""

import os
import shutil
from pathlib import Path

import e2b
import pytest

from harness import host, wait_until

MIB = 1 << 20
SMALL = {"areia.cpu": "1", "areia.memory_mb": "128", "areia.disk_mb": "128"}


@pytest.fixture
def small(make_sandbox):
    return make_sandbox(metadata=SMALL)


def failure(run):
    with pytest.raises(e2b.CommandExitException) as raised:
        run()
    return raised.value


def await_log(server, sandbox, words):
    def log():
        return server.request("GET", f"/sandboxes/{sandbox.sandbox_id}/logs").text

    wait_until(lambda: words in log(), f"{words!r} in the log")
    return log()


def guest_peak_memory(sandbox):
    return int(sandbox.commands.run("awk '/VmHWM/ { print $2 }' /proc/1/status").stdout) * 1024


def test_memory_hog_dies_with_the_reason_while_listings_answer(server, small):
    spinners = small.commands.run("for i in 1 2 3 4; do yes >/dev/null & done", background=True)
    hog = small.commands.run("""python3 -c 'hoard = b"x" * (1 << 30)'""", background=True)
    while hog.pid in [process.pid for process in small.commands.list()]:
        assert small.files.list("/etc")

    assert failure(hog.wait).error == "signal: killed (out of memory)"
    assert spinners.kill()
    assert "hoard" not in await_log(server, small, "signal: killed (out of memory)")
    await_log(server, small, "(killed on request)")

    # An earlier kill for memory is not blamed for a later death.
    assert failure(lambda: small.commands.run("kill -9 $$")).error == "signal: killed"


FILL_PIDS = """
#include <fcntl.h>
#include <unistd.h>

int main(void)
{
    /* Each process leaves its parent's session. It stops by itself at 2,048 and after a minute. */
    int refused = 0;
    for (int i = 0; i < 11; i++) {
        pid_t child = fork();
        refused |= child < 0;
        if (child == 0)
            setsid();
    }
    if (refused)
        creat("full", 0644);
    sleep(60);
}
"""


def test_answers_and_kills_when_no_pid_is_left(sandbox):
    sandbox.files.write("fill.c", FILL_PIDS)
    sandbox.commands.run("cc -o fill fill.c")
    filler = sandbox.commands.run("./fill", background=True)
    wait_until(lambda: sandbox.files.exists("full"))

    sandbox.files.write("note", "still here")
    assert sandbox.files.read("note") == "still here"
    assert filler.kill()
    wait_until(lambda: sandbox.commands.run("pgrep -cx fill || true").stdout == "0\n")


def test_full_disk_is_an_error_and_never_a_short_file(server, small):
    filled = failure(lambda: small.commands.run("head -c 200M /dev/zero >filler"))
    assert filled.error == "exit status 1 (disk full)"
    await_log(server, small, "(disk full)")

    small.commands.run("truncate -s -8M filler")
    for options in {}, {"use_octet_stream": True}:
        with pytest.raises(e2b.NotEnoughSpaceException, match="No space left"):
            small.files.write("upload", os.urandom(64 * MIB), **options)
        assert not small.files.exists("upload")

    small.files.write("upload", "fits")
    assert failure(lambda: small.commands.run("false")).error == "exit status 1"


@pytest.mark.parametrize("size", [400 * MIB, 5120 * MIB], ids=["400 MiB", "5 GiB"])
def test_transfers_take_constant_memory(make_server, make_sandbox, tmp_path, size):
    server = make_server()
    if shutil.disk_usage(server.data).free < 2 * size:
        pytest.skip("the host's disk has no room for the file")
    sandbox = make_sandbox(metadata={"areia.memory_mb": "128"})
    with (tmp_path / "sparse").open("w+b") as sparse:
        sparse.truncate(size)
        sandbox.files.write("large", sparse, request_timeout=280)
    assert sum(map(len, sandbox.files.read("large", format="stream"))) == size
    assert int(host.status_field(server.service_pid("gateway"), "VmHWM")[0]) < 64 << 10
    assert guest_peak_memory(sandbox) < 8 * MIB


def test_upload_to_memory_is_charged_to_the_workload(make_sandbox):
    sandbox = make_sandbox(metadata={"areia.memory_mb": "512"})
    # More than the guest's own reserve.
    sandbox.files.write("/dev/shm/large", bytes(200 * MIB))
    assert sandbox.files.get_info("/dev/shm/large").size == 200 * MIB

    with pytest.raises(e2b.NotEnoughSpaceException):
        sandbox.files.write("/dev/shm/more", bytes(400 * MIB))
    assert [entry.name for entry in sandbox.files.list("/dev/shm")] == ["large"]


def test_root_can_neither_inspect_nor_signal_the_guest(sandbox):
    peek = "head -c1 /proc/{0}/environ && readlink /proc/{0}/fd/0"
    sandbox.commands.run(peek.format("$$"), user="root")
    for pid in "1", "$PPID":
        denied = failure(lambda pid=pid: sandbox.commands.run(peek.format(pid), user="root"))
        assert "Permission denied" in denied.stderr

    sandbox.commands.run("for s in TERM INT SEGV KILL STOP; do kill -$s 1; done", user="root")
    assert sandbox.commands.run("ls /proc/$$/fd; true").stdout.split() == ["0", "1", "2"]
    masks = sandbox.commands.run("exec grep -E 'Sig(Blk|Ign)' /proc/self/status").stdout
    assert masks.split()[1::2] == ["0" * 16] * 2


# Opens the memory of the newest processes, and names the keepers among those that let it.
KEEPER_HUNT = """
import os

loadavg = os.open("/proc/loadavg", os.O_RDONLY)
print("hunting", flush=True)
while not os.path.exists("/tmp/enough"):
    newest = int(os.pread(loadavg, 99, 0).split()[-1])
    for pid in range(newest - 3, newest):
        try:
            os.close(os.open(f"/proc/{pid}/mem", os.O_RDWR))
            if open(f"/proc/{pid}/cmdline").read().startswith("areia-keeper"):
                print(pid)
        except OSError:
            pass
"""


def test_root_cannot_catch_a_keeper_as_it_starts(sandbox):
    sandbox.files.write("/tmp/hunt.py", KEEPER_HUNT)
    hunt = sandbox.commands.run("python3 /tmp/hunt.py", user="root", background=True)
    next(iter(hunt))
    for _ in range(200):
        sandbox.commands.run("true")
    sandbox.files.write("/tmp/enough", "")
    assert hunt.wait().stdout == "hunting\n"


def test_link_cannot_lead_an_upload_to_a_descriptor_of_the_guest(sandbox):
    sandbox.commands.run("ln -s /proc/1/fd/7 link")
    with pytest.raises(e2b.InvalidArgumentException, match="symbolic links"):
        sandbox.files.write("link", "0")


def test_command_ends_when_root_kills_its_keeper(sandbox):
    ended = failure(lambda: sandbox.commands.run("kill -9 $PPID; sleep 600", user="root"))
    assert ended.error == "signal: killed"
    wait_until(lambda: sandbox.commands.run("pgrep -cx sleep || true").stdout == "0\n")


def test_kill_works_when_root_has_stopped_the_keeper(sandbox):
    script = "read; kill -STOP $PPID; touch stopped; sleep 600"
    handle = sandbox.commands.run(script, user="root", background=True, stdin=True)
    handle.send_stdin("\n")
    wait_until(lambda: sandbox.files.exists("stopped"))
    assert handle.kill()
    assert failure(handle.wait).error == "signal: killed"


def test_metadata_does_not_reach_the_disk_in_clear(server, small):
    sealed, plain = os.urandom(16).hex(), os.urandom(16).hex()
    small.files.write("f", "x", metadata={sealed: sealed})
    # The control: an ordinary attribute does show.
    small.commands.run(f"""python3 -c 'import os; os.setxattr("f", "user.a", b"{plain}")'""")

    # The device shows also what has not yet been written to its image.
    sizes = {name: Path("/sys/block", name, "size") for name in host.loop_devices(server)}
    devices = [name for name, size in sizes.items() if int(size.read_text()) * 512 == 128 * MIB]
    disks = b"".join(Path("/dev", name).read_bytes() for name in devices)
    assert (plain.encode() in disks, sealed.encode() in disks) == (True, False)
