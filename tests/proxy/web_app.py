"""The server that the tests run inside a sandbox. Usage: web_app.py ADDRESS PORT [PEM_FILE]"""

import base64
import hashlib
import io
import json
import random
import socket
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WEBSOCKET_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
address, port, *pem_file = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        getattr(self, f"get_{self.path.split('?')[0].strip('/')}", self.describe)()

    def do_POST(self):
        self.reply(self.rfile.read(int(self.headers["Content-Length"])))

    def reply(self, body):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    def describe(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = {"path": self.path, "headers": headers, "peer": self.client_address[1]}
        self.reply(json.dumps(seen).encode())

    def get_chunks(self):
        content = io.BytesIO(random.Random(1).randbytes(12 << 20))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        while chunk := content.read(random.choice([3, 40_000, 100_000, 900_000])):
            self.wfile.write(b"%x;note\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def get_garbage(self):
        self.wfile.write(b"SSH-2.0-\xff\r\n\r\n")

    def get_forged(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ntrue" * 2)

    def get_unframed(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nstart")
        self.close_connection = True

    def get_hang(self):
        self.get_unframed()
        time.sleep(300)

    def get_endless(self):
        self.get_unframed()
        while True:
            self.wfile.write(bytes(1 << 20))

    def get_socket(self):
        """Echoes short WebSocket frames."""
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_SALT).encode())
        self.send_response(101)
        self.send_header("Connection", self.headers["Connection"])
        self.send_header("Upgrade", self.headers["Upgrade"])
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest.digest()).decode())
        self.end_headers()
        self.close_connection = True
        while head := self.rfile.read(6):
            payload = bytes(
                b ^ head[2 + i % 4] for i, b in enumerate(self.rfile.read(head[1] & 127))
            )
            self.wfile.write(bytes([head[0], len(payload)]) + payload)
            if head[0] == 0x88:
                break

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
    request_queue_size = 128


server = Server((address, int(port)), Handler)
if pem_file:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pem_file)
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("ready", flush=True)
server.serve_forever()
