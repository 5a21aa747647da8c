"""A receipt says what a sandbox did."""

import json
import os
import secrets
import signal

from e2b import Sandbox

from harness import host, wait_until


def receipt(server, sandbox):
    return json.loads(server.cli("receipt", sandbox.sandbox_id, "--json").stdout)


def test_files_usage_and_end_right_after_a_kill(server):
    sandbox = Sandbox.create()
    sandbox.commands.run(
        "mkdir /srv/new; touch /srv/new/file /srv/$'\\e[2J\\nSecret\\xff' /srv/brief;"
        "echo >>/etc/passwd; rm /etc/issue /srv/brief;"
        "python3 -c 'import time\nheld = b\"x\" * 100_000_000\nwhile time.process_time() < .3: 0'",
        user="root",
    )
    running = receipt(server, sandbox)
    assert (running["state"], running["files"]) == ("running", None)
    sandbox.kill()

    ended = server.request("GET", f"/areia/v1/sandboxes/{sandbox.sandbox_id}/receipt").json()
    files, usage = ended["files"], ended["usage"]
    created = {path for path in files["created"] if path.startswith("/srv")}
    assert created == {"/srv/new", "/srv/new/file", "/srv/\x1b[2J\nSecret\ufffd"}
    assert "/etc/passwd" in files["changed"]
    assert (files["deleted"], files["truncated"]) == (["/etc/issue"], False)
    assert usage["cpuMs"] >= running["usage"]["cpuMs"] >= 300
    assert 100e6 < usage["memoryPeakBytes"] < 500e6
    assert (ended["endCause"], ended["secrets"], ended["network"]["hosts"]) == ("killed", [], [])

    lines = server.cli("receipt", sandbox.sandbox_id).stdout.splitlines()
    assert {"Deleted    /etc/issue", "Created    /srv/?[2J?Secret\ufffd"} <= set(lines)
    assert "killed on request" in lines[2]


def test_a_sandbox_that_did_nothing_and_timed_out(server):
    sandbox = Sandbox.create(timeout=2)
    wait_until(lambda: receipt(server, sandbox)["state"] == "ended")
    ended = receipt(server, sandbox)
    assert ended["endCause"] == "timeout"
    assert ended["files"] == {"created": [], "changed": [], "deleted": [], "truncated": False}


def test_too_many_files_are_said_to_be(server):
    with Sandbox.create() as sandbox:
        sandbox.commands.run("seq -f %0200g 2000 | xargs touch")
    files = receipt(server, sandbox)["files"]
    assert files["truncated"]
    assert 1000 < len(files["created"]) < 2000
    assert "more files than" in server.cli("receipt", sandbox.sandbox_id).stdout


def test_another_team_finds_no_receipt(server):
    team = f"t{secrets.token_hex(4)}"
    other = {"E2B_API_KEY": server.add_team(team)}
    with Sandbox.create() as sandbox:
        pass
    refused = server.cli("receipt", sandbox.sandbox_id, env=other, check=False)
    assert refused.returncode == 1
    assert refused.stderr == f"areia receipt: sandbox '{sandbox.sandbox_id}' was not found\n"
    assert receipt(server, sandbox)["endCause"] == "killed"


def test_secrets_hosts_and_sealed_names_outlast_a_crash(make_server, make_network):
    server = make_server(network=make_network())
    value, name, control = (secrets.token_hex(12) for _ in range(3))
    for secret in "plain", "renamed", "ruled", "later", "unused":
        server.cli("secret", "set", secret, input=value)

    def rules(secret):
        headers = {"X-Key": f"Bearer ${{e2b.secrets.{secret}}}"}
        return {"rules": {"api.example.test": [{"transform": {"headers": headers}}]}}

    metadata = {"areia.secrets": "PLAIN, V=renamed", "areia.network": "none", "control": control}
    body = {"templateID": "base", "metadata": metadata, "network": rules("ruled")}
    sandbox = Sandbox.connect(server.request("POST", "/sandboxes", json=body).json()["sandboxID"])
    sandbox.commands.run(f"touch {name}; curl -s http://refused.example.test/ || true")
    changed = server.request("PUT", f"/sandboxes/{sandbox.sandbox_id}/network", json=rules("later"))
    assert changed.status_code == 204
    sandbox.kill()
    server.cli("secret", "rm", "plain")

    before = receipt(server, sandbox)
    assert before["secrets"] == ["later", "plain", "renamed", "ruled"]
    assert f"/home/user/{name}" in before["files"]["created"]
    assert {each["host"] for each in before["network"]["hosts"]} == {"refused.example.test"}
    assert "Host       refused.example.test" in server.cli("receipt", sandbox.sandbox_id).stdout
    assert value not in json.dumps(before)

    server.restart(signal.SIGKILL)
    assert receipt(server, sandbox) == before
    os.sync()
    files = [path for path in host.paths_below(server.data) if path.is_file()]
    stored = b"".join(part for path in files for part in host.stored_bytes(path))
    stored += server.dumped_database()
    assert control.encode() in stored
    assert name.encode() not in stored
