"""Presets, allow and deny lists, ceilings and live updates."""

import json

import pytest
from lab import (
    ECHO_PORT,
    GOOD,
    GOOD6,
    LOGIN,
    MIRROR,
    OTHER,
    RESOLVER,
    SOCKS_PORT,
    only,
    preset,
    registries,
)

from harness import wait_until

ASK = """
    import socket, struct
    def ask(name, kind, tcp=False, server="127.0.0.53"):
        labels = b"".join(bytes([len(l)]) + l.encode() for l in name.split("."))
        query = struct.pack("!6H", 7, 256, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)
        with socket.socket(type=socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM) as s:
            s.settimeout(20)
            s.connect((server, 53))
            s.send(struct.pack("!H", len(query)) * tcp + query)
            return s.recv(2000)[2 * tcp:]
"""


def echo(client, host):
    """What the echo service sends, which speaks first and is neither TLS nor HTTP."""
    return client.python(f"""
        import socket
        try:
            s = socket.create_connection(({host!r}, {ECHO_PORT}), 20)
            s.sendall(b"ping\\n")
            s.shutdown(socket.SHUT_WR)
            print(s.makefile().read().split())
        except TimeoutError:
            raise
        except OSError:
            print("refused")
    """)


def test_open_is_the_default_and_carries_any_tcp(make_client):
    client = make_client()
    assert client.get("http://good.test/")["address"] == GOOD
    assert client.get("https://other.test/")["address"] == OTHER
    assert client.get("https://v6.test/")["address"] == GOOD6
    assert echo(client, "good.test") == echo(client, GOOD6) == "['ready', 'ping']"


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("network", [None, only("good.test")], ids=["open", "by name"])
def test_bulk_arrives_whole_both_ways(make_client, scheme, network):
    client = make_client(network=network)
    size = 20_000_000
    client.run(f"curl -sf --cacert /tmp/lab.crt {scheme}://good.test/zeros/{size} -o bulk")
    assert client.get(f"--data-binary @bulk {scheme}://good.test/")["received"] == size


@pytest.mark.parametrize("network", [None, only("good.test")], ids=["open", "by name"])
def test_git_clones(make_client, network):
    client = make_client(network=network)
    for scheme in "http", "https":
        clone = f"git clone -q {scheme}://good.test/repo.git {scheme}"
        assert (
            client.run(f"GIT_SSL_CAINFO=/tmp/lab.crt {clone} && cat {scheme}/README")
            == "from the lab\n"
        )


def test_dns_over_tcp_other_types_and_other_resolvers(make_client):
    output = make_client().python(f"""{ASK}
    print(socket.inet_ntoa(ask("GooD.test", 1, tcp=True)[-4:]))
    print(socket.inet_ntoa(ask("good.test", 1, server={RESOLVER!r})[-4:]))
    print(ask("good.test", 16)[-8:].decode())
    print(ask("missing.test", 1)[3] & 15)
    """)
    assert output.splitlines() == [GOOD, GOOD, "lab text", "3"]


@pytest.mark.parametrize(
    "options",
    [{"metadata": preset("none")}, {"allow_internet_access": False}, {"network": only()}],
    ids=["preset", "allow_internet_access", "denyOut"],
)
def test_no_network_lets_nothing_out(make_client, lab, options):
    client = make_client(**options)
    for url in f"http://{GOOD}/", f"http://[{GOOD6}]/", f"http://{registries()[0]}/":
        assert client.get(url) is None
    assert echo(client, GOOD) == "refused"
    assert lab.requests == lab.lookups == []
    client.await_log(f"refused {GOOD}:80: this sandbox has no internet access")


def test_other_udp_is_refused_at_once(make_client):
    output = make_client().python(f"""
        import socket
        s = socket.socket(type=socket.SOCK_DGRAM)
        s.settimeout(20)
        s.connect(({GOOD!r}, {ECHO_PORT}))
        s.send(b"ping")
        try:
            s.recv(9)
        except ConnectionRefusedError:
            print("refused")
    """)
    assert output == "refused"


def test_packages_reaches_the_registries_alone(make_client, lab):
    client = make_client(metadata=preset("packages"))
    for registry in registries():
        assert client.get(f"https://{registry}/")["address"] == MIRROR
    assert client.get("https://good.test/") is client.get(f"http://{GOOD}/") is None
    assert "good.test" not in lab.lookups
    client.await_log("refused the lookup of good.test: the network is 'packages'")


def test_a_private_mirror_opens_no_other_name_of_its_address(make_client):
    client = make_client()
    assert client.get(f"http://{registries()[0]}/")["address"] == MIRROR
    assert client.resolve("intranet.test") == []
    assert client.resolve("mixed.test") == [GOOD]
    client.await_log("refused the lookup of intranet.test: its address is private")


def test_a_name_is_judged_by_its_address_when_connecting_too(make_client, lab):
    client = make_client(network=only("intranet.test", registries()[0]))
    assert client.get(f"-H 'Host: intranet.test' http://{GOOD}/") is None
    assert lab.requests == []
    client.await_log("refused intranet.test:80: its address is private")
    assert client.get(f"-H 'Host: {registries()[0]}' http://{GOOD}/")["address"] == MIRROR


def test_allow_wins_over_deny(make_client):
    client = make_client(network={"deny_out": ["198.51.100.0/24"], "allow_out": [OTHER]})
    assert client.get("http://other.test/")["address"] == OTHER
    assert client.get("http://good.test/") is None
    assert client.get(f"http://[::ffff:{GOOD}]/") is None
    assert client.get(f"--resolve other.test:443:{GOOD} https://other.test/")["address"] == OTHER
    client.await_log("refused good.test:80: it is in denyOut")


def test_a_wildcard_covers_any_depth_and_not_the_apex(make_client):
    client = make_client(network=only("*.good.test"))
    assert client.get("https://a.good.test/")
    assert client.get("http://a.b.good.test/")
    assert client.get("http://good.test/") is None


def test_dns_carries_nothing_past_an_allow_list(make_client, lab):
    client = make_client(network=only("good.test", "missing.test", RESOLVER))
    client.python(f"""{ASK}
    for kind in 1, 16:
        for tcp in False, True:
            assert ask("data.other.test", kind, tcp, {RESOLVER!r})[3] & 15 == 3
    """)
    assert client.resolve("missing.test") == []
    assert client.resolve("good.test") == [GOOD]
    assert set(lab.lookups) == {"good.test", "missing.test"}


def test_a_false_name_leads_to_the_true_host(make_client, lab):
    client = make_client(network=only("good.test"))
    assert client.get(f"--resolve good.test:443:{OTHER} https://good.test/")["address"] == GOOD
    assert client.get(f"-H 'Host: good.test' http://{OTHER}/")["address"] == GOOD
    lab.forget()
    assert client.get(f"--resolve shared.test:443:{GOOD} https://shared.test/") is None
    assert client.get("-H 'Host: shared.test' http://good.test/") is None
    assert client.get(f"-k https://{GOOD}/") is None
    assert echo(client, "good.test") == "refused"
    assert lab.requests == lab.lookups == []


def test_every_request_on_a_connection_names_the_allowed_host(make_client, lab):
    output = make_client(network=only("good.test")).python("""
        import http.client
        connection = http.client.HTTPConnection("good.test")
        for host in "good.test", "good.test:80", "shared.test":
            try:
                connection.request("GET", "/", headers={"Host": host})
                print(bool(connection.getresponse().read()))
            except ConnectionError:
                print(False)
    """)
    assert output.split() == ["True", "True", "False"]
    assert len(lab.requests) == 2


def test_a_second_host_header_is_refused(make_client, lab):
    make_client(network=only("good.test")).python(r"""
        import contextlib, socket
        for extra in b"X-Host", b"Host":
            line = socket.create_connection(("good.test", 80))
            line.sendall(b"GET / HTTP/1.1\r\nHost: good.test\r\n%s: shared.test\r\n\r\n" % extra)
            with contextlib.suppress(ConnectionError):
                line.recv(1)
    """)
    assert [request["headers"]["host"] for request in lab.requests] == ["good.test"]


def test_no_upgrade_takes_later_requests_out_of_sight(make_client):
    client = make_client(network=only("good.test"))
    for asked, passed in ("websocket", "websocket"), ("h2c", None):
        seen = client.get(f"-H 'Connection: Upgrade' -H 'Upgrade: {asked}' http://good.test/")
        assert seen["headers"].get("upgrade") == passed


def test_an_update_cuts_what_it_forbids_and_nothing_else(make_client):
    client = make_client()
    client.sandbox.files.write(
        "hold.py",
        f"""if True:
        import socket
        held = [socket.create_connection((host, {ECHO_PORT})) for host in {GOOD, OTHER}]
        assert all(s.recv(9) for s in held)
        open("held", "w").close()
        input()
        for s in held:
            try:
                s.sendall(b"alive")
                print(s.recv(9).decode())
            except ConnectionError:
                print("cut")
        """,
    )
    holder = client.sandbox.commands.run("python3 hold.py", background=True, stdin=True)
    wait_until(lambda: client.sandbox.files.exists("held"))
    client.sandbox.update_network(only(OTHER))
    client.sandbox.commands.send_stdin(holder.pid, "\n")
    assert holder.wait().stdout.split() == ["cut", "alive"]
    assert client.sandbox.get_info().network["allow_out"] == [OTHER]

    assert client.update().status_code == 204
    assert client.get("http://good.test/")
    assert client.update(allow_internet_access=False).status_code == 204
    assert client.get(f"http://{GOOD}/") is None
    assert client.sandbox.get_info().allow_internet_access is False


def rule(headers):
    return {"rules": {"good.test": [{"transform": {"headers": headers}}]}}


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ({"allowOut": ["good.test"]}, "0.0.0.0/0"),
        ({"allowOut": ["198.51.100.0/33"]}, "allowOut"),
        ({"allowOut": "good.test"}, "allowOut"),
        ({"allowOut": [GOOD] * 1025}, "more than 1024"),
        ({"denyOut": ["good.test"]}, "denyOut"),
        ({"dnsServers": ["x"]}, "dnsServers"),
        ({"egressProxy": {"address": "proxy.test"}}, "HOST:PORT"),
        ({"rules": {"*": []}}, "rules"),
        ({"rules": {"good.test": [1]}}, "rules"),
        (rule({"Host": "x"}), "cannot be set"),
        (rule({"A": "x\r\nB: y"}), "control character"),
        (rule({"A": "${e2b.secrets.absent}"}), "absent"),
        (rule({"A": "${e2b.identity.tokens.x}"}), "not supported"),
        (rule({f"A{i}": "x" * 16000 for i in range(20)}), "larger than"),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(server, make_client, network, message):
    created = server.request("POST", "/sandboxes", json={"templateID": "base", "network": network})
    for reply in created, make_client().update(**network):
        assert reply.status_code == 400
        assert message in reply.json()["message"]


def test_a_team_cannot_exceed_its_ceiling(server, make_client):
    key = server.add_team("limited", "--network", "packages")
    headers = {"X-API-Key": key}

    client = make_client(api_key=key)
    assert client.get(f"https://{registries()[0]}/")
    assert client.get("http://good.test/") is client.get(f"http://{GOOD}/") is None

    for fields in {"allowOut": [GOOD]}, {"egressProxy": {"address": "proxy.test:1080"}}:
        reply = server.request("PUT", f"{client.path}/network", json=fields, headers=headers)
        assert reply.status_code == 403
    body = {"templateID": "base", "metadata": preset("open")}
    reply = server.request("POST", "/sandboxes", json=body, headers=headers)
    assert (reply.status_code, "ceiling" in reply.text) == (403, True)

    # To another team, it does not exist.
    assert client.update().status_code == client.record()["code"] == 404


def test_running_sandboxes_follow_a_changed_ceiling(server, make_client):
    key = server.add_team("lowered", "--network", "open")
    proxy = {
        "address": f"proxy.test:{SOCKS_PORT}",
        "username": "lab",
        "password": LOGIN[1].decode(),
    }
    client = make_client(api_key=key)
    proxied = make_client(api_key=key, network={"egress_proxy": proxy})
    bystander = make_client()
    registry = f"https://{registries()[0]}/"
    assert proxied.get(registry)
    client.sandbox.commands.run(
        f"cat </dev/tcp/{GOOD}/{ECHO_PORT} >held; touch cut", background=True
    )
    wait_until(lambda: client.run("cat held || :") == "ready\n")

    server.admin("team", "set", "lowered", "--network", "packages")
    wait_until(lambda: client.sandbox.files.exists("cut"), "the connection to be reset")
    assert client.get("http://good.test/") is None
    assert client.get(registry)
    wait_until(lambda: proxied.get(registry) is None, "the proxy to be refused")
    assert bystander.get("http://good.test/")

    server.admin("team", "set", "lowered", "--network", "open")
    wait_until(lambda: client.get("http://good.test/"), "the network to come back")


def test_the_record_counts_and_outlives_the_sandbox(make_client):
    client = make_client(network=only("good.test"))
    client.run("curl -sf http://good.test/zeros/1000000 -o /dev/null")
    client.get(f"http://{OTHER}:{ECHO_PORT}/")
    record = client.record()
    hosts = {(host["host"], host["port"]): host for host in record["hosts"]}
    assert hosts.keys() == {("good.test", 80), (OTHER, ECHO_PORT)}, json.dumps(record)
    assert hosts["good.test", 80]["connections"] == hosts[OTHER, ECHO_PORT]["refusals"] == 1
    assert 1_000_000 < hosts["good.test", 80]["bytesReceived"] < 1_001_000
    assert 0 < record["bytesSent"] < 1000

    client.sandbox.kill()
    assert client.record()["hosts"][0]["bytesReceived"] // 1000 == 1000
