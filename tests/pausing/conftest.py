"""Here, `server` writes a sandbox to disk as soon as it is paused."""

from contextlib import closing

import pytest
from depths import AT_ONCE

from harness import Server


@pytest.fixture(scope="module")
def server():
    with closing(Server("--pool", "0", *AT_ONCE)) as shared:
        shared.start()
        with shared.activated():
            yield shared
