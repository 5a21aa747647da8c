"""The requests that the official SDKs make, without their overhead."""

import base64
import http.client
import json
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

ENVD_PORT = 49983
INTERPRETER_PORT = 49999
FRAME_HEADER = struct.Struct(">BI")


class Client:
    """One kept-alive connection."""

    def __init__(self, port: int, api_key: str) -> None:
        self.port = port
        self._key = {"X-API-Key": api_key, "Content-Type": "application/json"}
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def close(self) -> None:
        self._connection.close()

    def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> http.client.HTTPResponse:
        self._connection.request(method, path, body, headers)
        response = self._connection.getresponse()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {response.status} {response.read()!r}")
        return response

    def create(self, template: str, **fields: object) -> "Sandbox":
        body = json.dumps({"templateID": template, "timeout": 300, **fields}).encode()
        created = json.load(self.request("POST", "/v2/sandboxes", self._key, body))
        return Sandbox(self, created["sandboxID"], created["envdAccessToken"])

    def act(self, sandbox_id: str, action: str, **fields: object) -> Any:
        """Posts to a route below the sandbox's, such as "pause"."""
        path, body = f"/sandboxes/{sandbox_id}/{action}", json.dumps(fields).encode()
        return json.loads(self.request("POST", path, self._key, body).read() or "null")

    def kill(self, sandbox_id: str) -> None:
        self.request("DELETE", f"/sandboxes/{sandbox_id}", self._key).read()


def _frames(stream: bytes | memoryview) -> Iterator[Any]:
    position = 0
    while position < len(stream):
        _, size = FRAME_HEADER.unpack_from(stream, position)
        position += FRAME_HEADER.size + size
        yield json.loads(bytes(stream[position - size : position]))


def command_output(stream: bytes | memoryview) -> bytes:
    """The stdout in the reply to a command, which must have succeeded."""
    events = [frame["event"] for frame in _frames(stream) if "event" in frame]
    if not events or events[-1].get("end", {}).get("status") != "exit status 0":
        raise RuntimeError(f"a command failed: {events[-3:]}")
    return b"".join(base64.b64decode(each.get("data", {}).get("stdout", "")) for each in events)


@dataclass
class Sandbox:
    client: Client
    id: str
    token: str

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.client.kill(self.id)

    def routing(self, port: int) -> dict[str, str]:
        return {"E2b-Sandbox-Id": self.id, "E2b-Sandbox-Port": str(port)}

    def _headers(self, port: int, content_type: str) -> dict[str, str]:
        return self.routing(port) | {"X-Access-Token": self.token, "Content-Type": content_type}

    def run_cell(self, code: str) -> dict[str, Any]:
        """The cell's last result, which it must have."""
        headers = self._headers(INTERPRETER_PORT, "application/json")
        body = json.dumps({"code": code}).encode()
        lines = self.client.request("POST", "/execute", headers, body).read().splitlines()
        events = {event["type"]: event for event in map(json.loads, lines)}
        if "error" in events or "result" not in events:
            raise RuntimeError(f"a cell failed: {events}")
        return dict(events["result"])

    def start(self, command: str) -> http.client.HTTPResponse:
        process = {"cmd": "/bin/bash", "args": ["-l", "-c", command]}
        message = json.dumps({"process": process, "stdin": False}).encode()
        headers = self._headers(ENVD_PORT, "application/connect+json")
        body = FRAME_HEADER.pack(0, len(message)) + message
        return self.client.request("POST", "/process.Process/Start", headers, body)

    def run(self, command: str) -> bytes:
        return command_output(self.start(command).read())

    def upload(self, name: str, content: bytes) -> None:
        headers = self._headers(ENVD_PORT, "application/octet-stream")
        self.client.request("POST", f"/files?path={name}", headers, content).read()

    def download(self, name: str) -> http.client.HTTPResponse:
        headers = self._headers(ENVD_PORT, "application/octet-stream")
        return self.client.request("GET", f"/files?path={name}", headers)
