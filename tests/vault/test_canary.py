"""No secret and no variable reaches the host's disk, a log or a process listing in plain text."""

import base64
import os
import secrets
from contextlib import suppress
from pathlib import Path

import e2b_code_interpreter
from vault_tools import search, store_secret


def spellings(text):
    """Plain, in hex, and in base64 at each of its three alignments."""
    plain = text.encode()
    encoded = [base64.b64encode(plain[shift:])[:-4] for shift in range(3)]
    return [plain, plain.hex().encode(), *encoded]


def process_listing():
    listing = b""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            listing += path.read_bytes()
    return listing


def run_folder_of(sandbox):
    (socket,) = Path("/run/areia").glob(f"*/guests/{sandbox.sandbox_id}")
    return socket.parents[1]


def test_canaries(make_server, make_network):
    server = make_server(network=make_network())
    kinds = [
        "injected",
        "bound",
        "ruled",
        "header",
        "proxy",
        "sandbox",
        "command",
        "cell",
        "refused",
    ]
    canary = {kind: secrets.token_hex(16) for kind in kinds}
    needles = [needle for value in canary.values() for needle in spellings(value)]
    control = secrets.token_hex(16)

    store_secret(server, "injected", canary["injected"])
    store_secret(server, "bound", canary["bound"], metadata={"areia.hosts": "a.example.test"})
    store_secret(server, "ruled", canary["ruled"])
    server.request("POST", "/secrets", content=f'{{"name": "x", "value": {canary["refused"]}}}')
    headers = {"X-Secret": "${e2b.secrets.ruled}", "X-Plain": canary["header"]}
    body = {
        "templateID": "code-interpreter-v1",
        "envVars": {"SANDBOX": canary["sandbox"]},
        "metadata": {"areia.secrets": "INJECTED,BOUND", "control": control},
        "network": {
            "rules": {"b.example.test": [{"transform": {"headers": headers}}]},
            "egressProxy": {
                "address": "proxy.example.test:1080",
                "username": "u",
                "password": canary["proxy"],
            },
        },
    }
    keyed = {"X-API-Key": server.api_key, "Idempotency-Key": "once"}
    reply = server.request("POST", "/v2/sandboxes", json=body, headers=keyed)
    assert reply.status_code == 201, reply.text
    sandbox = e2b_code_interpreter.Sandbox.connect(reply.json()["sandboxID"])

    # The workload is as careless as it can be. Extended attributes are not encrypted, which
    # shows that the search does see what has been written to the image.
    envs = {"COMMAND": canary["command"]}
    sandbox.commands.run("env | tee env.txt /tmp/env.txt >&2; touch $INJECTED", envs=envs)
    cell = sandbox.run_code(
        f"import os; os.system('env > cell.txt'); os.setxattr('env.txt', 'user.a', b'{control}')",
        envs={"CELL": canary["cell"]},
    )
    assert cell.error is None
    written = sandbox.files.read("env.txt") + sandbox.files.read("cell.txt")
    assert all(canary[kind] in written for kind in ("injected", "sandbox", "command", "cell"))
    sandbox.commands.run(f"exec -a {control} sleep 200", envs=envs, background=True)
    os.sync()

    dump = server.dumped_database()
    places = {path.parent.name for path in search(server.data, [control.encode()])}
    assert "disks" in places and ("store" in places or control.encode() in dump)
    assert not any(needle in dump for needle in needles)
    listing = process_listing()
    assert control.encode() in listing
    assert not any(needle in listing for needle in needles)
    assert not search(server.folder, needles)
    assert not search(run_folder_of(sandbox), needles)

    for path in "/secrets", "/secrets/injected", f"/sandboxes/{sandbox.sandbox_id}":
        text = server.request("GET", path).text
        assert not any(canary[kind] in text for kind in ("injected", "bound", "ruled", "sandbox"))

    server.restart()
    assert sandbox.commands.run("echo $INJECTED").stdout.strip() == canary["injected"]
    server.stop()
    assert not search(server.folder, needles)
