"""Crashes and races: each leaves the old state or the new one."""

import ctypes
import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from depths import AT_ONCE, count, images, record, start_counter
from e2b_code_interpreter import Sandbox

from harness import host, wait_until
from harness.preload import preload


class Fuse:
    """The count of die_at.c."""

    def __init__(self, folder):
        source = Path(__file__).with_name("die_at.c")
        self.remaining, self.environ = preload(source, folder, ctypes.c_long)

    def arm(self, steps):
        self.remaining.value = steps

    @property
    def has_blown(self):
        return self.remaining.value <= 0


def call(server, method, sandbox_id, action=""):
    return server.request(method, f"/sandboxes/{sandbox_id}/{action}".rstrip("/"), json={})


def revive(server, sandbox):
    """Starts whatever was killed, and resumes the sandbox."""

    def resumed():
        if server.process.poll() is not None:
            server.start()
        with suppress(httpx.TransportError):
            reply = call(server, "POST", sandbox.sandbox_id, "connect")
            assert reply.status_code in (200, 201, 503), reply.text
            return reply.is_success

    wait_until(resumed, "the resume", timeout=90)


@pytest.mark.parametrize("stride", [11, pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.timeout(1800)
def test_a_kill_at_any_step_of_a_write_out_or_a_restore_loses_nothing(
    make_server, tmp_path, stride
):
    fuse = Fuse(tmp_path)
    server = make_server(*AT_ONCE, environ=fuse.environ)
    sandbox = Sandbox.create("base")
    start_counter(sandbox)

    def cycle():
        call(server, "POST", sandbox.sandbox_id, "pause")
        wait_until(lambda: fuse.has_blown or record(server, sandbox).get("pauseDepth") == "disk")
        if not fuse.has_blown:
            call(server, "POST", sandbox.sandbox_id, "connect")

    for turn, step in enumerate(itertools.count(1, stride), 1):
        fuse.arm(step)
        with suppress(httpx.TransportError):
            cycle()
        was_killed = fuse.has_blown
        fuse.arm(0)
        revive(server, sandbox)

        assert count(sandbox) == turn, f"after a kill at step {step}"
        if not was_killed:
            break

    assert step > 20
    sandbox.kill()
    wait_until(lambda: images(server) == host.processes(server) == host.loop_devices(server) == [])


def test_racing_calls_end_in_one_state(make_server):
    server = make_server(*AT_ONCE)
    dice = random.Random(9)
    expected = {"pause": {204, 409}, "connect": {200, 201}, "fork": {201, 409}, "": {204}}

    for kills in False, True, True:
        sandbox = Sandbox.create("base")
        start_counter(sandbox)
        actions = ["pause", "connect"] * 4 + ["fork"] * 2 + [""] * 2 * kills
        dice.shuffle(actions)

        def act(action, target=sandbox.sandbox_id):
            return call(server, "POST" if action else "DELETE", target, action)

        with ThreadPoolExecutor(6) as pool:
            replies = list(zip(actions, pool.map(act, actions), strict=True))

        for action, reply in replies:
            assert reply.status_code in expected[action] | ({404} if kills else set()), reply.text
            if action == "fork" and reply.is_success:
                with Sandbox.connect(reply.json()[0]["sandbox"]["sandboxID"]) as child:
                    assert count(child) == 1
        assert sum(not action and reply.is_success for action, reply in replies) == kills
        if not kills:
            assert count(sandbox.connect()) == 1
            sandbox.kill()
        assert record(server, sandbox)["endCause"] == "killed"

    wait_until(lambda: images(server) == host.processes(server) == host.loop_devices(server) == [])
