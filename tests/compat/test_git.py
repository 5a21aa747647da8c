"""The SDK's git calls, against a repository inside the sandbox."""

import pytest

from harness.flavours import FLAVOURS, sandbox_of

ORIGIN, WORK, COPY = "/home/user/origin.git", "/home/user/work", "/home/user/copy"


@pytest.fixture(params=FLAVOURS)
async def box(server, request):
    async with sandbox_of(request.param) as created:
        await created.git.configure_user("Ana", "ana@example.test")
        await created.git.init(WORK, initial_branch="main")
        await commit(created, "first")
        yield created


async def commit(box, text):
    await box.files.write(f"{WORK}/file", text)
    await box.git.add(WORK)
    await box.git.commit(WORK, text)


async def test_changes_and_branches(box):
    await box.files.write(f"{WORK}/file", "changed")
    await box.git.add(WORK, files=["file"])
    assert (await box.git.status(WORK)).staged_count == 1
    await box.git.reset(WORK, mode="mixed", target="HEAD")
    await box.git.restore(WORK, ["file"])
    assert (await box.git.status(WORK)).is_clean

    await box.git.create_branch(WORK, "topic")
    assert (await box.git.branches(WORK)).current_branch == "topic"
    await box.git.checkout_branch(WORK, "main")
    await box.git.delete_branch(WORK, "topic")
    assert (await box.git.branches(WORK)).branches == ["main"]


async def test_remotes(box):
    await box.git.init(ORIGIN, bare=True, initial_branch="main")
    await box.git.remote_add(WORK, "origin", ORIGIN)
    assert await box.git.remote_get(WORK, "origin") == ORIGIN
    await box.git.push(WORK, remote="origin", branch="main")
    await box.git.clone(ORIGIN, COPY)

    await commit(box, "second")
    await box.git.push(WORK)
    await box.git.pull(COPY)
    assert await box.files.read(f"{COPY}/file") == "second"


async def test_settings(box):
    await box.git.set_config("core.abbrev", "9", scope="local", path=WORK)
    assert await box.git.get_config("core.abbrev", scope="local", path=WORK) == "9"
    await box.git.dangerously_authenticate("ana", "secret", host="git.example.test")
    assert "ana:secret@git.example.test" in await box.files.read(".git-credentials")
