"""The control plane through the official Python SDK, sync and async."""

import inspect
import uuid
from datetime import UTC, datetime, timedelta

import e2b
import httpx
import pytest
from e2b import AsyncSandbox, Sandbox, SandboxQuery, SandboxState

from harness import wait_until

AWKWARD = {"a b": "c&d=e", "plus+": "100% +1", "日本語": "🙂/?#", "quote": "'; DROP TABLE x; --"}


def needs_argument(function, name):
    return pytest.mark.skipif(
        name not in inspect.signature(function).parameters,
        reason=f"this release of the SDK has no `{name}`",
    )


def seconds_left(info):
    return (info.end_at - datetime.now(UTC)).total_seconds()


def listed_ids(**options):
    pages, ids = Sandbox.list(**options), []
    while pages.has_next:
        ids += [info.sandbox_id for info in pages.next_items()]
    return ids


@pytest.fixture
def mark():
    """Metadata that sets this test's sandboxes apart."""
    return {"test": uuid.uuid4().hex}


def test_info_describes_the_sandbox(make_sandbox):
    sandbox = make_sandbox(timeout=600, metadata=AWKWARD)
    info = sandbox.get_info()

    assert (info.sandbox_id, info.template_id, info.name) == (sandbox.sandbox_id, "base", "base")
    assert (info.state, info.cpu_count, info.memory_mb) == (SandboxState.RUNNING, 2, 1024)
    assert info.metadata == AWKWARD
    assert info.end_at - info.started_at == timedelta(seconds=600)
    assert Sandbox.get_info(sandbox.sandbox_id) == info


def test_variables_reach_commands(make_sandbox):
    sandbox = make_sandbox(envs={"GREETING": "olá $HOME\n'x'"})

    printed = sandbox.commands.run('printf "%s|" "$GREETING" $E2B_SANDBOX_ID $E2B_TEMPLATE_ID')
    assert printed.stdout == f"olá $HOME\n'x'|{sandbox.sandbox_id}|base|"


def test_kill_is_seen_at_once(sandbox):
    assert sandbox.is_running()
    assert sandbox.kill() is True

    assert not sandbox.is_running()
    assert Sandbox.kill(sandbox.sandbox_id) is False
    assert sandbox.sandbox_id not in listed_ids()
    for call in sandbox.get_info, sandbox.connect, lambda: sandbox.set_timeout(60):
        with pytest.raises(e2b.NotFoundException):
            call()


def test_connect_reaches_the_same_sandbox_and_never_shortens(make_sandbox):
    sandbox = make_sandbox(timeout=1000)
    sandbox.files.write("note", "kept")

    again = Sandbox.connect(sandbox.sandbox_id, timeout=10)
    assert again.files.read("note") == "kept"
    assert 900 < seconds_left(again.get_info()) <= 1000
    sandbox.connect(timeout=2000)
    assert 1900 < seconds_left(again.get_info()) <= 2000


def test_set_timeout_lengthens_and_shortens(sandbox):
    sandbox.set_timeout(5000)
    assert 4900 < seconds_left(sandbox.get_info()) <= 5000

    Sandbox.set_timeout(sandbox.sandbox_id, 1)
    wait_until(lambda: not sandbox.is_running(), "the timeout")
    with pytest.raises(e2b.TimeoutException, match="its timeout passed"):
        sandbox.commands.run("true")


def test_list_pages_newest_first(make_sandbox, mark):
    made = [make_sandbox(metadata=mark).sandbox_id for _ in range(5)]
    pages = Sandbox.list(SandboxQuery(metadata=mark), limit=2)

    first = pages.next_items()
    assert [info.sandbox_id for info in first] == [made[4], made[3]]
    assert first[0].metadata == mark

    # The place holds even though the entry that marks it has gone.
    Sandbox.kill(made[3])
    rest = listed_ids(query=SandboxQuery(metadata=mark), limit=2, next_token=pages.next_token)
    assert rest == [made[2], made[1], made[0]]


def test_list_filters(make_sandbox, mark):
    awkward = make_sandbox(metadata=mark | AWKWARD).sandbox_id
    plain = make_sandbox(metadata=mark).sandbox_id

    def found(metadata, state=None):
        return listed_ids(query=SandboxQuery(metadata=mark | metadata, state=state))

    assert found(AWKWARD) == [awkward]
    assert found({"a b": "c"}) == []
    assert found({}, [SandboxState.RUNNING, SandboxState.PAUSED]) == [plain, awkward]
    assert found({}, [SandboxState.PAUSED]) == []


@needs_argument(Sandbox.list, "order")
def test_list_by_template_start_and_order(make_sandbox, mark):
    first = make_sandbox(metadata=mark)
    second = make_sandbox("code-interpreter-v1", metadata=mark)
    ids = [first.sandbox_id, second.sandbox_id]
    after_first = first.get_info().started_at + timedelta(milliseconds=1)

    assert listed_ids(query=SandboxQuery(metadata=mark), order="asc", limit=1) == ids
    assert listed_ids(query=SandboxQuery(metadata=mark, template="base")) == ids[:1]
    assert listed_ids(query=SandboxQuery(metadata=mark, started_after=after_first)) == ids[1:]


def test_metrics_follow_the_workload(make_sandbox):
    sandbox = make_sandbox(metadata={"areia.memory_mb": "512", "areia.disk_mb": "256"})
    before = sandbox.get_metrics()[-1]
    assert (before.cpu_count, before.mem_total) == (2, 512 << 20)
    assert 200 << 20 < before.disk_total <= 256 << 20

    sandbox.commands.run("head -c 50M /dev/zero > file; sync file")
    sandbox.commands.run(
        """python3 -c 'import time; held = b"x" * (100 << 20); time.sleep(60)'""", background=True
    )

    def shows_the_load():
        last = Sandbox.get_metrics(sandbox.sandbox_id)[-1]
        return last.mem_used > 100 << 20 and last.disk_used >= before.disk_used + (50 << 20)

    wait_until(shows_the_load, "a sample with the load")
    assert any(0 < sample.cpu_used_pct <= 100 for sample in sandbox.get_metrics())
    assert sandbox.get_metrics(end=before.timestamp - timedelta(minutes=1)) == []


@needs_argument(Sandbox.create, "cpu_count")
def test_size_by_argument(make_sandbox):
    info = make_sandbox(cpu_count=1, memory_mb=256).get_info()

    assert (info.cpu_count, info.memory_mb) == (1, 256)


@needs_argument(Sandbox.create, "idempotency_key")
def test_idempotency_key(make_sandbox):
    key = str(uuid.uuid4())

    assert len({make_sandbox(idempotency_key=key).sandbox_id for _ in range(2)}) == 1


def test_inbound_settings_are_reported(make_sandbox):
    network = {"allow_public_traffic": False, "mask_request_host": "localhost:${PORT}"}
    sandbox = make_sandbox(network=network)

    assert network.items() <= sandbox.get_info().network.items()
    assert sandbox.traffic_access_token
    assert Sandbox.connect(sandbox.sandbox_id).traffic_access_token == sandbox.traffic_access_token
    assert make_sandbox().traffic_access_token is None


def test_network_updates_are_reported(sandbox):
    sandbox.update_network({"deny_out": ["203.0.113.0/24"]})

    assert sandbox.get_info().network["deny_out"] == ["203.0.113.0/24"]


def test_refusals_say_why(sandbox):
    with pytest.raises(e2b.AuthenticationException, match="invalid API key"):
        Sandbox.create(api_key="e2b_" + "0" * 40)
    with pytest.raises(e2b.SandboxException, match="template 'nonesuch' not found"):
        Sandbox.create("nonesuch")
    assert sandbox.is_running()


async def test_async_lifecycle(server, mark):
    async with await AsyncSandbox.create(timeout=100, metadata=mark) as sandbox:
        assert await sandbox.is_running()
        await sandbox.set_timeout(1000)
        again = await AsyncSandbox.connect(sandbox.sandbox_id, timeout=10)
        assert 900 < seconds_left(await again.get_info()) <= 1000
        assert (await sandbox.get_metrics())[-1].cpu_count == 2

        pages = AsyncSandbox.list(SandboxQuery(metadata=mark))
        assert [info.sandbox_id for info in await pages.next_items()] == [sandbox.sandbox_id]
        assert not pages.has_next

        assert await sandbox.kill() is True
        assert not await sandbox.is_running()
        with pytest.raises(e2b.NotFoundException):
            await sandbox.get_info()


async def test_async_addresses_and_network(server, async_sandbox):
    async with httpx.AsyncClient(trust_env=False) as http:
        await http.post(async_sandbox.upload_url("note"), files={"file": b"signed"})
        assert (await http.get(async_sandbox.download_url("note"))).content == b"signed"
    assert async_sandbox.get_host(80) == f"80-{async_sandbox.sandbox_id}.localhost:{server.port}"

    await async_sandbox.update_network({"deny_out": ["203.0.113.0/24"]})
    assert (await async_sandbox.get_info()).network["deny_out"] == ["203.0.113.0/24"]
