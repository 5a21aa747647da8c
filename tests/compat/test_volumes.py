"""Every public method of the SDK's volumes, and mounting them."""

import io
import secrets

import e2b
import pytest

from harness.flavours import FLAVOURS, Awaited, sandbox_of


@pytest.fixture(params=FLAVOURS)
def flavour(request):
    return request.param


@pytest.fixture
def volumes(server, flavour):
    return e2b.AsyncVolume if flavour == "async" else Awaited(e2b.Volume)


def awaitable(volume):
    return Awaited(volume) if isinstance(volume, e2b.Volume) else volume


@pytest.fixture
async def volume(volumes):
    created = await volumes.create(f"test-{secrets.token_hex(4)}")
    yield awaitable(created)
    await volumes.destroy(created.volume_id)


async def test_create_list_connect_and_destroy(volumes):
    created = await volumes.create("Kept.volume_1")
    assert (created.volume_id, "Kept.volume_1") in [
        (v.volume_id, v.name) for v in await volumes.list()
    ]
    assert (await volumes.get_info(created.volume_id)).token == created.token
    with pytest.raises(Exception, match="already exists"):
        await volumes.create("Kept.volume_1")

    await awaitable(created).write_file("/note", "kept")
    assert await awaitable(await volumes.connect(created.volume_id)).read_file("/note") == "kept"
    assert [await volumes.destroy(created.volume_id) for _ in range(2)] == [True, False]
    with pytest.raises(e2b.NotFoundException):
        await volumes.connect(created.volume_id)


async def test_files(volume):
    name, data = "/a b/日本 🙂+%'.bin", secrets.token_bytes(3_000_000)
    written = await volume.write_file(name, io.BytesIO(data), uid=7, gid=8, mode=0o640)
    assert (written.path, written.size, written.uid, written.gid, written.mode) == (
        name,
        len(data),
        7,
        8,
        0o640,
    )
    assert await volume.read_file(name, format="bytes") == data

    assert (await volume.write_file(name, "replaced")).mode == 0o640
    with pytest.raises(Exception, match="exists"):
        await volume.write_file(name, "refused", force=False)
    assert await volume.read_file(name) == "replaced"

    changed = await volume.update_metadata(name, uid=9, mode=0o600)
    assert (changed.uid, changed.gid, changed.mode) == (9, 8, 0o600)
    assert (await volume.get_info(name)).type.value == "file"
    await volume.remove(name)
    assert not await volume.exists(name)
    for call in volume.read_file, volume.remove, volume.get_info, volume.list:
        with pytest.raises(e2b.NotFoundException):
            await call(name)


async def test_directories(volume):
    with pytest.raises(e2b.NotFoundException):
        await volume.make_dir("/a/b")
    assert (await volume.make_dir("/a/b", force=True, mode=0o700)).mode == 0o700
    with pytest.raises(Exception, match="exists"):
        await volume.make_dir("/a/b")
    await volume.write_file("a/b/c", "")

    assert [entry.path for entry in await volume.list("/")] == ["/a"]
    assert [entry.path for entry in await volume.list("/", depth=3)] == ["/a", "/a/b", "/a/b/c"]
    await volume.remove("/a")
    assert await volume.list("/") == []


async def test_several_sandboxes_share_a_volume_and_it_outlives_them(volume, flavour):
    await volume.write_file("/given", "from outside")
    async with (
        sandbox_of(flavour, volume_mounts={"/mnt/one": volume.name}) as first,
        sandbox_of(flavour, volume_mounts={"/home/user/two": volume.name}) as second,
    ):
        await first.commands.run(
            "cat /mnt/one/given >/mnt/one/made; echo ' and in' >>/mnt/one/given"
        )
        assert (
            await second.commands.run("cat two/given; stat -c %U two/made")
        ).stdout == "from outside and in\nuser\n"
        assert (await first.get_info()).volume_mounts == [{"name": volume.name, "path": "/mnt/one"}]
    assert await volume.read_file("/made") == "from outside"
