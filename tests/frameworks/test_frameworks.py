"""Agent frameworks, unmodified, each in an environment of its own and with no way out.

Each has an example, which talks to a scripted model through Areia, and a file in checks/, which
makes the rest of the framework's calls to E2B."""

import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from harness import ROOT, Network, Server
from harness.images import Layout, Registry, bash_layer, busybox_layer, member, tar
from harness.network import pump
from harness.providers import Provider, Reply

INSTALLED = Path(os.environ.get("AREIA_DEV", "/var/cache/areia-dev"), "frameworks")
EXAMPLES = ROOT / "examples/frameworks"
CHECKS = Path(__file__).with_name("checks")
REGISTRY_PORT = 5000
QUIET = {
    "DO_NOT_TRACK": "1",
    "HARBOR_TELEMETRY": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MASTRA_TELEMETRY_DISABLED": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


@pytest.fixture(scope="module")
def network():
    with closing(Network()) as own:
        yield own


@pytest.fixture(scope="module")
def server(network):
    flags = "--pool", "0", "--insecure-registry", f"127.0.0.1:{REGISTRY_PORT}"
    with closing(Server(*flags, network=network)) as own:
        own.start()
        yield own


@pytest.fixture(scope="module")
def model(network, server):
    with ExitStack() as stack:
        with network.entered():
            provider = stack.enter_context(closing(Provider()))
        provider.register(server, "scripted")
        yield provider


def sandbox_ids(server):
    return {sandbox["sandboxID"] for sandbox in server.request("GET", "/v2/sandboxes").json()}


def installed(name):
    if not (INSTALLED / f"{name}.installed").exists():
        pytest.skip("needs `scripts/install frameworks`, and for Python either 3.12 or micromamba")
    return INSTALLED / name


@pytest.fixture
def run(network, server, tmp_path):
    """Runs a program that sees none of our variables, and returns its output."""

    def run_program(*command, **variables):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **QUIET, **server.env}
        before = sandbox_ids(server)
        with network.entered():
            done = subprocess.run(
                command, env=env | variables, cwd=tmp_path, capture_output=True, text=True
            )
        assert done.returncode == 0, f"{done.stdout}{done.stderr}{server.log_tail()}"
        assert sandbox_ids(server) <= before
        return done.stdout

    return run_program


@pytest.fixture
def check(run):
    def run_checks(name, **variables):
        options = "-q", "--tb=short", "--noconftest", "-c", os.devnull, "-p", "no:cacheprovider"
        run(installed(name) / "bin/pytest", *options, CHECKS / f"check_{name}.py", **variables)

    return run_checks


@pytest.fixture
def node(run, tmp_path):
    """Imports are looked up beside the importing file."""
    (tmp_path / "node_modules").symlink_to(installed("mastra") / "node_modules")
    return lambda script, **variables: run("node", shutil.copy(script, tmp_path), **variables)


def call_then_repeat(model, tool, arguments):
    """The model calls a tool, and answers with what that returned."""
    model.script(Reply(calls=[(tool, arguments)]))
    model.respond = lambda body: Reply(f"It said: {json.dumps(body['messages'][-1]['content'])}")


def test_openai_agents_example(run, model):
    call_then_repeat(model, "exec_command", {"cmd": "echo sum=$(jq -s add sales.txt)"})
    python = installed("openai_agents") / "bin/python"
    assert "sum=245" in run(python, EXAMPLES / "openai_agents.py")


def test_openai_agents(check):
    check("openai_agents")


def test_smolagents_example(run, model):
    model.script(Reply("<code>print(sum(sales) / 0)</code>"))
    model.script(Reply("<code>final_answer(sum(sales))</code>"))
    python = installed("smolagents") / "bin/python"
    assert run(python, EXAMPLES / "smolagents_executor.py").endswith("245\n")
    assert "ZeroDivisionError" in json.dumps(model.requests[-1])


def test_smolagents(check):
    check("smolagents")


@pytest.mark.long
def test_langchain_example(run, model):
    call_then_repeat(model, "execute", {"command": "echo sum=$(jq -s add sales.txt)"})
    python = installed("langchain") / "bin/python"
    assert "sum=245" in run(python, EXAMPLES / "langchain_deep_agent.py")


def test_langchain(check):
    check("langchain")


@pytest.mark.long
def test_mastra_example(node, model):
    command = {"command": "echo sum=$(jq -s add sales.txt)"}
    call_then_repeat(model, "mastra_workspace_execute_command", command)
    assert "sum=245" in node(EXAMPLES / "mastra_agent.mjs")


def test_mastra(node):
    node(CHECKS / "check_mastra.mjs")


@pytest.mark.long
def test_mastra_builds_its_default_template(node, network, make_server, cleanup):
    """The build needs Debian's mirror, so this server is outside. Mastra can reach only it."""
    outside = make_server()
    with network.entered():
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", outside.port)))
    cleanup.callback(listener.shutdown, socket.SHUT_RDWR)
    threading.Thread(target=relay, args=(listener,), daemon=True).start()
    assert node(CHECKS / "check_mastra_default.mjs", **outside.env) == "/usr/bin/s3fs\n"


def relay(listener):
    with suppress(OSError):
        while True:
            inner, _ = listener.accept()
            outer = socket.create_connection(listener.getsockname())
            for ends in (inner, outer), (outer, inner):
                threading.Thread(target=pump, args=ends, daemon=True).start()


@pytest.mark.long
def test_harbor_example(run, tmp_path):
    options = "--path", EXAMPLES / "harbor_task", "--env", "e2b", "--agent", "oracle"
    output = run(installed("harbor") / "bin/harbor", "run", *options)
    [result] = (json.loads(path.read_text()) for path in tmp_path.glob("jobs/*/*/result.json"))
    assert result["exception_info"] is None, output
    assert result["verifier_result"]["rewards"] == {"reward": 1}


def test_harbor(check, server, network, cleanup, tmp_path):
    registry = cleanup.enter_context(closing(Registry(tmp_path, network, REGISTRY_PORT)))
    # Harbor runs `install -d -m MODE FOLDER`, which Debian's busybox lacks.
    install = member("bin/install", b'#!/bin/sh\nshift; mkdir -p "$@"\n', mode=0o755)
    layers = busybox_layer(), bash_layer(), tar(install, member("etc/edition", b"small\n"))
    image = Layout(tmp_path / "layout").add("small", layers, "--config.env", "FROM_IMAGE=yes")
    key = server.add_team("narrow", "--sandboxes", "1")
    check("harbor", IMAGE=registry.push(image, "small:1"), KEY_FOR_ONE_SANDBOX=key)
