"""Looking at what a server has stored, and at what its sandboxes are given."""

import errno
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing


def store_secret(server, name, value, **metadata):
    reply = server.request("POST", "/secrets", json={"name": name, "value": value, **metadata})
    assert reply.status_code == 201, reply.text


def injected(server, name, **options):
    return server.cli("shell", "--secret", f"V={name}", input='printf %s "$V"', **options).stdout


def stored_column(server, query):
    """Reads a copy, because opening the real database could tidy it."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(
            server.data / "store", copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sock")
        )
        with closing(sqlite3.connect(f"{copy}/areia.db")) as database:
            return [value for (value,) in database.execute(query)]


def written_parts(path):
    """A file's contents without its holes: disk images are mostly holes."""
    with path.open("rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
                raise
            end = file.seek(start, os.SEEK_HOLE)
            yield os.pread(file.fileno(), end - start, start)


def search(folder, needles):
    """The files below `folder` that hold any of the byte strings."""
    return {
        path
        for path in folder.rglob("*")
        if path.is_file() and not path.is_symlink()
        for part in written_parts(path)
        if any(needle in part for needle in needles)
    }
