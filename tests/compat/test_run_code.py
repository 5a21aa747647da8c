"""Every public interpreter method of the Python SDK, sync and async."""

import socket
from importlib.metadata import version

import pytest
from e2b import NotFoundException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox


@pytest.fixture(autouse=True)
def wildcard_host(monkeypatch):
    """Before 2.9 the SDK ignores E2B_SANDBOX_URL and calls https://49999-ID.DOMAIN. This stands in
    for the DNS record and the certificate, which tests/proxy covers."""
    if not version("e2b-code-interpreter").startswith("2.8."):
        return
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))
    for sandbox_class in Sandbox, AsyncSandbox:
        url = property(lambda sandbox: f"http://{sandbox.get_host(49999)}")
        monkeypatch.setattr(sandbox_class, "_jupyter_url", url)


def test_run_code_returns_output_results_and_errors(interpreter):
    first = interpreter.run_code(
        "import sys; x = 20; print('out'); print('err', file=sys.stderr); x + 1"
    )
    assert (first.logs.stdout, first.logs.stderr, first.text) == (["out\n"], ["err\n"], "21")
    assert (first.execution_count, first.error) == (1, None)

    second = interpreter.run_code("x / 0")
    assert (second.execution_count, second.error.name) == (2, "ZeroDivisionError")
    assert "x / 0" in second.error.traceback


def test_run_code_calls_back(interpreter):
    out, err, results, errors = [], [], [], []
    interpreter.run_code(
        "import sys; print('a'); print('b', file=sys.stderr); display(1); raise KeyError",
        on_stdout=out.append,
        on_stderr=err.append,
        on_result=results.append,
        on_error=errors.append,
    )
    assert [(m.line, m.error) for m in out + err] == [("a\n", False), ("b\n", True)]
    assert out[0].timestamp
    assert [(r.text, r.is_main_result) for r in results] == [("1", False)]
    assert [e.name for e in errors] == ["KeyError"]


def test_a_timeout_interrupts_the_cell_and_keeps_the_state(interpreter):
    interpreter.run_code("kept = 7")
    with pytest.raises(TimeoutException):
        interpreter.run_code("while True: pass", timeout=2)
    after = interpreter.run_code("kept")
    assert (after.text, after.logs.stderr) == ("7", [])


def test_contexts(interpreter):
    assert [c.language for c in interpreter.list_code_contexts()] == ["python", "javascript"]
    context = interpreter.create_code_context(cwd="/tmp")
    assert (context.language, context.cwd) == ("python", "/tmp")
    assert context.id in [c.id for c in interpreter.list_code_contexts()]

    assert interpreter.run_code("import os; x = 1; os.getcwd()", context=context).text == "/tmp"
    assert interpreter.run_code("x").error.name == "NameError"

    interpreter.restart_code_context(context)
    fresh = interpreter.run_code("x", context=context)
    assert (fresh.error.name, fresh.execution_count) == ("NameError", 1)

    interpreter.remove_code_context(context.id)
    assert context.id not in [c.id for c in interpreter.list_code_contexts()]
    with pytest.raises(NotFoundException):
        interpreter.run_code("1", context=context)
    with pytest.raises(NotFoundException):
        interpreter.restart_code_context(context)
    with pytest.raises(NotFoundException):
        interpreter.remove_code_context(context)


async def test_async_run_code(async_interpreter):
    out = []
    execution = await async_interpreter.run_code(
        "import os; print('a'); kept = os.environ['NAME']; kept",
        envs={"NAME": "value"},
        on_stdout=out.append,
    )
    assert (execution.text, [m.line for m in out]) == ("value", ["a\n"])
    assert (await async_interpreter.run_code("6 * 7", language="js")).text == "42"

    with pytest.raises(TimeoutException):
        await async_interpreter.run_code("while True: pass", timeout=1)
    assert (await async_interpreter.run_code("kept")).text == "value"


async def test_async_contexts(async_interpreter):
    context = await async_interpreter.create_code_context(language="bash")
    assert (context.language, context.cwd) == ("bash", "/home/user")
    assert context.id in [c.id for c in await async_interpreter.list_code_contexts()]

    await async_interpreter.run_code("x=1", context=context)
    await async_interpreter.restart_code_context(context)
    execution = await async_interpreter.run_code("echo ${x-unset}", context=context)
    assert execution.logs.stdout == ["unset\n"]

    await async_interpreter.remove_code_context(context)
    assert context.id not in [c.id for c in await async_interpreter.list_code_contexts()]
