"""What one team holds open does not keep another out."""

import socket

JOBS = "/areia/v1/jobs"


def test_slow_jobs_keep_out_only_large_ones(server, make_tenant, cleanup):
    slow, other = make_tenant("slow"), make_tenant("prompt")
    head = f"POST {JOBS} HTTP/1.1\r\nHost: x\r\nX-API-Key: {slow.key}\r\n"
    for _ in range(64):
        held = cleanup.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
        held.sendall(f"{head}Content-Length: 100\r\nExpect: 100-continue\r\n\r\n".encode())
        assert held.recv(100).startswith(b"HTTP/1.1 100")

    large = other.request("POST", JOBS, json={"command": "#" * 66_000})
    assert (large.status_code, large.headers["Retry-After"]) == (503, "1")
    other.do("POST", JOBS, {"command": "true", "workspace": False})
