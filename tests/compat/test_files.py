"""Files and watchers, through the synchronous and the asynchronous SDK."""

import hashlib
import io
import os
from datetime import UTC, datetime

import e2b
import httpx
import pytest

from harness.flavours import FLAVOURS, Awaited, eventually, sandbox_of

ODD_NAMES = [
    "🎉.txt",
    "日本語.txt",
    "a b",
    "a+b",
    "100%",
    "%41",
    'say "hi"',
    "it's",
    "a\\b",
    "a;b=c",
]


@pytest.fixture(params=FLAVOURS)
async def box(server, request):
    async with sandbox_of(request.param) as created:
        yield created


async def output(box, command, **options):
    return (await box.commands.run(command, **options)).stdout


async def test_write_makes_parents_and_replaces(box):
    await box.files.write("a/b/c.txt", "a longer first version")
    written = await box.files.write("~/a/b/c.txt", "olá")
    assert (written.name, written.path) == ("c.txt", "/home/user/a/b/c.txt")
    assert await box.files.read("/home/user/a/b/c.txt") == "olá"
    assert await output(box, "stat -c '%U %a' a a/b a/b/c.txt") == "user 755\nuser 755\nuser 644\n"

    assert (await box.files.write("empty", "", user="root")).path == "/root/empty"
    assert await box.files.read("empty", user="root") == ""


@pytest.mark.parametrize("options", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
async def test_bytes_arrive_whole(box, options):
    for size in 17_000, 19_000, 1_000_000:
        data = os.urandom(size) + b"\r\n--" + bytes(size)
        await box.files.write("data", data if size > 17_000 else io.BytesIO(data), **options)
        assert await output(box, "sha256sum <data") == f"{hashlib.sha256(data).hexdigest()}  -\n"
        assert await box.files.read("data", format="bytes", gzip="gzip" in options) == data


async def test_large_file_streams_both_ways(box):
    data = os.urandom(64_000_000)
    digest = hashlib.sha256(data).hexdigest()
    await box.files.write("large", data)
    assert await output(box, "sha256sum <large") == f"{digest}  -\n"

    pieces = await box.files.read("large", format="stream")
    pieces = list(pieces) if isinstance(box, Awaited) else [piece async for piece in pieces]
    assert hashlib.sha256(b"".join(pieces)).hexdigest() == digest


async def test_odd_names_come_back_unchanged(box):
    written = await box.files.write_files(
        [{"path": f"many/{name}", "data": name} for name in ODD_NAMES]
    )
    assert [entry.name for entry in written] == ODD_NAMES
    assert [entry.name for entry in await box.files.list("many")] == sorted(ODD_NAMES)
    for name in ODD_NAMES:
        assert (await box.files.write(name, name)).name == name
        assert await box.files.read(name) == await box.files.read(f"many/{name}") == name


def test_odd_names_through_signed_urls(sandbox):
    for name in ODD_NAMES:
        posted = httpx.post(sandbox.upload_url(name), files={"file": name.encode()})
        assert posted.json()[0]["name"] == name
        assert httpx.get(sandbox.download_url(name)).content == name.encode()


async def test_errors_name_their_cause(box):
    await box.commands.run("touch file; mkfifo fifo")
    for call in box.files.read, box.files.get_info, box.files.list:
        with pytest.raises(e2b.NotFoundException, match="/home/user/missing"):
            await call("missing")
    with pytest.raises(e2b.NotFoundException, match="missing"):
        await box.files.rename("missing", "other")
    with pytest.raises(e2b.AuthenticationException, match="invalid username: 'ghost'"):
        await box.files.read("file", user="ghost")

    for words, call, *arguments in [
        ("is a directory", box.files.read, "/tmp"),
        ("is a directory", box.files.write, "/tmp", "x"),
        ("not a regular file", box.files.read, "fifo"),
        ("not a regular file", box.files.write, "fifo", "x"),
        ("not a directory", box.files.write, "file/below", "x"),
        ("not a directory", box.files.list, "file"),
        ("not a directory", box.files.make_dir, "file"),
        ("another user's home", box.files.list, "~root"),
    ]:
        with pytest.raises(e2b.InvalidArgumentException, match=words):
            await call(*arguments)


async def test_info_and_links(box):
    await box.commands.run("printf 12345 >f; chmod 640 f; touch -d @1700000000 f; ln -s f link")
    info = await box.files.get_info("f")
    assert (info.type, info.size, info.mode) == (e2b.FileType.FILE, 5, 0o640)
    assert (info.permissions, info.owner, info.group) == ("-rw-r-----", "user", "user")
    assert info.modified_time.replace(tzinfo=UTC) == datetime.fromtimestamp(1_700_000_000, UTC)

    link = await box.files.get_info("link")
    assert (link.symlink_target, link.permissions) == ("/home/user/f", "Lrwxrwxrwx")
    assert (await box.files.get_info("/tmp")).permissions == "dtrwxrwxrwx"
    assert "MemTotal" in await box.files.read("/proc/meminfo")


async def test_directories(box):
    assert await box.files.make_dir("top/b/deep") is True
    assert await box.files.make_dir("top/b/deep") is False
    await box.commands.run("touch top/{a,c} top/b/deep/x kept; ln -s .. top/up")

    async def listed(**options):
        entries = await box.files.list("top", **options)
        return [entry.path.removeprefix("/home/user/top/") for entry in entries]

    assert await listed() == ["a", "b", "c", "up"]
    assert await listed(depth=9) == ["a", "b", "b/deep", "b/deep/x", "c", "up"]

    moved = await box.files.rename("top/b", "top/new/place")
    assert (moved.path, moved.type) == ("/home/user/top/new/place", e2b.FileType.DIR)
    assert await box.files.exists("top/new/place/deep/x")

    await box.files.remove("top")
    await box.files.remove("top")
    assert not await box.files.exists("top")
    assert not await box.files.exists("kept/below")
    assert await box.files.exists("kept")


async def test_long_listing_with_a_name_that_is_not_utf8(box):
    await box.commands.run(r"mkdir wide; cd wide; touch {0001..2000} $'z\xff'")
    names = [entry.name for entry in await box.files.list("wide")]
    assert names == [f"{number:04}" for number in range(1, 2001)] + ["z\ufffd"]


async def test_metadata(box):
    written = await box.files.write("f", "x", metadata={"Author": "Ana", "kind": 'a "b"'})
    expected = {"author": "Ana", "kind": 'a "b"'}
    assert written.metadata == (await box.files.rename("f", "d/f")).metadata == expected

    await box.commands.run("""python3 -c 'import os; os.setxattr("d/f", "user.e2b.in", b"side")'""")
    assert (await box.files.list("d"))[0].metadata == {**expected, "in": "side"}

    await box.files.write("d/f", "y", metadata={"k": "v" * 4095})
    assert (await box.files.get_info("d/f")).metadata == {"k": "v" * 4095}
    with pytest.raises(e2b.InvalidArgumentException, match="limit of 4096 bytes"):
        await box.files.write("d/f", "z", metadata={"k": "v" * 4096})
    assert await box.files.read("d/f") == "y"

    await box.files.write("d/f", "z")
    assert not (await box.files.get_info("d/f")).metadata


class Watcher:
    """The synchronous SDK polls for events, and the asynchronous one is sent them."""

    def __init__(self, box):
        self.box, self.events = box, []

    async def start(self, path, **options):
        if not isinstance(self.box, Awaited):
            options["on_event"] = self.events.append
        self.handle = await self.box.files.watch_dir(path, **options)
        return self

    async def until(self, kind, name):
        async def probe():
            if isinstance(self.box, Awaited):
                self.events += await self.handle.get_new_events()
            seen = [(event.type.value, event.name) for event in self.events]
            return (kind, name) in seen and seen

        return await eventually(probe)


async def test_watch_reports_each_kind(box):
    await box.files.make_dir("w/below")
    watcher = await Watcher(box).start("w")
    await box.commands.run("cd w; touch below/unseen; echo x >a; chmod 600 a; mv a b; rm b")
    assert await watcher.until("remove", "b") == [
        ("create", "a"),
        ("write", "a"),
        ("chmod", "a"),
        ("rename", "a"),
        ("create", "b"),
        ("remove", "b"),
    ]
    await watcher.handle.stop()

    with pytest.raises(e2b.NotFoundException, match="missing"):
        await Watcher(box).start("missing")
    with pytest.raises(e2b.InvalidArgumentException, match="not a directory"):
        await Watcher(box).start("/etc/passwd")


async def test_recursive_watch_follows_new_and_moved_directories(box):
    await box.files.make_dir("w/old/sub")
    watcher = await Watcher(box).start("w", recursive=True, include_entry=True)

    await box.commands.run("mkdir -p w/a/b/c; echo hello >w/a/b/c/f")
    await watcher.until("create", "a/b/c/f")
    await box.commands.run("mv w/old w/new; mv w/a outside; touch outside/b/unseen")
    await watcher.until("rename", "a")
    await box.files.write("w/new/sub/g", "12345")

    seen = await watcher.until("write", "new/sub/g")
    assert not [name for _, name in seen if "unseen" in name]
    assert watcher.events[-1].entry.path == "/home/user/w/new/sub/g"
    await watcher.handle.stop()
