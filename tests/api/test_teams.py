"""Teams, their keys and their limits."""

import json
import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import e2b
import pytest

from harness import Server
from harness.teams import Team


@pytest.fixture
def make_team(server, cleanup):
    return lambda *limits: cleanup.enter_context(closing(Team(server, *limits)))


def test_a_team_never_sees_anothers_sandbox(make_team):
    owner, other = make_team(), make_team()
    same_key = {"Idempotency-Key": "shared"}
    made = owner.create(same_key).json()["sandboxID"]
    calls = [
        ("GET", "/sandboxes/{}"),
        ("GET", "/sandboxes/{}/logs"),
        ("GET", "/v2/sandboxes/{}/logs"),
        ("GET", "/sandboxes/{}/metrics"),
        ("GET", "/areia/v1/sandboxes/{}"),
        ("GET", "/areia/v1/sandboxes/{}/network"),
        ("GET", "/unstable/sandboxes/{}/record"),
        ("PUT", "/sandboxes/{}/network"),
        ("POST", "/sandboxes/{}/timeout"),
        ("POST", "/sandboxes/{}/refreshes"),
        ("POST", "/sandboxes/{}/connect"),
        ("POST", "/v2/sandboxes/{}/connect"),
        ("DELETE", "/sandboxes/{}"),
    ]

    for path in "/sandboxes", "/v2/sandboxes", f"/sandboxes/metrics?sandbox_ids={made}":
        assert made in owner.request("GET", path).text
        assert made not in other.request("GET", path).text
    assert other.create(same_key).json()["sandboxID"] != made

    unknown = {"code": 404, "message": f"sandbox '{made}' was not found"}
    for method, path in calls:
        body = {"timeout": 100} if method == "POST" else {}
        assert other.request(method, path.format(made), json=body).json() == unknown, path
        assert owner.request(method, path.format(made), json=body).is_success, path

    assert other.request("GET", f"/sandboxes/{made}").json() == unknown
    assert other.request("GET", "/areia/v1/sandboxes?state=ended").json() == []


def test_the_count_holds_under_parallel_creates(server, make_team):
    team = make_team("--sandboxes", "3")
    with ThreadPoolExecutor(10) as pool:
        replies = sorted(pool.map(lambda _: team.create(), range(10)), key=lambda r: r.status_code)

    assert [reply.status_code for reply in replies] == [201] * 3 + [429] * 7
    assert "limit of 3 running sandboxes" in replies[-1].json()["message"]
    assert replies[-1].headers["Retry-After"] == "1"

    team.request("DELETE", f"/sandboxes/{replies[0].json()['sandboxID']}")
    assert team.create(templateID="nonesuch").status_code == 404
    assert [team.create().status_code for _ in range(2)] == [201, 429]
    server.admin("team", "set", team.name, "--sandboxes", "4")
    assert team.create().status_code == 201


def test_sizes_and_timeouts_stay_within_the_limits(make_team):
    team = make_team("--cpu", "1", "--memory-mb", "256", "--disk-mb", "128", "--timeout", "60")
    made = team.create().json()["sandboxID"]
    detail = team.request("GET", f"/sandboxes/{made}").json()

    assert (detail["cpuCount"], detail["memoryMB"], detail["diskSizeMB"]) == (1, 256, 128)
    refused = [
        team.create(cpuCount=2),
        team.create(metadata={"areia.memory_mb": "257"}),
        team.create(metadata={"areia.disk_mb": "129"}),
        team.create(timeout=61),
        team.request("POST", f"/sandboxes/{made}/timeout", json={"timeout": 61}),
        team.request("POST", f"/sandboxes/{made}/connect", json={"timeout": 61}),
    ]
    for reply in refused:
        assert reply.status_code == 400
        assert "above the team's limit" in reply.json()["message"]


def test_a_revoked_key_stops_at_once(server, make_team):
    team = make_team()
    second = json.loads(server.admin("key", "create", "--team", team.name, "--json").stdout)
    assert re.fullmatch("e2b_[0-9a-f]{40}", second["key"])
    assert e2b.Sandbox.list(api_key=second["key"]).next_items() == []
    assert second["id"] in server.admin("key", "ls").stdout

    server.admin("key", "revoke", second["id"])
    with pytest.raises(e2b.AuthenticationException):
        e2b.Sandbox.list(api_key=second["key"]).next_items()
    assert second["id"] not in server.admin("key", "ls", "--json").stdout
    assert team.request("GET", "/v2/sandboxes").is_success

    server.admin("key", "revoke", team.key)
    assert team.request("GET", "/v2/sandboxes").status_code == 401


def test_env_keeps_its_key_until_that_is_revoked(server, make_team):
    team = make_team()

    def printed():
        return json.loads(server.admin("env", "--team", team.name, "--json").stdout)["E2B_API_KEY"]

    first = printed()
    assert printed() == first != server.api_key
    server.admin("key", "revoke", first)
    team.key = printed()
    assert team.key != first
    assert team.request("GET", "/v2/sandboxes").is_success


def test_a_team_is_deleted_only_when_idle(server, make_team):
    team = make_team()
    made = team.create().json()["sandboxID"]

    assert "has running sandboxes" in server.admin("team", "rm", team.name, check=False).stderr
    team.request("DELETE", f"/sandboxes/{made}")
    server.admin("team", "rm", team.name)
    assert team.request("GET", "/v2/sandboxes").status_code == 401
    assert team.name not in server.admin("team", "ls").stdout


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["team", "create", "default"], "there is a team 'default' already"),
        (["team", "create", "Bad Name"], "lower-case letters"),
        (["team", "create", "x", "--network", "some"], "open, packages or none"),
        (["team", "set", "nonesuch", "--cpu", "1"], "there is no team 'nonesuch'"),
        (["team", "rm", "default"], "cannot be deleted"),
        (["key", "create", "--team", "nonesuch"], "there is no team 'nonesuch'"),
        (["key", "revoke", "0123"], "no key in force"),
    ],
)
def test_mistakes_are_explained(server, args, words):
    done = server.admin(*args, check=False)

    assert done.returncode != 0
    assert words in done.stderr


@pytest.mark.sqlite
def test_no_key_token_or_variable_is_on_disk(server, make_team):
    def on_disk(text):
        search = ["grep", "-rqF", "--exclude-dir=disks", "-e", text, server.folder]
        return subprocess.run(search).returncode == 0

    team, value, label = make_team(), uuid.uuid4().hex, uuid.uuid4().hex
    made = team.create(
        {"Idempotency-Key": "stored"},
        envVars={"VALUE": value},
        metadata={"label": label},
        network={"allowPublicTraffic": False},
    ).json()

    assert on_disk(label)
    secrets = server.api_key, team.key, made["envdAccessToken"], made["trafficAccessToken"], value
    assert [secret for secret in secrets if on_disk(secret[4:])] == []


def test_keys_can_be_made_before_the_first_start(cleanup):
    server = cleanup.enter_context(closing(Server()))
    with ThreadPoolExecutor(4) as pool:
        printed = set(pool.map(lambda _: server.admin("env").stdout, range(4)))
    team = Team(server, "--cpu", "3")
    listed = {
        entry["name"]: entry for entry in json.loads(server.admin("team", "ls", "--json").stdout)
    }

    assert listed[team.name]["cpu"] == 3
    assert listed["default"]["sandboxes"] >= 1000
    server.start()
    assert len(printed) == 1
    assert server.api_key in printed.pop()
    assert team.request("GET", "/v2/sandboxes").is_success
