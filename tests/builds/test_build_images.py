"""Building on images, and from both command lines. The server's network has no uplink."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, closing

import pytest
from e2b import BuildException, Sandbox, Template, wait_for_port

from harness import Network, Server, template_root, wait_until
from harness.images import (
    HTPASSWD,
    PASSWORD,
    USERNAME,
    Layout,
    Registry,
    bash_layer,
    busybox_layer,
    member,
    run,
    tar,
)

REGISTRY_PORT = 5000
LOGIN = {"username": USERNAME, "password": PASSWORD}


@pytest.fixture(scope="module")
def network():
    with closing(Network()) as made:
        yield made


@pytest.fixture(scope="module")
def server(network):
    flags = ["--pool", "0", "--insecure-registry", f"127.0.0.1:{REGISTRY_PORT}"]
    with ExitStack() as stack:
        own = stack.enter_context(closing(Server(*flags, network=network)))
        own.start()
        stack.enter_context(own.activated())
        yield own


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    made = Layout(tmp_path_factory.mktemp("images") / "layout")
    made.add("busybox", [busybox_layer()])
    return made


@pytest.fixture(scope="module")
def registry(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    (folder / "htpasswd").write_text(HTPASSWD)
    auth = {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}
    with closing(Registry(folder, network, REGISTRY_PORT, auth)) as started:
        yield started


@pytest.fixture
def push(registry, name):
    return lambda source: registry.push(source, name, f"--dest-creds={USERNAME}:{PASSWORD}")


def test_busybox_is_made_usable(build, name, push, layout, make_sandbox, tmp_path):
    (tmp_path / "index.html").write_text("hello")
    template = (
        Template(file_context_path=tmp_path)
        .from_image(push(layout.source("busybox")), **LOGIN)
        .copy("*.html", "www/")
        .run_cmd("echo $(id -un) $PWD > made")
        .set_start_cmd("httpd -f -p 8000 -h www", wait_for_port(8000))
    )
    build(template, name)
    assert "The image has no bash, so its sh stands in for it" in build.log

    sandbox = make_sandbox(name)
    ran = sandbox.commands.run("cat made; wget -qO- http://127.0.0.1:8000")
    assert ran.stdout == "user /home/user\nhello"
    build(template, name)
    assert build.log.count("CACHED") == 4
    assert not any(PASSWORD in line for line in build.log)


def test_an_images_settings_are_honoured(build, name, push, layout, make_sandbox):
    debian = tar(
        member("etc/profile", b"PATH=/usr/bin:/bin\n"),
        member("etc/apt/sources.list", b"deb http://ftp.xx.debian.org/debian-security/ x main\n"),
    )
    config = ["--config.env=PATH=/opt/bin:/bin", "--config.env=KIND=image"]
    config += ["--config.user=1500:60", "--config.workingdir=/app"]
    source = layout.add(name, [bash_layer(), debian], *config, parent="busybox")
    show = "echo $(id -u):$(id -g) $PWD $PATH $KIND ${BASH_VERSION:+bash}"
    build(Template().from_image(push(source), **LOGIN).run_cmd(f"{show} > built"), name)

    sandbox = make_sandbox(name)
    expected = "1500:60 /app /opt/bin:/bin image bash\n"
    assert sandbox.commands.run(show).stdout == sandbox.files.read("/app/built") == expected
    assert sandbox.commands.run("id -un", user="user").stdout == "user\n"

    host = template_root("base")
    for path in "etc/pip.conf", "etc/ssl/certs/ca-certificates.crt":
        assert sandbox.files.read(f"/{path}") == (host / path).read_text()
    mirror = sandbox.files.read("/etc/apt/sources.list").split()[1]
    assert f" {mirror} trixie-security " in (host / "etc/apt/sources.list").read_text()


def test_an_image_without_a_shell_is_refused(build, name, push, layout):
    image = push(layout.add(name, [tar(member("program", b"\x7fELF", mode=0o755))]))

    with pytest.raises(BuildException, match=r"step base .* the image needs a /bin/sh"):
        build(Template().from_image(image, **LOGIN), name)


def test_a_template_cannot_add_to_the_packages_network(server, build, name, layout, push):
    settings = tar(member("etc/pip.conf", b"[global]\nindex-url = http://mine.test/simple\n"))
    image = push(layout.add(name, [settings], parent="busybox"))
    built = server.request("POST", "/v3/templates", json={"name": name}).json()
    recipe = {"fromImage": image, "fromImageRegistry": {"type": "registry", **LOGIN}}
    path = f"/v2/templates/{name}/builds/{built['buildID']}"
    server.request("POST", path, json=recipe | {"registries": ["mine.test"]}).raise_for_status()
    wait_until(lambda: Template.exists(name), "the build")

    with Sandbox.create(name, metadata={"areia.network": "packages"}) as sandbox:
        sandbox.commands.run("nslookup mine.test || true")
        logs = f"/v2/sandboxes/{sandbox.sandbox_id}/logs"
        wait_until(lambda: "mine.test" in server.request("GET", logs).text, "a refusal")
        assert "neither a package registry" in server.request("GET", logs).text


def test_a_team_without_the_internet_pulls_only_what_the_operator_named(build, name, make_team):
    _, key = make_team("--network", "packages")

    with pytest.raises(BuildException, match="only registries that the operator has named"):
        build(Template().from_image("registry.test/image"), name, api_key=key)


def test_areia_template(server, name, layout, tmp_path):
    archive = tmp_path / "image.tar"
    run(
        "skopeo", "--insecure-policy", "copy", layout.source("busybox"), f"docker-archive:{archive}"
    )
    server.cli("template", "import", name, archive, "--run", "echo one > /steps")
    flags = ["--from-template", name, "--run", "echo two | tee -a /steps", "--cpu", "1"]
    done = server.cli("template", "build", f"{name}-2", *flags)
    assert "\ntwo\n" in done.stderr
    with Sandbox.create(f"{name}-2") as sandbox:
        assert sandbox.files.read("/steps") == "one\ntwo\n"

    rows = {row.split()[0]: row.split() for row in server.cli("template", "ls").stdout.splitlines()}
    assert rows[f"{name}-2"][2:5] == [done.stdout.split()[-1].rstrip("."), "ready", "1"]
    assert "base" in rows
    newest = server.request("GET", "/areia/v1/builds?limit=1").json()
    assert [(item["name"], item["tags"]) for item in newest] == [(f"{name}-2", ["default"])]

    archive.write_text("no archive")
    failed = server.cli("template", "import", name, archive, check=False)
    assert (failed.returncode, "step base" in failed.stderr) == (1, True)
    server.cli("template", "rm", name, f"{name}-2")
    assert name not in server.cli("template", "ls", "--json").stdout


def test_e2b_template(server, name, tmp_path):
    program = shutil.which("e2b")
    assert program, "scripts/test puts @e2b/cli on the PATH"
    env = server.env | {"PATH": os.environ["PATH"], "HOME": tmp_path, "NO_COLOR": "1"}
    env |= {"NO_UPDATE_NOTIFIER": "1", "DO_NOT_TRACK": "1"}

    def e2b(*args):
        with server.network.entered():
            command = [program, "template", *args]
            return subprocess.check_output(command, env=env, cwd=tmp_path, timeout=120)

    (tmp_path / "note").write_text("noted")
    (tmp_path / "Dockerfile").write_text("FROM e2bdev/base\nCOPY note /note\n")
    e2b("create", name, "--cpu-count", "1")
    with Sandbox.create(name) as sandbox:
        assert sandbox.files.read("/note") == "noted"

    e2b("publish", name, "--yes")
    (listed,) = [item for item in json.loads(e2b("list", "-f", "json")) if name in item["aliases"]]
    assert (listed["public"], listed["cpuCount"]) == (True, 1)
    e2b("delete", name, "--yes")
    assert not Template.exists(name)
