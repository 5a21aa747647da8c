"""Every request goes to a gateway that owns nothing, in front of two nodes."""

import itertools
import json
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import e2b
import httpx
import pytest

from harness import AREIA, CACHE, wait_until
from harness.cluster import Cluster
from harness.providers import Provider, Reply

WEB_APP = Path(__file__).parents[1] / "proxy/web_app.py"
numbers = itertools.count()


@pytest.fixture(scope="module")
def running():
    with closing(Cluster()) as own:
        own.add_node("--gateway-only")
        own.add_node()
        own.add_node("--max-sandboxes", "3")
        with own.nodes[0].activated():
            yield own


@pytest.fixture
def cluster(running):
    running.place_on(*running.nodes)
    return running


class Team:
    def __init__(self, cluster, *limits):
        self.front, self.name = cluster.nodes[0], f"team-{next(numbers)}"
        self.front.admin("team", "create", self.name, *limits)
        self.key = self.front.admin("key", "create", "--team", self.name).stdout.strip()

    def request(self, method, path, via=None, headers=(), **options):
        headers = {"X-API-Key": self.key, **dict(headers)}
        return (via or self.front).request(method, path, headers=headers, **options)

    def create(self, via=None, headers=(), **fields):
        body = {"templateID": "base", "timeout": 300, **fields}
        return self.request("POST", "/sandboxes", via, headers, json=body)

    def close(self):
        for listed in self.request("GET", "/v2/sandboxes").json():
            self.request("DELETE", f"/sandboxes/{listed['sandboxID']}")


@pytest.fixture
def make_team(cluster, cleanup):
    return lambda *limits: cleanup.enter_context(closing(Team(cluster, *limits)))


@pytest.fixture
def team(make_team):
    return make_team()


def test_traffic_streams_and_records_reach_the_owner(cluster, team):
    front = cluster.nodes[0]
    sandbox = e2b.Sandbox.create(api_key=team.key)
    assert cluster.owner(sandbox.sandbox_id) is not front

    large = bytes(range(256)) * 16384
    sandbox.files.write("large", large)
    assert httpx.get(sandbox.download_url("large"), trust_env=False).content == large
    assert httpx.get(sandbox.download_url("large") + "x", trust_env=False).status_code == 401

    sandbox.files.write("web_app.py", WEB_APP.read_text())
    app = sandbox.commands.run("python3 web_app.py 127.0.0.1 8000", background=True)
    assert next(iter(app))[0].startswith("ready")
    with socket.create_connection(("127.0.0.1", front.port), timeout=60) as client:
        fields = f"Host: {sandbox.get_host(8000)}\r\nConnection: Upgrade\r\nUpgrade: websocket"
        client.sendall(f"GET /socket HTTP/1.1\r\n{fields}\r\nSec-WebSocket-Key: a\r\n\r\n".encode())
        assert client.recv(4096).startswith(b"HTTP/1.1 101")
        client.sendall(b"\x81\x82\0\0\0\0hi")
        assert client.recv(4) == b"\x81\x02hi"

    path = f"/sandboxes/{sandbox.sandbox_id}"
    latest = f"/sandboxes/metrics?sandbox_ids={sandbox.sandbox_id}"
    wait_until(lambda: team.request("GET", latest).json()["sandboxes"], "a sample")
    assert front.request("GET", latest).json() == {"sandboxes": {}}
    assert front.request("DELETE", path).status_code == 404
    sandbox.kill()

    logs = team.request("GET", f"/v2{path}/logs", headers={"X-Request-Id": "mine"})
    assert "sandbox ended (killed)" in logs.text and logs.headers.get_list("X-Request-Id") == [
        "mine"
    ]
    wait_until(lambda: "web_app.py" in team.request("GET", f"/areia/v1{path}/receipt").text)


def test_placement_follows_room_and_isolation(cluster, team):
    _, large, small = cluster.nodes
    cluster.place_on(small)
    for _ in range(3):
        assert cluster.owner(team.create().json()["sandboxID"]) is small
    full = team.create()
    assert full.status_code == 503 and "--max-sandboxes" in full.text

    cluster.place_on(large, small)
    wait_until(lambda: cluster.query(f"SELECT 1 FROM nodes WHERE id = '{small.id}' AND room = 0"))
    assert {cluster.owner(team.create(small).json()["sandboxID"]) for _ in range(4)} == {large}

    cluster.place_on(cluster.nodes[0])
    refused = team.create()
    assert refused.status_code == 503 and "isolation level" in refused.text


def test_a_build_and_its_sandboxes_find_the_node_with_its_files(cluster, team, tmp_path):
    (tmp_path / "input").write_text("built")
    recipe = e2b.Template(file_context_path=tmp_path).from_base_image().copy("input", "/tmp/")
    cluster.place_on(cluster.nodes[2])
    e2b.Template.build(recipe, "mine", api_key=team.key)

    cluster.place_on(*cluster.nodes)
    for _ in range(2):
        with e2b.Sandbox.create("mine", api_key=team.key) as sandbox:
            assert sandbox.files.read("/tmp/input") == "built"
            assert cluster.owner(sandbox.sandbox_id) is cluster.nodes[2]


def test_what_uses_a_workspace_goes_to_its_owner(cluster, team):
    cluster.place_on(cluster.nodes[2])
    volume = team.request("POST", "/volumes", json={"name": "w", "sizeMB": 16}).json()
    cluster.place_on(*cluster.nodes)
    made = team.create(volumeMounts=[{"name": "w", "path": "/w"}]).json()
    assert cluster.owner(made["sandboxID"]) is cluster.nodes[2]
    e2b.Sandbox.connect(made["sandboxID"], api_key=team.key).files.write("/w/note", "kept")

    token = {"Authorization": f"Bearer {volume['token']}"}
    path = f"/volumecontent/{volume['volumeID']}/file?path=/note"
    assert team.front.request("GET", path, headers=token).text == "kept"

    # Larger than a connection's buffer, and of no stated length.
    job = {"files": {"pad": {"text": "x" * 10**6}}, "command": "cat /workspace/note"}
    body = json.dumps({**job, "workspace": "w", "sandbox": {"templateID": "base"}}).encode()
    events = team.request("POST", "/areia/v1/jobs", content=iter([body[:99], body[99:]])).text
    assert '"text":"kept"' in events, events


def test_an_mcp_session_keeps_its_sandbox_through_any_gateway(cluster, team):
    def call(node, method, headers=(), **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return team.request("POST", "/mcp", node, headers, json=message)

    session = {"Mcp-Session-Id": call(team.front, "initialize").headers["Mcp-Session-Id"]}
    command = {"command": "echo -n x >> marks; cat marks"}
    for count, node in enumerate(cluster.nodes, 1):
        reply = call(node, "tools/call", session, name="run_command", arguments=command)
        assert "x" * count in reply.json()["result"]["content"][0]["text"]

    [listed] = team.request("GET", "/v2/sandboxes").json()
    path = f"/sandboxes/{listed['sandboxID']}"
    owner = cluster.owner(listed["sandboxID"])
    other = next(worker for worker in cluster.nodes[1:] if worker is not owner)
    with ThreadPoolExecutor() as pool:
        endless = {"command": "sleep 900", "timeout": 300}
        running = pool.submit(
            call, other, "tools/call", session, name="run_command", arguments=endless
        )
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        wait_until(
            lambda: team.request("POST", "/mcp", None, session, json=cancel) and running.done()
        )
        assert "result" not in running.result().text
    assert team.request("DELETE", "/mcp", None, session).is_success
    assert team.request("GET", path).status_code == 404


def test_a_task_is_followed_through_any_gateway(cluster, team, cleanup):
    worker = cluster.nodes[1]
    with worker.host.entered():
        provider = cleanup.enter_context(closing(Provider()))
    provider.register(team.front, "coder")
    provider.script(Reply("All done."))
    cluster.place_on(worker)

    body = {"prompt": "go", "model": "coder", "workspace": False}
    task = team.request("POST", "/areia/v1/tasks", json=body).json()["taskID"]
    for node in cluster.nodes:
        events = team.request("GET", f"/areia/v1/tasks/{task}/events", node).text
        assert "done." in events and '"type":"end"' in events


def test_a_follow_up_task_goes_to_the_workspace_that_it_inherits(cluster, team, cleanup):
    worker = cluster.nodes[1]
    with worker.host.entered():
        provider = cleanup.enter_context(closing(Provider()))
    provider.register(team.front, "follower")
    cluster.place_on(worker)
    team.request("POST", "/volumes", json={"name": "w", "sizeMB": 16})

    def run(**fields):
        task = team.request("POST", "/areia/v1/tasks", json={"prompt": "go", **fields}).json()
        team.request("GET", f"/areia/v1/tasks/{task['taskID']}/events")
        return task

    first = run(model="follower", workspace="w")
    cluster.place_on(cluster.nodes[2])
    assert cluster.owner(run(**{"continue": first["taskID"]})["sandboxID"]) is worker


def test_a_secret_set_on_one_node_opens_on_another(cluster, team):
    team.front.cli("secret", "set", "TOKEN", input="sesame", env={"E2B_API_KEY": team.key})
    sandbox = e2b.Sandbox.create(api_key=team.key, metadata={"areia.secrets": "TOKEN"})
    assert sandbox.commands.run("echo $TOKEN").stdout == "sesame\n"


def create_at_once(cluster, team, count, **options):
    with ThreadPoolExecutor(count) as pool:
        gateways = itertools.islice(itertools.cycle(cluster.nodes), count)
        return list(pool.map(lambda node: team.create(node, **options), gateways))


def test_the_limit_of_sandboxes_holds_across_nodes(cluster, make_team):
    team = make_team("--sandboxes", "2")
    first, second = cluster.nodes[1:]
    cluster.place_on(second)
    paused = f"/sandboxes/{team.create().json()['sandboxID']}"

    # Alone, this node would admit two.
    cluster.place_on(first)
    statuses = sorted(reply.status_code for reply in create_at_once(cluster, team, 6))
    assert statuses == [201] + [429] * 5

    assert team.request("POST", f"{paused}/pause").status_code == 204
    assert team.create().status_code == 201
    assert team.request("POST", f"{paused}/resume", json={"timeout": 60}).status_code == 429


def test_a_repeated_create_makes_one_sandbox(cluster, team):
    replies = create_at_once(cluster, team, 6, headers={"Idempotency-Key": "once"})
    [made] = {reply.json()["sandboxID"] for reply in replies}

    cluster.place_on(*(node for node in cluster.nodes if node is not cluster.owner(made)))
    assert team.create(headers={"Idempotency-Key": "once"}).json()["sandboxID"] == made


def test_the_credit_cap_holds_across_nodes(cluster, team):
    team.front.admin("credits", "price", "--cpu-hour", "900", "--gib-hour", "1800")
    team.front.admin("credits", "add", "7", "--team", team.name)
    for node in cluster.nodes[1:]:
        cluster.place_on(node)
        assert team.create().status_code == 201

    running = "/v2/sandboxes?state=running"
    wait_until(lambda: not team.request("GET", running).json(), "the credits to end", timeout=60)
    credits = "/areia/v1/credits"
    wait_until(lambda: team.request("GET", credits).json(parse_float=Decimal)["balance"] == 0)
    assert team.create().status_code == 402


def test_the_nodes_port_admits_only_certificates_of_the_cluster(cluster, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "ed25519", "-subj"]
    outputs = "-keyout", key, "-out", certificate
    subprocess.run([*command, "/CN=Areia cluster", *outputs], check=True, capture_output=True)

    for own_certificate in False, True:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if own_certificate:
            context.load_cert_chain(certificate, key)
        with cluster.hub.entered():
            plain = socket.create_connection((cluster.nodes[1].address, 7481), timeout=60)
        with context.wrap_socket(plain) as client, pytest.raises(OSError, match=r"ALERT|reset"):
            client.recv(1)

    assert cluster.nodes[1].request("POST", "/areia/node/secrets/any").status_code == 404


def test_a_node_with_another_seed_is_refused(cluster, tmp_path):
    command = [AREIA, "serve", "--data", tmp_path, "--cache", CACHE, "--pool", "0"]
    with cluster.hub.entered():
        done = subprocess.run(
            [*command, "--database", cluster.url], capture_output=True, timeout=99
        )
    assert done.returncode == 1 and b"seed is not the cluster's" in done.stderr
    assert len(cluster.states(cluster.nodes[0])) == 3
    subprocess.run([AREIA, "uninstall", "--data", tmp_path], check=True, capture_output=True)
