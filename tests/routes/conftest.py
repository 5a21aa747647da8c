from contextlib import ExitStack, closing

import pytest
from tenants import Tenant

from harness import Network, Server
from harness.providers import Provider


@pytest.fixture(scope="session")
def service():
    """A server with a model, in a network with no uplink."""
    with ExitStack() as stack:
        network = stack.enter_context(closing(Network()))
        own = stack.enter_context(closing(Server("--pool", "0", network=network)))
        own.start()
        with network.entered():
            provider = stack.enter_context(closing(Provider()))
        provider.register(own, "coder")
        yield own, provider


@pytest.fixture(scope="session")
def server(service):
    return service[0]


@pytest.fixture(scope="session")
def model(service):
    return service[1]


@pytest.fixture(scope="session")
def make_tenant(server, model):
    return lambda name, *limits: Tenant(server, model, name, *limits)
