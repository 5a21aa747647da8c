"""The operator's certificate and domain."""

import os
import signal
import socket
import ssl
import sys
from contextlib import closing

import httpx
import pytest
from visiting import dial, make_certificate, response_on

from harness import Server, wait_until

DOMAIN = "areia.test"

CREATE = "import e2b; print(e2b.Sandbox.create('code-interpreter-v1').sandbox_id)"
USE = """
import os, sys, httpx
from e2b_code_interpreter import Sandbox
from visiting import start_app

sandbox = Sandbox.connect(sys.argv[1])
data = os.urandom(8 << 20)
sandbox.files.write("data", data)
assert httpx.get(sandbox.download_url("data")).content == data
start_app(sandbox)
print(httpx.get(f"https://{sandbox.get_host(8000)}").json()["headers"]["x-forwarded-proto"])
print(sandbox.run_code("6 * 7").text)
"""


@pytest.fixture
def cert(tmp_path):
    make_certificate(tmp_path / "cert.pem", tmp_path / "key.pem", DOMAIN)
    return tmp_path / "cert.pem"


@pytest.fixture
def secure(cert, make_network):
    flags = "--tls-cert", cert, "--tls-key", cert.with_name("key.pem")
    with closing(Server(*flags, network=make_network())) as server:
        server.flags += ("--domain", f"{DOMAIN}:{server.port}")
        server.start()
        yield server


def handshake(server, trusted):
    context = ssl.create_default_context(cadata=trusted)
    context.set_alpn_protocols(["h2", "http/1.1"])
    return context.wrap_socket(dial(server), server_hostname=f"api.{DOMAIN}")


def health_over(client: socket.socket):
    client.sendall(b"GET /health HTTP/1.1\r\nHost: h\r\n\r\n")
    return response_on(client).status


def test_a_domain_and_a_key_are_enough(secure, cert, tmp_path):
    def run_client(labels, *arguments):
        """A private /etc/hosts stands in for wildcard DNS."""
        hosts = tmp_path / "hosts"
        hosts.write_text("".join(f"127.0.0.1 {label}.{DOMAIN}\n" for label in labels))
        command = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"']
        command += [hosts, "env", "--ignore-environment", f"SSL_CERT_FILE={cert}"]
        command += [f"PYTHONPATH={os.path.dirname(__file__)}"]
        command += [f"{name}={secure.env[name]}" for name in ("E2B_DOMAIN", "E2B_API_KEY")]
        return secure.network.run(*command, sys.executable, "-c", *arguments).split()

    assert secure.env["E2B_DOMAIN"] == f"{DOMAIN}:{secure.port}"
    [sandbox_id] = run_client(["api"], CREATE)
    labels = ["api", *(f"{port}-{sandbox_id}" for port in (49983, 49999, 8000))]
    assert run_client(labels, USE, sandbox_id) == ["https", "42"]


def test_sighup_replaces_the_certificate_unless_the_new_one_is_unusable(secure, cert):
    key, first = cert.with_name("key.pem"), cert.read_text()
    with handshake(secure, first) as early:
        assert early.selected_alpn_protocol() == "http/1.1"
        make_certificate(cert, key, DOMAIN)
        second = cert.read_text()
        secure.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded the certificate" in secure.log.read_text())
        assert health_over(early) == 200
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(secure, first)

    cert.write_text(first)
    secure.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "--tls-key does not belong to --tls-cert" in secure.log.read_text())
    with handshake(secure, second) as late:
        assert health_over(late) == 200


def test_plain_http_is_told_to_use_https(secure):
    reply = httpx.get(f"http://127.0.0.1:{secure.port}/health", trust_env=False)
    assert reply.status_code == 400
    assert "HTTPS" in reply.json()["message"]
