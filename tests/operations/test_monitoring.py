"""Request ids, the log, Prometheus metrics and the audit log."""

import json

import pytest
from e2b import Sandbox
from prometheus_client.parser import text_string_to_metric_families

from harness.waiting import wait_until


@pytest.fixture
def watched(make_server):
    return make_server("--log-json", "--log-requests")


def logged(server, request):
    def find():
        entries = map(json.loads, server.log.read_text().splitlines())
        return [entry for entry in entries if entry.get("request") == request]

    wait_until(find, "the request's line")
    return find()[0]


def test_a_response_names_its_line_in_the_log(watched):
    response = watched.request("GET", '/sandboxes/a"b%0A?signature=hush')
    entry = logged(watched, response.headers["X-Request-Id"])
    assert (entry["route"], entry["status"], entry["team"]) == ("/sandboxes/{}", "404", "default")
    assert "hush" not in watched.log.read_text()

    for given, kept in [("job-7.a_B", True), ('x" team="root', False), ("x" * 65, False)]:
        response = watched.request("GET", "/health", headers={"X-Request-Id": given})
        assert (response.headers["X-Request-Id"] == given) == kept


def test_metrics_need_their_own_token_and_count_what_happened(watched):
    assert watched.request("GET", "/metrics").status_code == 401
    for wrong in [watched.api_key, "0" * 64]:
        bearer = {"Authorization": f"Bearer {wrong}"}
        assert watched.request("GET", "/metrics", headers=bearer).status_code == 401

    with watched.activated():
        Sandbox.create()
        Sandbox.create()
    watched.admin("credits", "add", "2.5")
    bearer = {"Authorization": f"Bearer {watched.admin('metrics-token').stdout.strip()}"}
    assert watched.request("GET", "/v2/sandboxes", headers=bearer).status_code == 401

    def total(name, **labels):
        text = watched.request("GET", "/metrics", headers=bearer).text
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    assert total("areia_sandboxes", team="default") == 2
    assert total("areia_sandbox_memory_bytes") == 2 << 30
    assert 2 < total("areia_credits", team="default") <= 2.5
    created = {"method": "POST", "status": "201"}
    wait_until(lambda: total("areia_request_duration_seconds_count", **created) == 2, "the count")


def test_the_audit_log_says_who_changed_what_and_holds_no_value(watched):
    watched.admin("team", "create", "other")
    key = json.loads(watched.admin("key", "create", "--team", "other", "--json").stdout)
    other = {"Authorization": f"Bearer {key['key']}", "X-Request-Id": "mine"}
    watched.request("POST", "/secrets", json={"name": "token", "value": "canary"}, headers=other)
    watched.request("POST", "/secrets/token", json={"value": "canary2"}, headers=other)
    assert watched.request("DELETE", "/secrets/absent", headers=other).status_code == 404
    watched.request("DELETE", "/secrets/token", headers=other)
    for _ in range(2):
        watched.admin("credits", "add", "5", "--team", "other", "--id", "invoice-1")

    page = watched.request("GET", "/areia/v1/audit?limit=3", headers=other)
    rest = f"/areia/v1/audit?nextToken={page.headers['X-Next-Token']}"
    entries = page.json() + watched.request("GET", rest, headers=other).json()
    assert [(entry["action"], entry["subject"]) for entry in entries] == [
        ("team.create", "other"),
        ("key.create", key["id"]),
        ("secret.create", "token"),
        ("secret.update", "token"),
        ("secret.delete", "token"),
        ("credits.add", "5"),
    ]
    assert (entries[2]["actor"], entries[2]["requestID"]) == (f"key:{key['id']}", "mine")
    assert {entry["team"] for entry in watched.request("GET", "/areia/v1/audit").json()} == {
        "default"
    }

    watched.admin("key", "revoke", key["id"], env={"SUDO_USER": "ops"})
    watched.admin("team", "rm", "other")
    text = watched.admin("audit", "--json").stdout
    revoked, deleted = map(json.loads, text.splitlines()[-2:])
    assert (revoked["action"], revoked["actor"]) == ("key.revoke", "operator:ops")
    assert (deleted["action"], deleted["subject"]) == ("team.delete", "other")
    assert "secret.create" in watched.admin("audit").stdout
    assert "canary" not in text and key["key"] not in text
