import itertools
from contextlib import ExitStack, closing

import pytest
from areia import Tasks

from harness import Server
from harness.providers import Provider

team_numbers = itertools.count()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def service():
    """A server of this suite's own, as models belong to a whole server."""
    with ExitStack() as stack:
        own = stack.enter_context(closing(Server("--pool", "0")))
        own.start()
        provider = stack.enter_context(closing(Provider()))
        provider.register(own, "coder")
        flags = ["--input-price", "1", "--output-price", "2", "--no-tools", "--no-images"]
        own.admin("model", "add", "plain", "--provider", provider.name, *flags)
        yield own, provider


@pytest.fixture
def server(service):
    return service[0]


@pytest.fixture
def model(service):
    provider = service[1]
    provider.queue.clear()
    provider.requests.clear()
    return provider


@pytest.fixture
def make_team(server):
    def make():
        name = f"tasks-{next(team_numbers)}"
        return name, server.add_team(name)

    return make


@pytest.fixture
def team(make_team):
    return make_team()


@pytest.fixture
def tasks(server, team):
    with Tasks(server.url, team[1]) as client:
        yield client


@pytest.fixture
def cli(server, team):
    def call(*args, status=0, env=None, **options):
        env = {"E2B_API_KEY": team[1], **(env or {})}
        done = server.cli(*args, env=env, check=False, **options)
        assert done.returncode == status, (done.stdout, done.stderr)
        return done

    return call


@pytest.fixture
def api(server, team):
    def call(method, path, key=team[1], headers=None, **options):
        headers = {"X-API-Key": key, **(headers or {})}
        return server.request(method, path, headers=headers, **options)

    return call
