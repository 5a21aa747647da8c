"""Tokens and signatures in front of envd and the interpreter, and what a dead sandbox answers."""

from urllib.parse import urlsplit

import e2b
import pytest
from visiting import ENVD, INTERPRETER, visit

from harness import wait_until


def token_of(sandbox):
    return {"X-Access-Token": sandbox._envd_access_token}


def fetch(server, url, method="GET", headers=(), **options):
    return server.request(method, f"/files?{urlsplit(url).query}", headers=dict(headers), **options)


@pytest.mark.parametrize(
    ("port", "method", "path", "body"),
    [
        (ENVD, "GET", "/envs", None),
        (ENVD, "GET", "/files?path=/etc/hosts", None),
        (ENVD, "POST", "/process.Process/List", {}),
        (INTERPRETER, "POST", "/execute", {"code": "true", "language": "bash"}),
    ],
)
def test_only_the_sandbox_s_own_token_is_accepted(
    server, interpreter, sandbox, port, method, path, body
):
    for headers in {}, {"X-Access-Token": ""}, token_of(sandbox), {"X-API-Key": server.api_key}:
        reply = visit(server, interpreter, path, port, method, headers, json=body)
        assert (reply.status_code, reply.json()["code"]) == (401, 401)
    own = token_of(interpreter)
    assert visit(server, interpreter, path, port, method, own, json=body).status_code == 200


def test_without_a_token_only_health_and_the_context_routes_answer(server, interpreter):
    assert visit(server, interpreter, "/health", ENVD).status_code == 204
    assert visit(server, interpreter, "/contexts", INTERPRETER).status_code == 200
    wrong = {"X-Access-Token": "wrong"}
    assert visit(server, interpreter, "/contexts", INTERPRETER, headers=wrong).status_code == 401
    assert visit(server, interpreter, "/contexts", ENVD).status_code == 401
    for path in "/contexts/..%2Fexecute", "/contexts/x/y", "/health":
        assert visit(server, interpreter, path, INTERPRETER, "POST", json={}).status_code == 401


@pytest.mark.parametrize("path", ["/init", "/init?a", "/%69nit", "/init/"])
def test_init_is_out_of_reach(server, sandbox, path):
    reply = visit(server, sandbox, path, ENVD, "POST", token_of(sandbox), json={})
    assert reply.status_code == 404


def test_a_signed_url_finds_its_sandbox(server, make_sandbox):
    name = "a b+c%20'日本語😀.txt"
    sandboxes = [make_sandbox() for _ in range(3)]
    for each in sandboxes:
        sent = fetch(
            server, each.upload_url(name), "POST", files={"file": each.sandbox_id.encode()}
        )
        assert sent.status_code == 200
    for each in sandboxes:
        assert each.files.read(name) == each.sandbox_id
        reply = fetch(server, each.download_url(name, use_signature_expiration=600))
        assert reply.text == each.sandbox_id
        assert reply.headers["Content-Security-Policy"].startswith("sandbox")


def test_a_signature_grants_one_thing(server, sandbox, make_sandbox):
    sandbox.files.write_files([{"path": name, "data": name} for name in ("shared", "private")])
    url = sandbox.download_url("shared", "user", use_signature_expiration=600)
    assert fetch(server, url, headers={"Host": sandbox.get_host(ENVD)}).text == "shared"
    assert fetch(server, url + "&path=private").text == "shared"

    for changed in (
        url.replace("shared", "private"),
        url.replace("?", "?p%61th=private&"),
        url.replace("username=user", "username=root"),
        url.replace("expiration=", "expiration=9"),
        url.split("&signature_expiration")[0],
    ):
        assert fetch(server, changed).status_code == 401
        assert fetch(server, changed, headers={"Host": sandbox.get_host(ENVD)}).status_code == 401
    assert fetch(server, url, "POST", files={"file": b"new"}).status_code == 401
    assert fetch(server, url, headers={"Host": make_sandbox().get_host(ENVD)}).status_code == 401
    assert visit(server, sandbox, f"/envs?{urlsplit(url).query}", ENVD).status_code == 401


def test_a_signature_expires(server, sandbox):
    reply = fetch(server, sandbox.download_url("/etc/hosts", use_signature_expiration=-5))
    assert reply.status_code == 401
    assert reply.text == '{"code":401,"message":"signature is already expired"}'


def test_a_page_may_call_envd_but_not_the_control_plane(server, sandbox):
    origin = {"Origin": "http://page.test"}
    asking = {**origin, "Access-Control-Request-Method": "POST"}
    allowed = "Access-Control-Allow-Origin"
    assert fetch(server, sandbox.upload_url("a"), "OPTIONS", asking).headers[allowed] == "*"
    assert fetch(server, sandbox.download_url("/etc/hosts"), headers=origin).headers[allowed] == "*"
    assert allowed not in server.request("OPTIONS", "/sandboxes", headers=asking).headers


def test_an_unknown_sandbox_has_the_wording_that_the_sdks_match(server):
    reply = server.request("GET", "/health", headers={"Host": f"{ENVD}-inone.localhost"})
    assert reply.status_code == 502
    assert reply.json() == {
        "sandboxId": "inone",
        "message": "The sandbox was not found",
        "code": 502,
    }


def test_the_cause_of_an_end_follows_that_wording(server, make_sandbox):
    killed, expired = make_sandbox(), make_sandbox(timeout=1)
    killed.kill()
    wait_until(lambda: not expired.is_running())
    for ended, cause in (killed, "killed"), (expired, "timeout"):
        body = visit(server, ended, "/health", ENVD).json()
        assert body["message"].startswith("The sandbox was not found: ")
        assert body["cause"] == cause


def test_a_stream_breaks_when_its_sandbox_is_killed(interpreter):
    handle = interpreter.commands.run("sleep 300", background=True)
    with pytest.raises(e2b.TimeoutException, match="killed"):
        interpreter.run_code(
            "import time; print(1, flush=True); time.sleep(300)",
            on_stdout=lambda _: interpreter.kill(),
        )
    with pytest.raises(e2b.TimeoutException, match="killed"):
        handle.wait()
