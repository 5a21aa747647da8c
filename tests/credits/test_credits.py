"""Balances, caps and sandbox time on a real server, at one credit a second."""

import csv
import io
import itertools
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import e2b
import httpx
import pytest

from harness import Server, wait_until
from harness.host import is_frozen

PATH = "/areia/v1/credits"
numbers = itertools.count()


class Team:
    def __init__(self, server):
        self.server, self.name = server, f"credits-{next(numbers)}"
        server.admin("team", "create", self.name)
        self.key_id, self.key = self.new_key()

    def new_key(self):
        made = json.loads(self.server.admin("key", "create", "--team", self.name, "--json").stdout)
        return made["id"], made["key"]

    def credits(self, *args, **options):
        return self.server.admin("credits", *args, "--team", self.name, **options)

    def request(self, method, path, key=None, **options):
        return self.server.request(method, path, headers={"X-API-Key": key or self.key}, **options)

    def get(self, path):
        return self.request("GET", path).json(parse_float=Decimal)

    def create(self, key=None):
        return self.request("POST", "/sandboxes", key, json={"templateID": "base", "timeout": 300})

    def sandbox(self, **options):
        return e2b.Sandbox.create(api_key=self.key, **options)

    def ledger(self):
        return list(csv.DictReader(io.StringIO(self.credits("export").stdout)))

    def seconds_run(self, sandbox):
        receipt = self.get(f"/areia/v1/sandboxes/{sandbox.sandbox_id}/receipt")
        start, end = (datetime.fromisoformat(receipt[key]) for key in ("startedAt", "endedAt"))
        return Decimal(str((end - start).total_seconds()))


@pytest.fixture(scope="module")
def server():
    with closing(Server("--pool", "0")) as own:
        own.start()
        own.admin("credits", "price", "--cpu-hour", "900", "--gib-hour", "1800")
        with own.activated():
            yield own


@pytest.fixture
def team(server):
    return Team(server)


def test_a_team_is_unmetered_until_it_is_given_credits(team):
    with team.sandbox():
        assert team.get(PATH)["metered"] is False
    assert team.ledger() == []

    team.credits("add", "0")
    refusal = team.create()
    assert refusal.status_code == 402
    assert "balance is 0" in refusal.json()["message"]
    with pytest.raises(e2b.SandboxException, match="out of credits"):
        team.sandbox()
    job = team.request("POST", "/areia/v1/jobs", json={"command": "true", "workspace": False})
    assert job.status_code == 402, job.text


def test_credits_can_be_required_of_every_team(server, team, cleanup):
    cleanup.callback(server.admin, "credits", "require", "no")
    server.admin("credits", "require", "yes")
    assert team.create().status_code == 402


def test_a_top_up_is_idempotent(team):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: team.credits("add", "0.1", "--id", "invoice-1"), range(4)))
    team.credits("add", "0.2")
    clash = team.credits("add", "5", "--id", "invoice-1", check=False)
    assert clash.returncode == 1 and "with 0.1 credits and not 5" in clash.stderr
    assert '"balance":0.3,' in team.credits("show", "--json").stdout


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["add", "1,50"], "decimal point"),
        (["add", "$5"], "no sign or unit"),
        (["add", "0.0000001"], "at most 6 decimals"),
        (["cap", "5", "--key", "nope"], "no key"),
        (["cap", "5", "--per", "week"], "day, month or total"),
        (["usage", "--by", "colour"], "day, model, key or task"),
        (["usage", "--from", "2026-02-30"], "a day such as"),
        (["usage", "--from", "2001-01-01"], "366 days"),
    ],
)
def test_bad_input_names_its_cause(server, args, cause):
    done = server.admin("credits", *args, check=False)
    assert done.returncode != 0 and cause in done.stderr


def test_sandbox_time_is_charged_and_reported(server, team):
    team.credits("add", "1000")
    with team.sandbox() as sandbox:
        assert 0 < team.get(PATH)["reserved"] <= 125
        sandbox.commands.run("sleep 0.5")

    account, usage = team.get(PATH), team.get(f"{PATH}/usage?by=key,model")
    spent = 1000 - account["balance"]
    assert Decimal("0.5") <= spent <= team.seconds_run(sandbox)
    assert account["reserved"] == 0
    (row,) = usage["rows"]
    assert (row["key"], row["model"], row["cost"]) == (team.key_id, None, spent)
    assert row["sandboxMs"] == 1000 * spent == 1000 * usage["total"]["cost"]
    assert sum(Decimal(e["added"]) - Decimal(e["charged"]) for e in team.ledger()) == 1000 - spent

    as_team = {"env": {"E2B_API_KEY": team.key}}
    assert server.cli("credits", "export", **as_team).stdout == team.credits("export").stdout
    assert team.key_id in server.cli("credits", "usage", "--by", "day,key", **as_team).stdout
    assert str(account["balance"]) in server.cli("credits", "show", **as_team).stdout
    assert Team(server).get(f"{PATH}/usage")["rows"] == []
    assert server.request("GET", PATH, headers={}).status_code == 401


def test_the_export_holds_no_formula(team):
    for name in "=1+1", ' @SUM(1),"x"', "a;-2", "\t+cmd", "ação":
        team.credits("add", "1", f"--id={name}")
    items = [entry["item"] for entry in team.ledger()]
    assert items == ["'=1+1", ' \'@SUM(1),"x"', "a;'-2", " '+cmd", "ação"]


def test_a_sandbox_pauses_at_zero_and_goes_on_after_a_top_up(team):
    sandbox = team.sandbox()
    sandbox.files.write("kept", "yes")
    team.credits("add", "1")
    wait_until(lambda: sandbox.get_info().state == "paused", "the pause", timeout=60)
    assert team.get(PATH)["balance"] == 0
    with pytest.raises(e2b.SandboxException, match="out of credits"):
        sandbox.connect()

    team.credits("add", "1000")
    assert sandbox.connect().files.read("kept") == "yes"
    assert team.get(PATH)["reserved"] > 0
    sandbox.kill()


def test_a_keys_cap_stops_that_key_alone(team):
    team.credits("add", "1000")
    team.credits("cap", "1", "--key", team.key_id)
    assert team.create().status_code == 201
    wait_until(lambda: team.get(PATH)["caps"][0]["spent"] == 1, "the cap to be spent")
    refusal = team.create()
    assert refusal.status_code == 402 and team.key_id in refusal.json()["message"]
    assert team.get(PATH)["balance"] == 999

    other = team.create(team.new_key()[1])
    assert other.status_code == 201
    team.request("DELETE", f"/sandboxes/{other.json()['sandboxID']}")


def test_a_job_stops_at_zero_with_its_outputs_saved(server, team):
    job = {"command": "echo partial >/out/result; echo written; sleep 100", "timeout": 120}
    team.credits("add", "1000")
    headers, events = {"X-API-Key": team.key}, []
    with httpx.stream(
        "POST", f"{server.url}/areia/v1/jobs", json=job, headers=headers, timeout=60
    ) as response:
        for line in response.iter_lines():
            events.append(json.loads(line))
            if events[-1].get("text") == "written\n":
                team.credits("cap", "0")
                # A longer timeout makes the lease renew now.
                path = f"/sandboxes/{events[0]['sandboxID']}/timeout"
                team.request("POST", path, json={"timeout": 600})

    assert events[-1]["code"] == 125 and "out of credits" in events[-1]["error"]
    saved = server.cli("workspace", "get", "default", "result", "-", env={"E2B_API_KEY": team.key})
    assert saved.stdout == "partial\n"
    assert team.get(PATH)["reserved"] == 0


def test_the_cap_holds_without_a_gateway(server, team):
    unmetered = Team(server).sandbox(timeout=300)
    team.credits("add", "4")
    sandbox = team.sandbox(timeout=300)

    gateway = server.service_pid("gateway")
    os.kill(gateway, signal.SIGSTOP)
    try:
        wait_until(lambda: is_frozen(server, sandbox.sandbox_id), "the pause", timeout=60)
        assert not is_frozen(server, unmetered.sandbox_id)
    finally:
        os.kill(gateway, signal.SIGKILL)
    server.wait_until_healthy()

    account = team.get(PATH)
    assert (account["balance"], account["reserved"]) == (0, 0)
    assert sandbox.get_info().state == "paused"
    unmetered.kill()


def test_restarts_charge_no_time_twice(server, team):
    team.credits("add", "10000")
    sandbox = team.sandbox(timeout=300)
    for _ in range(2):
        entries = len(team.ledger())
        os.kill(server.service_pid("gateway"), signal.SIGKILL)
        wait_until(lambda before=entries: len(team.ledger()) > before, "a new lease")
    server.wait_until_healthy()
    sandbox.kill()

    account, ran = team.get(PATH), team.seconds_run(sandbox)
    assert 0 < 10000 - account["balance"] <= ran
    assert account["reserved"] == 0
    assert {entry["key"] for entry in team.ledger()[1:]} == {f"key:{team.key_id}"}
