"""Fixtures for building templates."""

import secrets

import pytest
from e2b import Template


@pytest.fixture
def name():
    return f"t-{secrets.token_hex(4)}"


@pytest.fixture
def unique():
    """A command that no earlier build has run, so that what follows it is not in the cache."""
    return f": {secrets.token_hex(8)}"


@pytest.fixture
def build(server):
    """Template.build(), which leaves the lines of the server's log in `build.log`."""

    def run(template, name, **options):
        run.log = []
        return Template.build(
            template, name, on_build_logs=lambda entry: run.log.append(entry.message), **options
        )

    return run


@pytest.fixture
def make_team(server):
    """Makes a team with the flags of `areia team create`. Returns its name and a key."""

    def make(*flags):
        team = f"team-{secrets.token_hex(4)}"
        return team, server.add_team(team, *flags)

    return make
