"""The four ways to install, each used from outside the checkout. tests/machine has dpkg itself."""

import os
import subprocess
import sys
from contextlib import closing
from unittest.mock import patch

import pytest

from harness import ROOT, Server

pytestmark = pytest.mark.timeout(900)


def run(*command, **options):
    options["env"] = {**os.environ, **options.get("env", {})}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """The files as they are now, whether or not they have been committed."""
    folder = tmp_path_factory.mktemp("areia.git")
    git = ["git", "--git-dir", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init", "--bare")
    run(*git, "--work-tree", ROOT, "add", "--all", cwd=ROOT)
    run(*git, "--work-tree", ROOT, "commit", "--message", "All", cwd=ROOT)
    return f"file://{folder}"


def run_main_job(prefix, tmp_path):
    with patch("harness.server.AREIA", prefix / "bin/areia"), closing(Server()) as server:
        server.start()
        example = prefix / "share/doc/areia/examples/chart.py"
        assert "72 sales" in run(sys.executable, example, cwd=tmp_path, env=server.env)
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_debian_package(tmp_path):
    package = ROOT / run(ROOT / "scripts/package").strip()
    run("dpkg-deb", "--raw-extract", package, tmp_path / "root")
    usr = tmp_path / "root/usr"

    assert "libsodium" in run("dpkg-deb", "--field", package, "Depends")
    assert "/usr/bin/areia serve" in (usr / "lib/systemd/system/areia.service").read_text()
    assert "profile areia /usr/bin/areia" in (usr / "share/areia/apparmor").read_text()
    run("bash", "-n", usr / "share/bash-completion/completions/areia")
    page = run("zcat", usr / "share/man/man1/areia.1.gz")
    assert run("mandoc", "-Tlint", "-Werror", input=page) == ""
    assert "areia workspace create" in page

    # Every example in the shipped configuration is a real option.
    lines = (tmp_path / "root/etc/areia/areia.conf").read_text().splitlines()
    config = tmp_path / "all.conf"
    config.write_text("\n".join(line[1:] for line in lines if " = " in line))
    run(usr / "bin/areia", "serve", "--help", env={"AREIA_CONFIG": str(config)})

    run_main_job(usr, tmp_path)


def test_meson_from_a_git_url(git_url, tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    run("git", "clone", "--quiet", git_url, source)
    run("meson", "setup", "build", "--prefix", prefix, cwd=source)
    run("meson", "install", "-C", "build", cwd=source)
    run("rm", "-rf", source)
    run_main_job(prefix, tmp_path)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_python_client(server, git_url, tmp_path, source):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if source == "wheel":
        # From a copy, because setuptools builds inside the folder.
        run("cp", "-r", ROOT / "clients/python", tmp_path / "copy")
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, tmp_path / "copy")
        [target] = tmp_path.glob("areia-*.whl")
    else:
        target = f"git+{git_url}#subdirectory=clients/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(*pip, "--python", python, "install", "--no-compile", target)

    program = (
        "from areia import CodeInterpreter\n"
        "with CodeInterpreter() as sandbox: print(sandbox.notebook.exec_cell('6 * 7').text)"
    )
    assert run(python, "-I", "-c", program, cwd=tmp_path) == "42\n"
