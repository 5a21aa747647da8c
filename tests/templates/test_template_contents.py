"""What the built-in templates promise, seen from inside a sandbox."""

import io
import zipfile

import pytest

from harness import CACHE, ROOT


def wheel(name, version, source):
    info = f"{name}-{version}.dist-info"
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(f"{name}.py", source)
        files.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        files.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
        files.writestr(f"{info}/RECORD", "")
    return f"{name}-{version}-py3-none-any.whl", archive.getvalue()


def test_base_has_its_tools(sandbox):
    sandbox.files.write("hello.c", '#include <stdio.h>\nint main(void) { puts("c"); }')
    script = """set -e
        cc hello.c -o hello && ./hello
        python -c 'print("python")'
        node -p '"node"'
        git init -q repository && echo git
        curl -s file:///etc/hostname"""
    assert sandbox.commands.run(script).stdout.split() == ["c", "python", "node", "git", "sandbox"]


def test_user_has_sudo_without_a_password_or_a_warning(sandbox):
    done = sandbox.commands.run("whoami; sudo whoami")
    assert (done.stdout, done.stderr) == ("user\nroot\n", "")


def test_a_login_shell_keeps_the_path_that_was_asked_for(sandbox):
    done = sandbox.commands.run("echo $PATH", envs={"PATH": "/opt/mine:/usr/bin"})
    assert done.stdout == "/opt/mine:/usr/bin\n"


@pytest.mark.parametrize("user", ["user", "root"])
def test_pip_installs_and_replaces_packages_for_everyone(interpreter, user):
    for name in "novelty", "xlrd":
        path = interpreter.files.write(*wheel(name, "99", "origin = 'mine'")).path
        interpreter.commands.run(f"pip install --no-index {path}", user=user)
    execution = interpreter.run_code("import novelty, xlrd; novelty.origin + xlrd.origin")
    assert execution.text == "minemine"


def test_npm_installs_globally_without_sudo(sandbox):
    sandbox.files.write("tool/package.json", '{"name":"tool","version":"1.0.0","bin":"tool.js"}')
    sandbox.files.write("tool/tool.js", "#!/usr/bin/env node\nconsole.log('installed')")
    done = sandbox.commands.run("npm install -g --offline --no-audit --silent ./tool && tool")
    assert done.stdout == "installed\n"


def test_the_interpreter_has_exactly_the_pinned_packages(interpreter):
    pins = (ROOT / "guest/templates/recipes/code-interpreter-v1/requirements.txt").read_text()
    installed = interpreter.commands.run("pip freeze").stdout.lower().replace("_", "-").split()
    assert {line for line in pins.splitlines() if "==" in line} <= set(installed)


@pytest.mark.parametrize("user", ["user", "root"])
def test_packages_import_without_writing_bytecode_or_a_font_cache(interpreter, user):
    modules = "bs4, docx, matplotlib.pyplot, openpyxl, pandas, plotly, pytest, reportlab, requests"
    modules += ", scipy, seaborn, sklearn, sympy, xlrd"
    done = interpreter.commands.run(
        f"touch /tmp/before && python -c 'import {modules}' && "
        "find /usr/local /usr/lib/python3* ~ -type f -newer /tmp/before",
        user=user,
    )
    assert (done.stdout, done.stderr) == ("", "")


def test_the_full_template_adds_r_java_and_more_packages(server, make_sandbox, full_template):
    done = server.admin("template", "build", full_template, "--cache", CACHE)
    assert done.stdout == f"Template {full_template} is ready.\n"

    script = "Rscript -e 'cat(6 * 7)' && java -version && python -c 'import cv2, numba, spacy'"
    assert make_sandbox(full_template).commands.run(script).stdout == "42"
