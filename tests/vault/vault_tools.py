"""Looking at what a server has stored, and at what its sandboxes are given."""

import shutil
import sqlite3
import tempfile
from contextlib import closing

from harness.host import paths_below, stored_bytes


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


def search(folder, needles):
    """The files below `folder` that hold any of the byte strings."""
    return {
        path
        for path in paths_below(folder)
        if path.is_file() and not path.is_symlink()
        for part in stored_bytes(path)
        if any(needle in part for needle in needles)
    }
