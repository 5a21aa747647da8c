"""`areia ask` and `areia task`."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from task_tools import SAVE_AND_HANG, last_message, runs

from harness import AREIA, SAMPLES
from harness.providers import Reply

TOTAL = "from areia_kernel.tables import read\nprint(round(read('vendas.csv').valor.sum(), 2))"


def test_ask_then_continue_then_look_back(cli, model):
    shutil.copy(SAMPLES / "vendas.csv", ".")
    write = "!mkdir /out/d; echo 1 >/out/d/a.txt; printf '\\033[2Jcleared'"
    model.script(runs(TOTAL, write), Reply("It is\n\x1b]0;title\x07556405.25."))
    done = cli("ask", "total", "vendas.csv", "--out", "results/", "--model", "coder")
    assert done.stdout == "It is\n?]0;title?556405.25.\n"
    assert (
        "\x1b" not in done.stderr
        and "556405.25\n" in done.stderr
        and "cost 0.00004 credits" in done.stderr
    )
    assert Path("results/d/a.txt").read_text() == "1\n"
    assert TOTAL in Path("results/task.py").read_text()

    model.script(runs(TOTAL + "\n!cat /workspace/d/a.txt"), Reply("The same."))
    lines = cli("ask", "--continue", "again", "--json", cwd="results").stdout.splitlines()
    *events, task, status = map(json.loads, lines)
    assert (events[-1]["type"], task["answer"], status["code"]) == ("end", "The same.", 0)
    assert last_message(model)["content"].split() == ["556405.25", "1"]
    assert "It is" in json.dumps(model.requests[-1]) and task["settings"]["model"] == "coder"

    first = task["continues"]
    assert [row.split()[0] for row in cli("task", "ls").stdout.splitlines()[1:]] == [
        task["taskID"],
        first,
    ]
    assert cli("task", "show", first).stdout == done.stdout
    assert (
        list(map(json.loads, cli("task", "sent", first).stdout.splitlines())) == model.requests[:2]
    )
    cli("task", "get", first, "--out", "again")
    assert Path("again/d/a.txt").exists()
    cli("task", "rm", first)
    assert "no task" in cli("task", "show", first, status=1).stderr


def test_secrets_network_folders_and_limits(cli, model):
    cli("secret", "set", "TOKEN", input="hunter2-value")
    Path("project").mkdir()
    Path("project/.env").write_text("KEY=1")
    Path("project/rows.json").write_text('[{"n": 1}]')
    model.script(runs("import os; print(len(os.environ['TOKEN']), os.listdir('project'))"))
    flags = ["--secret", "TOKEN", "--network", "none", "--no-workspace", "--max-steps", "1"]
    done = cli("ask", "-", "project", "-m", "coder", *flags, input="look", status=1)
    assert "13 ['rows.json']" in done.stderr and "limit of 1 step" in done.stderr
    told = last_message(model)["content"]
    assert "TOKEN" in told and "no network" in told and "project/rows.json" in told
    assert "hunter2" not in told


def test_mistakes_are_named(cli, model):
    for args, cause in [
        (["x", "missing.csv"], "missing.csv"),
        (["x", "--budget", "lots"], "--budget"),
        (["x", "--continue"], "areia task ls"),
        (["x", "--after", "nothing"], "no task"),
    ]:
        assert cause in cli("ask", *args, status=125).stderr
    assert model.requests == []


def test_ctrl_c_cancels_and_still_fetches_the_outputs(server, team, model, api):
    model.script(runs(SAVE_AND_HANG))
    with subprocess.Popen(
        [AREIA, "ask", "hang", "-m", "coder", "--no-workspace", "--out", "results"],
        env={**os.environ, **server.env, "E2B_API_KEY": team[1]},
        stderr=subprocess.PIPE,
    ) as process:
        assert b"saved\n" in iter(process.stderr.readline, b"")
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    assert Path("results/part.txt").read_text() == "half"
    assert api("GET", "/areia/v1/tasks").json()[0]["status"] == "cancelled"
    assert api("GET", "/sandboxes").json() == []


def test_slips_in_the_arguments_cost_nothing(cli, model):
    Path("a.csv").write_text("n\n1\n")
    for args, advice in [
        (["a.csv"], "say first what you want"),
        (["a.csv", "add them up"], "say first what you want"),
        (["add", "them", "up"], "put the prompt in quotes"),
        (["add them up", "-"], "not standard input"),
    ]:
        assert advice in cli("ask", *args, status=125).stderr
    assert model.requests == []


def test_a_cost_is_printed_as_it_was_charged(cli, model):
    model.script(Reply("Done.", usage=(100_000, 0)))
    assert '"cost":0.1,' in cli("ask", "nothing", "--model", "coder", "--json").stdout
