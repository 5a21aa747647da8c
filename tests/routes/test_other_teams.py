"""Walks every route with another team's key, and with none."""

import json
import re

import pytest
from route_tables import gateway_routes
from tenants import archive
from walk import V1, WALK


@pytest.fixture(scope="module")
def owner(make_tenant):
    return make_tenant("owner")


@pytest.fixture(scope="module")
def stranger(make_tenant):
    return make_tenant("stranger")


@pytest.fixture(scope="module")
def things(owner):
    return owner.furnish() | {"spare_template": owner.offer_build("owner-spare")[0]}


def route_taken(call):
    if "E2b-Sandbox-Id" in call.headers:
        return "* sandbox"
    if "/volumecontent/" in call.line:
        return "* /volumecontent/{}"
    return re.sub(r"<\w+>|{[^}]*}", "{}", call.line.partition("?")[0])


def send(server, call, things, key):
    def fill(text):
        return re.sub(r"<(\w+)>", lambda match: things[match[1]], text)

    method, path = re.sub("[{}]", "", fill(call.line)).split()
    headers = json.loads(fill(json.dumps(call.headers)))
    if key:
        headers |= {"X-API-Key": key, "Authorization": f"Bearer {key}"}
    body = None if call.body is None else fill(json.dumps(call.body))
    return server.request(method, path, headers=headers, content=body)


def named_in(reply, things):
    return [name for name, value in things.items() if value in reply.text]


def faults(server, things, key, expected):
    """What the holder of `key` gets that it would not if the owner's things did not exist."""
    unreal = {name: value[:-1] + "01"[value[-1] == "0"] for name, value in things.items()}

    for call in WALK:
        reply = send(server, call, things, key)
        if reply.status_code != expected(call):
            yield call.line, reply.status_code, reply.text
        elif reply.is_success:
            if not call.anonymous < 400 and named_in(reply, things):
                yield call.line, "names", named_in(reply, things)
        elif route_taken(call) != "* sandbox":  # a port's address shows that it exists
            usual = send(server, call, unreal, key).text
            for name in sorted(things, key=lambda name: -len(things[name])):
                usual = usual.replace(unreal[name], things[name])
            if reply.text != usual:
                yield call.line, reply.text, usual


def holdings(owner):
    paths = f"{V1}/sandboxes", "/snapshots", "/templates", "/volumes", "/secrets"
    paths += tuple(f"{V1}/{name}" for name in ("builds", "tasks", "keys", "audit"))
    listed = {path: owner.do("GET", path) for path in paths}
    for sandbox in listed[f"{V1}/sandboxes"]:  # a paused one is written out in its own time
        for member in "pauseDepth", "staysFrozen":
            sandbox.pop(member, None)
    return listed


def test_the_walk_takes_every_route():
    assert {route_taken(call) for call in WALK} == gateway_routes()


def test_no_key_opens_nothing(server, things):
    assert list(faults(server, things, None, lambda call: call.anonymous)) == []


def test_another_team_sees_and_changes_nothing(server, owner, stranger, things):
    before = holdings(owner)

    assert list(faults(server, things, stranger.key, lambda call: call.stranger)) == []
    assert holdings(owner) == before


def test_a_strangers_own_things_are_no_way_in(server, owner, stranger, things):
    template, _ = stranger.offer_build("mine")
    volume = stranger.do("POST", "/volumes", {"name": "mine", "sizeMB": 16})
    token = stranger.sandbox()["envdAccessToken"]
    link = stranger.upload(template, "mine")
    to_guest = {"E2b-Sandbox-Id": things["paused"], "E2b-Sandbox-Port": "49983"}

    def status(method, path, **options):
        return stranger.request(method, path, **options).status_code

    assert status("GET", f"/templates/{template}/builds/{things['build']}/logs") == 404
    assert status("POST", f"/v2/templates/{template}/builds/{things['waiting']}") == 404
    assert status("POST", f"{V1}/workspaces/mine/checkpoints/{things['checkpoint']}/restore") == 404
    assert status("GET", f"/volumes/{things['checkpoint']}") == 404
    assert status("GET", "/envs", headers=to_guest | {"X-Access-Token": token}) == 401
    for workspace, expected in (volume["volumeID"], 200), (things["workspace"], 401):
        bearer = {"Authorization": f"Bearer {volume['token']}"}
        assert status("GET", f"/volumecontent/{workspace}/dir?path=/", headers=bearer) == expected
    elsewhere = f"{V1}/uploads/{things['team_id']}/mine?{link.query.decode()}"
    assert status("PUT", elsewhere, content=archive()) == 403
    assert not stranger.do("GET", f"/templates/{template}/files/{things['upload']}")["present"]
    for base in things["template"], things["build"], f"owner/{things['snapshot']}":
        assert "not found" in stranger.build("mine", fromTemplate=base)["reason"]["message"]


def test_a_public_template_lends_only_its_files(owner, stranger):
    built = owner.build("shared")
    path = f"/templates/{built['templateID']}"
    owner.do("PATCH", path, {"public": True})

    assert stranger.sandbox(templateID="owner/shared")["templateID"] == built["templateID"]
    assert stranger.do("GET", path)["builds"] == []
    for method, rest in [
        ("PATCH", ""),
        ("DELETE", ""),
        ("GET", "/builds"),
        ("GET", "/files/any"),
        ("GET", f"/builds/{built['buildID']}/logs"),
    ]:
        assert stranger.request(method, path + rest).status_code == 403


def test_the_same_calls_work_for_the_owner(server, owner, things):
    """So no refusal above came from a mistake in the walk. It is last, as it destroys."""
    wrong = []
    for call in WALK:
        reply = send(server, call, things, owner.key)
        works = reply.status_code == call.owner if call.owner else reply.is_success
        if not works or (call.lists and not named_in(reply, things)):
            wrong.append((call.line, reply.status_code, reply.text))
    assert wrong == []
