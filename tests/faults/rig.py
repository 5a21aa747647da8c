"""A client that is cheap enough for thousands of rounds, and the search for what has leaked."""

import base64
import http.client
import json
import os
import re
import sqlite3
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from harness import host, wait_until

# Its policy makes egress answer every query itself, so nothing leaves the host.
SANDBOX = {"templateID": "base", "timeout": 3600, "network": {"denyOut": ["0.0.0.0/0"]}}
HOUR = {"timeout": 3600}
ASK_EGRESS = r"""exec 3<>/dev/udp/127.0.0.53/53
for _ in {1..200}; do
    printf 'ok\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1' >&3
    read -t 0.3 -n 1 -u 3 && exit
done; false"""
# Answers each line on a FIFO with a count that only its memory holds.
START_COUNTER = """mkfifo /tmp/ask /tmp/told; exec 3<>/tmp/ask 4<>/tmp/told
while read -r _ <&3; do echo $((++n)) >&4; done >/dev/null 2>&1 &"""
COUNT = "echo >/tmp/ask; read -r n </tmp/told; echo $n"

ROWS = {
    "unfinished sandboxes": "SELECT id FROM sandboxes WHERE cause = 0 AND ready = 0",
    "variables": "SELECT id FROM sandboxes WHERE cause <> 0 AND setup IS NOT NULL",
    "policies": "SELECT id FROM sandboxes JOIN sandbox_networks ON sandbox_id = id"
    " WHERE cause <> 0 AND request IS NOT NULL",
    "reservations": "SELECT id FROM credit_holds"
    " WHERE id NOT IN (SELECT id FROM sandboxes WHERE cause = 0 AND depth = 0)",
    "saved states": "SELECT id FROM saved_states"
    " WHERE id NOT IN (SELECT saved_id FROM sandboxes WHERE cause = 0)",
    "reserved credits": "SELECT held FROM credit_balances"
    " WHERE held <> (SELECT coalesce(sum(held), 0) FROM credit_holds)",
    "unfinished builds": "SELECT id FROM template_builds WHERE status = 1",
}


class Answer(NamedTuple):
    status: int  # 0 if the connection broke
    body: bytes

    @property
    def ok(self):
        return 200 <= self.status < 300

    def json(self):
        return json.loads(self.body)

    @property
    def has_exited_well(self):
        return b'"exit status 0"' in self.body

    @property
    def stdout(self):
        pieces = re.findall(rb'"stdout": ?"(.*?)"', self.body)
        return b"".join(map(base64.b64decode, pieces)).decode()


def is_first_process(pid):
    with suppress(OSError):
        return host.status_field(pid, "NSpid")[-1] == "1"


class Rig:
    def __init__(self, server):
        self.server = server
        self.tokens = {}

    @cached_property
    def store(self):
        return sqlite3.connect(self.server.data / "store/areia.db", timeout=60)

    def ask(self, method, path, body=None, **headers):
        """On a connection of its own, which leaves the gateway with nothing to hold."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers = {"X-API-Key": self.server.api_key, "Content-Type": "application/json"} | headers
        content = json.dumps(body) if isinstance(body, dict) else body
        line = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=120)
        try:
            with self.server.network.entered():
                line.connect()
            line.request(method, path, content, headers)
            reply = line.getresponse()
            return Answer(reply.status, reply.read())
        except (ConnectionError, http.client.HTTPException):
            return Answer(0, b"")
        finally:
            line.close()

    def do(self, method, path, body=None, **headers):
        answer = self.ask(method, path, body, **headers)
        assert answer.ok, (method, path, answer)
        return answer.json() if answer.body else None

    def create(self, **members):
        return self.do("POST", "/v2/sandboxes", SANDBOX | members)["sandboxID"]

    def record(self, sandbox):
        return self.do("GET", f"/areia/v1/sandboxes/{sandbox}")

    def listed(self):
        found = self.do("GET", "/areia/v1/sandboxes?state=running,paused")
        return {sandbox["sandboxID"] for sandbox in found}

    def visit(self, sandbox, method, path, body=None, port="49983", **headers):
        """A request to its guest."""
        if sandbox not in self.tokens:
            answer = self.ask("GET", f"/sandboxes/{sandbox}")
            if not answer.ok:
                return answer
            self.tokens[sandbox] = answer.json()["envdAccessToken"]
        headers |= {"E2b_Sandbox_Id": sandbox, "E2b_Sandbox_Port": port}
        return self.ask(method, path, body, X_Access_Token=self.tokens[sandbox], **headers)

    def start(self, sandbox, script):
        message = json.dumps({"process": {"cmd": "/bin/bash", "args": ["-c", script]}}).encode()
        frame = b"\0" + len(message).to_bytes(4, "big") + message
        kind = "application/connect+json"
        return self.visit(sandbox, "POST", "/process.Process/Start", frame, Content_Type=kind)

    def run(self, sandbox, script):
        """Returns the output of a script that must succeed."""
        answer = self.start(sandbox, script)
        assert answer.has_exited_well, (script, answer)
        return answer.stdout

    def content(self, volume, method, name, body=None):
        """A request for a file of a workspace."""
        path = f"/volumecontent/{volume['volumeID']}/file?path=/{name}"
        return self.ask(method, path, body, Authorization=f"Bearer {volume['token']}")

    def kill_all(self, but=None):
        for sandbox in self.listed() - {but}:
            self.do("DELETE", f"/sandboxes/{sandbox}")

    def confinement(self, sandbox):
        """What must be the same for all sandboxes that were asked for in the same way."""
        folders = [Path(folder) for folder in host.cgroups(self.server) if sandbox in folder]
        pids = {pid for f in folders for pid in (f / "cgroup.procs").read_text().split()}
        guest = Path("/proc", next(pid for pid in pids if is_first_process(pid)))
        status = re.findall(r"^(?:Cap|Seccomp|Groups).*", (guest / "status").read_text(), re.M)
        mounts = [line.split()[4:6] for line in (guest / "mountinfo").read_text().splitlines()]
        groups = (guest / "cgroup").read_text().replace(sandbox, "")
        limits = [
            file.read_text()
            for folder in folders
            for name in ("pids.max", "cpu.max", "cpu.cfs_quota_us", "memory.swappiness")
            if (file := folder / name).exists()
        ]
        return status, sorted(mounts), groups, sorted(limits), (guest / "limits").read_text()

    def services(self):
        """The pids of the supervisor's children, by their first argument."""
        pid, found = self.server.process.pid, {}
        is_up = self.server.process.poll() is None
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split() if is_up else ():
            with suppress(OSError):
                words = Path(f"/proc/{child}/cmdline").read_text().split("\0")
                found[(*words, "", "")[1]] = int(child)
        return found

    def own_use(self):
        """What the three processes hold themselves."""
        pids, use = self.services() | {"supervisor": self.server.process.pid}, {}
        for name in "supervisor", "gateway", "egress":
            use[f"{name}'s descriptors"] = host.descriptors(pids[name])
            use[f"{name}'s threads"] = len(os.listdir(f"/proc/{pids[name]}/task"))
        # Those of the host may come and go, but do not reach the server's namespace.
        mounts = Path(f"/proc/{pids['supervisor']}/mountinfo").read_text().splitlines()
        return use | {"mounts": len(mounts)}

    def use_at_rest(self):
        """own_use() at a moment when none of the three is in the middle of anything."""

        def states():
            services = self.services()
            pids = self.server.process.pid, services["gateway"], services["egress"]
            tasks = [host.read_all(f"/proc/{pid}/task", "stat") for pid in pids]
            return {text.rpartition(") ")[2][0] for task in tasks for text in task.values()}

        def steady():
            with suppress(OSError):
                first, second = ((states(), self.own_use()) for _ in range(2))
                return first == second and first[0] == {"S"} and first[1]

        return wait_until(steady, "the server to rest", timeout=120, pause=0.01)

    def query(self, sql, *args):
        """As the server's, but quicker."""
        return self.store.execute(sql, args).fetchall()

    def leaks(self, thorough=False):
        """Something that is held for a sandbox or a saved state that no client can see.

        The places that are slow to search come last, and only if nothing has turned up."""
        alive = self.query("SELECT id, saved_id FROM sandboxes WHERE cause = 0 AND ready = 1")
        owners = [saved or sandbox for sandbox, saved in alive]

        def unowned(held):
            return {
                kind: [item for item in items if not any(owner in item for owner in owners)]
                for kind, items in held.items()
            }

        def on_the_host():
            held = host.belongings(self.server)
            return held | {"uids": filter(os.path.exists, held["uids"])}  # a dangling claim is free

        searches = (
            lambda: {"workers": [pid for name, pid in self.services().items() if name == "serve"]},
            lambda: unowned({n: os.listdir(self.server.data / n) for n in ("disks", "saved")}),
            lambda: {kind: self.query(sql) for kind, sql in ROWS.items()},
            lambda: unowned(on_the_host()),
        )
        found = {}
        for search in searches:
            if thorough or not found:
                found |= {kind: items for kind, items in search().items() if items}
        return found

    def await_no_leak(self, usual=None, timeout=120):
        """`usual` is an earlier use_at_rest()."""

        def leaks():
            if found := self.leaks():
                return found
            try:
                now = self.own_use() if usual else {}
            except (KeyError, OSError):
                return {"services": "one is down"}
            return {name: n - usual[name] for name, n in now.items() if n > usual[name]}

        with suppress(TimeoutError):
            wait_until(lambda: not leaks(), timeout=timeout, pause=0.01)
            return
        raise AssertionError(f"leaked: {self.leaks(thorough=True) or leaks()}")
