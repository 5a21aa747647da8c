"""A team, and one real thing of each kind that it can own."""

import io
import tarfile

import httpx

from harness import wait_until
from harness.providers import Reply

INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {}},
}
CELL = "open('/out/sum.txt', 'w').write('3'); print('written')"


def archive():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("note.txt"))
    return content.getvalue()


class Tenant:
    def __init__(self, server, model, name, *limits):
        self.server, self.model, self.name = server, model, name
        server.admin("team", "create", name, "--network", "none", *limits)
        server.admin("credits", "add", "100", "--team", name)
        self.key = server.admin("key", "create", "--team", name).stdout.strip()
        self.on_reply = lambda reply: None

    def request(self, method, path, headers=None, **options):
        headers = {"X-API-Key": self.key} | (headers or {})
        reply = self.server.request(method, path, headers=headers, **options)
        self.on_reply(reply)
        return reply

    def do(self, method, path, body=None, **options):
        reply = self.request(method, path, json=body, **options)
        assert reply.is_success, (method, path, reply.text)
        return reply.json() if "application/json" in reply.headers.get("Content-Type", "") else None

    def sandbox(self, **members):
        return self.do("POST", "/v2/sandboxes", {"templateID": "base", "timeout": 900} | members)

    def task(self, **members):
        self.model.script(Reply(calls=[("run_python", {"code": CELL})]), Reply("It is 3."))
        body = {"prompt": "add", "workspace": False} | members
        task = self.do("POST", "/areia/v1/tasks", body)["taskID"]
        self.do("GET", f"/areia/v1/tasks/{task}/events")
        return task

    def offer_build(self, name):
        offer = self.do("POST", "/v3/templates", {"name": name})
        return offer["templateID"], offer["buildID"]

    def build(self, name, **recipe):
        """Returns its last status."""
        path = "/templates/{}/builds/{}".format(*self.offer_build(name))
        self.do("POST", f"/v2{path}", {"fromTemplate": "base", "steps": []} | recipe)
        wait_until(lambda: self.do("GET", f"{path}/status")["status"] != "building", "the build")
        return self.do("GET", f"{path}/status")

    def upload(self, template, digest):
        link = httpx.URL(self.do("GET", f"/templates/{template}/files/{digest}")["url"])
        self.do("PUT", link.raw_path.decode(), content=archive())
        return link

    def furnish(self):
        """Returns the ids and names of what it has made."""
        name = f"{self.name}-thing"
        volume = self.do("POST", "/volumes", {"name": name, "sizeMB": 16})
        checkpoint = self.do("POST", f"/areia/v1/workspaces/{name}/checkpoints")
        secret = self.do("POST", "/secrets", {"name": f"{self.name}_secret", "value": "hunter2"})
        running = self.sandbox(network={"allowPublicTraffic": False})
        paused, ended = self.sandbox()["sandboxID"], self.sandbox()["sandboxID"]
        snapshot = self.do(
            "POST", f"/sandboxes/{ended}/snapshots", {"name": f"{name}-snapshot", "memory": False}
        )
        self.do("DELETE", f"/sandboxes/{ended}")
        self.do("POST", f"/sandboxes/{paused}/pause")
        built = self.build(name)
        assert built["status"] == "ready", built
        link = self.upload(name, f"{self.name}files")
        greeting = self.request("POST", "/mcp", json=INITIALIZE)

        return {
            "team": self.name,
            "team_id": link.path.split("/")[-2],
            "running": running["sandboxID"],
            "paused": paused,
            "ended": ended,
            "snapshot": snapshot["snapshotID"].partition("/")[2],
            "template": built["templateID"],
            "template_name": name,
            "build": built["buildID"],
            "waiting": self.offer_build(name)[1],
            "upload": f"{self.name}files",
            "workspace": volume["volumeID"],
            "workspace_name": name,
            "checkpoint": checkpoint["checkpointID"],
            "secret": secret["secretID"],
            "secret_name": secret["name"],
            "task": self.task(budget=5, files={"n.csv": {"text": "n\n1\n2\n"}}),
            "key_id": self.do("POST", "/areia/v1/keys")["id"],
            "mcp_session": greeting.headers["Mcp-Session-Id"],
        }
