"""The model `auto`: its kinds, its rules, stepping up and failing over."""

import json

import openai
import pytest

from harness.providers import Reply

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
TOOLS = [{"type": "function", "function": {"name": "run"}}]


@pytest.fixture
def ladder(offer):
    return (
        offer("openai", input_price=1, output_price=1, tools=False, images=False),
        offer("gemini", input_price=2, output_price=2, images=False),
        offer("anthropic", input_price=3, output_price=3),
    )


@pytest.fixture
def rule(gateway, cleanup):
    def set_rule(kind, *args):
        cleanup.callback(gateway.admin, "model", "rule", kind, "--reset")
        return gateway.admin("model", "rule", kind, *args)

    return set_rule


def test_without_models_it_says_what_to_do(team):
    with pytest.raises(openai.NotFoundError, match="areia provider add"):
        team.ask("auto")


def test_it_goes_by_the_kind_of_task_and_says_why(team, ladder):
    cheap, middle, strong = ladder
    for content, options, expected, why in [
        ("What is the capital of Peru?", {}, cheap, "simple, as it is short"),
        ("How do I improve my bread?", {}, cheap, "simple"),
        ("Write a Python function", {}, middle, "coding, as it says 'function'"),
        ("Faça um gráfico das vendas", {}, middle, "coding"),
        ("Hi", {"tools": TOOLS}, middle, "it comes with tools"),
        ("Prove that there is no largest prime", {}, strong, "reasoning, as it says 'prove'"),
        ([IMAGE], {}, strong, "images, as it has an image"),
    ]:
        reply = team.ask("auto", content, **options)
        assert reply.model == expected.model, content
        assert why in reply.areia["reason"]
    assert team.ask("auto:reasoning").model == strong.model
    assert team.ask("auto:simple", tools=TOOLS).model == middle.model


def test_the_operator_edits_the_rules(gateway, team, ladder, rule):
    cheap, middle, strong = ladder
    shown = rule("reasoning", cheap.model, strong.model, "--words", "sonnet, haiku").stdout
    assert f"{cheap.model} (first) < {strong.model}" in shown

    reply = team.ask("auto", "A HAIKU about sand")
    assert reply.model == cheap.model
    assert "reasoning, as it says 'haiku'; chosen by the operator's rule" in reply.areia["reason"]
    assert "simple" in team.ask("auto", "Prove it").areia["reason"]

    rule("reasoning", middle.model)
    listed = json.loads(gateway.admin("model", "rules", "--json").stdout)
    assert listed == team.get("/areia/v1/models")["rules"]
    assert (listed[2]["models"], listed[2]["words"]) == ([middle.model], "sonnet, haiku")

    rule("reasoning", "--reset")
    assert team.ask("auto", "Prove it").model == strong.model


def test_it_steps_up(team, ladder):
    replies = [team.ask("auto", extra_headers={"X-Areia-Escalation": str(n)}) for n in range(4)]
    assert [reply.model for reply in replies] == [ladder[n].model for n in (0, 1, 2, 2)]
    assert ["stepped up" in reply.areia["reason"] for reply in replies] == [False, True, True, True]


def test_it_fails_over_and_remembers(team, ladder):
    cheap, middle, strong = ladder
    middle.respond = lambda body: Reply("Down.", status=503)
    strong.close()

    for _ in range(2):
        *_, last = team.ask("auto:coding", stream=True)
        assert last.model == cheap.model
        assert f"{middle.model} is unavailable" in last.areia["reason"]
    assert len(middle.requests) == 1
    assert team.spent()["modelCalls"] == 2


@pytest.mark.parametrize("status", [403, 404])
def test_a_refusal_of_one_request_does_not_move_the_next(team, ladder, status):
    cheap, middle, _ = ladder
    cheap.script(Reply("Flagged.", status=status))

    assert [team.ask("auto").model for _ in range(2)] == [middle.model, cheap.model]


def test_a_named_model_and_a_bad_request_do_not_fail_over(team, ladder):
    cheap, middle, strong = ladder
    cheap.script(Reply("Bad.", status=400), Reply("Forbidden.", status=403))
    with pytest.raises(openai.BadRequestError):
        team.ask("auto")
    with pytest.raises(openai.InternalServerError, match="Forbidden"):
        team.ask(cheap.model)
    assert middle.requests == strong.requests == []
