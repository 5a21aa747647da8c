"""The control plane on the wire: what SDKs cannot send, and what they do not show."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from harness import wait_until


@pytest.fixture
def create(server, cleanup):
    def post(path="/v2/sandboxes", key=None, **fields):
        headers = {"X-API-Key": server.api_key} | ({"Idempotency-Key": key} if key else {})
        reply = server.request("POST", path, json={"templateID": "base"} | fields, headers=headers)
        if reply.status_code == 201:
            cleanup.callback(server.request, "DELETE", f"/sandboxes/{reply.json()['sandboxID']}")
        return reply

    return post


def assert_refused(reply, status, words):
    assert reply.status_code == reply.json()["code"] == status, reply.text
    assert words in reply.json()["message"]


def lifetime(server, sandbox_id):
    detail = server.request("GET", f"/sandboxes/{sandbox_id}").json()
    start, end = (datetime.fromisoformat(detail[key]) for key in ("startedAt", "endAt"))
    return (end - start).total_seconds()


def test_health_needs_no_key_and_all_else_does(server):
    assert server.request("GET", "/health", headers={}).json()["status"] == "ok"
    assert_refused(server.request("GET", "/v2/sandboxes", headers={}), 401, "no API key")
    for key in "e2b_", server.api_key[:-1], server.api_key + "0", "' OR 1=1 --":
        reply = server.request("GET", "/v2/sandboxes", headers={"X-API-Key": key})
        assert_refused(reply, 401, "invalid API key")


def test_each_generation_has_its_default_timeout(server, create):
    assert lifetime(server, create("/sandboxes").json()["sandboxID"]) == 15
    assert lifetime(server, create("/v2/sandboxes").json()["sandboxID"]) == 300


def test_older_routes(server, create):
    made = create("/sandboxes", secure=False, timeout=100).json()
    path = f"/sandboxes/{made['sandboxID']}"

    assert made["envdAccessToken"]
    assert made["sandboxID"] in [e["sandboxID"] for e in server.request("GET", "/sandboxes").json()]
    assert server.request("POST", f"{path}/refreshes").status_code == 204
    assert lifetime(server, made["sandboxID"]) == 100
    assert server.request("POST", f"{path}/refreshes", json={"duration": 500}).status_code == 204
    assert lifetime(server, made["sandboxID"]) >= 500
    assert server.request("POST", f"{path}/connect", json={"timeout": 1}).json() == made
    assert_refused(server.request("POST", f"{path}/resume", json={}), 409, "already running")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "'templateID' is required"),
        (b"{", "invalid JSON at byte 1"),
        (b"[]", "expected an object"),
        (b'{"templateID": "\xff"}', "invalid JSON"),
        (b'{"a":' * 100_000, "nested more than 64"),
    ],
    ids=["empty", "cut", "array", "not-utf8", "deep"],
)
def test_malformed_bodies(server, body, words):
    assert_refused(server.request("POST", "/v2/sandboxes", content=body), 400, words)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"templateID": 7}, "'templateID' must be a string"),
        ({"templateID": "base\0x"}, "must not contain NUL"),
        ({"timeout": -1}, "'timeout' must be a whole number"),
        ({"timeout": 1.5}, "'timeout' must be a whole number"),
        ({"timeout": 0}, "at least 1 second"),
        ({"timeout": 86401}, "limit of 86400 seconds"),
        ({"metadata": []}, "'metadata' must be an object"),
        ({"metadata": {"n": 1}}, "'metadata.n' must be a string"),
        ({"metadata": {"big": "x" * 65536}}, "'metadata' is larger than 64 KiB"),
        ({"metadata": {"areia.memory": "1"}}, "unknown metadata key 'areia.memory'"),
        ({"metadata": {"areia.cpu": "many"}}, "'areia.cpu' must be a whole number"),
        (
            {"metadata": {"areia.memory_mb": "1"}},
            "'areia.memory_mb' must be a whole number from 64",
        ),
        ({"metadata": {"areia.cpu": "1"}, "cpuCount": 2}, "disagree"),
        ({"envVars": {"A=B": "c"}}, "empty or holds '='"),
        ({"envVars": {"BIG": "x" * 131072}}, "'envVars.BIG' is larger"),
        ({"envVars": {f"V{i}": "x" * 100_000 for i in range(6)}}, "larger than 512 KiB"),
        ({"autoPauseMemory": False}, "needs 'autoPause'"),
        ({"autoPause": True, "autoPauseMemory": False, "autoResume": {"enabled": True}}, "wake"),
        ({"pausedRetentionSeconds": 60}, "'pausedRetentionSeconds' must be"),
        ({"volumeMounts": [{"name": "v", "path": "/v"}]}, "workspace 'v' was not found"),
        ({"iam": {"tokens": {"T": {}}}}, "'iam' is not supported"),
        ({"mcp": {"github": {}}}, "Docker's MCP catalogue is not supported"),
        ({"network": {"maskRequestHost": "a\r\nX: y"}}, "'maskRequestHost' must be a host"),
        ({"network": {"httpsPorts": [49983]}}, "reserved port 49983"),
        ({"network": {"httpsPorts": ["443"]}}, "'httpsPorts[0]' must be a port"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_fields_are_named(create, fields, words):
    assert_refused(create(**fields), 400, words)


def test_options_that_ask_for_nothing_are_accepted(create):
    idle = {"autoPause": False, "autoResume": {"enabled": False}, "volumeMounts": [], "mcp": None}

    assert create(templateID="base:default", fromTheFuture=1, **idle).status_code == 201


@pytest.mark.parametrize("name", ["nonesuch", "", "../templates/base", "base:v2", "x" * 200])
def test_unknown_templates(create, name):
    assert_refused(create(templateID=name), 404, "not found")


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("GET", "/nothing", 404, "there is no route GET /nothing"),
        ("PUT", "/v2/sandboxes", 405, "PUT is not allowed"),
        ("GET", "/sandboxes/inone", 404, "'inone' was not found"),
        ("GET", "/sandboxes/a%00b", 400, "percent-encoded"),
        ("GET", "/sandboxes/..%2F..%2Fseed/logs", 404, "was not found"),
        ("GET", "/teams", 501, "areia team"),
        ("GET", "/v2/sandboxes?limit=101", 400, "'limit' must be a whole number from 1 to 100"),
        ("GET", "/v2/sandboxes?state=ended", 400, "'state' takes running and paused"),
        ("GET", "/v2/sandboxes?order=up", 400, "'order' must be"),
        ("GET", "/v2/sandboxes?nextToken=x", 400, "'nextToken'"),
        ("GET", "/v2/sandboxes?startedAfter=today", 400, "'startedAfter' must be a time"),
        ("GET", "/v2/sandboxes?metadata=novalue", 400, "'metadata' must be"),
    ],
)
def test_bad_requests(server, method, path, status, words):
    assert_refused(server.request(method, path), status, words)


def test_repeats_of_a_create_make_one_sandbox(server, create):
    key = str(uuid.uuid4())
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: create(key=key).json(), range(8)))
    made = replies[0]["sandboxID"]

    assert replies == [replies[0]] * 8
    assert_refused(create(key=key, timeout=77), 409, "different request")
    assert create(key=key + "-2").json()["sandboxID"] != made
    server.request("DELETE", f"/sandboxes/{made}")
    assert create(key=key).json()["sandboxID"] != made


def test_an_abandoned_sandbox_ends_and_says_why(server, create):
    mark = uuid.uuid4().hex
    made = create(timeout=1, metadata={"mark": mark}).json()["sandboxID"]
    wait_until(lambda: server.request("GET", f"/sandboxes/{made}").is_error, "the timeout")

    assert_refused(server.request("GET", f"/sandboxes/{made}"), 404, "its timeout passed")
    record = server.request("GET", f"/unstable/sandboxes/{made}/record").json()
    assert (record["endCause"], record["stoppedAt"]) == ("timeout", record["endedAt"])
    query = {"metadata": f"mark={mark}", "state": "running,ended"}
    listed = server.request("GET", "/areia/v1/sandboxes", params=query).json()
    assert [(entry["sandboxID"], entry["state"]) for entry in listed] == [(made, "ended")]
    last = server.request("GET", f"/v2/sandboxes/{made}/logs").json()["logs"][-1]
    assert last["message"] == "sandbox ended (timeout): its timeout passed"


def test_logs_can_be_filtered_and_followed(server, sandbox):
    def logs(**query):
        path = f"/v2/sandboxes/{sandbox.sandbox_id}/logs"
        return server.request("GET", path, params=query).json()["logs"]

    for _ in range(3):
        sandbox.commands.run("true")
    sandbox.kill()
    whole = logs()
    times = [round(datetime.fromisoformat(e["timestamp"]).timestamp() * 1000) for e in whole]

    assert whole[0]["message"].startswith("sandbox started from template base")
    assert whole[-1]["message"].startswith("sandbox ended (killed)")
    assert {entry["fields"]["logger"] for entry in whole[1:-1]} == {"guest"}
    assert times == sorted(set(times))
    assert logs(cursor=times[1] + 1, limit=2) == whole[2:4]
    assert logs(direction="backward", limit=2) == whole[:-3:-1]
    assert logs(direction="backward", cursor=times[1]) == whole[1::-1]
    assert logs(search="sandbox ended") == whole[-1:]
    assert logs(level="error") == []

    older = server.request("GET", f"/sandboxes/{sandbox.sandbox_id}/logs?start={times[-1]}").json()
    assert older["logEntries"] == whole[-1:]
    assert json.loads(older["logs"][0]["line"])["message"] == whole[-1]["message"]


def test_latest_metrics_of_several(server, sandbox):
    reply = server.request("GET", f"/sandboxes/metrics?sandbox_ids=inone,{sandbox.sandbox_id}")

    assert list(reply.json()["sandboxes"]) == [sandbox.sandbox_id]
    assert reply.json()["sandboxes"][sandbox.sandbox_id]["memUsed"] > 0


def test_the_values_in_a_body_are_counted(create):
    assert_refused(create(padding=[{}] * 50_000), 413, "50000 values")
    assert create(padding=[0] * 49_000, text="," * 60_000).status_code == 201
