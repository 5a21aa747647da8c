"""A further team on a server, with a key."""

import uuid
from collections.abc import Mapping
from typing import Any

import httpx

from harness.server import Server


class Team:
    def __init__(self, server: Server, *limits: str) -> None:
        self.server, self.name = server, f"team-{uuid.uuid4().hex[:8]}"
        self.key = server.add_team(self.name, *limits)

    def request(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, **options: Any
    ) -> httpx.Response:
        headers = {"X-API-Key": self.key, **(headers or {})}
        return self.server.request(method, path, headers=headers, **options)

    def create(self, headers: Mapping[str, str] | None = None, **fields: object) -> httpx.Response:
        return self.request("POST", "/v2/sandboxes", headers, json={"templateID": "base"} | fields)

    def close(self) -> None:
        listing = self.request("GET", "/v2/sandboxes")
        for entry in listing.json() if listing.is_success else []:
            self.request("DELETE", f"/sandboxes/{entry['sandboxID']}")
