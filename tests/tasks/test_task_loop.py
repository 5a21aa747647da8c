"""The loop between a model and a sandbox, through the Python client."""

import json
import runpy
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from areia import TaskError, Tasks
from task_tools import SAVE_AND_HANG, last_message, runs, wait_for_output

from harness import AREIA, SAMPLES, wait_until
from harness.providers import Provider, Reply

LOAD = "from areia_kernel.tables import read\ndf = read('vendas-excel.csv')\n"


def assert_sandbox_gone(api, task):
    receipt = api("GET", f"/areia/v1/sandboxes/{task.details['sandboxID']}/receipt").json()
    assert receipt["endCause"]
    assert api("GET", "/sandboxes").json() == []


def test_a_model_repairs_its_error_and_never_gets_the_data(tasks, model, api):
    chart = "df.groupby('regiao').valor.sum().plot.bar().figure.savefig('/out/chart.png')"
    model.script(
        runs(LOAD + "df.value.sum()"),
        runs("print(round(df.valor.sum(), 2))", chart),
        Reply("Sales add up to 556405.25."),
    )
    task = tasks.ask("total sales", SAMPLES / "vendas-excel.csv", model="coder")

    assert (task.status, task.answer) == ("done", "Sales add up to 556405.25.")
    assert "AttributeError" in last_message(model, 1)["content"]
    assert model.requests[2]["messages"][-3]["content"] == "556405.25\n"
    assert last_message(model)["content"][1]["image_url"]["url"].startswith("data:image/png")
    assert task.read("chart.png").startswith(b"\x89PNG")
    assert [cell["ok"] for cell in task.details["cells"]] == [False, True, True]
    assert "# df.value.sum()\n" in task.code and f"\n{chart}\n" in task.code
    assert task.details["usage"]["inputTokens"] == 30 and task.cost >= 60e-6
    assert_sandbox_gone(api, task)

    assert task.sent() == model.requests
    first = json.dumps(model.requests[0], ensure_ascii=False)
    assert "day-first" in first and "Região" in first
    for cell in "Paulo", "Açúcar", "10.664", "10664", "Relatório", "02/01":
        assert cell not in first


def test_a_model_without_tools_writes_fenced_code(tasks, model):
    model.script(
        Reply("Look:\n```python\nprint(6 * 7)"),
        Reply("```text\nno\n```\n```python\nx = 6 * 7\n```\n ```bash\n echo sh >/out/a\n ```"),
        Reply("```py\nimport matplotlib.pyplot as plt\nplt.plot([x])\nx\n```"),
        Reply("It is 42."),
    )
    task = tasks.ask("compute", model="plain")
    assert (task.answer, task.read("a")) == ("It is 42.", b"sh\n")
    assert "cut off" in last_message(model, 1)["content"]
    assert "42" in last_message(model)["content"] and "[an image]" in last_message(model)["content"]
    assert not any("tools" in request for request in model.requests)
    roles = [message["role"] for message in model.requests[-1]["messages"]]
    assert roles == ["system", "user", *["assistant", "user"] * 3]


def test_bad_replies_go_back_to_the_model(tasks, model):
    model.script(
        Reply(calls=[("run_python", '{"code": "pri'), ("run_python", {"code": "1"})]),
        Reply(calls=[("browse", {})]),
        Reply(""),
        Reply("The answer i", truncated=True),
        runs("import os; os._exit(3)"),
        runs("print('again')"),
        Reply("It is", cut=True),
        Reply("Use:\n```python\nopen('/out/wrong', 'w')\n```"),
    )
    task = tasks.ask("try", model="coder", workspace=False)
    told = [last_message(model, number)["content"] for number in range(1, 7)]
    expected = ["earlier cell failed", "no such tool", "empty", "cut off", "ernel", "again"]
    assert all(part in text for part, text in zip(expected, told, strict=True)), told
    assert (task.status, task.files, task.answer[:4]) == ("done", [], "Use:")


def test_output_is_bounded(tasks, model):
    model.script(runs("print('start', 'é' * 3_000_000, 'finish')"), Reply("ok"))
    events = []
    tasks.ask("flood", model="coder", workspace=False, on_event=events.append)
    told = last_message(model)["content"]
    assert told.startswith("start é") and told.endswith("é finish\n") and "bytes left out" in told
    assert len(told.encode()) < 6100 and "\ufffd" not in told
    assert len(json.dumps(events, ensure_ascii=False)) < 300_000


def test_a_figure_that_was_only_shown_is_saved(tasks, model):
    model.script(runs("import matplotlib.pyplot as plt\nplt.plot([1]); plt.show()"), Reply("ok"))
    task = tasks.ask("plot", model="coder", workspace=False)
    assert task.read("figure-1.png").startswith(b"\x89PNG")


def test_an_endless_cell_is_interrupted_and_the_task_goes_on(tasks, model):
    model.script(runs("x = 5\nwhile True: pass"), runs("x"), Reply("ok"))
    assert tasks.ask("spin", model="coder", workspace=False, cellTimeout=3).status == "done"
    assert "interrupted" in last_message(model, 1)["content"]
    assert last_message(model)["content"] == "5\n"


def test_the_limit_of_steps(tasks, model, api):
    model.script(*[runs("open('/out/n', 'a').write('x')")] * 5)
    task = tasks.ask("loop", model="coder", workspace=False, maxSteps=3)
    assert (task.status, len(model.requests), task.answer) == ("step_limit", 3, None)
    assert "3 steps" in task.error
    assert_sandbox_gone(api, task)


def test_the_limit_of_time_while_the_model_hangs(tasks, model, api):
    model.script(Reply("thinking", hang=True))
    task = tasks.ask("wait", model="coder", workspace=False, timeout=4)
    assert task.status == "time_limit"
    wait_until(lambda: not model.hanging, "the call to be dropped")
    assert_sandbox_gone(api, task)


def test_a_budget_stops_the_task_with_its_outputs(tasks, model, api):
    model.script(*[runs("open('/out/kept', 'w').write('1');", usage=(1000, 1000))] * 20)
    task = tasks.ask("spend", model="coder", budget="0.01")
    assert task.status == "cost_limit" and 0.003 <= task.cost <= 0.01
    assert task.read("kept") == b"1"
    assert_sandbox_gone(api, task)


def test_running_out_of_credits(tasks, model, server, team, cli, api):
    server.admin("credits", "add", "0.02", "--team", team[0])
    save = runs("print('1', file=open('/out/kept', 'w'), flush=True)")
    model.script(save, runs("1", usage=(10, 50_000)), runs("2"))
    task = tasks.ask("spend", model="coder")
    assert (task.status, task.read("kept")) == ("cost_limit", b"1\n")
    assert cli("workspace", "get", "default", "kept", "-").stdout == "1\n"
    balance = json.loads(server.admin("credits", "show", "--team", team[0], "--json").stdout)
    assert balance["balance"] == pytest.approx(0.02 - task.cost)

    # What was set aside for the sandbox's time has come back, so spend that too.
    provider_call = {"model": "coder", "messages": [{"role": "user", "content": "hi"}]}
    model.queue.clear()
    model.script(Reply("x", usage=(10, 50_000)))
    assert api("POST", "/v1/chat/completions", json=provider_call).is_success
    with pytest.raises(TaskError) as refusal:
        tasks.start("more", model="coder")
    assert refusal.value.status == 402


def test_cancelling_keeps_outputs_and_can_be_continued(tasks, model, api):
    model.script(runs(SAVE_AND_HANG, "print('never')"))
    task = tasks.start("hang", model="coder")
    wait_for_output(task)
    with pytest.raises(TaskError, match="still running"):
        tasks.start("too early", after=task)
    with pytest.raises(TaskError, match="cancel it first"):
        task.delete()
    task.cancel()
    assert (task.wait().status, task.read("part.txt")) == ("cancelled", b"half")
    assert_sandbox_gone(api, task)

    model.script(Reply("```python\nprint(open('/workspace/part.txt').read())\n```"), Reply("ok"))
    later = tasks.ask("go on", after=task, model="plain")
    assert later.status == "done" and later.details["sandboxID"] != task.details["sandboxID"]
    history = json.dumps(model.requests[-1])
    assert "hang" in history and "time.sleep(600)" in history and "new sandbox" in history
    assert last_message(model)["content"] == "Output:\nhalf\n"


def test_a_failing_provider_or_a_killed_sandbox_ends_the_task(tasks, model, api):
    model.script(Reply("context too long", status=400))
    task = tasks.ask("x", model="coder", workspace=False)
    assert task.status == "failed" and "context too long" in task.error
    assert_sandbox_gone(api, task)

    model.script(runs(SAVE_AND_HANG))
    task = tasks.start("x", model="coder", workspace=False)
    wait_for_output(task)
    api("DELETE", f"/sandboxes/{task.details['sandboxID']}")
    assert task.wait().status == "failed" and "killed" in task.error


@pytest.mark.parametrize("kind", ["anthropic", "gemini"])
def test_other_wire_formats(tasks, server, kind, cleanup):
    with closing(Provider(kind)) as provider:
        provider.register(server, kind)
        cleanup.callback(server.admin, "model", "rm", kind)
        plot = "import matplotlib.pyplot as plt\nplt.plot([1]); print(6 * 7)"
        provider.script(runs(plot), Reply("42"), Reply("Still 42"))
        task = tasks.ask("compute", model=kind, workspace=False)
        assert (task.answer, task.sent()) == ("42", provider.requests)
        assert "42\\n" in json.dumps(provider.requests[1])
        assert tasks.ask("sure?", after=task).answer == "Still 42"


def test_no_provider_then_auto_then_a_restart(make_server, cleanup):
    server = make_server()
    refused = server.cli("ask", "anything", check=False)
    assert refused.returncode == 125 and "areia provider add" in refused.stderr

    provider = cleanup.enter_context(closing(Provider()))
    provider.register(server, "weak")
    prices = ["--input-price", "50", "--output-price", "100"]
    server.admin("model", "add", "strong", "--provider", provider.name, *prices)
    tasks = cleanup.enter_context(Tasks())
    provider.script(*[runs("1 / 0")] * 4, runs(SAVE_AND_HANG))
    task = tasks.start("sum 1 and 1", workspace=False)
    wait_for_output(task)
    asked = [request["model"] for request in provider.requests]
    assert asked[:2] == ["weak", "weak"] and asked[-1] == "strong"

    events = task.events()
    assert next(events)["type"] == "start"
    with subprocess.Popen([AREIA, "task", "show", task.id], stderr=subprocess.PIPE) as follower:
        assert b"saved\n" in iter(follower.stderr.readline, b"")
        server.restart(9)
        rest = follower.communicate(timeout=60)[1]
    assert b"restart of the server" in rest and b"saved" not in rest
    assert [event["type"] for event in events if event["type"] in ("start", "end")] == ["end"]
    assert task.refresh().status == "interrupted" and "restart" in task.error
    usage = task.details["usage"]
    assert (usage["inputTokens"], usage["outputTokens"]) == (50, 25)
    assert len(task.details["cells"]) == 5
    assert server.request("GET", "/sandboxes").json() == []


def test_the_example(server, model, team, monkeypatch, capsys):
    monkeypatch.setenv("E2B_API_URL", server.url)
    monkeypatch.setenv("E2B_API_KEY", team[1])
    write = "```python\nopen('/out/{}.txt', 'w').close()\n```"
    model.script(
        Reply(write.format("a")), Reply("First."), Reply(write.format("b")), Reply("Next.")
    )
    runpy.run_path(str(SAMPLES / "ask.py"), run_name="__main__")
    assert "Next." in capsys.readouterr().out
    assert sorted(path.name for path in Path("results").iterdir()) == ["a.txt", "b.txt"]
