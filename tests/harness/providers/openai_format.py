"""OpenAI's chat completions."""

from collections.abc import Iterator
from email.message import Message

from harness.providers.script import Json, Reply, event, pieces


def chunk(body: Json, choices: list[Json], **more: Json) -> str:
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1}
    return event({**head, "model": body["model"], "choices": choices, **more})


def delta(body: Json, change: Json, finish: str | None = None) -> str:
    return chunk(body, [{"index": 0, "delta": change, "finish_reason": finish}])


class OpenAI:
    base = "/v1"

    def key(self, headers: Message) -> str | None:
        return headers.get("Authorization", "").removeprefix("Bearer ")

    def check(self, path: str, headers: Message, body: Json) -> None:
        assert path == "/v1/chat/completions", "unknown path"
        assert body["model"] and body["messages"] and body["stream"]
        asked: set[str] = set()
        for message in body["messages"]:
            asked |= {call["id"] for call in message.get("tool_calls", [])}
            assert message["role"] != "tool" or message["tool_call_id"] in asked, "unknown call"

    def content(self, reply: Reply, body: Json) -> Iterator[str]:
        yield delta(body, {"role": "assistant", "content": ""})
        for piece in pieces(reply.reasoning):
            yield delta(body, {"reasoning_content": piece})
        for piece in pieces(reply.text):
            yield delta(body, {"content": piece})
        for index, (name, arguments) in enumerate(reply.arguments()):
            call = {"index": index, "id": f"call_{len(body['messages'])}_{index}"}
            call |= {"type": "function", "function": {"name": name, "arguments": ""}}
            yield delta(body, {"tool_calls": [call]})
            for piece in pieces(arguments):
                more = {"index": index, "function": {"arguments": piece}}
                yield delta(body, {"tool_calls": [more]})

    def ending(self, reply: Reply, body: Json) -> Iterator[str]:
        finish = "length" if reply.truncated else "tool_calls" if reply.calls else "stop"
        yield delta(body, {}, finish)
        if reply.usage and body.get("stream_options", {}).get("include_usage"):
            usage: Json = {"prompt_tokens": reply.usage[0], "completion_tokens": reply.usage[1]}
            usage["total_tokens"] = sum(reply.usage)
            usage["prompt_tokens_details"] = {"cached_tokens": reply.cached}
            yield chunk(body, [], usage=usage)
        yield "data: [DONE]\n\n"

    def error(self, status: int, message: str) -> Json:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def error_event(self, message: str) -> str:
        return event(self.error(500, message))

    def page(self, models: list[Json], query: dict[str, str]) -> Json:
        usual = {"object": "model", "created": 1, "owned_by": "nobody"}
        return {"object": "list", "data": [usual | model for model in models]}
