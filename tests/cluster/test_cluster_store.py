"""The store on PostgreSQL, and the way there from one machine."""

import re
import sqlite3
import subprocess
import time
from contextlib import closing

import e2b
import pytest

from harness import AREIA, wait_until
from harness.cluster import run_tests
from harness.postgres import shared_postgres
from harness.server import TEST_ON

pytestmark = pytest.mark.skipif(TEST_ON != "sqlite", reason="it chooses its stores itself")


@pytest.fixture
def postgres():
    return shared_postgres()


@pytest.fixture
def database(postgres):
    return postgres.create_database()


@pytest.fixture
def operate(tmp_path):
    def run(*args):
        command = [AREIA, *args, "--data", tmp_path]
        return subprocess.run(command, text=True, capture_output=True, timeout=60)

    yield run
    run("uninstall")


def test_postgres_understands_every_statement_of_the_program(postgres, database, operate):
    assert operate("team", "ls", "--database", postgres.url(database)).returncode == 0
    found = re.findall(rb"(?<=\0)(?:SELECT|INSERT|UPDATE|DELETE|WITH) [ -~]+", AREIA.read_bytes())
    statements = {text.decode() for text in found if not re.search(rb"%s|sqlite_", text)}
    assert len(statements) > 100

    # Only a caller knows the types of the values, so a statement is not faulted for those.
    attempt = """DO $do$ BEGIN EXECUTE $sql$PREPARE s AS {0}$sql$; DEALLOCATE s;
        EXCEPTION WHEN indeterminate_datatype OR ambiguous_parameter OR ambiguous_function
        OR datatype_mismatch THEN NULL;
        WHEN undefined_function THEN IF SQLERRM NOT LIKE 'operator %' THEN RAISE; END IF;
        END $do$;"""
    postgres.query(database, "\n".join(map(attempt.format, statements)))


def test_the_api_s_tests_pass_on_postgres():
    run_tests("postgres", "tests/api/test_teams.py", "-k", "never_sees or revoked or idle")


def test_a_body_that_is_read_ahead_counts_towards_its_teams_share():
    chosen = "leave_connections_for_other_teams or leave_room_for_another_teams"
    run_tests("postgres", "tests/overload/test_floods.py", "-k", chosen)


def count_rows(server):
    with closing(sqlite3.connect(server.data / "store/areia.db.migrated")) as old:
        tables = old.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: old.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for [name] in tables
        }


def test_migrate_loses_nothing(make_server, postgres, database, tmp_path):
    server, url = make_server("--node-address", "127.0.0.1:0"), postgres.url(database)
    server.admin("credits", "add", "12.5")
    server.cli("secret", "set", "TOKEN", input="sesame")
    server.request("POST", "/volumes", json={"name": "w", "sizeMB": 16})
    sandbox = e2b.Sandbox.create(timeout=900, volume_mounts={"/w": "w"}, metadata={"é'": "😀"})
    sandbox.files.write("/w/note", "kept")

    def refusal(target):
        return server.admin("migrate", "--database", target, check=False).stderr

    assert "end the server" in refusal(url)
    server.terminate()
    assert "areia migrate" in server.admin("team", "ls", "--database", url, check=False).stderr
    used = postgres.create_database()
    assert "absent" in refusal(postgres.url("absent"))
    postgres.query(used, "CREATE TABLE teams (id TEXT)")
    assert "teams" in refusal(postgres.url(used))

    server.admin("migrate", "--database", url)
    for table, count in count_rows(server).items():
        assert postgres.query(database, f"SELECT count(*) FROM {table}") == [[str(count)]], table
    assert "already" in refusal(url)

    server.start()
    assert sandbox.get_info().metadata == {"é'": "😀"}
    assert sandbox.files.read("/w/note") == "kept"
    with e2b.Sandbox.create(metadata={"areia.secrets": "TOKEN"}) as later:
        assert later.commands.run("echo $TOKEN").stdout == "sesame\n"
    assert "active" in server.admin("node", "ls").stdout
    assert "pg_dump" in server.admin("backup", tmp_path / "copy", check=False).stderr


def test_a_database_that_will_not_do_is_named_without_its_password(postgres, operate):
    for url in "mysql://me:hunter2@localhost/a", "postgres://me:hunter2%zz@localhost/a":
        failed = operate("team", "ls", "--database", url)
        assert "wants a URL" in failed.stderr and "hunter2" not in failed.stderr

    sorting = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'"
    postgres.query("postgres", f"CREATE DATABASE english {sorting}")
    assert "LOCALE 'C'" in operate("team", "ls", "--database", postgres.url("english")).stderr


@pytest.mark.long
def test_a_deleted_secret_leaves_the_files_of_its_table(make_server, postgres, database):
    server = make_server("--database", postgres.url(database), "--node-address", "127.0.0.1:0")
    for name in "KEPT", "DOOMED":
        server.cli("secret", "set", name, input="sesame")
    [[sealed]] = postgres.query(database, "SELECT sealed FROM secrets WHERE name ILIKE 'doomed'")

    def is_on_disk():
        [[path]] = postgres.query(database, "CHECKPOINT; SELECT pg_relation_filepath('secrets')")
        return bytes.fromhex(sealed[2:]) in (postgres.folder / "data" / path).read_bytes()

    assert is_on_disk()
    server.cli("secret", "rm", "DOOMED")
    wait_until(lambda: time.sleep(1) or not is_on_disk(), "the table's rewrite", timeout=200)
    with e2b.Sandbox.create(metadata={"areia.secrets": "KEPT"}) as sandbox:
        assert sandbox.commands.run("echo $KEPT").stdout == "sesame\n"
