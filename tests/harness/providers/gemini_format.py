"""Gemini's generateContent."""

import json
import re
from collections.abc import Iterator
from email.message import Message

from harness.providers.script import Json, Reply, event, pieces

STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}


def chunk(part: Json, finish: str = "", **more: Json) -> str:
    candidate = {"content": {"role": "model", "parts": [part]}, "index": 0}
    candidate |= {"finishReason": finish} if finish else {}
    return event({"candidates": [candidate], **more}, end="\r\n")


def is_malformed(reply: Reply) -> bool:
    return any(isinstance(arguments, str) for _, arguments in reply.calls)


class Gemini:
    base = ""

    def key(self, headers: Message) -> str | None:
        return headers.get("x-goog-api-key")

    def check(self, path: str, headers: Message, body: Json) -> None:
        assert re.fullmatch(r"/v1beta/models/[^/]+:streamGenerateContent\?alt=sse", path)
        unanswered: list[str] = []
        for content in body["contents"]:
            parts = content["parts"]
            assert content["role"] in ("user", "model") and parts
            answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
            assert [answer["name"] for answer in answers] == unanswered, "calls lack responses"
            assert all(isinstance(answer["response"], dict) for answer in answers)
            calls = [part for part in parts if "functionCall" in part]
            assert not calls or calls[0].get("thoughtSignature"), "missing a thought_signature"
            unanswered = [call["functionCall"]["name"] for call in calls]

    def content(self, reply: Reply, body: Json) -> Iterator[str]:
        so_far = {"usageMetadata": {"promptTokenCount": reply.usage[0]}} if reply.usage else {}
        for piece in pieces(reply.reasoning):
            yield chunk({"text": piece, "thought": True}, "", **so_far)
        for piece in pieces(reply.text):
            yield chunk({"text": piece}, "", **so_far)
        for index, (name, arguments) in enumerate([] if is_malformed(reply) else reply.arguments()):
            part: Json = {"functionCall": {"name": name, "args": json.loads(arguments)}}
            yield chunk(part | ({} if index else {"thoughtSignature": "c2lnbmVk"}), "", **so_far)

    def ending(self, reply: Reply, body: Json) -> Iterator[str]:
        finish = "MAX_TOKENS" if reply.truncated else "STOP"
        usage = {}
        if reply.usage:
            thoughts = reply.usage[1] // 2 if reply.reasoning else 0
            usage["usageMetadata"] = {
                "promptTokenCount": reply.usage[0],
                "cachedContentTokenCount": reply.cached,
                "candidatesTokenCount": reply.usage[1] - thoughts,
                "thoughtsTokenCount": thoughts,
                "totalTokenCount": sum(reply.usage),
            }
        yield chunk(
            {"text": ""}, "MALFORMED_FUNCTION_CALL" if is_malformed(reply) else finish, **usage
        )

    def error(self, status: int, message: str) -> Json:
        name = STATUSES.get(status, "UNAVAILABLE")
        return {"error": {"code": status, "message": message, "status": name}}

    def error_event(self, message: str) -> str:
        return event(self.error(503, message), end="\r\n")

    def page(self, models: list[Json], query: dict[str, str]) -> Json:
        start = int(query.get("pageToken", 0))
        usual = {"supportedGenerationMethods": ["generateContent"]}
        listed = [usual | {"name": f"models/{m['id']}"} | m for m in models[start : start + 2]]
        more = {"nextPageToken": str(start + 2)} if start + 2 < len(models) else {}
        return {"models": [{k: v for k, v in m.items() if k != "id"} for m in listed], **more}
