import itertools

import pytest

team_numbers = itertools.count()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def make_team(server):
    """Returns the key of a new team, which has no workspace yet."""

    def make():
        name = f"jobs-{next(team_numbers)}"
        return server.add_team(name)

    return make


@pytest.fixture
def key(make_team):
    return make_team()


@pytest.fixture
def run(server, key):
    """`areia run` for a team of this test's own, which must end with `status`."""

    def call(*args, status=0, env=None, **options):
        env = {"E2B_API_KEY": key, **(env or {})}
        done = server.cli("run", *args, env=env, check=False, **options)
        assert done.returncode == status, (done.stdout, done.stderr)
        return done

    return call


@pytest.fixture
def sh(run):
    return lambda script, *args, **options: run("-l", "bash", "-c", script, *args, **options)


@pytest.fixture
def write(tmp_path):
    def files(contents):
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return files
