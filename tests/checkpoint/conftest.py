"""A fork is the shortest way through a save and a restore, so these tests use that."""

from contextlib import suppress

import pytest


@pytest.fixture
def fork(cleanup):
    def kill(child):
        with suppress(Exception):
            child.kill()

    def make(parent):
        [child] = parent.fork(timeout=300)
        if isinstance(child, Exception):
            raise child
        cleanup.callback(kill, child)
        return child

    return make
