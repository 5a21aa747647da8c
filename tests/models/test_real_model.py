"""A real model on llama.cpp. It runs if AREIA_GGUF names a model's file; -s shows the replies."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, closing, suppress

import openai
import pytest

from harness import ROOT, Network, Server, wait_until

GGUF = os.environ.get("AREIA_GGUF")
pytestmark = pytest.mark.skipif(
    not (GGUF and shutil.which("llama-server")), reason="needs llama-server and AREIA_GGUF"
)


def is_up(network):
    with suppress(subprocess.CalledProcessError):
        return network.run("curl", "-sf", "--noproxy", "*", "http://127.0.0.1:8080/health")


@pytest.fixture(scope="module")
def local():
    """A server beside llama.cpp, in a network with no uplink, where the preset's port is free."""
    with ExitStack() as stack:
        network = stack.enter_context(closing(Network()))
        command = [
            "llama-server",
            "-m",
            GGUF,
            "--alias",
            "small",
            "-c",
            "4096",
            "-t",
            "1",
            "--jinja",
        ]
        with network.entered():
            llama = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(llama.kill)
        server = stack.enter_context(closing(Server("--pool", "0", network=network)))
        server.start()
        wait_until(lambda: is_up(network), "the model to load", timeout=120)

        server.admin("provider", "add", "llamacpp", "--no-key")
        with network.entered():
            server.admin("model", "sync")
        prices = ("--input-price", "1", "--output-price", "2")
        server.admin("model", "add", "llamacpp/small", *prices, "--no-tools", "--max-output", "100")
        yield server


def test_it_answers_and_reports_its_usage(local, make_team):
    team = make_team(local)
    reply = team.ask("auto", "What is the capital of France?", temperature=0)
    print(reply.choices[0].message.content, reply.usage, reply.areia)
    assert "Paris" in reply.choices[0].message.content
    assert not reply.areia["usage_is_estimate"]
    assert team.spent()["outputTokens"] == reply.usage.completion_tokens > 0


def test_it_streams_up_to_its_limit(local, make_team):
    options = {"max_tokens": 12, "temperature": 0, "stream_options": {"include_usage": True}}
    *chunks, usage = make_team(local).ask("auto", "Tell a long story.", stream=True, **options)
    assert len(chunks) > 5
    assert (chunks[-1].choices[0].finish_reason, usage.usage.completion_tokens) == ("length", 12)


def test_a_prompt_beyond_its_context_is_the_clients_mistake(local, make_team):
    with pytest.raises(openai.BadRequestError, match="context"):
        make_team(local).ask("auto", "sand " * 9000)


@pytest.mark.parametrize(
    "request_",
    [
        ["Write Python code that prints the sum of the numbers from 1 to 100."],
        ["monthly sales by region, as a line chart", ROOT / "examples/vendas.csv"],
    ],
)
def test_a_task_comes_to_an_orderly_end(local, request_, tmp_path):
    """Whether so small a model gets it right is for the reader of the output."""
    limits = ("--max-steps", "2", "--timeout", "90", "--network", "none", "--out", tmp_path)
    done = local.cli("ask", *request_, *limits, "--json", check=False, env={"HOME": tmp_path})
    events = [json.loads(line) for line in done.stdout.splitlines()]
    (task,) = (event for event in events if event["type"] == "task")
    shown = local.cli("task", "show", task["taskID"], check=False)
    print(shown.stderr, shown.stdout, task)
    assert task["status"] in ("done", "step_limit", "time_limit")
