"""What the SDKs hide or never send: frames, tags, slow readers, ranges and bad requests."""

import base64
import gzip
import json
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import httpx
import pytest
from e2b import SandboxException

from harness import wait_until

MIB = 1 << 20
STREAM = {"Content-Type": "application/connect+json"}
RAW = {"Content-Type": "application/octet-stream"}


def frame(message, flags=0):
    text = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", flags, len(text)) + text


def messages(response):
    pending = bytearray()
    for piece in response.iter_bytes():
        pending += piece
        while len(pending) >= 5 and len(pending) >= (end := 5 + int.from_bytes(pending[1:5])):
            yield json.loads(pending[5:end])
            del pending[:end]


def printed(events):
    pieces = [event.get("event", {}).get("data", {}).get("stdout") for event in events]
    return [base64.b64decode(piece) for piece in pieces if piece]


class Guest(httpx.Client):
    def __init__(self, server, sandbox):
        token = server.request("GET", f"/sandboxes/{sandbox.sandbox_id}").json()["envdAccessToken"]
        routing = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "49983"}
        headers = {**routing, "X-Access-Token": token}
        super().__init__(base_url=server.url, headers=headers, timeout=60, trust_env=False)

    def call(self, name, **message):
        return self.post(f"/process.Process/{name}", json=message)

    @contextmanager
    def events(self, path, message, **headers):
        with self.stream("POST", path, content=frame(message), headers=STREAM | headers) as reply:
            yield messages(reply)

    def start(self, script, tag="job", **headers):
        message = {"process": {"cmd": "bash", "args": ["-c", script]}, "tag": tag}
        return self.events("/process.Process/Start", message, **headers)

    def connect(self, tag="job"):
        return self.events("/process.Process/Connect", {"process": {"tag": tag}})

    def press_enter(self, tag="job"):
        self.call("SendInput", process={"tag": tag}, input={"stdin": "Cg=="}).raise_for_status()

    def is_idle(self):
        return not self.call("List").json()["processes"]


@pytest.fixture
def guest(server, sandbox):
    with closing(Guest(server, sandbox)) as client:
        yield client


def log_of(server, sandbox):
    return server.request("GET", f"/sandboxes/{sandbox.sandbox_id}/logs").text


def test_chunks_end_between_characters(guest):
    with guest.start(r"printf 'a\xe2\x82'; read; printf '\xac\xe2'") as events:
        next(events)
        assert printed([next(events)]) == [b"a"]
        guest.press_enter()
        assert b"".join(printed(events)) == b"\xe2\x82\xac\xe2"


def test_sigterm_reaches_every_process_once(guest):
    child = "trap 'echo child' TERM; echo ready; sleep 600 & wait"
    script = f"""trap 'echo parent' TERM; setsid bash -c "{child}" & wait; wait"""
    with guest.start(script) as events:
        next(events)
        assert printed([next(events)]) == [b"ready\n"]
        guest.call("SendSignal", process={"tag": "job"}, signal="SIGNAL_SIGTERM").raise_for_status()
        assert sorted(b"".join(printed(events)).split()) == [b"child", b"parent"]


def test_command_outlasts_its_leader_after_sigterm(guest):
    child = "trap 'sleep 0.3; echo bye' TERM; echo ready; while :; do sleep 600 & wait; done"
    with guest.start(f'bash -c "{child}" & wait') as events:
        next(events)
        assert printed([next(events)]) == [b"ready\n"]
        guest.call("SendSignal", process={"tag": "job"}, signal="SIGNAL_SIGTERM").raise_for_status()
        assert printed([next(events)]) == [b"bye\n"]
        guest.call("SendSignal", process={"tag": "job"}, signal="SIGNAL_SIGKILL").raise_for_status()
        assert guest.is_idle()


def test_timeout_is_reported_after_the_shell_has_exited(guest):
    with guest.start("sleep 600 &", **{"Connect-Timeout-Ms": "500"}) as events:
        list(events)
    with guest.connect() as events:
        assert list(events)[-2]["event"]["end"]["error"] == "signal: killed (timeout)"


def test_unread_input_holds_up_no_other_large_message(guest, sandbox):
    deaf = sandbox.commands.run("head -c1 >got; sleep 600", background=True, stdin=True)
    reader = sandbox.commands.run("wc -c", background=True, stdin=True)
    with ThreadPoolExecutor() as pool:
        pool.submit(sandbox.commands.send_stdin, deaf.pid, "x" * 2 * MIB)
        wait_until(lambda: sandbox.files.exists("got") and sandbox.files.read("got"))
        sandbox.commands.send_stdin(reader.pid, "x" * 2 * MIB, request_timeout=20)
        deaf.kill()
    sandbox.commands.close_stdin(reader.pid)
    assert int(reader.wait().stdout) == 2 * MIB


def test_silent_streams_get_keepalives(guest):
    often = {"Keepalive-Ping-Interval": "1"}
    with (
        guest.start("read", **often) as process,
        guest.events("/filesystem.Filesystem/WatchDir", {"path": "/tmp"}, **often) as watch,
    ):
        assert [next(watch), next(watch)] == [{"start": {}}, {"keepalive": {}}]
        assert [next(process), next(process)][1] == {"event": {"keepalive": {}}}


def test_only_reader_loses_nothing_however_late_it_reads(guest, sandbox):
    with guest.start(f"head -c {60 * MIB} /dev/zero") as events:
        sandbox.commands.run("sleep 0.5")
        assert not guest.is_idle()
        assert sum(map(len, printed(events))) == 60 * MIB


def test_stalled_reader_holds_up_no_other(guest):
    with guest.start(f"read; head -c {60 * MIB} /dev/zero") as stalled, guest.connect() as quick:
        next(quick)
        guest.press_enter()
        assert sum(map(len, printed(quick))) == 60 * MIB
        assert "too far behind" in list(stalled)[-1]["error"]["message"]


def test_newest_output_is_kept_within_a_budget(server, guest, sandbox):
    for tag in "abcdefghijklmnopqrstuvwxyz":
        with guest.start(f"read; head -c {9 * MIB} /dev/zero; echo last", tag) as events:
            next(events)
    sandbox.commands.run("sleep 0.3")

    guest.press_enter("a")
    wait_until(lambda: len(guest.call("List").json()["processes"]) == 25)
    with guest.connect("a") as events:
        kept = b"".join(printed(events))
    assert 8 * MIB <= len(kept) < 8.2 * MIB and kept.endswith(b"last\n")
    wait_until(lambda: "bytes of output were dropped" in log_of(server, sandbox))

    # Without the budget, these would hold 200 MiB.
    for tag in "bcdefghijklmnopqrstuvwxyz":
        guest.press_enter(tag)
    wait_until(guest.is_idle)
    with guest.connect("b") as events:
        assert b"".join(printed(events)).endswith(b"last\n")
    peak_kib = sandbox.commands.run("awk '/VmHWM/ { print $2 }' /proc/1/status").stdout
    assert int(peak_kib) < 64 * 1024


def test_last_thousand_exits_stay_readable_and_leave_nothing_behind(guest, sandbox):
    for number in range(1001):
        message = {"process": {"cmd": "true"}, "tag": str(number)}
        guest.post("/process.Process/Start", content=frame(message), headers=STREAM)
    with guest.connect("0") as forgotten, guest.connect("1") as kept:
        assert next(forgotten)["error"]["code"] == "not_found"
        assert list(kept)[1]["event"]["end"]["status"] == "exit status 0"

    names = ["areia-guest", "areia-keeper", "ps"]
    wait_until(lambda: sandbox.commands.run("exec ps -eo comm=").stdout.split() == names)
    table = sandbox.commands.run("awk '/FDSize/ { print $2 }' /proc/1/status").stdout
    assert int(table) <= 128


def test_commands_past_the_limit_are_refused(guest):
    def start():
        message = {"process": {"cmd": "sleep", "args": ["600"]}}
        with guest.events("/process.Process/Start", message) as events:
            return next(events)

    pids = [start()["event"]["start"]["pid"] for _ in range(256)]
    assert "already runs 256 commands" in start()["error"]["message"]
    guest.call("SendSignal", process={"pid": pids[0]}, signal=9).raise_for_status()
    wait_until(lambda: "event" in start())


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "holds no message"),
        (frame({})[:-1], "ends inside a frame"),
        (frame({}, flags=1), "compressed frames"),
        (struct.pack(">BI", 0, 1 << 30), "over the limit"),
        (frame(b"{oops"), "JSON"),
        (frame(b'{"a":' + b"[" * 100_000), "nest"),
        (frame({"a": [0] * 200_000}), "more than 150000 values"),
        (frame({}), "process"),
        (frame({"process": {"cmd": "true", "args": [1]}}), "args"),
        (frame({"process": {"cmd": "true", "envs": {"A=B": ""}}}), "holds '='"),
        (frame({"process": {"cmd": "no-such-program"}}), "cannot start 'no-such-program'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_start(guest, body, words):
    reply = guest.post("/process.Process/Start", content=body, headers=STREAM)
    [end] = messages(reply)
    assert (reply.status_code, reply.content[0]) == (200, 2)
    assert end["error"]["code"] == "invalid_argument"
    assert words in end["error"]["message"]


def test_bad_unary_calls(guest):
    def refusal(reply):
        return reply.status_code, reply.json()["code"]

    job = {"tag": "job"}
    with guest.start("read"):
        assert refusal(guest.call("SendInput", process=job, input={"pty": ""})) == (500, "internal")
        assert guest.call("SendInput", process=job, input={"stdin": "*"}).status_code == 400
        assert guest.call("SendSignal", process=job, signal="SIGNAL_SIGSTOP").status_code == 400
    assert refusal(guest.call("CloseStdin")) == (400, "invalid_argument")
    assert refusal(guest.call("CloseStdin", process={"pid": 1})) == (404, "not_found")
    assert "over the limit" in guest.call("List", padding="x" * 17 * MIB).text
    binary = {"Content-Type": "application/proto"}
    assert refusal(guest.post("/process.Process/List", headers=binary)) == (501, "unimplemented")


def test_variables_and_the_oldest_clients(guest, sandbox):
    assert guest.get("/envs").json()["E2B_SANDBOX_ID"] == sandbox.sandbox_id
    old = {"User-Agent": "connect-python"}
    reply = guest.post("/filesystem.Filesystem/Stat", json={"path": "/tmp"}, headers=old)
    assert reply.json() == {"entry": {"name": "tmp", "path": "/tmp", "type": "FILE_TYPE_DIRECTORY"}}


@pytest.mark.parametrize("size", [100, 100_000])
def test_ranges(guest, sandbox, size):
    data = bytes(number % 251 for number in range(size))
    sandbox.files.write("f", data)

    def get(text):
        reply = guest.get("/files?path=f", headers={"Range": f"bytes={text}"})
        return reply.status_code, reply.headers.get("Content-Range"), reply.content

    assert get("10-19") == (206, f"bytes 10-19/{size}", data[10:20])
    assert get("-5") == (206, f"bytes {size - 5}-{size - 1}/{size}", data[-5:])
    assert get("90-") == get("90-999999") == (206, f"bytes 90-{size - 1}/{size}", data[90:])
    assert get("0-1,5-6") == get("9-1") == (200, None, data)
    assert get(f"{size}-")[:2] == (416, f"bytes */{size}")


def test_download_never_claims_a_type_that_runs_scripts(guest, sandbox):
    binary = "application/octet-stream"
    for name, expected in {"a.PNG": "image/png", "a.html": binary, "a.svg": binary}.items():
        sandbox.files.write(name, "<script></script>")
        headers = guest.get("/files", params={"path": name}).headers
        assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (expected, "nosniff")


def test_gzip_members_may_follow_one_another(guest):
    body = gzip.compress(bytes(65536)) + gzip.compress(b"two")
    guest.post("/files?path=f", content=body, headers=RAW | {"Content-Encoding": "gzip"})
    reply = guest.get("/files?path=f", headers={"Accept-Encoding": "gzip"})
    assert (reply.headers["Content-Encoding"], reply.content) == ("gzip", bytes(65536) + b"two")


PART = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nbytes'


@pytest.mark.parametrize(
    ("headers", "body", "words"),
    [
        (RAW | {"Content-Encoding": "gzip"}, gzip.compress(bytes(MIB))[:-4], "cut short"),
        (RAW | {"Content-Encoding": "gzip"}, b"plain text", "corrupt"),
        (RAW | {"Content-Encoding": "br"}, b"", "must be gzip"),
        ({"Content-Type": "text/plain"}, b"", "Content-Type must be"),
        ({"Content-Type": "multipart/form-data"}, PART, "must name a boundary"),
        ({"Content-Type": "multipart/form-data; boundary=b"}, PART, "closing boundary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_upload_leaves_no_file(guest, sandbox, headers, body, words):
    reply = guest.post("/files?path=f", content=body, headers=headers)
    assert reply.status_code == 400 and words in reply.json()["message"]
    assert not sandbox.files.exists("f")


def test_abandoned_upload_leaves_no_file(guest, sandbox):
    def body():
        yield bytes(MIB)
        wait_until(lambda: sandbox.files.exists("f"))
        raise InterruptedError

    with pytest.raises((InterruptedError, httpx.TransportError)):
        guest.post("/files?path=f", content=body(), headers=RAW)
    wait_until(lambda: not sandbox.files.exists("f"))


@pytest.mark.parametrize("path", ["/tmp/f", "/dev/shm/f"])
@pytest.mark.parametrize(("ending", "status"), [(b"\r\n--b--\r\n", 200), (b"", 400)])
def test_overtaken_upload_leaves_the_later_one_alone(guest, sandbox, path, ending, status):
    def body():
        yield b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + bytes(MIB)
        wait_until(lambda: sandbox.files.exists(path))
        sandbox.files.write(path, "later")
        yield bytes(MIB) + ending

    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert guest.post(f"/files?path={path}", content=body(), headers=headers).status_code == status
    assert sandbox.files.read(path) == "later"


def test_directories_that_leave_a_watch_stop_counting(sandbox):
    sandbox.commands.run("mkdir -p tree/big/{1..10500}")
    watcher = sandbox.files.watch_dir("tree", recursive=True)
    sandbox.commands.run("mv tree/big out")

    def can_watch_them_again():
        watcher.get_new_events()
        with suppress(SandboxException):
            return sandbox.files.watch_dir("out", recursive=True)

    wait_until(can_watch_them_again)


def test_watcher_that_overflows_says_so(sandbox):
    sandbox.files.make_dir("w")
    watcher = sandbox.files.watch_dir("w")
    name = "x" * 250
    sandbox.commands.run(f"cd w; for i in $(seq 9000); do echo >>a{name}; echo >>b{name}; done")
    assert len(watcher.get_new_events()) > 10_000
    with pytest.raises(Exception, match="events were lost"):
        watcher.get_new_events()
    watcher.stop()
