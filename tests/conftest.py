"""Fixtures for every suite: servers, networks and sandboxes, all real."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, closing, suppress

import e2b
import e2b_code_interpreter
import pytest

from harness import CACHE, ROOT, Network, Server, template_root
from harness.cluster import Cluster, Entrance
from harness.server import TEST_ON

FULL_TEMPLATE = "code-interpreter-full"
running_servers: list[Server] = []


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, which the programs under test inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # An SDK with no settings would call E2B's cloud.
    for name in [name for name in os.environ if name.startswith("E2B_")]:
        del os.environ[name]
    for name in "E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL":
        os.environ[name] = "http://127.0.0.1:1"
    os.environ["E2B_DOMAIN"] = "localhost:1"
    os.environ["AREIA_CONFIG"] = ""  # not that of an installed server
    os.environ["no_proxy"] = f"127.0.0.1,localhost,.localhost,{os.environ.get('no_proxy', '')}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("sqlite") and TEST_ON != "sqlite":
        pytest.skip("it is about the files of SQLite")
    if item.get_closest_marker("long") and os.environ.get("AREIA_LONG") != "1":
        pytest.skip("too slow for CI: name its suite, or set AREIA_LONG=1")


def pytest_sessionstart():
    # Here, so that a first build does not count against the time limit of a test.
    for names in [], ["tools"]:
        subprocess.run([ROOT / "guest/templates/build", "--cache", CACHE, *names], check=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for server in running_servers:
            report.sections.append((f"End of the log of {server.url}", server.log_tail()))
    return report


def start_server(stack, *flags, **options):
    server = stack.enter_context(closing(Server(*flags, **options)))
    server.start()
    running_servers.append(server)
    stack.callback(running_servers.remove, server)
    return server


def start_cluster(stack):
    """Returns a gateway that owns nothing, in front of two nodes, or else the one given."""
    if given := os.environ.get("AREIA_TEST_GATEWAY"):
        return stack.enter_context(closing(Entrance(json.loads(given))))
    cluster = stack.enter_context(closing(Cluster()))
    running_servers.extend(
        [cluster.add_node("--gateway-only"), cluster.add_node(), cluster.add_node()]
    )
    return cluster.nodes[0]


@pytest.fixture(scope="session")
def server():
    """The shared server, which the E2B variables point at. Tests must leave it running."""
    with ExitStack() as stack:
        shared = start_cluster(stack) if TEST_ON == "cluster" else start_server(stack)
        stack.enter_context(shared.activated())
        yield shared


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds after the test."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def make_server(cleanup):
    """Starts a Server for this test alone, and points the E2B variables at it.

    It prepares no sandboxes ahead unless it is given --pool, which saves seconds of CPU."""

    def make(*flags, **options):
        if "--pool" not in flags:
            flags += ("--pool", "0")
        own = start_server(cleanup, *flags, **options)
        cleanup.enter_context(own.activated())
        return own

    return make


@pytest.fixture
def make_cluster(cleanup):
    """Starts a Cluster of so many nodes, and points the E2B variables at the first."""

    def make(count, *flags, **options):
        cluster = cleanup.enter_context(closing(Cluster(*flags, **options)))
        for _ in range(count):
            running_servers.append(cluster.add_node())
            cleanup.callback(running_servers.remove, cluster.nodes[-1])
        if count:
            cleanup.enter_context(cluster.nodes[0].activated())
        return cluster

    return make


@pytest.fixture
def make_network(cleanup):
    return lambda: cleanup.enter_context(closing(Network()))


@pytest.fixture
def make_sandbox(server, cleanup):
    """Creates a sandbox that can run cells too, with the arguments of Sandbox.create()."""

    def kill(created):
        # The test may have stopped a server of its own.
        with suppress(Exception):
            created.kill()

    def make(template="base", **options):
        created = e2b_code_interpreter.Sandbox.create(template, **options)
        cleanup.callback(kill, created)
        return created

    return make


@pytest.fixture
def sandbox(server):
    with e2b.Sandbox.create() as created:
        yield created


@pytest.fixture
async def async_sandbox(server):
    async with await e2b.AsyncSandbox.create() as created:
        yield created


@pytest.fixture
def interpreter(server):
    with e2b_code_interpreter.Sandbox.create() as created:
        yield created


@pytest.fixture
async def async_interpreter(server):
    async with await e2b_code_interpreter.AsyncSandbox.create() as created:
        yield created


@pytest.fixture(scope="session")
def full_template():
    """The name of the large template. Skips the test unless it has been built."""
    if not template_root(FULL_TEMPLATE):
        pytest.skip(f"needs `areia template build {FULL_TEMPLATE}`")
    return FULL_TEMPLATE
