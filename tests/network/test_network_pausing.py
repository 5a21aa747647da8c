"""A sandbox's policy, secrets and record, across the disk and in its forks."""

from lab import Client, only

from harness import wait_until

BEARER = '-H "Authorization: Bearer $API_KEY" https://good.test/'


def test_policy_and_secrets_follow_the_sandbox(make_lab_server, make_client, lab):
    server = make_lab_server("--write-out-after", "0")
    server.cli("secret", "set", "API_KEY", "--host", "good.test", input="sk-first-value")
    client = make_client(server, metadata={"areia.secrets": "API_KEY"}, network=only("good.test"))

    def sent(sender):
        lab.forget()
        assert sender.get(BEARER, trust="") and not sender.get("http://api.good.test/")
        return lab.requests[0]["headers"]["authorization"]

    def connections():
        return sum(host["connections"] for host in client.record()["hosts"] if host["port"] == 443)

    assert sent(client) == "Bearer sk-first-value"
    client.sandbox.pause()
    wait_until(lambda: server.request("GET", client.path).json()["pauseDepth"] == "disk")
    server.cli("secret", "set", "API_KEY", "--host", "good.test", input="sk-second-value")
    server.restart()
    client.sandbox.connect()

    assert sent(client) == "Bearer sk-second-value"
    assert connections() == 2
    [child] = client.sandbox.fork()
    assert sent(Client(child, server, lab)) == "Bearer sk-second-value"
    receipt = server.request("GET", f"/areia/v1/sandboxes/{child.sandbox_id}/receipt").json()
    assert receipt["secrets"] == ["api_key"]
