"""The server's wall clock jumps. Timeouts and charges go by the time that has really passed."""

import ctypes
import time
from datetime import datetime
from pathlib import Path

import pytest
from rig import COUNT, START_COUNTER, Rig

from harness import wait_until
from harness.preload import preload

pytestmark = pytest.mark.sqlite

YEAR = 365 * 24 * 3600


@pytest.fixture
def rig(make_confined, tmp_path):
    shift, environ = preload(Path(__file__).with_name("shift_clock.c"), tmp_path, ctypes.c_long)
    rig = Rig(make_confined("--write-out-after", "0", environ=environ))
    rig.shift = shift
    rig.server.admin("credits", "add", "1000")
    return rig


def seconds_left(rig, sandbox):
    end = datetime.fromisoformat(rig.do("GET", f"/sandboxes/{sandbox}")["endAt"])
    return end.timestamp() - time.time() - rig.shift.value


def await_timeout(rig, sandbox):
    wait_until(lambda: rig.record(sandbox).get("endCause") == "timeout", "the timeout", timeout=60)


@pytest.mark.parametrize("jump", [2 * YEAR, pytest.param(-2 * YEAR, marks=pytest.mark.long)])
def test_timeouts_and_charges_go_by_the_time_that_has_passed(rig, jump):
    began = time.monotonic()
    lasting, brief = rig.create(), rig.create()
    rig.do("POST", f"/sandboxes/{brief}/timeout", {"timeout": 1})

    rig.shift.value = jump
    await_timeout(rig, brief)
    for rig.shift.value in jump, 0, jump:
        wait_until(lambda: 0 < seconds_left(rig, lasting) <= 3601, "its end to follow the clock")
        assert rig.run(lasting, "echo alive") == "alive\n"
    rig.server.restart()
    rig.do("POST", f"/sandboxes/{lasting}/timeout", {"timeout": 1})
    await_timeout(rig, lasting)

    rig.await_no_leak()
    sql = "SELECT sum(sandbox_ms) FROM credit_entries WHERE id LIKE ? || '%'"
    charged_ms = [rig.server.query(sql, sandbox)[0][0] or 0 for sandbox in (lasting, brief)]
    assert charged_ms[0] > 900 and max(charged_ms) <= 1000 * (time.monotonic() - began + 1)


def test_a_jump_forward_deletes_nothing(rig):
    paused, ended, bait = rig.create(), rig.create(), rig.create()
    rig.run(paused, START_COUNTER)
    snapshot = rig.do("POST", f"/sandboxes/{ended}/snapshots", {"memory": False})["snapshotID"]
    rig.do("DELETE", f"/sandboxes/{ended}")
    for sandbox in paused, bait:
        rig.do("POST", f"/sandboxes/{sandbox}/pause", {})

    # What was due anyway shows that the server has looked.
    rig.shift.value = 2 * YEAR
    rig.server.query("UPDATE sandboxes SET expires_ms = 1 WHERE id = ?", bait)
    wait_until(lambda: rig.record(bait).get("endCause") == "expired", "the expiry", timeout=60)
    rig.server.query("UPDATE sandboxes SET end_ms = 1 WHERE id = ?", bait)
    wait_until(lambda: not rig.ask("GET", f"/areia/v1/sandboxes/{bait}").ok, timeout=60)

    assert rig.record(ended)["endCause"] == "killed"
    rig.do("POST", f"/sandboxes/{paused}/connect", {"timeout": 3600})
    assert rig.run(paused, COUNT) == "1\n"
    assert rig.run(rig.create(templateID=snapshot), "echo alive") == "alive\n"
