"""/areia/v1/tasks as a browser uses it, and what the history keeps."""

import hashlib
import json
from pathlib import Path

import pytest
from areia import TaskError, Tasks
from task_tools import runs

from harness.host import stored_bytes
from harness.providers import Reply

TASKS = "/areia/v1/tasks"


def parse_events(response):
    assert response.headers["Content-Type"].startswith("text/event-stream")
    blocks = [
        dict(x.split(": ", 1) for x in b.split("\n")) for b in response.text.split("\n\n") if b
    ]
    return [(int(block["id"]), json.loads(block["data"])) for block in blocks if "id" in block]


def test_create_follow_reattach_download_and_delete(api, model, make_team):
    copy = "!mkdir /out/d; cp 'a b.txt' '/out/d/<é\">.html'; touch /out/empty; echo x >'a b.txt'"
    model.script(runs(copy), Reply("Copied\u2028it."))
    body = {"prompt": "copy", "model": "coder", "files": {"a b.txt": {"text": "<script>"}}}
    created = api("POST", TASKS, json=body)
    assert created.status_code == 201
    assert (created.json()["status"], created.json()["prompt"]) == ("running", "copy")
    path = f"{TASKS}/{created.json()['taskID']}"

    events = parse_events(api("GET", f"{path}/events"))
    assert [number for number, _ in events] == list(range(1, len(events) + 1))
    kinds = [event["type"] for _, event in events]
    assert kinds[:3] == ["start", "profile", "step"] and kinds[-1] == "end"
    assert "".join(e["text"] for _, e in events if e["type"] == "text") == "Copied\u2028it."
    assert parse_events(api("GET", f"{path}/events", headers={"Last-Event-ID": "4"})) == events[4:]
    assert parse_events(api("GET", f"{path}/events?after={len(events)}")) == []

    task = api("GET", path).json()
    assert "Read-only" in task["cells"][0]["output"]
    files = {file["path"]: file for file in task["files"]}
    page = api("GET", f"{path}/files/" + str(files['d/<é">.html']["number"]))
    assert page.content == b"<script>"
    assert files['d/<é">.html']["sha256"] == hashlib.sha256(b"<script>").hexdigest()
    assert page.headers["Content-Type"] == "application/octet-stream"
    assert (
        page.headers["Content-Disposition"] == "attachment; filename*=UTF-8''%3C%C3%A9%22%3E.html"
    )
    assert api("GET", f"{path}/files/{files['empty']['number']}").content == b""
    for missing, status in ("files/9", 404), ("requests/3", 404), ("files/x", 400):
        assert api("GET", f"{path}/{missing}").status_code == status

    routes = [("GET", ""), ("GET", "/events"), ("GET", "/files/1"), ("GET", "/requests/1")]
    routes += [("POST", "/cancel"), ("DELETE", "")]
    stranger = make_team()[1]
    assert api("GET", TASKS, key=stranger).json() == []
    follow_up = {"prompt": "x", "continue": task["taskID"]}
    assert api("POST", TASKS, key=stranger, json=follow_up).status_code == 404
    for method, rest in routes:
        assert api(method, path + rest, key=stranger).status_code == 404
        assert api(method, path + rest, key="e2b_0").status_code == 401
        assert api(method, path + rest).is_success
    assert api("GET", path).status_code == 404


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"prompt": " "}, 400, "'prompt' must say"),
        ({"prompt": "x" * 200_000}, 413, "128 KiB"),
        ({"budgte": 1}, 400, "did you mean 'budget'"),
        ({"budget": 0}, 400, "budget"),
        ({"budget": "1,5"}, 400, "budget"),
        ({"maxSteps": 101}, 400, "maxSteps"),
        ({"model": "nobody"}, 404, "nobody"),
        ({"workspace": "nowhere"}, 404, "nowhere"),
        ({"files": {"../x": {"text": ""}}}, 400, "must be relative"),
        ({"files": {"x": {"base64": "*"}}, "workspace": False}, 400, "malformed"),
    ],
)
def test_a_bad_request_leaves_nothing(api, model, body, status, cause):
    response = api("POST", TASKS, json={"prompt": "x", "model": "coder", **body})
    assert (response.status_code, cause in response.json()["message"]) == (status, True)
    assert api("GET", TASKS).json() == api("GET", "/sandboxes").json() == model.requests == []


def test_the_list_has_pages(api, tasks, model):
    ids = [tasks.ask(f"number {n}", model="coder", workspace=False).id for n in range(3)]
    first = api("GET", f"{TASKS}?limit=2")
    rest = api("GET", f"{TASKS}?limit=2&nextToken={first.headers['X-Next-Token']}")
    assert [task["taskID"] for task in first.json() + rest.json()] == ids[::-1]
    assert "X-Next-Token" not in rest.headers
    assert [task.id for task in tasks] == ids[::-1]


@pytest.mark.sqlite
def test_history_is_encrypted(tasks, model, server):
    Path("input-canary.csv").write_text("column_canary\n1\n")
    code = "print('output' + '-canary'); open('/out/name-canary', 'w').write('file' + '-canary')"
    model.script(runs(code), Reply("answer-canary"))
    task = tasks.ask("prompt-canary", "input-canary.csv", model="coder", workspace=False)
    assert task.read("name-canary") == b"file-canary"

    files = [server.log, *(server.data / "store").glob("*.db*")]
    stored = b"".join(part for path in files for part in stored_bytes(path))
    assert task.id.encode() in stored, "the search would find what is stored in clear"
    assert b"canary" not in stored


def test_files_outlast_their_replacement_unless_they_are_large(tasks, model):
    write = (
        "open('/out/small', 'w').write('{0}'); open('/out/large', 'w').write('{0}' * (65 << 20))"
    )
    model.script(runs(write.format("a")), Reply("ok"), runs(write.format("b")), Reply("ok"))
    first = tasks.ask("one", model="coder")
    assert first.read("large") == b"a" * (65 << 20)
    tasks.ask("two", model="coder")
    assert first.read("small") == b"a"
    with pytest.raises(Exception, match="complete message body"):
        first.read("large")


def test_without_a_workspace_a_file_past_the_limit_is_reported(tasks, model):
    model.script(runs("!truncate -s 65M /out/large; echo >/out/small"), Reply("ok"))
    task = tasks.ask("big", model="coder", workspace=False)
    assert task.status == "failed" and "keeps only 64 MiB" in task.error
    assert [file.path for file in task.files] == ["small"]


def test_outputs_under_a_customer_key_need_that_key(server, team, tasks, model):
    model.script(runs("!echo private >/out/a"), Reply("ok"))
    with Tasks(server.url, team[1], workspace_key="k" * 32) as holder:
        task = holder.ask("write", model="coder")
        assert task.read("a") == b"private\n"
    with pytest.raises(TaskError) as refusal:
        tasks.get(task.id).read("a")
    assert refusal.value.status == 403


def test_the_client_writes_nothing_through_a_link(tasks, model, tmp_path):
    model.script(runs("!mkdir /out/d; echo >/out/d/a"), Reply("ok"))
    task = tasks.ask("write", model="coder", workspace=False)
    assert task.download("plain") == [tmp_path / "plain/d/a"]
    Path("linked").mkdir()
    Path("linked/d").symlink_to(tmp_path)
    with pytest.raises(PermissionError):
        task.download("linked")
    assert not Path("a").exists()
