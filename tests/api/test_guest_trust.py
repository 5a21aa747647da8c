"""A `caBundle` makes the TLS clients in a sandbox trust an authority, with no set-up."""

import httpx

from harness import host, wait_until

SERVE = """
import http.server, ssl
server = http.server.HTTPServer(("127.0.0.1", 8443), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
open("listening", "w").close()
server.serve_forever()
"""
URL = "https://localhost:8443/"
CLIENTS = {
    "curl": f"curl -fsS {URL}",
    "git": f"git ls-remote {URL}repo",
    "node": f"""node -e 'fetch("{URL}")'""",
    "urllib": f"""python3 -c 'import urllib.request as r; r.urlopen("{URL}")'""",
    "requests": f"""python3 -c 'import requests; requests.get("{URL}")'""",
}


def test_clients_trust_a_bundle_that_comes_later(server, interpreter):
    def trusting():
        probes = [f"{command} &>/dev/null && echo {name};" for name, command in CLIENTS.items()]
        return interpreter.commands.run(" ".join([*probes, "true"])).stdout.split()

    interpreter.commands.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
        " -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem"
        " && git init -q --bare repo && git -C repo update-server-info"
    )
    interpreter.files.write("serve.py", SERVE)
    interpreter.commands.run("python3 serve.py", background=True, timeout=0)
    wait_until(lambda: interpreter.files.exists("listening"))
    assert trusting() == []

    socket = host.run_folder(server) / "guests" / interpreter.sandbox_id
    with httpx.Client(transport=httpx.HTTPTransport(uds=str(socket)), trust_env=False) as guest:
        request = {"caBundle": interpreter.files.read("cert.pem"), "user": "root"}
        assert guest.post("http://guest/init", json=request).status_code == 204
        assert guest.post("http://guest/init", json={"user": "root"}).status_code == 409
    assert trusting() == list(CLIENTS)
    assert interpreter.commands.run("id -un").stdout == "user\n"
