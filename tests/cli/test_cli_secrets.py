import json
from contextlib import closing

import pytest
from terminal import Terminal

from harness import AREIA


def seen_inside(server, name):
    flags = ["--template", "base", "--secret", f"V={name}"]
    return server.cli("shell", *flags, input='printf %s "$V"').stdout


def listed(server):
    return {item["name"]: item for item in json.loads(server.cli("secret", "ls", "--json").stdout)}


def test_set_use_and_remove(server):
    for given, value in [("first\r\n", "first"), ("two\nlines\n", "two\nlines\n")]:
        assert "first" not in server.cli("secret", "set", "CLI_KEY", input=given).stdout
        assert seen_inside(server, "cli_key") == value
    assert listed(server)["cli_key"]["currentVersion"] == 2
    code = "import os; os.environ['CLI_KEY'].split()"
    assert server.cli("run", "--secret", "CLI_KEY", "-c", code).stdout == "['two', 'lines']\n"

    server.cli("secret", "rm", "CLI_KEY")
    assert "cli_key" not in listed(server)
    assert "not found" in server.cli("secret", "rm", "CLI_KEY", check=False).stderr


def test_a_binding_stays_until_it_is_lifted(server):
    server.cli("secret", "set", "cli_bound", "--host", "a.test", "--host", "*.b.test", input="1")
    server.cli("secret", "set", "cli_bound", input="2")
    assert "a.test,*.b.test" in server.cli("secret", "ls").stdout
    assert seen_inside(server, "cli_bound").startswith("areia_placeholder_")
    server.cli("secret", "set", "cli_bound", "--unbind", input="3")
    assert seen_inside(server, "cli_bound") == "3"


def test_the_prompt_hides_the_value(server):
    with closing(Terminal(AREIA, "secret", "set", "cli_typed")) as terminal:
        terminal.expect("Value of cli_typed")
        terminal.type("hunter2\n")
        assert terminal.process.wait(60) == 0
        assert terminal.echoes and not terminal.shows("hunter2")
    assert seen_inside(server, "cli_typed") == "hunter2"


@pytest.mark.parametrize(
    ("args", "given", "message"),
    [
        (["A", "hunter2"], "", "standard input"),
        (["A=hunter2"], "", "standard input"),
        (["A"], "", "no value"),
        (["a b"], "hunter2", "letters"),
        (["A"], "hunter2\0", "UTF-8 text"),
        (["A"], "hunter2" * 10000, "at most 65536"),
        (["A", "--host", "https://a.test"], "hunter2", "without a scheme"),
        (["A", "--host", ""], "hunter2", "empty"),
        (["A", "--host", "a.test"], "hunter2\nmore", "one line"),
    ],
    ids=range(9),
)
def test_mistakes_never_echo_the_value(server, args, given, message):
    done = server.cli("secret", "set", *args, input=given, check=False)
    assert done.returncode == 1
    assert message in done.stderr and "hunter2" not in done.stderr


def test_import(make_server, tmp_path):
    server, file = make_server(), tmp_path / "app.env"
    lines = ["# keys", 'export PEM="a', 'é"', *(f"KEY_{n}={n}" for n in range(110))]
    for last in "oops", "sec_reserved=1":
        file.write_text("\n".join([*lines, last]))
        assert server.cli("secret", "import", file, check=False).returncode == 1
        assert not listed(server)

    file.write_text("\r\n".join(lines), encoding="utf-16")
    server.cli("secret", "import", file)
    assert len(listed(server)) == 111
    assert seen_inside(server, "PEM") == "a\né"
