"""Every call that langchain-e2b's two backends make."""

import asyncio

import e2b
import pytest
from langchain_e2b import AsyncE2BSandbox, E2BSandbox


@pytest.fixture(scope="module", params=["sync", "async"])
def call(request):
    """Calls a method of the backend, or its twin that starts with `a`."""
    with e2b.Sandbox.create() as sandbox, asyncio.Runner() as runner:
        if request.param == "sync":
            backend = E2BSandbox(sandbox=sandbox)
            yield lambda name, *args, **options: getattr(backend, name)(*args, **options)
        else:
            backend = AsyncE2BSandbox(
                sandbox=runner.run(e2b.AsyncSandbox.connect(sandbox.sandbox_id))
            )
            yield lambda name, *args, **options: runner.run(
                getattr(backend, f"a{name}")(*args, **options)
            )


def test_execute(call):
    failed = call("execute", "pwd; echo no >&2; exit 3")
    assert (failed.exit_code, failed.output.split()) == (3, ["/home/user", "no"])
    assert call("execute", "sleep 600", timeout=1).exit_code == 124
    assert call("execute", "echo unlimited", timeout=0).output == "unlimited\n"


def test_transfers_and_their_errors(call):
    content = bytes(range(256)) * 4096
    files = [("/tmp/new/é b.bin", content), ("/tmp", b""), ("relative", b"")]
    errors = [None, "is_directory", "invalid_path"]
    assert [reply.error for reply in call("upload_files", files)] == errors

    replies = call("download_files", [path for path, _ in files] + ["/tmp/absent"])
    assert [reply.error for reply in replies] == [*errors, "file_not_found"]
    assert replies[0].content == content

    below_a_file = "/tmp/new/é b.bin/child"
    assert call("upload_files", [(below_a_file, b"")])[0].error == "invalid_path"
    assert call("download_files", [below_a_file])[0].error in ("file_not_found", "invalid_path")


def test_the_file_tools(call):
    path = "/home/user/src/notes.txt"
    assert call("write", path, "one\ntwo\n").error is None
    assert call("write", path, "again").error
    assert call("edit", path, "two", "2").occurrences == 1
    assert call("read", path, offset=1).file_data["content"].strip() == "2"
    assert call("edit", path, "one", "long line\n" * 20_000).error is None

    assert [entry["path"] for entry in call("ls", "/home/user/src").entries] == [path]
    assert [match["line"] for match in call("grep", "2", "/home/user/src").matches] == [20_002]
    assert [match["path"] for match in call("glob", "**/*.txt", "/home/user").matches] == [
        "src/notes.txt"
    ]
