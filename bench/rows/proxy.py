"""Requests to a sandbox's port, against nginx in front of the very same server."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from bench.client import Sandbox
from bench.context import SHELL_TEMPLATE, Bench
from bench.report import Comparison, ShareOf
from harness import wait_until

SERVER_PORT = 8000
NGINX_PORT = 8001
CONNECTIONS = 16

# As cheap as a server gets, so that the proxy is what is measured.
SERVER = rf"""
const reply = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
require("net")
    .createServer((peer) => peer.on("data", () => peer.write(reply)).on("error", () => {{}}))
    .listen({SERVER_PORT}, "127.0.0.1");
"""

NGINX = f"""
daemon off;
pid nginx.pid;
worker_processes auto;
events {{}}
http {{
    access_log off;
    keepalive_requests 1000000;
    upstream app {{
        server 127.0.0.1:{SERVER_PORT};
        keepalive {CONNECTIONS};
        keepalive_requests 1000000;
    }}
    server {{
        listen 127.0.0.1:{NGINX_PORT};
        location / {{
            proxy_pass http://app;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }}
    }}
}}
"""


def _await_port(sandbox: Sandbox, port: int) -> None:
    probe = f"curl -s http://127.0.0.1:{port} || true"
    wait_until(lambda: sandbox.run(probe) == b"hello", f"port {port} to answer")


def _start_server(sandbox: Sandbox) -> list[str]:
    """Returns what to put before a command of the host to run it in the sandbox's network."""
    sandbox.upload(f"{sandbox.id}.js", SERVER.encode())
    sandbox.run(f"node {sandbox.id}.js >/dev/null 2>&1 &")
    _await_port(sandbox, SERVER_PORT)
    pid = int(subprocess.check_output(["pgrep", "--full", f"^node {sandbox.id}"]))
    return ["nsenter", f"--net=/proc/{pid}/ns/net"]


@contextmanager
def _nginx(bench: Bench, inside: list[str]) -> Iterator[None]:
    config = bench.folder / "nginx.conf"
    config.write_text(NGINX)
    command = [*inside, "nginx", "-e", os.devnull, "-p", str(bench.folder), "-c", str(config)]
    with subprocess.Popen(command) as nginx:
        try:
            yield
        finally:
            nginx.terminate()


def _request_rate(prefix: list[str], port: int, headers: Mapping[str, str]) -> float:
    command = [*prefix, "wrk", "-t1", f"-c{CONNECTIONS}", "-d1s", f"http://127.0.0.1:{port}/"]
    command += [f"--header={name}: {value}" for name, value in headers.items()]
    report = subprocess.check_output(command, text=True)
    rate = re.search(r"Requests/sec:\s*(\S+)", report)
    if not rate or "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"some requests failed:\n{report}")
    return float(rate[1])


def proxy(bench: Bench) -> Iterator[Comparison]:
    ours, theirs = [], []
    with bench.client().create(SHELL_TEMPLATE) as sandbox:
        inside = _start_server(sandbox)
        headers = sandbox.routing(SERVER_PORT)
        with _nginx(bench, inside):
            _await_port(sandbox, NGINX_PORT)
            for _ in range(bench.count(5, 1)):
                theirs.append(_request_rate(inside, NGINX_PORT, headers))
                ours.append(_request_rate([], sandbox.client.port, headers))
    work = f"Requests to a port, {CONNECTIONS} connections"
    yield Comparison(work, ours, "nginx", theirs, ShareOf(70), "req/s")


ROWS = {"proxy": proxy}
