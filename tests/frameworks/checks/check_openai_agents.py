"""Every call that the OpenAI Agents SDK's E2B sandbox makes."""

import asyncio
import io
import os
from pathlib import Path

import httpx
import pytest
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import (
    Dir,
    ExecTimeoutError,
    LocalSnapshotSpec,
    Manifest,
    User,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.entries import File
from e2b import AsyncSandbox, AsyncTemplate, Template

pytestmark = pytest.mark.anyio
client = E2BSandboxClient()


@pytest.fixture(scope="module", autouse=True)
async def one_event_loop(anyio_backend):
    """The SDK keeps connections from one test to the next."""


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


async def create(kind="e2b", manifest=None, snapshot=None, **options):
    chosen = E2BSandboxClientOptions(kind, **options)
    return await client.create(manifest=manifest, snapshot=snapshot, options=chosen)


async def output(session, command, **options):
    result = await session.exec(command, **options)
    assert result.ok(), result.stderr
    return result.stdout.decode().strip()


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("kind", ["e2b", "e2b_code_interpreter"])
async def test_commands_and_files(kind):
    manifest = Manifest(entries={"data": Dir(children={"a.txt": File(content=b"one")})})
    options = {"envs": {"INK": "red"}, "metadata": {"by": "agent"}, "secure": False}
    async with await create(kind, manifest, allow_internet_access=False, **options) as session:
        assert await session.running()
        assert await output(session, "echo $PWD $INK $(cat data/a.txt)") == "/workspace red one"
        assert await output(session, "whoami", user="root") == "root"
        failed = await session.exec("echo no >&2; exit 3")
        assert (failed.exit_code, failed.stderr) == (3, b"no\n")
        with pytest.raises(ExecTimeoutError):
            await session.exec("sleep 600", timeout=0.5)

        content = bytes(range(256)) * 4096
        await session.mkdir("x/y", parents=True)
        await session.write(Path("x/y/b.bin"), io.BytesIO(content))
        await session.mv("x/y/b.bin", "x/c.bin")
        assert (await session.read(Path("x/c.bin"))).read() == content
        assert await session.read_bounded(Path("x/c.bin"), max_bytes=3) == content[:3]
        assert sorted(Path(entry.path).name for entry in await session.ls("x")) == ["c.bin", "y"]
        await session.rm("x", recursive=True)
        with pytest.raises(WorkspaceReadNotFoundError):
            await session.read(Path("x/c.bin"))

        patch = {"type": "update_file", "path": "data/a.txt", "diff": "@@\n-one\n+two\n"}
        await session.apply_patch(patch)
        assert await output(session, "cat data/a.txt") == "two"
    assert not await session.running()


async def test_terminals_and_ports():
    async with await create(exposed_ports=(8000,)) as session:
        update = await session.pty_exec_start("python3 -q", tty=True, yield_time_s=0.25)
        seen, keys = b"", "print(6 * 7000)\n"
        async with asyncio.timeout(60):
            while b"42000" not in seen:
                reply = await session.pty_write_stdin(
                    session_id=update.process_id, chars=keys, yield_time_s=0.25
                )
                seen, keys = seen + reply.output, "\n"

        await session.pty_exec_start("python3 -m http.server 8000", yield_time_s=0.25)
        endpoint = await session.resolve_exposed_port(8000)
        assert not endpoint.tls

        async def is_served():
            host = {"Host": f"{endpoint.host}:{endpoint.port}"}
            return httpx.get(os.environ["E2B_SANDBOX_URL"], headers=host).status_code == 200

        await until(is_served)
        await session.pty_terminate_all()
        assert not await is_served()


async def test_it_pauses_on_timeout_and_a_command_wakes_it():
    async with await create() as session:
        await output(session, "sleep 600 >/dev/null 2>&1 & echo $! >pid")
        await AsyncSandbox.set_timeout(session.state.sandbox_id, 1)

        async def is_paused():
            return (await AsyncSandbox.get_info(session.state.sandbox_id)).state == "paused"

        await until(is_paused)
        assert await output(session, "cat /proc/$(cat pid)/comm") == "sleep"


async def test_pause_on_exit_and_resume_from_saved_state():
    async with await create(pause_on_exit=True) as session:
        await output(session, "echo kept >/tmp/note")
    saved = client.serialize_session_state(session.state)
    async with await client.resume(client.deserialize_session_state(saved)) as resumed:
        assert await output(resumed, "cat /tmp/note") == "kept"
    assert await AsyncSandbox.kill(session.state.sandbox_id)


@pytest.mark.parametrize("persistence", ["tar", "snapshot"])
async def test_a_workspace_outlives_its_sandbox(persistence, tmp_path):
    snapshot = LocalSnapshotSpec(base_path=tmp_path)
    async with await create(snapshot=snapshot, workspace_persistence=persistence) as session:
        await output(session, "echo kept | tee note >/tmp/outside")
    first_id = session.state.sandbox_id
    async with await client.resume(session.state) as resumed:
        assert resumed.state.sandbox_id != first_id
        assert await output(resumed, "cat note") == "kept"
        assert (await resumed.exec("test -e /tmp/outside")).ok() == (persistence == "snapshot")


async def test_a_manifest_makes_accounts():
    """It runs useradd as the template's user."""
    await AsyncTemplate.build(Template().from_base_image().set_user("root"), "as-root")
    manifest = Manifest(users=[User(name="ana")])
    async with await create(manifest=manifest, template="as-root") as session:
        assert await output(session, "whoami", user="ana") == "ana"
