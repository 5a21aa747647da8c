"""Python cells behave as in a notebook, in a forked kernel and in one that started cold."""

import pytest
from e2b import TimeoutException


@pytest.fixture(params=["warm", "cold"])
def run(request, interpreter):
    context = None
    if request.param == "cold":
        interpreter.run_code("pass")  # takes the sandbox's one warm kernel
        context = interpreter.create_code_context()
    return lambda code, **options: interpreter.run_code(code, context=context, **options)


def stdout(execution):
    assert execution.error is None
    return "".join(execution.logs.stdout)


def test_a_new_kernel_has_no_past(run):
    code = "[[name for name in dir() if name[0] != '_'], len(In), len(Out), _, _i, _ii]"
    names = ["In", "Out", "exit", "get_ipython", "open", "quit"]
    assert run(code).results[0].json == [names, 2, 0, "", "", ""]


def test_output_of_python_c_and_children_keeps_its_order(run):
    code = """
import ctypes, os, subprocess, sys
print("python")
ctypes.CDLL(None).puts(b"c")
subprocess.run(["echo", "child"])
!echo shell {1 + 1}
os.write(2, b"raw\\n")
print("\\udc80", file=sys.stderr)
ctypes.CDLL(None).printf(b"unfinished");"""
    execution = run(code)
    assert stdout(execution) == "python\nc\nchild\nshell 2\nunfinished"
    assert "".join(execution.logs.stderr) == "raw\n\\udc80\n"


def test_unfinished_line_is_not_held_back(run):
    assert stdout(run("import os; print('a', end=''); os.system('echo b');")) == "ab\n"
    seen = []
    with pytest.raises(TimeoutException):
        run("import time; print('c', end=''); time.sleep(60)", on_stdout=seen.append, timeout=2)
    assert [message.line for message in seen] == ["c"]


def test_exit_gives_no_advice(run):
    execution = run("import sys; sys.exit(3)")
    assert (execution.error.name, execution.logs.stderr) == ("SystemExit", [])


def test_ipython_syntax(run):
    assert run("lines = !printf 'a\\nb'\nlist(lines)").results[0].json == ["a", "b"]
    assert stdout(run("%cd -q /tmp\n!pwd")) == "/tmp\n"
    assert stdout(run("%%bash\necho $((6 * 7))")) == "42\n"
    assert "Wall time" in stdout(run("%time 1"))
    assert "Return the number of items" in stdout(run("len?"))
    assert run("!exit 3\n_exit_code").text == "3"
    assert run("_ * 2").text == "6"
    assert run("x = 5\n%store x\ndel x\n%store -r x\nx").text == "5"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("x = 1\n/max 1 2", "2"),
        ("x = 1\n,max a b", "b"),
        ("x = 1\n;len a b", "3"),
        ("x = !echo 7\nint(x[0])", "7"),
        ("(4\n/ 2\n,)", "(2.0,)"),
        ("1; 2", "2"),
        ("1; 2;  # quiet", None),
        ("async def f(): yield 1\nsum([x async for x in f()])", "1"),
    ],
)
def test_syntax_that_only_a_notebook_has(run, code, text):
    execution = run(code)
    assert (execution.error, execution.text) == (None, text)


def test_errors(run):
    error = run("def divide():\n    return 1 / 0\ndivide()").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in error.traceback
    assert "\x1b" not in error.traceback
    for code, name in {
        "1 +": "SyntaxError",
        "%no_such_magic": "UsageError",
        "raise ExceptionGroup('two', [KeyError(), OSError()])": "ExceptionGroup",
        "exit(1)": "SystemExit",
        "input()": "EOFError",
        "def forever(): forever()\nforever()": "RecursionError",
    }.items():
        assert run(code).error.name == name
    assert run("divide.__name__").text == "divide"


def test_multiprocessing_and_threads(run):
    code = """
import multiprocessing, os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

def square(n):
    os.write(1, b".")
    return n * n

with multiprocessing.Pool(2) as a, ProcessPoolExecutor(2) as b, ThreadPoolExecutor(2) as c:
    squares = [list(each.map(square, range(3))) for each in (a, b, c)]
spawned = multiprocessing.get_context("spawn").Process(target=print, args=["spawned"])
spawned.start()
spawned.join()
squares"""
    execution = run(code)
    assert stdout(execution) == "." * 9 + "spawned\n"
    assert execution.results[0].json == [[0, 1, 4]] * 3

    code = """
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda n: display(str(n) * 300_000), range(8)))"""
    assert sorted(each.text for each in run(code).results) == [str(n) * 300_000 for n in range(8)]


def test_a_forked_child_does_not_become_a_second_kernel(run):
    assert run("import os\npid = os.fork()\npid > 0").text == "True"
    assert run("os.waitpid(pid, 0)[1]").text == "0"


def test_await_and_tasks_that_outlive_their_cell(run, interpreter):
    assert run("import asyncio\nawait asyncio.sleep(0, 'awaited')").text == "awaited"
    assert run("asyncio.run(asyncio.sleep(0, 'ran'))").text == "ran"
    code = """
async def later():
    await asyncio.sleep(0.05)
    open("/tmp/done", "w").close()
    return "finished"
task = asyncio.create_task(later())"""
    assert run(code).error is None
    interpreter.commands.run("until [ -e /tmp/done ]; do sleep 0.02; done")
    assert run("await task").text == "finished"
    assert run("asyncio.get_event_loop().close()").error is None
    assert run("await asyncio.sleep(0, 'again')").text == "again"


@pytest.mark.parametrize("wait", ["await asyncio.sleep(600)", "!sleep 600"])
def test_an_interrupted_cell_does_not_go_on(interpreter, wait):
    interpreter.run_code("import asyncio\nreached = False")
    with pytest.raises(TimeoutException):
        interpreter.run_code(f"{wait}\nreached = True", timeout=0.5)
    assert interpreter.run_code(
        "reached, len(asyncio.all_tasks(asyncio.get_event_loop()))"
    ).text == ("(False, 0)")


def test_variables_of_one_cell(run):
    code = "import os, time\n[os.environ.get('A'), time.strftime('%z')]"
    variables = {"A": "a\\n'\n", "TZ": "XXX+3"}
    assert run(code, envs=variables).results[0].json == ["a\\n'\n", "-0300"]
    assert run(code).results[0].json == [None, "+0000"]


def test_the_kernel_survives_what_a_cell_leaves_behind(run, interpreter):
    code = """
import os, signal, sys
signal.signal(signal.SIGALRM, lambda *_: open("/tmp/rang", "w") and 1 / 0)
kept = 1
os.getpid()"""
    ring = f"kill -ALRM {run(code).text}; until [ -e /tmp/rang ]; do sleep 0.02; done"
    interpreter.commands.run(ring, user="root")
    assert run("sys.stdout.close()\nkept").text == "1"
    assert run("kept + 1").text == "2"
