"""A user's files in /tmp, which fs.protected_regular and fs.protected_symlinks keep from root.

Those are the host's settings: where they are 0, these tests pass without meeting them.
"""

from e2b import FileType


def test_file_can_be_written_again(sandbox):
    sandbox.files.write("/tmp/a", "the first", user="user")
    sandbox.files.write("/tmp/a", "second", user="user")
    assert sandbox.files.read("/tmp/a") == "second"


def test_links_are_followed(sandbox):
    links = "mkdir real; ln -s real hop; ln -s /tmp/hop folder; ln -s real/a file"
    sandbox.commands.run(links, cwd="/tmp", user="user")
    watcher = sandbox.files.watch_dir("/tmp/folder")

    sandbox.files.write("/tmp/file", "through a dangling link")
    sandbox.files.write("/tmp/folder/b", "b")
    assert sandbox.files.read("/tmp/file") == "through a dangling link"
    assert sandbox.files.get_info("/tmp/folder").symlink_target_type == FileType.DIR
    assert not sandbox.files.make_dir("/tmp/folder")
    assert [entry.path for entry in sandbox.files.list("/tmp/folder")] == [
        "/tmp/folder/a",
        "/tmp/folder/b",
    ]
    assert {event.name for event in watcher.get_new_events()} == {"a", "b"}
    for user in ("user", "root"):
        assert sandbox.commands.run("pwd -P", cwd="/tmp/folder", user=user).stdout == "/tmp/real\n"
