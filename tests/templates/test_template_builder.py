"""guest/templates/build, on a copy with recipes and a cache of its own."""

import json
import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, template_root


class Builder:
    def __init__(self, folder):
        self.recipes = shutil.copytree(ROOT / "guest/templates", folder / "templates") / "recipes"
        self.store, self.links = folder / "cache/templates", folder / "links"
        self.command = [folder / "templates/build", "--cache", folder / "cache"]
        self.store.mkdir(parents=True)
        for name in "base", "code-interpreter-v1":
            built = template_root(name).parent
            (self.store / built.name).symlink_to(built)

    def add_recipe(self, name, setup, parent="base"):
        (self.recipes / name).mkdir()
        if parent:
            (self.recipes / name / "parent").write_text(f"{parent}\n")
        (self.recipes / name / "setup.sh").write_text(setup)

    def start(self, *names, **environ):
        command = [*self.command, "--link", self.links, *names]
        return subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | environ
        )

    def run(self, *names, **environ):
        process = self.start(*names, **environ)
        messages = process.communicate()[1]
        return process.returncode, messages

    def built(self):
        listing = subprocess.check_output([*self.command, "--list"], text=True)
        return {line.split()[0] for line in listing.splitlines() if not line.endswith(" -")}


@pytest.fixture
def builder():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Builder(Path(folder))


def test_built_templates_are_linked_and_described(builder):
    assert builder.run() == (0, "")

    assert (builder.links / "code-interpreter-v1/warm").exists()
    assert not (builder.links / "base/warm").exists()
    assert not (builder.links / "code-interpreter-full.json").exists()
    description = json.loads((builder.links / "base.json").read_text())
    assert (description["version"], description["user"]) == (1, "user")
    assert description["registries"]
    assert all(host and "/" not in host for host in description["registries"])


@pytest.mark.parametrize("name", ["nope", "../recipes/base", "", "*"])
def test_an_unknown_name_is_refused_with_the_known_ones(builder, name):
    status, messages = builder.run(name)
    assert status == 1
    assert f"there is no template '{name}'; there are: base code-interpreter" in messages


def test_a_changed_recipe_outdates_its_template_and_those_built_on_it(builder):
    assert builder.built() == {"base", "code-interpreter-v1"}
    with (builder.recipes / "base/packages.txt").open("a") as packages:
        packages.write("tree\n")
    assert builder.built() == set()


def test_a_failed_build_says_why_and_offers_nothing(builder):
    builder.add_recipe("broken", "true", parent=None)

    status, messages = builder.run("broken", AREIA_DEBIAN_MIRROR="copy:/no-such-mirror")

    assert status == 1
    assert "no-such-mirror" in messages and "template broken was not built" in messages
    assert "broken" not in builder.built()
    assert not (builder.links / "broken.json").exists()


def test_racing_builds_make_one_template_that_follows_the_host(builder, tmp_path):
    authority = tmp_path / "company.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=company -keyout /dev/null -out"
    subprocess.run([*make.split(), authority], check=True, capture_output=True)
    host = {
        "SSL_CERT_FILE": str(authority),
        "PIP_INDEX_URL": "https://me:hunter2@python.mirror.test/simple",
        "npm_config_registry": "https://me:hunter2@node.mirror.test/",
    }
    # The recipe is the control: it does see the password.
    builder.add_recipe("small", "grep -q hunter2 /etc/pip.conf")

    builds = [builder.start("small", **host) for _ in range(2)]
    messages = "".join(build.communicate()[1] for build in builds)

    assert [build.returncode for build in builds] == [0, 0], messages
    assert messages.count("] done") == 1
    etc = builder.links / "small/rootfs/etc"
    assert authority.read_text() in (etc / "ssl/certs/ca-certificates.crt").read_text()
    assert "index-url = https://python.mirror.test/simple" in (etc / "pip.conf").read_text()
    description = (builder.links / "small.json").read_text()
    assert {"python.mirror.test", "node.mirror.test"} <= set(json.loads(description)["registries"])
    assert "hunter2" not in description
    places = [etc, etc / "../root", etc / "../usr/local/etc", etc / "../var/log"]
    assert subprocess.run(["grep", "-rl", "hunter2", *places]).returncode == 1
    assert str(builder.store) not in Path("/proc/self/mountinfo").read_text()
    assert stat.S_IMODE(builder.store.stat().st_mode) == 0o700
