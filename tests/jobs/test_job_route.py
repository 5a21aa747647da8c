"""The cycle as one HTTP call."""

import base64
import io
import json
import tarfile

import httpx
import pytest

from harness import wait_until

PATH = "/areia/v1/jobs"
WITH_ARCHIVE = "application/vnd.areia.job+tar"


@pytest.fixture
def post(server, key):
    def call(job, archive=None):
        headers, body = {"X-API-Key": key}, json.dumps(job).encode()
        if archive is not None:
            headers["Content-Type"], body = WITH_ARCHIVE, body + b"\n" + archive
        return server.request("POST", PATH, headers=headers, content=body)

    return call


def events_of(response):
    assert response.status_code == 200, response.text
    return [json.loads(line) for line in response.content.splitlines()]


def printed(events):
    assert events[-1] == {"type": "exit", "code": 0}, events
    return "".join(event["text"] for event in events if event["type"] == "stdout")


def tar_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def test_one_call_does_it_all(server, key, post):
    code = "open('/out/r', 'w').write(open('a').read() + open('d/b').read()); open('a', 'w')"
    files = {"a": {"text": "1"}, "d/b": {"base64": base64.b64encode(b"2").decode()}}
    start, error, *rest = events_of(post({"code": code, "files": files}))
    assert start.keys() == {"type", "sandboxID", "workspace"}
    assert "Read-only file system" in error["text"]
    assert rest == [
        {"type": "file", "path": "r", "size": 2, "mode": 0o644},
        {"type": "data", "base64": base64.b64encode(b"12").decode()},
        {"type": "exit", "code": 1},
    ]
    assert server.request("GET", "/v2/sandboxes", headers={"X-API-Key": key}).json() == []
    assert printed(events_of(post({"command": 'cat "$1"', "args": ["/workspace/r"]}))) == "12"


def test_an_archive_with_packages_to_install(post):
    control = "Package: hi\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: b\n"
    build = "chmod 755 deb/usr/bin/hi; dpkg-deb -b deb /out/hi.deb"
    build += "; cd wheel; zip -r /out/greet-1-py3-none-any.whl *"
    sources = {
        "deb/DEBIAN/control": control,
        "deb/usr/bin/hi": "#!/bin/sh\necho apt",
        "wheel/greet.py": "print('pip')",
        "wheel/greet-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1",
        "wheel/greet-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
        "wheel/greet-1.dist-info/RECORD": "",
    }
    printed(events_of(post({"command": build, "writable": True}, tar_of(sources))))

    job = {
        "command": "hi; python3 -m greet; node -e 'require(\"hello\")'",
        "apt": ["/workspace/hi.deb"],
        "pip": ["/workspace/greet-1-py3-none-any.whl"],
        "npm": ["./hello"],
    }
    module = {
        "hello/package.json": '{"name": "hello", "version": "1.0.0"}',
        "hello/index.js": "console.log('npm')",
    }
    assert printed(events_of(post(job, tar_of(module)))) == "apt\npip\nnpm\n"


def test_a_client_that_leaves_ends_the_job(server, key):
    headers = {"X-API-Key": key}

    def running():
        return server.request("GET", "/v2/sandboxes", headers=headers).json()

    job = {"command": "sleep 200"}
    with httpx.stream(
        "POST", server.url + PATH, headers=headers, json=job, timeout=60, trust_env=False
    ):
        assert len(running()) == 1
    wait_until(lambda: not running(), "the sandbox to end")


def test_a_killed_sandbox_is_reported(server, key):
    headers, job = {"X-API-Key": key}, {"command": "sleep 200"}
    with httpx.stream(
        "POST", server.url + PATH, headers=headers, json=job, timeout=60, trust_env=False
    ) as response:
        events = map(json.loads, response.iter_lines())
        server.request("DELETE", f"/sandboxes/{next(events)['sandboxID']}", headers=headers)
        *_, end = events
    assert end["code"] == 125 and "killed" in end["error"]


def test_bad_requests_are_refused_and_leave_no_sandbox(server, key, post):
    many = {str(number): {"text": ""} for number in range(257)}
    for job, archive, status, message in [
        ({}, None, 400, "exactly one of"),
        ({"code": "1", "command": "true"}, None, 400, "exactly one of"),
        ({"code": "1", "workspce": "a"}, None, 400, "did you mean 'workspace'"),
        ({"code": "1", "workspace": True}, None, 400, "a name, or false"),
        ({"code": "1", "workspace": "nope"}, None, 404, "nope"),
        ({"code": "1", "language": "cobol"}, None, 400, "'language'"),
        ({"code": "1", "pip": "numpy"}, None, 400, "pip"),
        ({"code": "1", "sandbox": {"metadata": 1}}, None, 400, "metadata"),
        ({"code": "1", "files": {"../a": {"text": ""}}}, None, 400, "must be relative"),
        ({"code": "1", "files": {"a": {"base64": "!"}}}, None, 400, "malformed"),
        ({"code": "1", "files": many}, None, 400, "more than 256"),
        ({"code": "1"}, b"not an archive" * 100, 400, "could not be unpacked"),
        ({"code": "1" * (16 << 20)}, None, 413, "16 MiB"),
    ]:
        response = post(job, archive)
        assert (response.status_code, message in response.text) == (status, True), response.text
    assert server.request("GET", "/v2/sandboxes", headers={"X-API-Key": key}).json() == []
    assert server.request("POST", PATH, headers={}, json={"code": "1"}).status_code == 401
    assert server.request("GET", PATH).status_code == 405
