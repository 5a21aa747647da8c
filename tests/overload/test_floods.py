"""Past capacity a create is refused, what runs is unharmed, and no team starves another."""

import http.client
import json
import os
import select
import signal
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import e2b_code_interpreter
import pytest

from harness import wait_until
from harness.host import cgroups, loop_devices
from harness.teams import Team

PYTHON = "code-interpreter-v1"
TURNS_PER_CPU, WAITING_MAX = 4, 256
ON_ONE_CPU = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]


def flood(create, count):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda _: create(), range(count)))


def statuses(replies):
    assert all(reply.is_success or reply.headers["Retry-After"] == "1" for reply in replies)
    return Counter(reply.status_code for reply in replies)


def ids(replies):
    return [reply.json()["sandboxID"] for reply in replies if reply.is_success]


def send(team, path, fields, body=b""):
    """Sends a POST on a connection of its own, and leaves the response unread."""
    client = socket.create_connection(("127.0.0.1", team.server.port), timeout=120)
    head = f"POST {path} HTTP/1.1\r\nHost: h\r\nX-API-Key: {team.key}\r\n{fields}\r\n\r\n"
    client.sendall(head.encode() + body)
    return client


def send_create(team):
    body = json.dumps({"templateID": PYTHON, "timeout": 300}).encode()
    return send(team, "/v2/sandboxes", f"Content-Length: {len(body)}", body)


def withhold_body(team, path, length):
    """A request that stays open, and the first status that it gets: 100 if it was let in."""
    client = send(team, path, f"Content-Length: {length}\r\nExpect: 100-continue")
    with client.makefile("rb") as reply:
        head = b"".join(iter(lambda: reply.readline().strip(), b""))
    status = int(head.split()[1][:3])
    assert status == 100 or b"Retry-After: 1" in head
    return client, status


def response_on(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response


def answered(clients):
    poller = select.poll()
    for client in clients:
        poller.register(client, select.POLLIN)
    ready = {descriptor for descriptor, _ in poller.poll(0)}
    return [client for client in clients if client.fileno() in ready]


@contextmanager
def zygote_stopped(server):
    """No Python sandbox is finished meanwhile."""
    command = ["pgrep", "--parent", str(server.process.pid), "--full", "zygote.py"]
    zygote = int(subprocess.check_output(command))
    os.kill(zygote, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(zygote, signal.SIGCONT)


def first_one_on_disk(team):
    path = f"/sandboxes/{team.create().json()['sandboxID']}"
    assert team.request("POST", f"{path}/pause").is_success
    wait_until(lambda: not loop_devices(team.server), "it to be written out", timeout=120)
    return path


def test_a_full_host_refuses_and_what_runs_goes_on(make_server):
    server = make_server("--max-sandboxes", "12")
    running = e2b_code_interpreter.Sandbox.create()
    running.run_code("kept = 42")
    command = running.commands.run("read line; echo $line", background=True, stdin=True)

    def create():
        return server.request("POST", "/v2/sandboxes", json={"templateID": "base"})

    replies = flood(create, 60)
    assert statuses(replies) == {201: 11, 503: 49}
    assert statuses(flood(create, 60)) == {503: 60}

    running.commands.send_stdin(command.pid, "alive\n")
    assert command.wait().stdout == "alive\n"
    assert running.run_code("kept").text == "42"
    assert len(loop_devices(server)) == 12
    for made in ids(replies):
        assert server.request("DELETE", f"/sandboxes/{made}").is_success
    assert create().status_code == 201
    wait_until(lambda: len(loop_devices(server)) == 2, "the killed ones to be erased")
    assert not [folder for folder in cgroups(server) for made in ids(replies) if made in folder]


def test_a_team_at_its_limit_is_refused_exactly_there(make_server):
    team = Team(make_server(), "--sandboxes", "5")
    assert statuses(flood(team.create, 40)) == {201: 5, 429: 35}


def test_a_flood_leaves_places_for_other_teams(make_server):
    server = make_server("--max-sandboxes", "16")
    greedy, modest = Team(server), Team(server)

    replies = flood(greedy.create, 50)
    assert statuses(replies) == {201: 14, 429: 36}
    assert "for other teams" in greedy.create().text

    # A frozen sandbox still has its place.
    assert greedy.request("POST", f"/sandboxes/{ids(replies)[0]}/pause").is_success
    assert greedy.create().status_code == 429
    assert [modest.create().status_code for _ in range(3)] == [201, 201, 503]


def test_resuming_from_disk_is_no_way_round_the_share(make_server):
    server = make_server("--max-sandboxes", "8", "--write-out-after", "0")
    greedy, modest = Team(server), Team(server)
    paused = first_one_on_disk(greedy)

    others = ids(flood(greedy.create, 7))
    assert len(others) == 7
    assert statuses([greedy.request("POST", f"{paused}/connect", json={"timeout": 60})]) == {429: 1}
    assert greedy.request("DELETE", f"/sandboxes/{others[0]}").is_success
    assert greedy.request("POST", f"{paused}/connect", json={"timeout": 60}).is_success
    assert modest.create().status_code == 201


def test_a_flood_waits_in_a_line_of_its_own(make_server, cleanup):
    server = make_server(wrapper=ON_ONE_CPU)
    greedy, modest = Team(server), Team(server)
    assert modest.create(templateID=PYTHON).is_success
    surplus = 10

    with zygote_stopped(server):
        count = TURNS_PER_CPU + WAITING_MAX + surplus
        waiting = [cleanup.enter_context(send_create(greedy)) for _ in range(count)]
        wait_until(lambda: len(answered(waiting)) >= surplus, "the surplus to be refused")
        for client in answered(waiting):
            refusal = response_on(client)
            assert (refusal.status, refusal.getheader("Retry-After")) == (429, "1")
            waiting.remove(client)
        assert len(waiting) == count - surplus
        late = cleanup.enter_context(send_create(modest))

    assert response_on(late).status == 201
    wait_until(lambda: len(answered(waiting)) > 2 * TURNS_PER_CPU, "the line to move")
    assert {response_on(client).status for client in answered(waiting)} == {201}

    # The server's own record of the order, which a slow reader cannot blur.
    started = (
        "SELECT teams.name FROM sandboxes JOIN teams ON teams.id = team_id ORDER BY started_ms"
    )
    order = [name for (name,) in server.query(started)]
    assert order.index(modest.name, 1) < WAITING_MAX / 2


def test_restores_and_creates_do_not_wait_for_each_other(make_server, cleanup):
    server = make_server("--write-out-after", "0", wrapper=ON_ONE_CPU)
    greedy, modest = Team(server), Team(server)
    paused = first_one_on_disk(modest)
    assert greedy.create(templateID=PYTHON).is_success

    with zygote_stopped(server):
        stuck = [cleanup.enter_context(send_create(greedy)) for _ in range(TURNS_PER_CPU)]
        wait_until(lambda: len(loop_devices(server)) == 3, "both builders to be held up")
        assert modest.request("POST", f"{paused}/connect", json={"timeout": 60}).is_success
        assert not answered(stuck)


@pytest.mark.parametrize("path", ["/v2/sandboxes", "/areia/v1/jobs", "/v1/chat/completions"])
def test_open_requests_leave_connections_for_other_teams(make_server, cleanup, path):
    server = make_server("--max-connections", "32")
    greedy, modest = Team(server), Team(server)
    own = greedy.create().json()
    sandbox = e2b_code_interpreter.Sandbox.create("base", api_key=modest.key)

    held = [withhold_body(greedy, path, 2) for _ in range(30)]
    for client, _ in held:
        cleanup.enter_context(client)
    assert Counter(status for _, status in held) == {100: 28, 429: 2}
    to_sandbox = {"E2b-Sandbox-Id": own["sandboxID"], "E2b-Sandbox-Port": "49983"}
    with socket.create_connection(("127.0.0.1", server.port), timeout=120) as client:
        fields = "".join(f"{name}: {value}\r\n" for name, value in to_sandbox.items())
        client.sendall(f"GET /health HTTP/1.1\r\nHost: h\r\n{fields}\r\n".encode())
        assert response_on(client).status == 429

    assert response_on(cleanup.enter_context(send_create(modest))).status == 201
    assert sandbox.commands.run("echo served").stdout == "served\n"


@pytest.mark.parametrize("path", ["/v2/sandboxes", "/areia/v1/jobs"])
def test_large_bodies_leave_room_for_another_teams(make_server, cleanup, path):
    server = make_server()
    greedy, modest = Team(server), Team(server)
    large = b" " * 100_000

    for _ in range(70):
        cleanup.enter_context(withhold_body(greedy, path, len(large))[0])
    assert statuses([greedy.request("POST", path, content=large)]) == {503: 1}
    assert modest.request("POST", path, content=large).status_code == 400
