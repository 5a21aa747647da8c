"""What the tests of pausing share."""

from harness import wait_until

AT_ONCE = ("--write-out-after", "0")

# Answers each line on a FIFO with a count that only its memory holds.
COUNTER = """mkfifo /tmp/ask /tmp/told; exec 3<>/tmp/ask 4<>/tmp/told
while read -r _ <&3; do echo $((++n)) >&4; done"""

# No checkpoint can hold a POSIX message queue.
UNSAVABLE = """python3 -uc 'import ctypes, os, time
assert ctypes.CDLL(None).mq_open(b"/queue", os.O_CREAT | os.O_RDWR, 0o600, None) >= 0
print("ready")
time.sleep(600)'"""


def start_counter(sandbox):
    sandbox.commands.run(COUNTER, background=True, timeout=0).disconnect()
    sandbox.commands.run("until [ -p /tmp/told ]; do sleep 0.01; done")


def count(sandbox):
    return int(sandbox.commands.run("echo > /tmp/ask; head -n1 /tmp/told").stdout)


def start_unsavable(sandbox):
    handle = sandbox.commands.run(UNSAVABLE, background=True, timeout=0)
    next(iter(handle))
    return handle


def record(server, sandbox):
    return server.request("GET", f"/areia/v1/sandboxes/{sandbox.sandbox_id}").json()


def await_disk(server, sandbox):
    def written():
        found = record(server, sandbox)
        assert "staysFrozen" not in found and found["state"] != "ended", found
        return found.get("pauseDepth") == "disk"

    wait_until(written, "the write-out", timeout=60)


def write_out(server, sandbox):
    sandbox.pause()
    await_disk(server, sandbox)


def images(server):
    return sorted((server.data / "saved").glob("*"))


def query(server, sql, *args):
    return server.query(sql, *args)
