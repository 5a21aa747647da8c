"""A client's SOCKS5 proxy, and the operator's HTTP proxy."""

from pathlib import Path
from urllib.parse import quote

import pytest
from lab import ECHO_PORT, GOOD, LOGIN, PROXY, PROXY_PORT, SOCKS_PORT, SOCKS_TLS_PORT, only

from harness import wait_until

USER, PASSWORD = (part.decode() for part in LOGIN)
RULES = {"good.test": [{"transform": {"headers": {"A": "set"}}}]}


def socks(port=SOCKS_PORT, **fields):
    return {"address": f"proxy.test:{port}", "username": USER, "password": PASSWORD, **fields}


def test_socks_gets_names_and_addresses_after_filtering(make_client, lab):
    client = make_client(network={**only("hidden.test", GOOD), "egress_proxy": socks()})
    assert client.get("https://hidden.test/")
    assert client.get(f"http://{GOOD}/")
    assert client.get("https://other.test/") is None
    assert lab.proxied == ["hidden.test:443", f"{GOOD}:80"]
    assert PASSWORD not in client.server.request("GET", client.path).text


def test_socks_over_tls_with_interception_inside(make_client, lab):
    client = make_client()
    proxy = socks(SOCKS_TLS_PORT, tls={"enabled": True, "caCert": lab.ca.read_text()})
    assert client.update(egressProxy=proxy, rules=RULES).status_code == 204
    assert client.get("https://good.test/", trust="")["headers"]["a"] == "set"
    assert client.get(f"http://{GOOD}/")
    assert lab.proxied == ["good.test:443", f"{GOOD}:80"]


@pytest.mark.parametrize(
    ("proxy", "explanation"),
    [
        (socks(password="wrong"), "rejected the username or password"),
        (socks(SOCKS_TLS_PORT, tls={"enabled": True, "serverName": "x.test"}), "is not trusted"),
        (socks(ECHO_PORT), "does not speak SOCKS5"),
    ],
)
def test_a_failing_socks_proxy_is_never_bypassed(make_client, lab, proxy, explanation):
    client = make_client()
    assert client.update(egressProxy=proxy).status_code == 204
    assert client.get("http://good.test/") is None
    assert lab.requests == []
    client.await_log(explanation)


def test_an_upstream_proxy_needs_no_settings_inside(make_lab_server, make_client, lab):
    url = f"http://{USER}:{quote(PASSWORD)}@{PROXY}:{PROXY_PORT}"
    server = make_lab_server("--upstream-proxy", url, "--no-proxy", "x.test, .other.test")
    client = make_client(on=server)

    assert client.get("https://good.test/")
    assert client.get("https://hidden.test/")
    assert "proxy-authorization" not in client.get("http://hidden.test/a")["headers"]
    assert client.run(f"head -1 </dev/tcp/hidden.test/{ECHO_PORT}") == "ready\n"
    assert client.get("https://other.test/")
    assert lab.proxied == ["good.test:443", "hidden.test:443", "hidden.test:80", "hidden.test:7"]
    assert client.get("-X TRACE http://hidden.test/") is None
    client.await_log("TRACE and OPTIONS * do not go through")  # it would show the password
    assert client.resolve("intranet.test") == client.resolve("build.internal") == []

    assert client.update(rules=RULES, allowOut=["good.test"], denyOut=["0.0.0.0/0"]).is_success
    assert client.get("https://good.test/", trust="")["headers"]["a"] == "set"
    assert client.get("https://hidden.test/") is None


def test_a_proxy_that_never_hangs_up_keeps_no_thread(server, make_client, lab):
    threads = Path(f"/proc/{server.service_pid('egress')}/task")
    proxy = socks(SOCKS_TLS_PORT, tls={"enabled": True, "caCert": lab.ca.read_text()})
    client = make_client()
    assert client.update(egressProxy=proxy, rules=RULES).status_code == 204

    lab.may_hang_up.clear()
    assert client.get("https://good.test/", trust="")
    client.sandbox.kill()
    wait_until(lambda: len(list(threads.iterdir())) == 1, "egress to let go", 15)
