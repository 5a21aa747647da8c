"""Here, `server` runs in the lab and can reach nothing else."""

from contextlib import closing

import pytest
from lab import FLAGS, Client, Lab

from harness import Server


@pytest.fixture(scope="session")
def running_lab(tmp_path_factory):
    with closing(Lab(tmp_path_factory.mktemp("lab"))) as lab:
        yield lab


@pytest.fixture
def lab(running_lab):
    running_lab.forget()
    return running_lab


@pytest.fixture(scope="module")
def server(running_lab):
    with closing(Server(*FLAGS, **running_lab.server_options())) as shared:
        shared.start()
        with shared.activated():
            yield shared


@pytest.fixture
def make_client(make_sandbox, server, lab):
    """Takes the arguments of Sandbox.create(). `on` is the server, if the test has made one."""
    return lambda on=server, **options: Client(make_sandbox(**options), on, lab)


@pytest.fixture
def make_lab_server(server, make_server, lab):
    return lambda *flags: make_server(*FLAGS, *flags, **lab.server_options())
