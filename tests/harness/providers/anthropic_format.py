"""Anthropic's messages."""

import re
from collections.abc import Iterator
from email.message import Message

from harness.providers.script import Json, Reply, event, pieces

ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def typed(name: str, **fields: object) -> str:
    return event({"type": name, **fields}, name)


def blocks(reply: Reply, turn: int) -> Iterator[tuple[Json, list[Json]]]:
    """Each block as it starts, with its deltas."""
    if reply.reasoning:
        thoughts = [{"type": "thinking_delta", "thinking": p} for p in pieces(reply.reasoning)]
        signature = {"type": "signature_delta", "signature": "c2lnbmVk"}
        yield {"type": "thinking", "thinking": "", "signature": ""}, [*thoughts, signature]
    if reply.text:
        words = [{"type": "text_delta", "text": piece} for piece in pieces(reply.text)]
        yield {"type": "text", "text": ""}, words
    for index, (name, arguments) in enumerate(reply.arguments()):
        parts = [""] if arguments == "{}" else pieces(arguments)
        start = {"type": "tool_use", "id": f"toolu_{turn}_{index}", "name": name, "input": {}}
        yield start, [{"type": "input_json_delta", "partial_json": part} for part in parts]


class Anthropic:
    base = ""

    def key(self, headers: Message) -> str | None:
        return headers.get("x-api-key") or headers.get("Authorization", "").removeprefix("Bearer ")

    def check(self, path: str, headers: Message, body: Json) -> None:
        assert path == "/v1/messages", "unknown path"
        assert headers["anthropic-version"] == "2026-10-21", "anthropic-version is required"
        assert not body.keys() & {"temperature", "top_p", "top_k"}, "removed in this version"
        assert body["model"] and body["max_tokens"] > 0 and body["stream"]
        assert all(tool["input_schema"]["type"] == "object" for tool in body.get("tools", []))
        unanswered: set[str] = set()
        for message in body["messages"]:
            assert message["role"] in ("user", "assistant") and message["content"]
            content = [] if isinstance(message["content"], str) else message["content"]
            assert all(block["text"].strip() for block in content if block["type"] == "text")
            answered = {b["tool_use_id"] for b in content if b["type"] == "tool_result"}
            assert answered == unanswered, "each tool_use needs its tool_result in the next message"
            uses = [block for block in content if block["type"] == "tool_use"]
            assert all(isinstance(use["input"], dict) for use in uses), "input is not an object"
            assert all(re.fullmatch(r"[\w-]+", use["id"]) for use in uses), "bad tool_use id"
            unanswered = {use["id"] for use in uses}

    def content(self, reply: Reply, body: Json) -> Iterator[str]:
        message: Json = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
        message |= {"model": body["model"], "stop_reason": None, "stop_sequence": None}
        usage: Json = {}
        if reply.usage:
            usage["usage"] = {"input_tokens": reply.usage[0] - reply.cached, "output_tokens": 1}
            usage["usage"]["cache_read_input_tokens"] = reply.cached
        yield typed("message_start", message=message | usage)
        yield typed("ping")
        for index, (start, deltas) in enumerate(blocks(reply, len(body["messages"]))):
            yield typed("content_block_start", index=index, content_block=start)
            for delta in deltas:
                yield typed("content_block_delta", index=index, delta=delta)
            yield typed("content_block_stop", index=index)

    def ending(self, reply: Reply, body: Json) -> Iterator[str]:
        reason = "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn"
        usage = {"usage": {"output_tokens": reply.usage[1]}} if reply.usage else {}
        yield typed("message_delta", delta={"stop_reason": reason, "stop_sequence": None}, **usage)
        yield typed("message_stop")

    def error(self, status: int, message: str) -> Json:
        kind = ERRORS.get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_event(self, message: str) -> str:
        return event(self.error(529, message), "error")

    def page(self, models: list[Json], query: dict[str, str]) -> Json:
        ids = [model["id"] for model in models]
        start = ids.index(query["after_id"]) + 1 if "after_id" in query else 0
        usual = {"type": "model", "display_name": "", "created_at": "2025-01-01T00:00:00Z"}
        data = [usual | model for model in models[start : start + 2]]
        ends = {"first_id": data[0]["id"], "last_id": data[-1]["id"]} if data else {}
        return {"data": data, "has_more": start + 2 < len(models), **ends}
