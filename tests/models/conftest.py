"""A server of this suite's own, since providers and rules hold for all its teams."""

import json
import secrets
from contextlib import closing

import openai
import pytest

from harness import Server
from harness.providers import Provider


@pytest.fixture(scope="session")
def gateway():
    with closing(Server("--pool", "0")) as server:
        server.start()
        yield server


class Team:
    """A new team, with OpenAI's client pointed at the gateway."""

    def __init__(self, server):
        self.server, self.name = server, f"t{secrets.token_hex(4)}"
        server.admin("team", "create", self.name)
        made = json.loads(server.admin("key", "create", "--team", self.name, "--json").stdout)
        self.key, self.key_id = made["key"], made["id"]
        self.client = openai.OpenAI(
            base_url=f"{server.url}/v1", api_key=self.key, max_retries=0, timeout=60
        )

    def ask(self, model, content="Hi", **options):
        options.setdefault("messages", [{"role": "user", "content": content}])
        return self.client.chat.completions.create(model=model, **options)

    def credits(self, *args):
        self.server.admin("credits", *args, "--team", self.name)

    def get(self, path, **query):
        return self.server.request(
            "GET", path, headers={"X-API-Key": self.key}, params=query
        ).json()

    def account(self):
        return self.get("/areia/v1/credits")

    def spent(self):
        return self.get("/areia/v1/credits/usage")["total"]


@pytest.fixture
def make_team(cleanup):
    def make(server):
        made = Team(server)
        cleanup.callback(made.client.close)
        return made

    return make


@pytest.fixture
def team(gateway, make_team):
    return make_team(gateway)


@pytest.fixture
def offer(gateway, cleanup):
    """Starts a provider with one model, whose name is its `model`. A token costs 0.001 in and
    0.002 out."""

    def make(kind="openai", *flags, server=gateway, **options):
        provider = cleanup.enter_context(closing(Provider(kind)))
        provider.model = f"m{secrets.token_hex(4)}"
        options = {"input_price": 1000, "output_price": 2000, **options}
        provider.register(server, provider.model, *flags, **options)
        cleanup.callback(server.admin, "provider", "rm", provider.name, check=False)
        return provider

    return make


@pytest.fixture(params=["openai", "anthropic", "gemini"])
def provider(request, offer):
    return offer(request.param)
