"""One network with no uplink holds the server, a registry, and whatever is in front of it."""

import itertools
import os
from contextlib import ExitStack, closing
from unittest.mock import patch

import pytest
from image_lab import PORTS, Front, Lab, make_certificate

from harness import Network, Server
from harness.images import Layout, Registry, bash_layer, busybox_layer


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    with ExitStack() as stack:
        network = stack.enter_context(closing(Network()))
        registry = stack.enter_context(closing(Registry(folder, network, PORTS["registry"])))
        layout = Layout(folder / "layout")
        layout.add("shell", [busybox_layer(), bash_layer()])

        flags = ["--pool", "0", "--max-layer-mb", "64", "--allow-private", "127.0.0.2/32"]
        flags += ["--registry-mirror", f"127.0.0.1:{PORTS['mirrored']}=http://{registry.address}/"]
        for name in "registry", "front", "storage", "basic", "token", "tokens", "mirrored":
            flags += ["--insecure-registry", f"127.0.0.1:{PORTS[name]}"]
        environ = {"SSL_CERT_FILE": str(make_certificate(stack)), "HTTPS_PROXY": ""}
        server = stack.enter_context(closing(Server(*flags, network=network, environ=environ)))
        server.start()
        yield Lab(folder, network, registry, layout, server, itertools.count())


@pytest.fixture
def lab(shared_lab):
    with patch.dict(os.environ, shared_lab.server.env):
        yield shared_lab


@pytest.fixture
def make_front(lab, cleanup):
    def make(name="front", **options):
        return cleanup.enter_context(closing(Front(lab, PORTS[name], **options)))

    return make
