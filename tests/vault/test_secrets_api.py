import signal
import subprocess
import sys

import pytest
from vault_tools import injected, search, store_secret, stored_column


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"name": None}, 400, "'name' is required"),
        ({"value": None}, 400, "'value' is required"),
        ({"value": 5}, 400, "must be a string"),
        ({"value": "a\0b"}, 400, "NUL"),
        ({"value": "x" * 65537}, 413, "65536"),
        ({"name": "a'; --"}, 400, "letters"),
        ({"name": "n" * 129}, 400, "128"),
        ({"name": "SEC_a"}, 400, "reserved"),
        ({"metadata": {str(n): "" for n in range(33)}}, 400, "32 entries"),
        ({"metadata": {"a": "x" * 1025}}, 400, "1024"),
        ({"metadata": {"areia.host": "a.test"}}, 400, "areia.hosts"),
        ({"metadata": {"areia.hosts": "*.com"}}, 400, "not a host"),
        ({"metadata": {"areia.hosts": "a.test:443"}}, 400, "not a host"),
        ({"metadata": {"areia.hosts": " "}}, 400, "not a host"),
        ({"metadata": {"areia.hosts": "a.test"}, "value": "a\r\nb: c"}, 400, "one line"),
    ],
)
def test_bad_secrets(server, body, status, message):
    reply = server.request("POST", "/secrets", json={"name": "bad", "value": "v"} | body)
    assert reply.status_code == status
    assert message in reply.json()["message"]


def test_the_largest_value_arrives_whole(server):
    value = "€" * 21845 + "!"
    store_secret(server, "largest", value)
    assert injected(server, "largest") == value


def test_bad_injections(server):
    store_secret(server, "with-dash", "v")
    for names, message in [
        ("absent", "'absent' was not found"),
        ("with-dash", "VARIABLE=SECRET"),
        ("TAKEN=with-dash", "TAKEN is set twice"),
    ]:
        body = {
            "templateID": "base",
            "envVars": {"TAKEN": ""},
            "metadata": {"areia.secrets": names},
        }
        reply = server.request("POST", "/v2/sandboxes", json=body)
        assert reply.status_code == 400
        assert message in reply.json()["message"]


def test_a_sandbox_gets_only_what_it_names(server, make_sandbox):
    store_secret(server, "named", "named-value")
    store_secret(server, "unnamed", "other-value")
    store_secret(server, "bound", "bound-value", metadata={"areia.hosts": "a.test"})
    first, second = (make_sandbox(metadata={"areia.secrets": "Named, BOUND"}) for _ in range(2))
    everything = first.commands.run("env; cat /proc/*/environ; true", user="root").stdout
    assert "Named=named-value" in everything and "BOUND=areia_placeholder_" in everything
    assert "other-value" not in everything and "bound-value" not in everything
    assert second.commands.run("echo $BOUND").stdout not in everything


def test_new_metadata_does_not_lift_a_binding_by_accident(server):
    store_secret(server, "kept", "v", metadata={"areia.hosts": "a.test"})
    reply = server.request("POST", "/secrets/kept", json={"value": "w", "metadata": {"a": "b"}})
    assert reply.json()["metadata"] == {"a": "b", "areia.hosts": "a.test"}


def test_teams_are_apart(server):
    store_secret(server, "ours", "v")
    secret_id = server.request("GET", "/secrets/ours").json()["secretID"]
    key = server.add_team("vault-stranger")
    theirs = {"headers": {"X-API-Key": key}}

    assert server.request("GET", "/secrets", **theirs).json() == []
    for method in "GET", "POST", "DELETE":
        for selector in "ours", secret_id:
            reply = server.request(method, f"/secrets/{selector}", json={"value": "x"}, **theirs)
            assert reply.status_code == 404
    assert injected(server, "ours", env={"E2B_API_KEY": key}, check=False) == ""
    assert injected(server, "ours") == "v"
    assert server.request("GET", "/secrets", headers={}).status_code == 401


@pytest.mark.parametrize("method", ["POST", "DELETE"])
@pytest.mark.parametrize("size", [40, 20000])
@pytest.mark.sqlite
def test_old_values_are_purged(server, method, size):
    name = f"{method.lower()}{size}"
    store_secret(server, name, "x" * size)
    (sealed,) = stored_column(server, f"SELECT sealed FROM secrets WHERE name = '{name}'")
    pieces = [sealed[start : start + 16] for start in range(0, len(sealed) - 16, 500)]
    assert search(server.data / "store", pieces)
    assert server.request(method, f"/secrets/{name}", json={"value": "new"}).is_success
    assert not search(server.data / "store", pieces)


def test_injected_secrets_count_as_variables(server):
    store_secret(server, "bulky", "x" * 65536)
    names = ",".join(f"V{n}=bulky" for n in range(9))
    body = {"templateID": "base", "metadata": {"areia.secrets": names}}
    reply = server.request("POST", "/v2/sandboxes", json=body)
    assert reply.status_code == 400
    assert "larger than 512 KiB" in reply.json()["message"]


@pytest.mark.sqlite
def test_a_start_purges_what_a_crash_left(make_server):
    server = make_server()
    store_secret(server, "doomed", "v")
    (sealed,) = stored_column(server, "SELECT sealed FROM secrets")
    server.terminate(signal.SIGKILL)
    delete_and_die = (
        "import os, sqlite3, sys; database = sqlite3.connect(sys.argv[1]);"
        "database.executescript('PRAGMA secure_delete = ON; DELETE FROM secrets'); os._exit(0)"
    )
    store = server.data / "store"
    subprocess.run([sys.executable, "-c", delete_and_die, store / "areia.db"], check=True)
    assert search(store, [sealed])
    server.start()
    assert not search(store, [sealed])
