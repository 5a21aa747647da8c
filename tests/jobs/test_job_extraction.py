"""What a job leaves in /out may be anything."""

import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest


def test_only_plain_files_come_out(sh):
    script = """cd /out; echo ok >plain; ln plain hard; ln -s /etc/passwd link; ln -s / root
        mkfifo fifo; cp plain setuid; sudo chown root setuid; sudo chmod 6777 setuid
        cp plain locked; chmod 0 locked; ln -s x $'\\e[2Jname'"""
    done = sh(script, "-o", "out")
    assert sorted(os.listdir("out")) == ["hard", "locked", "plain", "setuid"]
    assert Path("out/setuid").stat().st_mode & 0o7100 == 0o100
    assert Path("out/hard").stat().st_nlink == 1
    assert "skipped link: it is a link" in done.stderr and "\x1b" not in done.stderr
    assert "skipped fifo: it is a special file" in done.stderr
    saved = sh("cd /workspace; stat -c '%n %a' *").stdout
    assert saved == "hard 644\nlocked 644\nplain 644\nsetuid 755\n"


@pytest.mark.parametrize(
    ("script", "flags", "message"),
    [
        ("truncate -s 1T a", [], "pass the outputs' limit"),
        ("truncate -s 200M a", ["--disk-mb", "128"], "limit of 128 MiB"),
        ("head -c 700K /dev/zero >a; ln a b", ["--max-size-mb", "1"], "limit of 1 MiB"),
        ("mkdir -p $(printf 'd/%.0s' {1..500})", [], "more than 64 folders deep"),
        ("echo >$'\\xff'", [], "lost 1 of the outputs"),
    ],
)
def test_excess_is_refused_and_the_rest_is_kept(sh, script, flags, message):
    done = sh(f"cd /out; echo ok >z; {script}", "-o", "out", "--no-workspace", *flags, status=125)
    assert message in done.stderr
    assert Path("out/z").read_text() == "ok\n"
    assert sum(path.lstat().st_size for path in Path("out").rglob("*")) < 1 << 20


def test_the_number_of_outputs_is_limited(sh):
    done = sh("cd /out; seq 20001 | xargs mkfifo", "--no-workspace", status=125)
    assert "only the first 20000" in done.stderr


def test_local_links_and_git_are_not_written_through(sh, write):
    write({"elsewhere/file": "mine", "out/.git/config": "mine"})
    Path("out/folder").symlink_to("../elsewhere")
    Path("out/file").symlink_to("../elsewhere/file")
    script = "cd /out; mkdir folder .git; echo job | tee file folder/file .git/config"
    sh(script, "-o", "out", status=125)
    assert Path("elsewhere/file").read_text() == Path("out/.git/config").read_text() == "mine"
    assert Path("out/file").read_text() == "job\n"


@pytest.mark.parametrize(
    ("path", "size", "status"),
    [
        ("good", 1, 0),
        ("../bad", 1, 125),
        ("a/../../bad", 1, 125),
        ("{}/bad", 1, 125),
        ("bad", 2, 125),
    ],
)
def test_the_client_does_not_trust_the_server_either(sh, cleanup, tmp_path, path, size, status):
    events = [
        {"type": "file", "path": path.format(tmp_path), "size": size},
        {"type": "data", "base64": base64.b64encode(b"x").decode()},
        *([{"type": "exit", "code": 0}] if size == 1 else []),
    ]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write("".join(json.dumps(event) + "\n" for event in events).encode())

    mock = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=mock.handle_request, daemon=True).start()
    url = f"http://127.0.0.1:{mock.server_port}"
    sh("true", "-o", "out", env={"E2B_API_URL": url, "E2B_SANDBOX_URL": url}, status=status)
    files = [path.name for path in tmp_path.rglob("*") if path.is_file()]
    assert files == ([] if status else ["good"])
