"""What calls cost, and that they stay within the credits."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openai
import pytest

from harness import wait_until
from harness.providers import Reply


def limit_of(body):
    return body.get("max_tokens") or body["generationConfig"]["maxOutputTokens"]


def test_the_reply_is_limited_to_what_the_credits_buy(team, provider):
    team.ask(provider.model, max_tokens=5000)
    assert limit_of(provider.requests[0]) == 5000, "without a balance"

    team.credits("add", "1")
    provider.respond = lambda body: Reply("…", usage=(10, limit_of(body)), truncated=True)
    reply = team.ask(provider.model, max_tokens=5000)
    assert 400 < limit_of(provider.requests[1]) < 500
    assert team.account()["balance"] == round(1 - reply.areia["cost"], 6)

    with pytest.raises(openai.APIStatusError) as raised:
        team.ask(provider.model)
    assert (raised.value.status_code, raised.value.code) == (402, "insufficient_quota")
    assert len(provider.requests) == 2


def test_a_crowd_cannot_overdraw(team, offer):
    provider = offer()
    provider.respond = lambda body: Reply("…", usage=(10, limit_of(body)))
    team.credits("add", "2")

    def spend(_):
        try:
            return team.ask(provider.model, max_tokens=100).areia["cost"]
        except openai.APIStatusError as refusal:
            assert refusal.status_code == 402
            return 0

    with ThreadPoolExecutor(30) as pool:
        costs = list(pool.map(spend, range(60)))
    owed = sum(0.01 + 0.002 * limit_of(body) for body in provider.requests)
    assert 0 < round(owed, 6) == round(sum(costs), 6) <= 2
    assert (team.account()["balance"], team.account()["reserved"]) == (round(2 - owed, 6), 0)


def test_cached_tokens_have_their_own_price(team, offer):
    provider = offer("anthropic", "--cached-price", "100")
    provider.script(Reply("Hi", usage=(100, 10), cached=80))
    assert team.ask(provider.model).areia["cost"] == 0.02 + 0.008 + 0.02


def test_missing_usage_is_estimated_and_not_free(team, provider):
    provider.script(Reply("x" * 400, usage=None))
    reply = team.ask(provider.model, "y" * 800)
    assert reply.areia["usage_is_estimate"]
    assert reply.usage.completion_tokens == 100
    assert 200 <= reply.usage.prompt_tokens < 220
    assert team.spent()["cost"] == reply.areia["cost"] > 0.4


def test_a_cancelled_stream_stops_the_model_and_pays_for_what_ran(team, provider):
    team.credits("add", "100")
    provider.script(Reply("x" * 40, hang=True))
    with team.ask(provider.model, stream=True) as stream:
        for _ in range(5):
            next(stream)
        wait_until(lambda: provider.hanging, "the provider to wait")
        assert team.account()["reserved"] > 16

    wait_until(lambda: not provider.hanging, "the provider to see its client leave")
    wait_until(lambda: team.account()["reserved"] == 0, "the settlement")
    assert team.spent()["outputTokens"] == 10
    assert team.account()["balance"] == round(100 - team.spent()["cost"], 6)


def test_a_crash_charges_what_ran_and_frees_the_rest(make_server, make_team, offer):
    server = make_server()
    provider, team = offer(server=server), make_team(server)
    team.credits("add", "100")
    provider.script(Reply("x" * 40, hang=True))
    stream = team.ask(provider.model, stream=True)
    assert team.account()["reserved"] > 16
    noted = "SELECT 1 FROM credit_holds WHERE output_tokens = 10"
    wait_until(lambda: server.query(noted), "the progress to be noted")

    crashed = server.service_pid("gateway")
    os.kill(crashed, signal.SIGKILL)
    with suppress(Exception):
        list(stream)
    wait_until(lambda: server.service_pid("gateway") not in (None, crashed), "a new gateway")
    server.wait_until_healthy()
    assert team.account()["reserved"] == 0
    assert team.spent()["outputTokens"] == 10
    assert team.account()["balance"] == round(100 - team.spent()["cost"], 6) < 100
    assert team.ask(provider.model).choices[0].message.content == "Hello."
