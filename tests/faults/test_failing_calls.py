"""Fails the first call of an operation, then the second, and so on until a run meets no fault."""

import os
import socket
import subprocess
from collections import Counter
from contextlib import closing

import pytest
from injection import Injector
from rig import ASK_EGRESS, COUNT, HOUR, SANDBOX, START_COUNTER, Rig

from harness import host, wait_until

pytestmark = pytest.mark.sqlite

# The process gives up, and whatever started it starts it again.
FATAL = ("epoll_ctl < watch_start", "poll < accept_until_stopped")
# The client's own connection has failed, so any answer may come, or none.
ON_THE_LINE = (
    "admit",
    "await_request",
    "http_message_read_request",
    "api_read_body",
    "api_respond",
)
# A template that cannot be looked up counts as missing, and an unknown caller as a stranger.
MISTAKEN = {"stack_locate": 404, "identify_caller": 403}
QUOTA = 2
WAIT = 120


class Trial(Rig):
    """A server of a team with credits, and what a run without a fault has shown of it."""

    def __init__(self, server, injector):
        super().__init__(server)
        self.injector, self.expected, self.kept = injector, {}, None
        self.count = self.asked = 0
        server.admin("credits", "add", "1000")
        server.admin("team", "set", "default", "--sandboxes", str(QUOTA))
        self.warm_up()

    def warm_up(self):
        """Returns once every process has started."""
        self.run(self.create(), ASK_EGRESS)
        self.kill_all(but=self.kept)
        self.await_no_leak()

    def attempt(self, method, path, body=None):
        """The one way for a call to fail is with an error of the server's that says why."""
        with self.injector.armed():
            answer = self.ask(method, path, body)
        if not answer.ok:
            self.check_failure(answer.status, answer.body)
        return answer

    def check_failure(self, status, text):
        stack = self.injector.stack()
        assert stack, (status, text)
        if not any(caller in stack for caller in ON_THE_LINE):
            assert status in (500, 503, *(MISTAKEN.get(name, 500) for name in stack)), (
                status,
                text,
            )
            assert len(text.split()) > 2

    def await_armed(self, condition):
        """For what goes on after the answer."""
        with self.injector.armed():
            wait_until(lambda: self.injector.failed or condition(), timeout=WAIT, pause=0.01)

    def check_sound(self, sandbox, kind):
        found = self.confinement(sandbox)
        assert found == self.expected.setdefault(kind, found)
        self.run(sandbox, ASK_EGRESS)

    def keep_one(self):
        """A sandbox whose memory lasts from round to round."""
        if not self.kept:
            self.kept, self.count, self.asked = self.create(), 0, 0
            self.run(self.kept, START_COUNTER)
        return self.kept

    def check_kept(self):
        """A command that a fatal fault cut off may have counted or not."""
        self.asked += 1
        counted = int(self.run(self.kept, COUNT))
        assert self.count < counted <= self.asked
        self.count = self.asked = counted

    def resume_kept(self):
        def is_resumed():
            answer = self.ask("POST", f"/sandboxes/{self.kept}/connect", HOUR)
            assert answer.ok or answer.status == 503, answer
            return answer.ok

        wait_until(is_resumed, "the resume", WAIT)
        self.check_kept()

    def saved_as(self):
        """The id of the kept one's saved state, and why it has none."""
        return self.query("SELECT saved_id, pause_note FROM sandboxes WHERE id = ?", self.kept)[0]

    def has_no_layers(self):
        """Deleting a template starts a collection."""
        self.do("POST", "/v3/templates", {"name": "built"})
        self.do("DELETE", "/templates/built")
        return not list(self.server.data.glob("layers/*/*/*"))

    def recover(self):
        """After a fatal fault."""
        self.server.restart()
        self.kill_all(but=self.kept)
        self.warm_up()
        if self.kept:
            self.resume_kept()


def create(trial):
    idle = trial.expected.get("use", {}).get("egress's threads", 0)
    answer = trial.attempt("POST", "/v2/sandboxes", SANDBOX | {"envVars": {"GIVEN": "yes"}})
    if answer.ok:
        trial.await_armed(lambda: trial.own_use()["egress's threads"] > idle)
    made = trial.listed()
    if answer.status:
        assert made == ({answer.json()["sandboxID"]} if answer.ok else set())
    for sandbox in made:
        assert trial.run(sandbox, "echo $GIVEN >f; cat f") == "yes\n"
        trial.check_sound(sandbox, "new")


def destroy(trial, paused=False):
    sandbox = trial.create()
    if paused:
        trial.do("POST", f"/sandboxes/{sandbox}/pause", {"memory": False})
    if trial.attempt("DELETE", f"/sandboxes/{sandbox}").ok:
        trial.await_armed(lambda: not trial.leaks())
    else:
        assert trial.ask("DELETE", f"/sandboxes/{sandbox}").status in (204, 404)
    assert trial.ask("POST", f"/sandboxes/{sandbox}/connect", {}).status == 404
    wait_until(
        lambda: trial.record(sandbox).get("endCause") == "killed", "the record of the end", WAIT
    )


def destroy_paused(trial):
    destroy(trial, paused=True)


def freeze_and_thaw(trial):
    sandbox = trial.keep_one()
    path = f"/sandboxes/{sandbox}"

    def is_in_one_state():
        is_paused = trial.record(sandbox)["state"] == "paused"
        return is_paused == host.is_frozen(trial.server, sandbox) and not trial.leaks()

    if trial.attempt("POST", f"{path}/pause", {}).ok:
        assert trial.record(sandbox)["state"] == "paused"
    wait_until(is_in_one_state, "the record and the freezer to agree", WAIT)
    if not trial.attempt("POST", f"{path}/connect", HOUR).ok:
        trial.do("POST", f"{path}/connect", HOUR)
    assert trial.record(sandbox)["state"] == "running"
    trial.check_kept()


def write_out(trial):
    sandbox = trial.keep_one()
    if trial.attempt("POST", f"/sandboxes/{sandbox}/pause", {}).ok:
        trial.await_armed(lambda: any(trial.saved_as()) and not trial.leaks())
        assert trial.record(sandbox)["state"] == "paused"
    trial.resume_kept()


def read_back(trial):
    """Failure after failure must leave the same saved state whole."""
    path = f"/sandboxes/{trial.keep_one()}"
    if not trial.saved_as()[0]:
        trial.do("POST", f"{path}/pause", {})
        wait_until(lambda: trial.saved_as()[0] and not trial.leaks(), "the write-out", WAIT, 0.01)
    if trial.attempt("POST", f"{path}/connect", HOUR).ok or not trial.saved_as()[0]:
        trial.await_armed(lambda: not trial.leaks())
        trial.check_kept()
        trial.check_sound(trial.kept, "read back")
    else:
        assert trial.record(trial.kept)["state"] == "paused"


def fork(trial):
    parent = trial.keep_one()
    answer = trial.attempt("POST", f"/sandboxes/{parent}/fork", HOUR)
    trial.await_armed(lambda: not trial.leaks())
    result = answer.json()[0] if answer.ok else {}
    children = trial.listed() - {parent}
    if "error" in result:
        trial.check_failure(result["error"]["code"], result["error"]["message"])
    if answer.status:
        assert children == ({result["sandbox"]["sandboxID"]} if "sandbox" in result else set())
    trial.check_kept()
    for child in children:
        assert int(trial.run(child, COUNT)) == trial.count
        trial.check_sound(child, "forked")


def build(trial):
    mark = os.urandom(8).hex()
    offer = trial.do("POST", "/v3/templates", {"name": "built"})
    path = f"/templates/{offer['templateID']}/builds/{offer['buildID']}"
    steps = [{"type": "RUN", "args": [f"mkdir /home/user/d; echo {mark} >/home/user/d/f"]}]

    def is_over():
        sql = "SELECT 1 FROM template_builds WHERE id = ? AND status = 1"
        return not trial.query(sql, offer["buildID"])

    recipe = {"fromTemplate": "base", "steps": steps}
    if not trial.attempt("POST", f"/v2{path}", recipe).ok:
        assert trial.ask("POST", f"/v2{path}", recipe).status in (202, 400)
    trial.await_armed(is_over)
    wait_until(is_over, "the build to end", WAIT, pause=0.01)
    outcome = trial.do("GET", f"{path}/status")
    wait_until(lambda: not trial.listed(), "the build's sandbox to end", WAIT)
    if outcome["status"] == "ready":
        assert trial.run(trial.create(templateID="built"), "cat /home/user/d/f") == f"{mark}\n"
    else:
        assert outcome["status"] == "error" and outcome["reason"]["message"], outcome
        assert trial.injector.failed, outcome


FLAGS = {
    create: (),
    destroy: (),
    destroy_paused: (),
    freeze_and_thaw: ("--write-out-after", "3600", "--write-out-below", "0"),
    write_out: ("--write-out-after", "0"),
    read_back: ("--write-out-after", "0"),
    fork: (),
    build: ("--build-cache-minutes", "0"),
}


def play(trial, operation):
    injector, services = trial.injector, trial.services()
    injector.reset()
    try:
        operation(trial)
        trial.kill_all(but=trial.kept)
        trial.await_no_leak(trial.expected.get("use"), WAIT)
    except Exception:
        if not " < ".join(injector.stack()).startswith(FATAL):
            raise
    if " < ".join(injector.stack()).startswith(FATAL):
        trial.recover()
        trial.await_no_leak(trial.expected.get("use"), WAIT)
    else:
        assert all(trial.services()[name] == services[name] for name in ("gateway", "egress"))


def sweep(make_confined, injector, operation):
    """Returns how often each call has failed."""
    trial = Trial(make_confined(*FLAGS[operation], environ=injector.environ), injector)
    failed, problems = Counter(), []

    with injector.off():
        play(trial, operation)
    trial.expected["use"] = trial.use_at_rest()
    while True:
        try:
            play(trial, operation)
            print("ok", *injector.stack()[:7], flush=True)
        except Exception as problem:
            problems.append(f"{' < '.join(injector.stack())}: {problem!r}")
            print("FAILED", problems[-1], flush=True)
            trial.kept = None
            trial.recover()
        if not injector.failed:
            break
        failed[injector.failed] += 1

    print(f"{operation.__name__}: {failed.total()} faults")
    assert not problems, "\n".join(problems)
    if trial.kept:
        trial.resume_kept()
    trial.kill_all()
    for _ in range(QUOTA):
        trial.create()
    trial.kill_all()
    trial.await_no_leak()
    if operation is build:
        wait_until(trial.has_no_layers, "the layers to be collected", timeout=120)
    host.wait_until_nothing_is_held(trial.server, but=["uids"])
    return failed


@pytest.mark.long
@pytest.mark.timeout(7200)
@pytest.mark.parametrize("operation", FLAGS)
def test_every_call_may_fail(make_confined, tmp_path, operation):
    with closing(Injector(tmp_path)) as injector:
        assert sweep(make_confined, injector, operation)


@pytest.mark.parametrize(
    ("operation", "calls"),
    [
        (create, "sqlite3_exec fsmount setns"),
        (destroy, "sqlite3_exec rmdir"),
        (freeze_and_thaw, "sqlite3_exec"),
        (write_out, "pidfd_getfd"),
        (fork, "linkat"),
        (build, "readdir64"),
    ],
)
def test_some_calls_may_fail(make_confined, tmp_path, operation, calls):
    with closing(Injector(tmp_path, only=calls.split())) as injector:
        assert set(sweep(make_confined, injector, operation)) == set(calls.split())


def test_the_search_finds_each_kind_of_leak(make_confined, cleanup):
    rig = Rig(server := make_confined())
    server.admin("credits", "add", "1000")
    paused = rig.create()
    rig.do("POST", f"/sandboxes/{paused}/pause", {"memory": False})
    rig.run(rig.create(envVars={"A": "b"}), ASK_EGRESS)
    rig.await_no_leak()

    usual = rig.use_at_rest()
    subprocess.run(
        [
            "nsenter",
            "--mount",
            f"--target={server.process.pid}",
            "mount",
            "-t",
            "tmpfs",
            "none",
            server.data / "workspaces",
        ],
        check=True,
    )
    for _ in range(8):
        with server.network.entered():
            cleanup.enter_context(socket.create_connection(("127.0.0.1", server.port)))
    wait_until(lambda: rig.own_use()["gateway's threads"] > usual["gateway's threads"] + 4)
    with pytest.raises(AssertionError, match=r"gateway's descriptors.*gateway's threads.*mounts"):
        rig.await_no_leak(usual, timeout=0)

    # With no server to tidy up.
    server.terminate()
    server.query("UPDATE sandboxes SET cause = 1")
    assert set(rig.leaks(thorough=True)) == {
        *("disks", "saved", "loop devices", "cgroups", "files", "uids"),
        *("variables", "policies", "reservations", "saved states"),
    }
