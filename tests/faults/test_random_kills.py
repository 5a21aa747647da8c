"""Kills the server's processes at random under a mixed load. What it acknowledged must stand."""

import csv
import itertools
import json
import os
import random
import select
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import pytest
from rig import ASK_EGRESS, HOUR, SANDBOX, Rig

from harness import host, wait_until

pytestmark = pytest.mark.sqlite

SEED = int(os.environ.get("FAULT_SEED", "1"))


class Client:
    """Takes one step at a time, and records what it was told.

    A request without an answer may or may not have taken effect. Each name is written once, so it
    does not matter how late that happens."""

    def __init__(self, rig, number):
        self.rig, self.random = rig, random.Random(f"{SEED}/{number}")
        self.names = (f"n{number}x{n}" for n in itertools.count())
        self.acknowledged, self.steps = Counter(), 0

    def note(self, kind, answer, is_whole=True):
        """Returns whether it was acknowledged."""
        assert answer.ok or answer.status == 0 or answer.status >= 500, (kind, answer)
        self.acknowledged[kind] += answer.ok and is_whole
        return answer.ok and is_whole

    def insist(self, kind, request):
        """For a request that may be repeated."""

        def attempt():
            answer = request()
            return self.note(kind, answer) and answer

        return wait_until(attempt, kind, timeout=120)


class Sandboxes(Client):
    """Creates, writes to, pauses, resumes and kills one sandbox after another."""

    def __init__(self, rig, number):
        super().__init__(rig, number)
        self.id, self.files, self.states, self.killed = None, [], set(), []

    def create(self):
        key = next(self.names)
        request = "POST", "/v2/sandboxes", SANDBOX
        answer = self.insist("creates", lambda: self.rig.ask(*request, Idempotency_Key=key))
        self.id, self.files, self.states = answer.json()["sandboxID"], [], {"running"}

    def write(self):
        # /dev/shm is memory, which a pause must keep as well.
        name = self.random.choice(["/home/user/", "/dev/shm/"]) + next(self.names)
        request = self.id, "POST", f"/files?path={name}", f"{name}\n"
        if self.note("files", self.rig.visit(*request, Content_Type="application/octet-stream")):
            self.files.append(name)

    def read(self):
        answer = self.rig.start(self.id, f"cat /dev/null {' '.join(self.files)}; true")
        if self.note("reads", answer, answer.has_exited_well):
            assert answer.stdout.split() == self.files

    def move(self, kind, action, body, state):
        answer = self.rig.ask("POST", f"/sandboxes/{self.id}/{action}", body)
        self.states = {state} if self.note(kind, answer) else self.states | {state}

    def pause(self):
        self.move("pauses", "pause", {}, "paused")

    def resume(self):
        self.move("resumes", "connect", HOUR, "running")

    def kill(self):
        answer = self.rig.ask("DELETE", f"/sandboxes/{self.id}")
        if self.note("kills", answer):
            self.killed.append(self.id)
            self.id = None
        else:
            self.states.add("ended")

    def look(self):
        path = f"/areia/v1/sandboxes/{self.id}"
        record = self.insist("records", lambda: self.rig.ask("GET", path)).json()
        assert record["state"] in self.states, (record, self.states)
        self.states = {record["state"]}
        if record["state"] == "ended":
            self.killed.append(self.id)
            self.id = None

    def step(self):
        if self.id:
            self.look()
        if not self.id:
            self.create()
        elif self.states == {"paused"}:
            self.random.choices([self.resume, self.look, self.kill], [3, 6, 1])[0]()
        else:
            self.random.choices([self.write, self.read, self.pause, self.kill], [4, 3, 2, 1])[0]()

    def check(self):
        if self.id:
            self.look()
        if self.id:
            self.rig.do("POST", f"/sandboxes/{self.id}/connect", HOUR)
            assert (
                self.rig.run(self.id, f"cat /dev/null {' '.join(self.files)}").split() == self.files
            )
            self.rig.run(self.id, ASK_EGRESS)
            self.rig.do("DELETE", f"/sandboxes/{self.id}")
        for sandbox in self.killed:
            assert self.rig.record(sandbox)["endCause"] == "killed"


class Cells(Client):
    """Adds to a set that only one interpreter's memory holds."""

    def __init__(self, rig, number):
        super().__init__(rig, number)
        self.id, self.kept = rig.create(templateID="code-interpreter-v1"), set()
        assert self.run("kept = set(); print(0)") == ["0"]

    def run(self, code):
        answer = self.rig.visit(self.id, "POST", "/execute", {"code": code}, port="49999")
        if not self.note("cells", answer, b"end_of_execution" in answer.body):
            return None
        events = [json.loads(line) for line in answer.body.splitlines()]
        # Losing its client interrupts a cell, which may hit the next one.
        if errors := [event["name"] for event in events if event["type"] == "error"]:
            assert errors == ["KeyboardInterrupt"], events
            return None
        return "".join(event["text"] for event in events if event["type"] == "stdout").split()

    def step(self):
        name = next(self.names)
        if self.run(f"kept.add({name!r})") is not None:
            self.kept.add(name)

    def check(self):
        assert set(self.run("print(*kept)")) >= self.kept
        self.rig.do("DELETE", f"/sandboxes/{self.id}")


class Workspaces(Client):
    """Uploads to one workspace, and makes and deletes others."""

    def __init__(self, rig, number):
        super().__init__(rig, number)
        self.volume = rig.do("POST", "/volumes", {"name": "kept", "sizeMB": 128})
        self.files, self.made, self.deleted = [], [], []

    def step(self):
        name, dice = next(self.names), self.random.random()
        if dice < 0.9:
            if self.note("uploads", self.rig.content(self.volume, "PUT", name, f"{name}\n")):
                self.files.append(name)
        elif len(self.made) < 2:
            if self.note(
                "workspaces", self.rig.ask("POST", "/volumes", {"name": name, "sizeMB": 16})
            ):
                self.made.append(name)
        else:
            name = self.made.pop(0)
            if self.note("workspaces", self.rig.ask("DELETE", f"/volumes/{name}")):
                self.deleted.append(name)

    def check(self):
        listed = {volume["name"] for volume in self.rig.do("GET", "/volumes")}
        assert listed >= set(self.made) and listed.isdisjoint(self.deleted)
        reader = self.rig.create(volumeMounts=[{"name": "kept", "path": "/w"}])
        assert set(self.rig.run(reader, "cat /w/n*").split()) >= set(self.files)
        self.rig.do("DELETE", f"/sandboxes/{reader}")
        for name in listed:
            wait_until(lambda name=name: self.rig.ask("DELETE", f"/volumes/{name}").ok, name)


class Secrets(Client):
    """Changes a secret, and makes and deletes others."""

    def __init__(self, rig, number):
        super().__init__(rig, number)
        rig.do("POST", "/secrets", {"name": "kept", "value": "first"})
        self.values, self.made, self.deleted = {"first"}, [], []

    def step(self):
        name, dice = next(self.names), self.random.random()
        if dice < 0.5:
            is_set = self.note("secrets", self.rig.ask("POST", "/secrets/kept", {"value": name}))
            self.values = {name} if is_set else self.values | {name}
        elif len(self.made) < 20:
            if self.note(
                "secrets", self.rig.ask("POST", "/secrets", {"name": name, "value": name})
            ):
                self.made.append(name)
        else:
            name = self.made.pop(0)
            if self.note("secrets", self.rig.ask("DELETE", f"/secrets/{name}")):
                self.deleted.append(name)

    def check(self):
        wanted = ",".join(f"S_{name}={name}" for name in ["kept", *self.made])
        reader = self.rig.create(metadata={"areia.secrets": wanted})
        script = " ".join(["echo $S_kept", *(f"$S_{name}" for name in self.made)])
        value, *others = self.rig.run(reader, script).split()
        assert value in self.values and others == self.made
        self.rig.do("DELETE", f"/sandboxes/{reader}")
        for name in self.deleted:
            assert self.rig.ask("GET", f"/secrets/{name}").status == 404


class Credits(Client):
    """Tops up, which needs no server, while the others spend."""

    def step(self):
        if self.random.random() < 0.2:
            self.rig.server.admin("credits", "add", "1", "--id", next(self.names))
            self.acknowledged["top-ups"] += 1
        answer = self.rig.ask("GET", "/areia/v1/credits")
        if self.note("balances", answer):
            assert answer.json()["balance"] > 900 + self.acknowledged["top-ups"]

    def check(self):
        self.rig.await_no_leak()
        text = self.rig.ask("GET", "/areia/v1/credits/export").body.decode()
        entries = list(csv.DictReader(text.splitlines()))
        added, charged = (
            sum(Decimal(e[key] or 0) for e in entries) for key in ("added", "charged")
        )
        account = self.rig.do("GET", "/areia/v1/credits")
        assert added == 1000 + self.acknowledged["top-ups"] and charged > 0
        assert (Decimal(str(account["balance"])), account["reserved"]) == (added - charged, 0)


def keep_stepping(client, finished):
    while not finished.wait(client.random.uniform(0, 0.1)):
        client.step()
        client.steps += 1


def kill(rig, victim):
    if victim == "supervisor":
        rig.server.terminate(signal.SIGKILL)
        # A child that it had only just forked holds its lock for a moment longer.
        subprocess.run(["flock", host.run_folder(rig.server), "true"], check=True, timeout=120)
        rig.server.start_process()
    else:
        pid = wait_until(lambda: rig.services().get(victim), victim, timeout=120)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: rig.services().get(victim) != pid, f"the end of the {victim}")


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("count", [6, pytest.param(500, marks=pytest.mark.long)])
def test_what_was_acknowledged_survives_random_kills(make_confined, count):
    server = make_confined("--write-out-after", "0")
    server.admin("credits", "add", "1000")
    rig, dice, finished = Rig(server), random.Random(SEED), threading.Event()
    kinds = Sandboxes, Sandboxes, Sandboxes, Cells, Workspaces, Secrets, Credits
    clients = [kind(rig, number) for number, kind in enumerate(kinds)]
    victims = (["gateway", "egress", "supervisor"] * count)[:count]
    dice.shuffle(victims)

    def await_step_of(chosen):
        goals = {client: client.steps + 2 for client in chosen}  # the first may have been under way

        def is_reached():
            assert server.process.poll() is None, "the server has exited"
            for run in runs:
                if run.done():
                    run.result()
            return all(client.steps >= goal for client, goal in goals.items())

        wait_until(is_reached, "the load to go on", timeout=180)

    with ThreadPoolExecutor(len(clients)) as pool:
        runs = [pool.submit(keep_stepping, client, finished) for client in clients]
        try:
            await_step_of(clients)
            for victim in victims:
                time.sleep(dice.uniform(0, 0.2))
                kill(rig, victim)
                # Otherwise the next one strikes during the recovery.
                if dice.random() < 0.75:
                    server.wait_until_healthy()
                    await_step_of([dice.choice(clients)])
            server.wait_until_healthy()
        finally:
            finished.set()
    for run in runs:
        run.result()

    for client in clients:
        client.check()
    assert rig.listed() == set()
    host.wait_until_nothing_is_held(server, but=["uids"])
    assert os.listdir(server.data / "workspaces") == []
    print(f"{count} kills; acknowledged:", dict(sum((c.acknowledged for c in clients), Counter())))


def test_a_criu_that_a_kill_left_stuck_ends_with_its_sandbox(make_confined, cleanup):
    rig = Rig(server := make_confined())
    sandbox = rig.create()
    guest = host.guest_pid(server, sandbox)

    def tracer():
        return int(host.status_field(guest, "TracerPid")[0])

    def stop_criu():
        """Returns a descriptor for it, unless it has let go of the guest first."""
        saving = pool.submit(rig.ask, "POST", f"/sandboxes/{sandbox}/snapshots", {})
        while not saving.done():
            with suppress(ProcessLookupError, FileNotFoundError):
                if pid := tracer():
                    cleanup.callback(os.close, criu := os.pidfd_open(pid))
                    signal.pidfd_send_signal(criu, signal.SIGSTOP)
                    wait_until(lambda pid=pid: host.status_field(pid, "State")[0] in "TZ")
                    if tracer():
                        return criu
                    signal.pidfd_send_signal(criu, signal.SIGCONT)
        return None

    with ThreadPoolExecutor(1) as pool:
        criu = wait_until(stop_criu, "a chance to stop CRIU", timeout=240)
        kill(rig, "supervisor")
    try:
        server.wait_until_healthy()
        rig.do("DELETE", f"/sandboxes/{sandbox}")
        assert select.select([criu], [], [], 60)[0], "CRIU is still there"
    finally:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(criu, signal.SIGKILL)
    host.wait_until_nothing_is_held(server, but=["uids"])
