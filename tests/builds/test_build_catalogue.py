"""Names, tags and teams; builds that overlap or are cut short; and what is cleared away."""

import signal

import httpx
import pytest
from e2b import BuildException, Sandbox, SandboxException, Template, TemplateException

from harness import wait_until
from harness.host import paths_below


def saying(word):
    return Template().from_base_image().run_cmd(f"echo -n {word} > word")


def gated(word, unique):
    """Its step runs until open_gate()."""
    step = (
        f"{unique}; echo at the gate; until [ -e go ]; do sleep 0.05; done; echo -n {word} > word"
    )
    return Template().from_base_image().run_cmd(step)


def word_of(reference, **options):
    with Sandbox.create(reference, **options) as sandbox:
        return sandbox.files.read("word")


def await_gate(built):
    def is_there():
        status = Template.get_build_status(built)
        assert status.status == "building"
        return "at the gate" in [entry.message for entry in status.log_entries]

    wait_until(is_there, "a line of the running step")


def sandboxes_of(server, built):
    query = {"metadata": f"buildID={built.build_id}"}
    return [
        item["sandboxID"] for item in server.request("GET", "/v2/sandboxes", params=query).json()
    ]


def open_gate(server, built):
    Sandbox.connect(*sandboxes_of(server, built)).files.write("go", "")
    wait_until(lambda: Template.get_build_status(built).status == "ready", "the build to end")


def test_tags_and_build_ids(build, name):
    first = build(saying("one"), f"{name}:v1", tags=["default", "Stable"])
    second = build(saying("two"), name.upper())
    assert (first.template_id, first.tags) == (second.template_id, ["v1", "default", "stable"])

    assert word_of(name) == word_of(first.template_id) == word_of(f"default/{name}") == "two"
    assert word_of(f"{name}:stable") == word_of(f"{name}:{first.build_id}") == "one"

    Template.assign_tags(f"{name}:v1", "default")
    assert word_of(name) == "one"
    assert [item.tags for item in Template.list_builds(name).next_items()] == [
        [],
        ["default", "stable", "v1"],
    ]
    pages = Template.list_builds(name, limit=1)
    assert [pages.next_items()[0].build_id for _ in range(2)] == [second.build_id, first.build_id]
    assert not pages.has_next

    with pytest.raises(SandboxException, match="no finished build called 'v9'"):
        Sandbox.create(f"{name}:v9")
    with pytest.raises(TemplateException, match="'default' cannot be removed"):
        Template.remove_tags(name, ["v1", "default"])
    assert len(Template.get_tags(name)) == 3


def test_a_template_is_private_until_it_is_shared(server, build, name, make_team):
    _, key = make_team()
    built = build(saying("ours"), name)
    path, theirs = f"/templates/{built.template_id}", {"X-API-Key": key}

    for reference in name, f"default/{name}", built.template_id, built.build_id:
        with pytest.raises(SandboxException, match="not found"):
            Sandbox.create(reference, api_key=key)
    assert server.request("GET", "/areia/v1/builds", headers=theirs).json() == []

    server.request("PATCH", f"/v2{path}", json={"public": True}).raise_for_status()
    assert word_of(f"default/{name}", api_key=key) == "ours"
    assert not Template.exists(name, api_key=key)
    for method, route, body in [
        ("DELETE", path, None),
        ("PATCH", path, {"public": False}),
        ("GET", f"{path}/builds/{built.build_id}/status", None),
        ("GET", f"{path}/files/abc", None),
        ("POST", "/templates/tags", {"target": built.template_id, "tags": ["x"]}),
        ("POST", "/v3/templates", {"name": built.template_id}),
        ("POST", "/v3/templates", {"name": f"default/{name}"}),
    ]:
        assert server.request(method, route, json=body, headers=theirs).status_code == 403, route


def test_teams_share_neither_cache_nor_uploads(build, name, make_team, tmp_path, unique):
    (tmp_path / "file").write_text(unique)
    template = Template(file_context_path=tmp_path).from_base_image().copy("file", "file")
    build(template, name)
    build(template, name)
    assert "CACHED" in build.log

    build(template, name, api_key=make_team()[1])
    assert "CACHED" not in build.log
    assert "Uploaded 'file'" in build.log


def test_an_upload_needs_its_link(server, name):
    server.request("POST", "/v3/templates", json={"name": name})
    offer = lambda: server.request("GET", f"/templates/{name}/files/{name}").json()  # noqa: E731
    link = offer()["url"]

    for wrong in link.replace(name, "other"), link.replace("expires=1", "expires=2"), link[:-1]:
        assert httpx.put(wrong, content=b"x").status_code == 403
    assert not offer()["present"]
    assert httpx.put(link, content=iter([b"in ", b"chunks"])).status_code == 200
    assert offer()["present"]


@pytest.mark.parametrize(
    ("recipe", "reason"),
    [
        ({"steps": [{"type": "VOLUME", "args": ["/x"]}]}, "step 1: its type is 'VOLUME'"),
        ({"steps": [{"type": "ENV", "args": ["A", "1", "B"]}]}, "pairs"),
        ({"steps": [{"type": "COPY", "args": ["a", "b"], "filesHash": "../x"}]}, "hash of files"),
        ({"steps": [{"type": "USER", "args": ["x"]}] * 1001}, "at most 1000 steps"),
        ({"fromImage": "a", "fromTemplate": "b"}, "only one of"),
        ({"fromImage": "a", "fromImageRegistry": {"type": "aws"}}, "get-login-password"),
    ],
)
def test_bad_recipes(server, name, recipe, reason):
    built = server.request("POST", "/v3/templates", json={"name": name}).json()
    reply = server.request("POST", f"/v2/templates/{name}/builds/{built['buildID']}", json=recipe)

    assert reply.status_code == 400
    assert reason in reply.json()["message"]
    assert not Template.exists(name)


@pytest.mark.parametrize("bad", ["base", "two words", "a:", "../x", "x" * 128])
def test_bad_names(server, bad):
    assert server.request("POST", "/v3/templates", json={"name": bad}).status_code in (400, 403)


def test_of_concurrent_builds_the_later_one_wins(server, build, name, unique):
    earlier = Template.build_in_background(gated("earlier", unique), name)
    await_gate(earlier)
    build(saying("later"), name)
    open_gate(server, earlier)

    assert word_of(name) == "later"
    assert word_of(f"{name}:{earlier.build_id}") == "earlier"


def test_deleting_a_template(server, build, name, unique):
    build(saying("x"), name)
    with Sandbox.create(name), pytest.raises(TemplateException, match="is in use"):
        Template.delete(name)

    running = Template.build_in_background(gated("y", unique), name)
    await_gate(running)
    assert Template.delete(name)
    wait_until(lambda: not sandboxes_of(server, running), "the step's sandbox to end")
    assert not Template.delete(name)


def test_a_restart_interrupts_a_build(make_server, name, unique):
    server = make_server()
    Template.build(saying("before"), name)
    running = Template.build_in_background(gated("after", unique), name)
    await_gate(running)

    server.restart(signal.SIGKILL)

    status = Template.get_build_status(running)
    assert (status.status, status.reason.step) == ("error", "1")
    assert "step 1 was interrupted" in status.reason.message
    assert word_of(name) == "before"
    wait_until(lambda: not sandboxes_of(server, running), "the step's sandbox to end")


def test_unused_layers_are_collected(make_server):
    server = make_server("--build-cache-minutes", "0", "--build-retention-days", "0")

    def marking(template, word):
        return template.run_cmd(f"touch /{word}.mark", user="root")

    def marks():
        return {path.stem for path in paths_below(server.data / "layers") if path.suffix == ".mark"}

    Template.build(marking(Template().from_base_image(), "replaced"), "parent")
    assert marks() == {"replaced"}  # from the next build on, it may go at any time
    Template.build(marking(Template().from_base_image(), "shared"), "parent")
    Template.build(marking(Template().from_template("parent"), "child"), "child")
    Template.build(marking(Template().from_base_image(), "deleted"), "other")
    assert marks() - {"replaced"} == {"shared", "child", "deleted"}

    Template.delete("parent")
    Template.delete("other")

    wait_until(lambda: marks() == {"shared", "child"}, "unused layers to go")
    with Sandbox.create("child") as sandbox:
        sandbox.commands.run("ls /shared.mark /child.mark")


def test_a_build_has_its_teams_network(build, name, make_team, server):
    """Egress answers for a name that it refuses, so nothing leaves the machine."""
    _, key = make_team("--network", "none")

    with pytest.raises(BuildException, match="Could not resolve host"):
        build(Template().from_base_image().run_cmd("curl -sS http://a.invalid"), name, api_key=key)
    ended = server.request(
        "GET", "/areia/v1/sandboxes?state=running,ended", headers={"X-API-Key": key}
    ).json()
    log = server.request(
        "GET", f"/v2/sandboxes/{ended[0]['sandboxID']}/logs", headers={"X-API-Key": key}
    )
    assert "the team's network ceiling is 'none'" in log.text
