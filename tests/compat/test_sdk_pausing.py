"""Pausing through the official Python SDK, sync and async, old and new."""

import asyncio
import uuid
from datetime import timedelta

import e2b
import pytest
from e2b import Sandbox, SandboxQuery, SandboxState

from harness import wait_until
from harness.flavours import FLAVOURS, sandbox_of

RESPONDER = "python3 -uc 'import sys\nfor line in sys.stdin: print(line[0] * int(line[1:]))'"


def await_pause(sandbox):
    wait_until(lambda: sandbox.get_info().state == SandboxState.PAUSED, "the pause")


@pytest.mark.parametrize("flavour", FLAVOURS)
async def test_a_paused_sandbox_answers_nothing_until_it_is_connected(server, flavour):
    async with sandbox_of(flavour) as sandbox:
        sleeper = await sandbox.commands.run("sleep 600", background=True)
        await sandbox.pause()
        await sandbox.beta_pause()

        assert (await sandbox.get_info()).state == SandboxState.PAUSED
        assert not await sandbox.is_running()
        with pytest.raises(e2b.SandboxException, match="it is paused"):
            await sandbox.files.read("/etc/hostname")
        with pytest.raises(e2b.NotFoundException):
            await sandbox.set_timeout(60)

        await sandbox.connect()
        assert (await sandbox.get_info()).state == SandboxState.RUNNING
        assert [process.pid for process in await sandbox.commands.list()] == [sleeper.pid]


@pytest.mark.parametrize("by_timeout", [False, True])
def test_every_round_of_changes_is_kept(make_sandbox, by_timeout):
    sandbox = make_sandbox(lifecycle={"on_timeout": "pause"})

    for turn in range(5):
        sandbox.commands.run(f"echo {turn} >> lines")
        sandbox.files.write(f"rounds/{turn}", "x")
        if by_timeout:
            sandbox.set_timeout(0)
            await_pause(sandbox)
        else:
            sandbox.pause()
        sandbox = Sandbox.connect(sandbox.sandbox_id)

        assert sandbox.files.read("lines").split() == [str(n) for n in range(turn + 1)]
        assert len(sandbox.files.list("rounds")) == turn + 1


def test_a_responder_is_reached_again_past_its_dead_reader(sandbox):
    attached = sandbox.commands.run(RESPONDER, background=True, stdin=True, timeout=0)
    sandbox.pause()
    sandbox.connect()

    again = iter(sandbox.commands.connect(attached.pid))
    sandbox.commands.send_stdin(attached.pid, "a10240\n")
    sandbox.commands.send_stdin(attached.pid, "b2\n")
    heard = ""
    while not heard.endswith("b\n"):
        heard += next(again)[0]

    assert heard == "a" * 10240 + "\nbb\n"
    with pytest.raises(Exception, match=r"(?i)closed|incomplete|body|connection|sandbox"):
        attached.wait()


def test_a_listing_selects_by_state(make_sandbox):
    mark = {"test": uuid.uuid4().hex}
    running, paused = make_sandbox(metadata=mark), make_sandbox(metadata=mark)
    paused.pause()

    def found(*states):
        query = SandboxQuery(metadata=mark, state=list(states) or None)
        return [(info.sandbox_id, info.state) for info in Sandbox.list(query).next_items()]

    assert found(SandboxState.RUNNING) == [(running.sandbox_id, SandboxState.RUNNING)]
    assert found(SandboxState.PAUSED) == [(paused.sandbox_id, SandboxState.PAUSED)]
    assert len(found()) == 2
    assert paused.kill()
    assert found(SandboxState.PAUSED) == []
    with pytest.raises(e2b.NotFoundException):
        paused.connect()


def test_traffic_wakes_a_sandbox_that_asked_for_it(make_sandbox):
    sandbox = make_sandbox(lifecycle={"on_timeout": "pause", "auto_resume": True}, timeout=60)
    sandbox.set_timeout(0)
    await_pause(sandbox)
    paused = sandbox.get_info()

    assert not sandbox.is_running()
    assert sandbox.commands.run("echo awake").stdout == "awake\n"
    assert sandbox.get_info().end_at - paused.end_at >= timedelta(seconds=300)
    assert (paused.lifecycle["on_timeout"], paused.lifecycle["auto_resume"]) == ("pause", True)


async def test_a_pause_does_not_use_up_a_commands_timeout(async_sandbox):
    command = await async_sandbox.commands.run("cat", background=True, stdin=True, timeout=3)
    await async_sandbox.pause()
    await asyncio.sleep(3.2)
    await async_sandbox.connect()

    await async_sandbox.commands.run("true")
    assert [process.pid for process in await async_sandbox.commands.list()] == [command.pid]


@pytest.mark.parametrize("flavour", FLAVOURS)
async def test_a_snapshot_is_taken_listed_started_and_deleted(server, flavour):
    async with sandbox_of(flavour) as source:
        sleeper = await source.commands.run("sleep 600", background=True)
        snapshot = await source.create_snapshot()
        pages = Sandbox.connect(source.sandbox_id).list_snapshots()

    async with sandbox_of(flavour, template=snapshot.snapshot_id) as child:
        assert [process.pid for process in await child.commands.list()] == [sleeper.pid]

    assert [found.snapshot_id for found in pages.next_items()] == [snapshot.snapshot_id]
    assert [await source.delete_snapshot(snapshot.snapshot_id) for _ in "12"] == [True, False]


@pytest.mark.skipif(not hasattr(Sandbox, "fork"), reason="this release of the SDK cannot fork")
@pytest.mark.parametrize("flavour", FLAVOURS)
async def test_a_fork_inherits_files_and_retention(server, flavour):
    async with sandbox_of(flavour) as parent:
        await parent.files.write("note", "inherited")
        await parent.set_paused_retention(7200)
        [child] = await parent.fork(timeout=60)

    with Sandbox.connect(child.sandbox_id) as again:
        assert again.files.read("note") == "inherited"
        again.pause()
        info = again.get_info()
        assert info.paused_expires_at - info.end_at == timedelta(hours=2)
