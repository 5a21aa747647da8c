"""A small internet in a namespace with no uplink: DNS, web servers, proxies and an echo service.

All of it is on documentation addresses. The server under test is told to treat INTERNET as public,
and has its own resolv.conf. MIRROR stands for a company's private package mirror.
"""

import base64
import ipaddress
import json
import select
import shlex
import socket
import socketserver
import ssl
import struct
import subprocess
import textwrap
import threading
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from harness import Network, template_root, wait_until
from harness.network import pump

INTERNET, INTERNET6 = "198.51.100.0/24", "2001:db8:1::/64"
GOOD, OTHER, RESOLVER, PROXY = (f"198.51.100.{n}" for n in (10, 20, 53, 80))
GOOD6, MIRROR = "2001:db8:1::10", "203.0.113.10"
ECHO_PORT, SOCKS_PORT, SOCKS_TLS_PORT, PROXY_PORT = 7, 1080, 1443, 3128
LOGIN = b"lab", b"p@ss word"
TYPE_A, TYPE_TXT, TYPE_AAAA = 1, 16, 28


def registries():
    folder = template_root("base").parent
    return json.loads(next(folder.glob("*.json")).read_text())["registries"]


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, lab, address, handler, tls=None):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.lab, self.tls = lab, tls
        super().__init__(address, handler)

    def finish_request(self, request, client_address):
        with suppress(OSError):
            if not self.tls:
                return super().finish_request(request, client_address)
            with self.tls.wrap_socket(request, server_side=True) as secure:
                return super().finish_request(secure, client_address)


class Dns(socketserver.BaseRequestHandler):
    def handle(self):
        query, sock = self.request
        labels, end = [], 12
        while size := query[end]:
            labels.append(query[end + 1 : end + 1 + size].decode())
            end += 1 + size
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", query, end + 1)
        self.server.lab.lookups.append(name)

        addresses = self.server.lab.resolve(name)
        records = [ipaddress.ip_address(address).packed for address in addresses]
        records = [r for r in records if len(r) == {TYPE_A: 4, TYPE_AAAA: 16}.get(kind)]
        if kind == TYPE_TXT and addresses:
            records = [b"\x08lab text"]
        reply = query[:2] + struct.pack(
            "!5H", 0x8180 if addresses else 0x8183, 1, len(records), 0, 0
        )
        reply += query[12 : end + 5]
        for data in records:
            reply += struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(data)) + data
        sock.sendto(reply, self.client_address)


class Web(BaseHTTPRequestHandler):
    """Describes the request. /drip does so a byte a chunk, /zeros/N sends N bytes,
    /say/TEXT sends TEXT, and /repo.git is a git repository."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        received = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = {
            "address": self.connection.getsockname()[0].removeprefix("::ffff:"),
            "path": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "received": len(received),
        }
        self.server.lab.requests.append(seen)
        body = json.dumps(seen).encode()
        if self.path.startswith("/zeros/"):
            body = bytes(int(self.path.split("/")[2]))
        elif self.path.startswith("/say/"):
            body = self.path.removeprefix("/say/").encode()

        self.send_response(200)
        if self.path.startswith("/repo.git/"):
            body = self.upload_pack(received)
        self.send_header("X-Echo", self.headers.get("Authorization", "none"))
        if self.path == "/drip":
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for byte in body:
                self.wfile.write(b"1\r\n%c\r\n" % byte)
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def upload_pack(self, request):
        """Git's smart protocol: a GET lists the branches, and a POST fetches."""
        command = ["git", "upload-pack", "--stateless-rpc", self.server.lab.repository]
        kind, preamble = "result", b""
        if self.command == "GET":
            kind, preamble = "advertisement", b"001e# service=git-upload-pack\n0000"
            command.append("--advertise-refs")
        self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
        return preamble + subprocess.check_output(command, input=request)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"ready\n")
        pump(self.request, self.request)


class Forwarder(socketserver.StreamRequestHandler):
    """A proxy. It knows one name that DNS does not, and connects to the lab's hosts alone."""

    rbufsize = 0

    def forward(self, host, port, reply=b"", request=b""):
        lab = self.server.lab
        lab.proxied.append(f"{host}:{port}")
        address = {"hidden.test": GOOD, GOOD: GOOD}.get(host) or lab.resolve(host)[0]
        with socket.create_connection((address, port)) as server:
            self.request.sendall(reply)
            server.sendall(request)
            # One thread, because a TLS socket cannot be shared.
            ends = {self.request: server, server: self.request}
            while True:
                for source in select.select(list(ends), [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        lab.may_hang_up.wait(60)
                        return
                    ends[source].sendall(data)


class Socks(Forwarder):
    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self):
        self.rfile.read(1)
        self.counted()
        self.request.sendall(b"\x05\x02")
        self.rfile.read(1)
        if (self.counted(), self.counted()) != LOGIN:
            self.request.sendall(b"\x01\x01")
            return
        self.request.sendall(b"\x01\x00")
        by_name = self.rfile.read(4)[3] == 3
        host = self.counted().decode() if by_name else socket.inet_ntoa(self.rfile.read(4))
        (port,) = struct.unpack("!H", self.rfile.read(2))
        self.forward(host, port, reply=b"\x05\x00\x00\x01" + bytes(6))


class HttpProxy(Forwarder):
    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        fields = list(iter(self.rfile.readline, b"\r\n"))
        login = b"Proxy-Authorization: Basic %s\r\n" % base64.b64encode(b":".join(LOGIN))
        if login not in fields:
            self.request.sendall(b"HTTP/1.1 407 Log in\r\nContent-Length: 0\r\n\r\n")
            return
        fields.remove(login)
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if method == "CONNECT":
            self.forward(url.hostname, url.port, reply=b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            head = f"{method} {url.path} HTTP/1.1\r\n".encode() + b"".join(fields) + b"\r\n"
            self.forward(url.hostname, url.port, request=head)


class Lab:
    def __init__(self, folder):
        self.folder, self.owned = folder, ExitStack()
        self.lookups, self.requests, self.proxied = [], [], []
        self.may_hang_up = threading.Event()  # While it is clear, proxies close no connection.
        self.zone = {
            "good.test": [GOOD],
            "other.test": [OTHER],
            "shared.test": [GOOD],
            "uncertified.test": [GOOD],
            "proxy.test": [PROXY],
            "v6.test": [GOOD6],
            "intranet.test": [MIRROR],
            "mixed.test": [MIRROR, GOOD],
            **{name: [MIRROR] for name in registries()},
        }
        self.host = self.owned.enter_context(closing(Network()))
        self.world = self.owned.enter_context(closing(Network()))
        self.wire()
        self.certify()
        self.commit()
        with self.world.entered():
            self.serve()

    def close(self):
        self.owned.close()

    def resolve(self, name):
        return self.zone.get(name, [GOOD] if name.endswith(".good.test") else [])

    def forget(self):
        self.may_hang_up.set()
        for seen in self.lookups, self.requests, self.proxied:
            seen.clear()

    def server_options(self):
        """For harness.Server, after the flags of FLAGS."""
        resolv_conf = self.folder / "resolv.conf"
        resolv_conf.write_text(f"nameserver {RESOLVER}\nsearch corp.test\n")
        bind = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        return {
            "network": self.host,
            "environ": {"SSL_CERT_FILE": str(self.ca), "HTTPS_PROXY": "", "NO_PROXY": ""},
            "wrapper": ["unshare", "--mount", "sh", "-c", bind, resolv_conf],
        }

    def wire(self):
        self.host.link("198.51.100.1/24", self.world, f"{GOOD}/24")
        for network, addresses in (
            (self.host, ["203.0.113.1/24", "2001:db8:1::1/64"]),
            (self.world, [f"{a}/24" for a in (OTHER, RESOLVER, PROXY, MIRROR)] + [f"{GOOD6}/64"]),
        ):
            for address in addresses:
                options = ["nodad"] if ":" in address else []
                network.run("ip", "address", "add", address, "dev", "eth1", *options)

    def certify(self):
        def issue(name, *options):
            paths = self.folder / f"{name}.crt", self.folder / f"{name}.key"
            command = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
            outputs = ["-subj", f"/CN={name}", "-out", paths[0], "-keyout", paths[1]]
            subprocess.run([*command.split(), *outputs, *options], check=True, capture_output=True)
            return paths

        self.ca, ca_key = issue("lab-ca", "-addext", "keyUsage=keyCertSign")
        names = {*self.zone, "*.good.test", "hidden.test"} - {"uncertified.test"}
        alternatives = "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)
        leaf = "-addext", alternatives, "-addext", "basicConstraints=CA:FALSE"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(*issue("lab", "-CA", self.ca, "-CAkey", ca_key, *leaf))

    def commit(self):
        self.repository = self.folder / "repo"
        self.repository.mkdir()
        (self.repository / "README").write_text("from the lab\n")
        git = "git", "-C", self.repository, "-c", "user.name=lab", "-c", "user.email=lab@good.test"
        for step in "init -q", "add README", "commit -q --no-gpg-sign -m First":
            subprocess.run([*git, *step.split()], check=True, capture_output=True)

    def serve(self):
        dns = socketserver.UDPServer((RESOLVER, 53), Dns)
        dns.lab = self
        for server in (
            dns,
            Listener(self, ("::", 80), Web),
            Listener(self, ("::", 443), Web, self.tls),
            Listener(self, ("::", ECHO_PORT), Echo),
            Listener(self, (PROXY, SOCKS_PORT), Socks),
            Listener(self, (PROXY, SOCKS_TLS_PORT), Socks, self.tls),
            Listener(self, (PROXY, PROXY_PORT), HttpProxy),
        ):
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            self.owned.callback(server.server_close)
            self.owned.callback(server.shutdown)


FLAGS = "--allow-private", INTERNET, "--allow-private", INTERNET6


class Client:
    """A sandbox, with what the tests do from inside it."""

    def __init__(self, sandbox, server, lab):
        self.sandbox, self.server = sandbox, server
        self.path = f"/sandboxes/{sandbox.sandbox_id}"
        # Apart from the bundle, so that a test can tell who signed what it was shown.
        sandbox.files.write("/tmp/lab.crt", lab.ca.read_text())

    def run(self, command):
        return self.sandbox.commands.run(command).stdout

    def python(self, code):
        return self.run(f"python3 -c {shlex.quote(textwrap.dedent(code))}").strip()

    def get(self, arguments, trust="--cacert /tmp/lab.crt"):
        """What the lab's web server says about a request by curl, or None if curl fails."""
        output = self.run(f"curl -sf -m 20 {trust} {arguments} || [ $? != 28 ]")
        return json.loads(output) if output else None

    def resolve(self, name):
        return sorted(set(self.run(f"getent ahosts {name} | cut -d' ' -f1").split()))

    def update(self, **fields):
        return self.server.request("PUT", f"{self.path}/network", json=fields)

    def record(self):
        return self.server.request("GET", f"/areia/v1{self.path}/network").json()

    def await_log(self, text):
        wait_until(lambda: text in self.server.request("GET", f"{self.path}/logs").text, text, 10)


def only(*entries):
    return {"allow_out": list(entries), "deny_out": ["0.0.0.0/0"]}


def preset(name):
    return {"areia.network": name}
