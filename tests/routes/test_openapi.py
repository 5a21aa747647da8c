"""The OpenAPI document against the server, both ways."""

import re

import pytest
from document import (
    DOCUMENT,
    OPERATIONS,
    PATH,
    check_reply,
    closed,
    operation_of,
    resolved,
    validate,
)
from jsonschema import Draft202012Validator, ValidationError
from route_tables import gateway_routes, route_of

from harness import ROOT
from harness.providers import Reply

V1 = "/areia/v1"
JOB = r"mkdir /out/d; echo x >/out/d/f; ln -s f /out/l; printf '\377'; getent hosts a.test >&2"


def test_it_has_the_routes_of_the_server_and_no_others():
    served = {route for route in gateway_routes() if f" {V1}/" in route}

    assert {route_of(*operation) for operation in OPERATIONS} == served


def test_the_server_gives_it_to_anyone(server):
    assert server.request("GET", f"{V1}/openapi.yaml", headers={}).content == PATH.read_bytes()


def test_its_schemas_are_valid_and_used():
    for schema in DOCUMENT["components"]["schemas"].values():
        Draft202012Validator.check_schema(resolved(schema))
    for section in "schemas", "responses", "parameters", "headers":
        used = set(re.findall(rf"#/components/{section}/(\w+)", PATH.read_text()))
        assert used == DOCUMENT["components"][section].keys()


def test_it_has_every_cause_of_an_end():
    causes = re.findall(r'\[END_\w+\] = \{"(\w+)"', (ROOT / "src/sandbox/end.c").read_text())
    listed = DOCUMENT["components"]["schemas"]["Sandbox"]["properties"]["endCause"]["enum"]

    assert set(listed) == set(causes)


@pytest.mark.parametrize("change", [{"extra": 1}, {"size": "1"}, {"type": "data"}])
def test_a_reply_that_strays_is_noticed(change):
    schema = closed(resolved(DOCUMENT["components"]["schemas"]["JobEvent"]))
    event = {"type": "file", "path": "a", "size": 1, "mode": 0o644}

    validate(event, schema)
    with pytest.raises(ValidationError):
        validate(event | change, schema)


def use_sandboxes(team, things):
    for state in "running", "paused", "ended":
        for route in "", "/network", "/receipt":
            team.do("GET", f"{V1}/sandboxes/{things[state]}{route}")
    team.do("GET", f"{V1}/sandboxes?state=running,paused,ended&order=asc")
    team.do("GET", f"{V1}/sandboxes?limit=1")


def use_jobs_and_tasks(team, things):
    job = {"command": JOB, "stdin": True, "workspace": things["workspace_name"]}
    team.do("POST", f"{V1}/jobs", job)
    for ended in team.do("GET", f"{V1}/sandboxes?state=ended&limit=1"):
        team.do("GET", f"{V1}/sandboxes/{ended['sandboxID']}/receipt")

    team.model.script(Reply("Wait", hang=True))
    later = team.do("POST", f"{V1}/tasks", {"prompt": "more", "continue": things["task"]})
    path = f"{V1}/tasks/{later['taskID']}"
    assert team.request("DELETE", path).status_code == 409
    team.do("POST", f"{path}/cancel")
    team.do("GET", f"{path}/events?after=1")
    team.model.queue.clear()
    team.do("GET", f"{V1}/tasks?limit=1")
    team.do("DELETE", path)
    for route in "", "/files/1", "/requests/1":
        team.do("GET", f"{V1}/tasks/{things['task']}{route}")


def use_workspaces(team, things):
    path = f"{V1}/workspaces/{team.do('POST', '/volumes', {'name': 'w', 'sizeMB': 16})['name']}"
    team.do("PATCH", path, {"sizeMB": 32})
    team.do("POST", f"{path}/checkpoints", {"name": "first"})
    assert team.request("POST", f"{path}/checkpoints", json={"name": "first"}).status_code == 409
    team.do("GET", f"{path}/checkpoints")
    team.do("POST", f"{path}/checkpoints/first/restore")
    team.do("DELETE", f"{path}/checkpoints/first")


def use_account(team, things):
    for scope in [], ["--key", things["key_id"]], ["--each-task"]:
        team.server.admin("credits", "cap", "50", "--team", team.name, *scope)
    assert team.build("broken", fromTemplate="nonesuch")["status"] == "error"
    for route in "openapi.yaml", "builds", "models", "keys", "audit?limit=2", "credits":
        team.do("GET", f"{V1}/{route}")
    for route in "export", "usage", "usage?by=day,model,key,task":
        team.do("GET", f"{V1}/credits/{route}")
    team.do("DELETE", f"{V1}/keys/{things['key_id']}")

    code = team.do("POST", f"{V1}/console/links")["code"]
    token = team.do("POST", f"{V1}/console/session", headers={"X-API-Key": code})["token"]
    for method in "GET", "DELETE":
        team.do(method, f"{V1}/console/session", headers={"X-API-Key": token})

    team.server.admin("credits", "cap", "0", "--team", team.name)
    assert team.request("POST", f"{V1}/jobs", json={"command": "true"}).status_code == 402
    assert team.request("POST", f"{V1}/tasks", json={"prompt": "more"}).status_code == 402


def test_real_replies_of_every_operation_fit_it(make_tenant):
    team, succeeded = make_tenant("documented"), set()

    def check(reply):
        if reply.request.url.path.startswith(V1):
            check_reply(reply)
            if reply.is_success:
                succeeded.add(operation_of(reply.request))

    team.on_reply = check
    things = team.furnish()
    for use in use_sandboxes, use_jobs_and_tasks, use_workspaces, use_account:
        use(team, things)
    assert succeeded == OPERATIONS.keys()


def test_refusals_fit_it(server):
    for (method, path), operation in OPERATIONS.items():
        nothing = re.sub(r"{\w+}", "1", path)
        anonymous = server.request(method, nothing, headers={})

        check_reply(anonymous)
        assert (anonymous.status_code == 401) == (operation.get("security") != [])
        check_reply(server.request(method, f"{nothing}?limit=0&by=nothing"))
