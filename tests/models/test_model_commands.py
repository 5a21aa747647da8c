"""`areia provider` and `areia model`."""

import json
from contextlib import closing

import openai
import pytest

from harness.providers import Provider


def listed(server, what="model"):
    return {item["name"]: item for item in json.loads(server.admin(what, "ls", "--json").stdout)}


@pytest.fixture
def bare(gateway, cleanup):
    """Adds a provider that has no models yet."""

    def make(kind):
        provider = cleanup.enter_context(closing(Provider(kind)))
        provider.add_to(gateway)
        cleanup.callback(gateway.admin, "provider", "rm", provider.name)
        return provider

    return make


def test_presets_and_removal(gateway):
    gateway.admin("provider", "add", "deepseek", input="sk-1\n")
    gateway.admin("provider", "add", "ollama", "--no-key")
    gateway.admin("model", "add", "q", "--provider=ollama", "--input-price=0", "--output-price=0")
    providers = listed(gateway, "provider")
    assert providers["deepseek"]["url"] == "https://api.deepseek.com/v1"
    assert [(p["hasKey"], p["models"]) for p in providers.values()] == [(True, 0), (False, 1)]
    assert "sk-1" not in gateway.admin("provider", "ls").stdout

    for name in providers:
        gateway.admin("provider", "rm", name)
    assert listed(gateway) == listed(gateway, "provider") == {}


def test_keys_and_urls_as_people_paste_them(gateway, team, offer):
    provider = offer("anthropic")
    for key, url in [
        (f"{provider.key}\r\n", f"{provider.url}/"),
        (f"\ufeff{provider.key}", f"{provider.url}/v1"),
        (f"  {provider.key} \n\n", f"{provider.url}/v1/messages"),
    ]:
        gateway.admin("provider", "add", provider.name, "--kind=anthropic", "--url", url, input=key)
        assert team.ask(provider.model).choices


def test_mistakes_are_explained_and_change_nothing(gateway, offer):
    provider = offer()
    before = listed(gateway), listed(gateway, "provider")
    add = f"model add new --provider {provider.name}"
    for command, typed, cause in [
        ("provider add mine", "", "not a preset"),
        ("provider add openai", "", "needs a key"),
        ("provider add openai sk-123", "", "other users can see arguments"),
        ("provider add openai", "two\nlines", "one line"),
        ("provider add mine --kind other --url http://127.0.0.1:1", "", "openai, anthropic or"),
        ("provider add mine --kind openai --url 127.0.0.1:1", "", "starts with http"),
        ("provider add mine --kind openai --url http://a:b@127.0.0.1:1", "", "no password"),
        ("provider rm nonesuch", "", "no provider"),
        ("model add new --input-price 1 --output-price 1", "", "needs --provider"),
        (f"{add} --input-price 1", "", "free only if both are 0"),
        (f"{add} --input-price 1,5 --output-price 1", "", "--input-price"),
        (f"{add} --input-price=-1 --output-price 1", "", "--input-price"),
        (f"model add auto --provider {provider.name}", "", "choosing by rules"),
        ("model rm nonesuch", "", "no model"),
        ("model rule coding nonesuch", "", "no model"),
        (f"model rule cooking {provider.model}", "", "simple, coding"),
    ]:
        done = gateway.admin(*command.split(), input=typed, check=False)
        assert done.returncode != 0 and cause in done.stderr, command
    assert (listed(gateway), listed(gateway, "provider")) == before


@pytest.mark.parametrize("kind", ["openai", "anthropic", "gemini"])
def test_a_synced_model_is_refused_until_it_has_a_price(gateway, team, bare, kind):
    provider = bare(kind)
    provider.models = [{"id": name} for name in "abcde"]
    assert "5 models, 0 with a price" in gateway.admin("model", "sync").stdout

    name = f"{provider.name}/e"
    with pytest.raises(openai.BadRequestError, match="has no price"):
        team.ask(name)
    with pytest.raises(openai.NotFoundError, match="no priced model"):
        team.ask("auto")
    assert provider.requests == []
    assert team.get("/areia/v1/models")["models"][4]["inputPrice"] is None

    gateway.admin("model", "add", name, "--input-price", "0", "--output-price", "0")
    assert team.ask(name).areia["cost"] == 0
    assert [model.id for model in team.client.models.list()] == ["auto", name]
    assert team.client.models.retrieve(name).owned_by == provider.name


def test_sync_takes_prices_from_the_list_and_spares_the_operators_own(gateway, team, bare):
    provider = bare("openai")
    seer = {
        "id": "lab/seer:beta",
        "pricing": {"prompt": "0.00000015", "completion": "0.0000006", "request": "0"},
        "architecture": {"input_modalities": ["text", "image"], "output_modalities": ["text"]},
        "supported_parameters": ["temperature"],
        "context_length": 8000,
        "top_provider": {"max_completion_tokens": 8000},
    }
    provider.models = [
        seer,
        {"id": "varies", "pricing": {"prompt": "-1", "completion": "-1"}},
        {"id": "fee", "pricing": {"prompt": "0", "completion": "0", "request": "0.005"}},
        {"id": "painter", "architecture": {"output_modalities": ["image"]}},
        {"id": "\x1b[2Jhostile name"},
        *({"id": f"n{n}", "pricing": {"prompt": "0", "completion": "0"}} for n in range(500)),
    ]
    assert "503 models, 501 with a price" in gateway.admin("model", "sync", provider.name).stdout
    name, own = f"{provider.name}/lab/seer:beta", f"{provider.name}/n1"
    model = listed(gateway)[name]
    assert (model["inputPrice"], model["outputPrice"]) == (0.15, 0.6)
    assert (model["tools"], model["images"]) == (False, True)
    team.ask(name)
    assert (provider.requests[0]["model"], provider.requests[0]["max_tokens"]) == (seer["id"], 4000)

    gateway.admin("model", "add", own, "--output-price", "9")
    provider.models = [seer]
    gateway.admin("model", "sync")
    assert {n: m["outputPrice"] for n, m in listed(gateway).items()} == {name: 0.6, own: 9}

    provider.key = "changed"
    assert "refused its key" in gateway.admin("model", "sync", check=False).stderr
    assert len(listed(gateway)) == 2


@pytest.mark.sqlite
def test_the_key_is_sealed_and_follows_the_master_key(make_server, make_team, offer):
    server = make_server()
    provider, team = offer(server=server), make_team(server)
    team.ask(provider.model)

    stored = b"".join(p.read_bytes() for p in (server.data / "store").iterdir() if p.is_file())
    assert provider.url.encode() in stored, "what is not sealed can be found"
    assert provider.key.encode() not in stored + server.log.read_bytes()

    server.admin("vault", "rotate")
    server.restart()
    assert team.ask(provider.model).choices

    server.terminate()
    server.admin("vault", "reset", "--yes")
    server.start()
    with pytest.raises(openai.InternalServerError, match="give it again"):
        team.ask(provider.model)
    provider.add_to(server)
    assert team.ask(provider.model).choices


def test_sync_says_what_to_do_next(gateway, team, bare):
    provider = bare("openai")
    provider.models = [{"id": "a", "pricing": {"prompt": "0.000001", "completion": "0.000002"}}]
    assert f"areia model add {provider.name}/ID\n" in gateway.admin("model", "sync").stdout
    with pytest.raises(openai.NotFoundError, match="areia model add NAME"):
        team.ask("auto")
    gateway.admin("model", "add", f"{provider.name}/a")
    assert team.ask("auto").model == f"{provider.name}/a"

    provider.url = provider.url.removesuffix("/v1")
    provider.add_to(gateway)
    assert "often ends in /v1" in gateway.admin("model", "sync", check=False).stderr
