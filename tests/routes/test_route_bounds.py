"""What one team can take from the server, and so from the others."""

import json
import re
import socket
from pathlib import Path

import httpx

from harness import wait_until

JOBS = "/areia/v1/jobs"


def test_slow_jobs_keep_out_only_large_ones(server, make_tenant, cleanup):
    slow, other = make_tenant("slow"), make_tenant("prompt")
    head = f"POST {JOBS} HTTP/1.1\r\nHost: x\r\nX-API-Key: {slow.key}\r\n"
    for _ in range(56):  # its share
        held = cleanup.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
        held.sendall(f"{head}Content-Length: 66000\r\nExpect: 100-continue\r\n\r\n".encode())
        assert held.recv(100).startswith(b"HTTP/1.1 100")

    large = slow.request("POST", JOBS, json={"command": "#" * 66_000})
    assert (large.status_code, large.headers["Retry-After"]) == (503, "1")
    for tenant in slow, other:
        tenant.do("POST", JOBS, {"command": "true", "workspace": False})


def test_a_cells_nested_result_takes_no_memory_of_the_gateway(server, make_tenant):
    def peak_mib():
        status = Path(f"/proc/{server.service_pid('gateway')}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024

    shown = {"text/plain": 'a "[{" \\', "application/json": {"a": ['"]}\\']}}
    code = f"shown = {shown!r}; shown['application/json']['b'] = [{{}}] * 500_000\n"
    job = {"code": code + "display(shown, raw=True)", "workspace": False}
    before = peak_mib()
    lines = make_tenant("nested").request("POST", JOBS, json=job).text.splitlines()

    assert [json.loads(line) for line in lines[1:] if "ping" not in line] == [
        {"type": "stdout", "text": shown["text/plain"] + "\n"},
        {"type": "exit", "code": 0},
    ]
    assert peak_mib() - before < 40


def test_a_saving_that_is_dragged_out_is_charged(server, make_tenant):
    team = make_tenant("dragging")
    job = {"command": "truncate -s 200M /out/big; echo made; sleep 600", "workspace": False}

    def cap(amount):
        server.admin("credits", "cap", amount, "--team", team.name)

    def account():
        return team.do("GET", "/areia/v1/credits")

    with httpx.stream(
        "POST", server.url + JOBS, json=job, headers={"X-API-Key": team.key}, timeout=60
    ) as reply:
        events = map(json.loads, reply.iter_lines())
        sandbox = next(events)["sandboxID"]
        next(event for event in events if event["type"] == "stdout")
        cap("0")
        team.do("POST", f"/sandboxes/{sandbox}/timeout", {"timeout": 900})  # renews the lease
        next(event for event in events if event["type"] == "file")
        cap("none")
        balance = account()["balance"]
        wait_until(lambda: account()["balance"] < balance, "a charge", timeout=60)
    wait_until(lambda: account()["reserved"] == 0, "the job's end")
