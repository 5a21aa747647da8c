"""A server, a scripted model and Chromium, together in a network with no uplink."""

import itertools
import shutil
from contextlib import ExitStack, closing

import pytest
from console_tools import DOMAIN, Team
from playwright.sync_api import expect, sync_playwright

from harness import Network, Server
from harness.providers import Provider

PATIENCE_MS = 40_000
team_numbers = itertools.count(1)
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def network():
    with closing(Network()) as own:
        yield own


@pytest.fixture(scope="session")
def service(network):
    with ExitStack() as stack:
        own = stack.enter_context(closing(Server("--pool", "0", network=network)))
        own.flags += ("--domain", f"{DOMAIN}:{own.port}")
        own.start()
        with network.entered():
            provider = stack.enter_context(closing(Provider()))
        provider.register(own, "coder")
        yield own, provider


@pytest.fixture
def server(service):
    return service[0]


@pytest.fixture
def model(service):
    service[1].queue.clear()
    service[1].requests.clear()
    return service[1]


@pytest.fixture
def make_team(server):
    return lambda: Team(server, f"team-{next(team_numbers)}")


@pytest.fixture
def team(make_team, monkeypatch):
    """A new team, which the SDK uses."""
    made = make_team()
    for name, value in {**made.server.env, "E2B_API_KEY": made.key}.items():
        monkeypatch.setenv(name, value)
    return made


@pytest.fixture(scope="session")
def browser(network):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    flags = ["--no-proxy-server", "--disable-gpu", "--host-resolver-rules=MAP *.test 127.0.0.1"]
    with ExitStack() as stack:
        with network.entered():
            playwright = stack.enter_context(sync_playwright())
        yield stack.enter_context(playwright.chromium.launch(executable_path=chromium, args=flags))


@pytest.fixture
def make_page(browser, cleanup):
    """A tab of a new profile, with the options of Playwright's new_context()."""

    def make(**options):
        options = {"viewport": {"width": 1200, "height": 800}, "locale": "en-GB", **options}
        context = cleanup.enter_context(browser.new_context(**options))
        context.set_default_timeout(PATIENCE_MS)
        return context.new_page()

    return make


@pytest.fixture
def page(make_page, team):
    """Signed in. No script of the console may fail, or break its own policy."""
    tab = make_page()
    faults = []
    tab.on("pageerror", lambda error: faults.append(error.stack))
    tab.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    team.sign_in(tab)
    yield tab
    assert not faults
