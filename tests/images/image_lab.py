"""What the tests of images share."""

import http.client
import os
import ssl
import stat
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import e2b
import pytest

from harness import Network, Server
from harness.host import guest_pid, host_uid
from harness.images import Layout, Registry, member, run, tar

NAMES = "registry", "front", "storage", "basic", "token", "tokens", "mirrored", "unlisted"
PORTS = {name: 5000 + number for number, name in enumerate(NAMES)}


def make_certificate(stack):
    """One for the TLS servers and for signing tokens, where the gateway can read it."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
    folder.chmod(0o755)
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
        *("-addext", "subjectAltName=IP:127.0.0.1,IP:127.0.0.2"),
        *("-keyout", folder / "key.pem", "-out", folder / "cert.pem"),
    )
    return folder / "cert.pem"


@dataclass
class Lab:
    folder: Path
    network: Network
    registry: Registry
    layout: Layout
    server: Server
    numbers: Any

    @property
    def store(self):
        return self.server.data / "layers/v1"

    @property
    def certificate(self):
        return Path(self.server.environ["SSL_CERT_FILE"])

    def new_name(self):
        return f"image{next(self.numbers)}"

    def publish(self, *layers, config=()):
        """Pushes a shell and these layers, or else a new one. Returns the image's name."""
        name = self.new_name()
        layers = layers or [tar(member("data", os.urandom(600_000)))]
        self.registry.push(self.layout.add(name, layers, *config, parent="shell"), name)
        return name

    def top_layer(self, name):
        return self.layout.manifest(name)["layers"][-1]["digest"].removeprefix("sha256:")

    def build(self, reference, *credentials, **options):
        """A name without a registry is in the plain one."""
        reference = reference if "/" in reference else f"{self.registry.address}/{reference}"
        template = e2b.Template().from_image(reference, *credentials)
        name = self.new_name()
        e2b.Template.build(template, name, **options)
        return name

    def refusal(self, reference, *credentials, **options):
        with pytest.raises(e2b.BuildException) as raised:
            self.build(reference, *credentials, **options)
        assert os.listdir(self.store / "drafts") == []
        return str(raised.value)

    def has_layer(self, layer):
        return (self.store / "layers" / layer).exists()

    def tree(self, template, *folders):
        """As a sandbox of the template has it."""
        with e2b.Sandbox.create(template) as sandbox:
            return self.live_tree(sandbox, *folders)

    def live_tree(self, sandbox, *folders):
        pid = guest_pid(self.server, sandbox.sandbox_id)
        return describe(Path(f"/proc/{pid}/root"), folders, host_uid(pid))


def describe(root, folders, first_uid=0):
    """All that can be said of each file. Hard links are told by the first name of their inode."""
    found, inodes = {}, {}
    for path in sorted(path for folder in folders for path in (root / folder).rglob("*")):
        info, name = path.lstat(), str(path.relative_to(root))
        facts = {"mode": stat.filemode(info.st_mode), "mtime": info.st_mtime_ns}
        facts["owner"] = info.st_uid - first_uid, info.st_gid - first_uid
        if path.is_symlink():
            facts["target"] = os.readlink(path)
        elif path.is_file():
            facts["bytes"] = hash(path.read_bytes())
            facts["inode"] = inodes.setdefault((info.st_dev, info.st_ino), name)
        for key in os.listxattr(path, follow_symlinks=False):
            value = os.getxattr(path, key)
            # Around the capabilities are the revision and the root that they are for.
            facts[key] = value[4:20] if key == "security.capability" else value
        found[name] = facts
    return found


class Relay(BaseHTTPRequestHandler):
    def do_GET(self):
        self.path = urlsplit(self.path)._replace(scheme="", netloc="").geturl()
        self.server.requests.append((self.path, self.headers))
        if not self.server.meddle(self):
            self.answer(*self.upstream())

    def upstream(self, ranges=True):
        names = ("Accept", "Range") if ranges else ("Accept",)
        connection = http.client.HTTPConnection("127.0.0.1", PORTS["registry"])
        headers = {name: self.headers[name] for name in names if name in self.headers}
        connection.request("GET", self.path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()

    def answer(self, status, body=b"", cut_at=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body[:cut_at])
        return True

    def log_message(self, *_):
        pass


class Front(ThreadingHTTPServer):
    """Passes requests on to the registry, unless `meddle(request)` answers and returns true."""

    def __init__(self, lab, port, meddle=lambda request: False, host="127.0.0.1", tls=False):
        self.meddle, self.requests, self.address = meddle, [], f"{host}:{port}"
        with lab.network.entered():
            super().__init__((host, port), Relay)
            if tls:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(lab.certificate, lab.certificate.with_name("key.pem"))
                self.socket = context.wrap_socket(self.socket, server_side=True)
            threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client that refuses an answer hangs up."""

    def headers_for(self, part):
        return [headers for path, headers in self.requests if part in path]

    def close(self):
        self.shutdown()
        self.server_close()
