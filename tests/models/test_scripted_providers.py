"""The scripted providers are honest: each provider's own client reads them as it would the real."""

import json
from contextlib import closing

import anthropic
import openai
import pytest
from google import genai
from google.genai import errors as genai_errors

from harness.providers import Provider, Reply

MESSAGES = [{"role": "user", "content": "Hi"}]


class OpenAIClient:
    def __init__(self, url, key):
        self.client = openai.OpenAI(base_url=url, api_key=key, max_retries=0)

    def ask(self):
        options = {"model": "m", "messages": MESSAGES, "stream_options": {"include_usage": True}}
        with self.client.chat.completions.stream(**options) as stream:
            reply = stream.get_final_completion()
        message, usage = reply.choices[0].message, reply.usage
        calls = [
            (c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or []
        ]
        return message.content, calls, usage and (usage.prompt_tokens, usage.completion_tokens)

    def models(self):
        return [model.id for model in self.client.models.list()]


class AnthropicClient:
    def __init__(self, url, key):
        self.client = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)

    def ask(self):
        with self.client.messages.stream(model="m", max_tokens=9, messages=MESSAGES) as stream:
            reply = stream.get_final_message()
        text = "".join(block.text for block in reply.content if block.type == "text")
        calls = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
        usage = reply.usage
        return (
            text,
            calls,
            (usage.input_tokens + usage.cache_read_input_tokens, usage.output_tokens),
        )

    def models(self):
        return [model.id for model in self.client.models.list()]


class GeminiClient:
    def __init__(self, url, key):
        options = {"base_url": url, "api_version": "v1beta"}
        self.client = genai.Client(api_key=key, vertexai=False, http_options=options)

    def ask(self):
        chunks = list(self.client.models.generate_content_stream(model="m", contents="Hi"))
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        text = "".join(part.text for part in parts if part.text and not part.thought)
        calls = [(p.function_call.name, p.function_call.args) for p in parts if p.function_call]
        usage = chunks[-1].usage_metadata
        output = usage.candidates_token_count + usage.thoughts_token_count
        return text, calls, (usage.prompt_token_count, output)

    def models(self):
        return [model.name.removeprefix("models/") for model in self.client.models.list()]


CLIENTS = {"openai": OpenAIClient, "anthropic": AnthropicClient, "gemini": GeminiClient}
API_ERRORS = (openai.APIError, anthropic.APIError, genai_errors.APIError)


@pytest.fixture(params=CLIENTS)
def pair(request):
    with closing(Provider(request.param)) as scripted:
        official = CLIENTS[request.param](scripted.url, scripted.key)
        with closing(official.client):
            yield scripted, official


def test_text_tool_calls_and_usage(pair):
    scripted, official = pair
    calls = [("run", {"code": "print('olá, mundo')"}), ("stop", {})]
    scripted.script(Reply("Olá, let me see.", calls, "Thinking hard.", usage=(30, 12), cached=4))
    assert official.ask() == ("Olá, let me see.", calls, (30, 12))


def test_the_list_of_models_has_pages(pair):
    scripted, official = pair
    scripted.models = [{"id": name} for name in "abcde"]
    assert official.models() == list("abcde")


@pytest.mark.parametrize("status", [400, 429, 503])
def test_refusals(pair, status):
    scripted, official = pair
    scripted.script(Reply("Not now.", status=status))
    with pytest.raises(API_ERRORS, match="Not now") as raised:
        official.ask()
    assert (getattr(raised.value, "status_code", None) or raised.value.code) == status


def test_an_error_inside_the_stream(pair):
    scripted, official = pair
    scripted.script(Reply("Half", error="Overloaded."))
    with pytest.raises(API_ERRORS, match="Overloaded"):
        official.ask()


def test_a_cut_stream(pair):
    scripted, official = pair
    scripted.script(Reply("Half", cut=True))
    with pytest.raises(Exception, match=r"incomplete chunked read|Connection error"):
        official.ask()
