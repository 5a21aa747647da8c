import pytest


@pytest.fixture
def make_confined(make_server, make_network):
    """A server with mounts, a host name and a network of its own, so that no fault reaches ours."""
    return lambda *flags, **options: make_server(
        *flags, network=make_network(), wrapper=["unshare", "--mount", "--uts"], **options
    )
