"""Ways to reach a sandbox's ports without an SDK in between."""

import http.client
import socket
import subprocess
from pathlib import Path

PORT = 8000
ENVD = 49983
INTERPRETER = 49999


def start_app(sandbox, address="127.0.0.1", port=PORT, pem_file=""):
    sandbox.files.write("web_app.py", Path(__file__).with_name("web_app.py").read_text())
    handle = sandbox.commands.run(
        f"python3 web_app.py {address} {port} {pem_file}", background=True, timeout=0
    )
    assert next(iter(handle))[0].startswith("ready")
    return handle


def visit(server, sandbox, path="/", port=PORT, method="GET", headers=(), **options):
    headers = {"Host": sandbox.get_host(port), **dict(headers)}
    return server.request(method, path, headers=headers, **options)


def dial(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def begin(server, sandbox, path, port=PORT, fields=""):
    """Sends a GET, and leaves its response unread."""
    client = dial(server)
    client.sendall(
        f"GET {path} HTTP/1.1\r\nHost: {sandbox.get_host(port)}\r\n{fields}\r\n".encode()
    )
    return client


def response_on(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response


def make_certificate(cert, key, name):
    """Self-signed, for every host directly below `name`."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:*.{name}"]
    command += ["-addext", "basicConstraints=critical,CA:FALSE", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
