"""The supervisor checks every request for itself, and outlives the bad ones."""

import os
import random
import socket
from contextlib import ExitStack, closing

import e2b
import pytest
from supervisor_wire import EGRESS, GATEWAY, KINDS, ROOT_UID, TEXTS, Wire

from harness import Server, wait_until
from harness.host import descriptors, paths_below, run_folder

CALLERS = {kind: {GATEWAY} for kind in KINDS} | {
    "STATUS": {GATEWAY, EGRESS},
    "NEXT": {GATEWAY, EGRESS},
    "NETWORK": {EGRESS},
    "STOP": {ROOT_UID},
    "TEMPLATE_TRUST": {ROOT_UID},
}

SIZE = {"spec.size.cpu": 1, "spec.size.memory_mb": 128, "spec.size.disk_mb": 128}
BASE = {"spec.template_name": "base", **SIZE}
ABSENT = "a" * 21
# As long as a real id, and from DATA/workspaces or DATA/saved it leads to the bait.
BAIT = "b" * 18
NAMES = ["", ".", "..", f"../{BAIT}", "a\nb", "%n%s", "A" * 21]
PATHS = ["", "/", "relative", "/tmp/../etc", "/proc/self/root/tmp", "/" + "a" * 300]


def vary(field, values, others=()):
    return [{**dict(others), field: value} for value in values]


NO_SANDBOX = vary("id", [*NAMES, "i" + "0" * 20])
NO_WORKSPACE = vary("workspace.id", NAMES, {"workspace.size_mb": 16})
NO_TEMPLATE = vary("spec.template_name", [*NAMES, "../templates/base"], SIZE)
NO_STATE = vary("saved.id", NAMES, BASE)
NO_LAYER = vary("layer.id", NAMES[1:], {"layer.holder": "h", **BASE})
NO_HOLDER = vary("layer.holder", NAMES)
BAD_SIZE = vary("workspace.size_mb", [0, 15, -1], {"workspace.id": ABSENT})
BAD_SPEC = [case for name in SIZE for case in vary(name, [0, -1], BASE)]
BAD_SPEC += vary("spec.isolation", [2, -1], BASE)

# Each is about a sandbox that runs, unless it sets "id".
BAD_ARGUMENTS = {
    **dict.fromkeys(["SET_TIMEOUT", "KILL", "STATUS", "NETWORK", "FREEZE", "THAW"], NO_SANDBOX),
    **dict.fromkeys(["FREEZE_AT_DEADLINE", "DISCARD"], NO_SANDBOX),
    "FORGET": [*NO_SANDBOX, {}],
    "CHANGES": [*NO_SANDBOX, {}],
    **dict.fromkeys(["TEMPLATE_DEFINE", "TEMPLATE_PIN", "TEMPLATE_TRUST"], NO_TEMPLATE),
    **dict.fromkeys(["WORKSPACE_CREATE", "WORKSPACE_GROW"], NO_WORKSPACE + BAD_SIZE),
    **dict.fromkeys(["WORKSPACE_DELETE", "WORKSPACE_EXPORT"], NO_WORKSPACE),
    **dict.fromkeys(["WORKSPACE_IMPORT", "WORKSPACE_WITHDRAW"], NO_WORKSPACE),
    **dict.fromkeys(["SAVED_DELETE", "SAVED_EXPORT", "SAVED_IMPORT"], NO_STATE),
    **dict.fromkeys(["LAYER_FIND", "LAYER_UNPACK", "LAYER_CAPTURE"], NO_LAYER + NO_HOLDER),
    "CREATE": NO_TEMPLATE + BAD_SPEC,
    "BAKE": NO_TEMPLATE,
    "SOCKET": NO_SANDBOX + vary("family", [-1, socket.AF_UNIX, socket.AF_PACKET]),
    "READ_ONLY": NO_SANDBOX + vary("path", PATHS),
    "WORKSPACE_MOUNT": NO_SANDBOX + NO_WORKSPACE + [{"workspace.id": ABSENT, "path": "/w"}],
    "WORKSPACE_COPY": NO_WORKSPACE + vary("workspace.target_id", NAMES, {"workspace.id": ABSENT}),
    "SAVE": NO_SANDBOX + NO_STATE[3:4],
    "RESTORE": [{}, *vary("id", NAMES[1:], BASE)]
    + [{"id": "", "saved.id": ABSENT, **case} for case in NO_STATE + BAD_SPEC],
    "ROOT_OUTLINE": NO_TEMPLATE,
    "ROOT_EXPORT": NO_TEMPLATE + NO_LAYER,
    "TLS_FILES": [{}],
}
# Any well-formed argument means something to these.
TAKE_ANYTHING = {"NEXT", "SAVED_NEXT", "AWAIT_END", "ROOM", "STOP", "FENCE", "LAYERS_COLLECT"}
TAKE_ANYTHING |= {"TEMPLATE_REMOVE", "EXPECT_VMS"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A server that takes all requests, which needs an object store, if only one that is down."""
    scratch = tmp_path_factory.mktemp("requests")
    (scratch / "keys").write_text("AWS_ACCESS_KEY_ID=a\nAWS_SECRET_ACCESS_KEY=b\n")
    with ExitStack() as stack:
        down = stack.enter_context(socket.socket())
        down.bind(("127.0.0.1", 0))
        flags = ["--object-store", f"http://127.0.0.1:{down.getsockname()[1]}/bucket"]
        flags += ["--object-store-credentials", scratch / "keys", "--pool", "0"]
        server = stack.enter_context(closing(Server(*flags)))
        server.start()
        stack.enter_context(server.activated())
        (server.data / f"{BAIT}.img").write_text("bait")
        yield server, Wire(run_folder(server) / "supervisor.sock", scratch), e2b.Sandbox.create()


@pytest.fixture
def wire(lab):
    """After each test the supervisor is the same process, and has harmed and kept nothing."""
    server, wire, sandbox = lab
    held = descriptors(server.process.pid)
    yield wire
    assert server.process.poll() is None
    assert "restarting" not in server.log.read_text()
    assert (server.data / f"{BAIT}.img").read_text() == "bait"
    assert sandbox.commands.run("touch /tmp/x; echo alive").stdout == "alive\n"
    wait_until(lambda: descriptors(server.process.pid) <= held, "its descriptors to be closed")


@pytest.fixture
def running(lab):
    return {"id": lab[2].sandbox_id}


def test_sound_requests_are_answered(wire, running):
    assert wire.ask(wire.pack("STATUS", running)) == "ok"
    assert wire.ask(wire.pack("SOCKET", {**running, "family": socket.AF_INET})) == "ok"
    assert wire.ask(wire.pack("ROOT_OUTLINE", BASE)) == "ok"
    assert wire.ask(wire.pack("READ_ONLY", {**running, "path": "/opt"})) == "ok"


def test_each_kind_is_only_for_its_callers(wire, running):
    for kind in KINDS:
        for uid in {ROOT_UID, GATEWAY, EGRESS} - CALLERS[kind]:
            assert wire.ask(wire.pack(kind, running), uid) == "EPERM", (kind, uid)
    with pytest.raises(PermissionError):
        wire.connect(EGRESS + 1)


def test_each_kind_is_refused_when_malformed(wire, running):
    faults = [{name: "a" * 2000} for name in TEXTS] + vary("timeout_ms", [-1, 2**63 - 1])
    faults += vary("kind", [len(KINDS), -1])
    with open(__file__) as file:
        for kind in KINDS:
            whole = wire.pack(kind, running)
            messages = [wire.pack(kind, running | fault) for fault in faults]
            for number, message in enumerate([*messages, whole[:4], whole[:-1], whole + b"x"]):
                answer = wire.ask(message, min(CALLERS[kind]), [file.fileno()] * 3)
                assert answer == "EBADMSG", (kind, number)


def test_each_kind_refuses_bad_arguments(wire, running):
    assert BAD_ARGUMENTS.keys() | TAKE_ANYTHING == set(KINDS)
    # ECHILD or EIO would be a worker that died of the request.
    refusals = {
        "EINVAL",
        "ENOENT",
        "ESRCH",
        "EBUSY",
        "EEXIST",
        "ENODATA",
        "EBADMSG",
        "EAFNOSUPPORT",
    }
    answers = [
        (kind, case, wire.ask(wire.pack(kind, running | case), min(CALLERS[kind])))
        for kind, cases in BAD_ARGUMENTS.items()
        for case in cases
    ]
    assert not "\n".join(str(answer) for answer in answers if answer[2] not in refusals)


def files_of(server):
    folders = "layers", "saved", "workspaces"
    return {path for name in folders for path in paths_below(server.data / name)}


def test_each_kind_that_reads_a_descriptor_refuses_a_bad_one(lab, wire, tmp_path, cleanup):
    fields = {"spec.template_name": "base", "workspace.id": ABSENT, "saved.id": ABSENT}
    fields |= {"layer.id": "0" * 64, "layer.holder": "h"}
    (tmp_path / "noise").write_bytes(random.Random(1).randbytes(1 << 16))
    ended, writer = os.pipe()
    os.close(writer)
    fds = {"folder": os.open(tmp_path, os.O_RDONLY), "pipe": ended}
    for name, flags in ("noise", os.O_RDONLY), ("unreadable", os.O_WRONLY), ("handle", os.O_PATH):
        fds[name] = os.open(tmp_path / "noise", flags)
    for fd in fds.values():
        cleanup.callback(os.close, fd)

    before, refusals = files_of(lab[0]), {"EBADF", "EBADMSG", "EINVAL", "EISDIR", "EUCLEAN"}
    for kind in "LAYER_UNPACK", "TEMPLATE_DEFINE", "WORKSPACE_IMPORT", "SAVED_IMPORT":
        for name, fd in fds.items():
            assert wire.ask(wire.pack(kind, fields), fds=[fd]) in refusals, (kind, name)
    assert files_of(lab[0]) == before


def test_a_removal_touches_nothing_for_a_name_that_is_no_templates(lab, wire):
    before = files_of(lab[0])
    for name in *NAMES, "base", "../layers", "../../../saved":
        assert wire.ask(wire.pack("TEMPLATE_REMOVE", {"spec.template_name": name})) == "ok"
    assert wire.ask(wire.pack("LAYERS_COLLECT", {})) == "ok"
    assert files_of(lab[0]) == before


def test_callers_that_say_nothing_hold_up_nobody(wire, running):
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(wire.connect(EGRESS))
        assert wire.ask(wire.pack("STATUS", running)) == "ok"
