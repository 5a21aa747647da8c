"""What the guest does for every language: queueing, streaming, limits and a kernel's end."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from e2b import SandboxException, TimeoutException

from harness import wait_until

SPIN = "open('/tmp/running', 'w').close()\nwhile True: pass"


def headers_for(sandbox):
    return {
        "E2b-Sandbox-Id": sandbox.sandbox_id,
        "E2b-Sandbox-Port": "49999",
        "X-Access-Token": sandbox._envd_access_token,
    }


@contextmanager
def streamed(server, sandbox, code):
    """The events of a cell, read only as they are asked for."""
    options = {"json": {"code": code}, "headers": headers_for(sandbox), "timeout": 60}
    with httpx.stream("POST", f"{server.url}/execute", **options) as response:
        yield map(json.loads, response.iter_lines())


def wait_for_file(sandbox, path):
    wait_until(lambda: sandbox.files.exists(path), path)


def is_running(sandbox, pid):
    return sandbox.files.exists(f"/proc/{pid}/stat")


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as executor:
        yield executor


def test_events_come_in_order_with_a_keepalive_in_silence(server, interpreter):
    code = "import time; print('a'); time.sleep(5.5); 1"
    with streamed(server, interpreter, code) as events:
        types = [event["type"] for event in events]
    assert "keepalive" in types[types.index("stdout") :]
    assert [kind for kind in types if kind != "keepalive"] == [
        "number_of_executions",
        "stdout",
        "result",
        "end_of_execution",
    ]


def test_output_arrives_while_the_cell_runs(interpreter):
    code = "import os, time\nprint('ready')\nwhile not os.path.exists('/tmp/go'): time.sleep(.01)"
    execution = interpreter.run_code(
        code, on_stdout=lambda _: interpreter.files.write("/tmp/go", ""), timeout=30
    )
    assert execution.logs.stdout == ["ready\n"]


def test_text_survives_any_cut_and_any_character(interpreter):
    text = "x" * 8191 + "€" * 50_000 + "\u2028\u2029\x85\x00\x1c\r\\\n"
    execution = interpreter.run_code(f"import os; text = {text!r}; print(text, end='')")
    assert "".join(execution.logs.stdout) == text
    assert interpreter.run_code("'a\u2028b'", language="js").text == "a\u2028b"

    code = r"import time; os.write(1, b'\xe2'); time.sleep(.1); os.write(1, b'\x82\xac\xff\xe2')"
    assert "".join(interpreter.run_code(code).logs.stdout) == "€\ufffd\ufffd"


def test_cells_of_one_context_take_turns(interpreter, pool):
    interpreter.run_code("import time; total = 0")
    code = "seen = total; time.sleep(.02); total = seen + 1; total"
    executions = list(pool.map(interpreter.run_code, [code] * 12))
    assert sorted(int(e.text) for e in executions) == list(range(1, 13))


def test_a_cell_abandoned_in_the_queue_never_runs(server, interpreter):
    with streamed(server, interpreter, SPIN):
        wait_for_file(interpreter, "/tmp/running")
        with pytest.raises(TimeoutException):
            interpreter.run_code("ran = True", timeout=0.5)
        assert interpreter.run_code("echo free", language="bash").logs.stdout == ["free\n"]
    assert interpreter.run_code("'ran' in globals()").text == "False"


@pytest.mark.parametrize(
    ("method", "reason"),
    [("restart_code_context", "restarted"), ("remove_code_context", "removed")],
)
def test_ending_a_context_ends_its_cell_and_its_children(interpreter, pool, method, reason):
    context = interpreter.create_code_context()
    code = "import subprocess; subprocess.Popen(['sleep', '600']).pid"
    child = interpreter.run_code(code, context=context).text
    running = pool.submit(interpreter.run_code, SPIN, context=context, timeout=60)
    wait_for_file(interpreter, "/tmp/running")
    assert is_running(interpreter, child)

    getattr(interpreter, method)(context)
    error = running.result().error
    assert (error.name, error.value) == ("ContextRestarting", f"The context was {reason}")
    wait_until(lambda: not is_running(interpreter, child), "the child to go")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("os._exit(3)", "exited with status 3"),
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
        ("import time; os.fork() and os._exit(4); time.sleep(600)", "exited with status 4"),
    ],
)
def test_a_crash_is_reported_with_its_cause(interpreter, code, cause):
    crashed = interpreter.run_code(f"import os; x = 1; print('last words')\n{code}", timeout=60)
    assert crashed.logs.stdout == ["last words\n"]
    assert crashed.error.name == "ContextRestarting"
    assert cause in crashed.error.value

    after = interpreter.run_code("'x' in globals()")
    assert (after.text, after.execution_count, after.logs.stderr) == ("False", 1, [])


def test_running_out_of_memory_is_named(make_sandbox):
    sandbox = make_sandbox("code-interpreter-v1", metadata={"areia.memory_mb": "256"})
    error = sandbox.run_code("hoard = [b'x' * 2**20 for _ in range(1024)]").error
    assert error.name == "ContextRestarting"
    assert "ran out of memory (the sandbox has 256 MiB)" in error.value
    assert sandbox.run_code("1 + 1").text == "2"


def test_a_death_between_cells_is_told_to_the_next_one(interpreter):
    pid = interpreter.run_code("import os; os.getpid()").text
    interpreter.commands.run(f"kill -9 {pid}", user="root")
    wait_until(lambda: not is_running(interpreter, pid), "the kernel to go")
    execution = interpreter.run_code("1 + 1")
    assert (execution.text, execution.error) == ("2", None)
    assert "SIGKILL" in execution.logs.stderr[0]


def test_a_warm_kernel_that_died_unused_is_replaced_in_silence(interpreter):
    def find_warm_kernel():
        command = "grep -l 'zygote[.]py' /proc/[0-9]*/cmdline | cut -d/ -f3"
        return interpreter.commands.run(command).stdout.strip()

    wait_until(find_warm_kernel, "the warm kernel")
    interpreter.commands.run(f"kill -9 {find_warm_kernel()}", user="root")
    execution = interpreter.run_code("1 + 1")
    assert (execution.text, execution.error, execution.logs.stderr) == ("2", None, [])


def test_a_kernel_that_ignores_interruption_is_replaced(server, interpreter):
    deaf = f"import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\n{SPIN}"
    with streamed(server, interpreter, deaf):
        wait_for_file(interpreter, "/tmp/running")
    execution = interpreter.run_code("1 + 1", timeout=60)
    assert execution.text == "2"
    assert "ignored interruption" in execution.logs.stderr[0]


def test_background_output_between_cells_neither_blocks_nor_leaks(interpreter):
    job = "until [ -e /tmp/go ]; do sleep .01; done; head -c 5M /dev/zero; touch /tmp/written"
    interpreter.run_code(f"{{ {job}; }} &", language="bash")
    interpreter.files.write("/tmp/go", "")
    wait_for_file(interpreter, "/tmp/written")
    assert interpreter.run_code("echo clean", language="bash").logs.stdout == ["clean\n"]


def test_a_client_that_does_not_read_costs_little_and_blocks_no_restart(server, interpreter):
    flood = "import os\nopen('/tmp/running', 'w').close()\nwhile True: os.write(1, b'x' * 65536)"
    with streamed(server, interpreter, flood):
        wait_for_file(interpreter, "/tmp/running")
        status = interpreter.run_code("sleep 1; grep VmHWM /proc/1/status", language="bash")
        assert int(status.logs.stdout[0].split()[1]) < 16 * 1024
        python = next(c for c in interpreter.list_code_contexts() if c.language == "python")
        interpreter.restart_code_context(python)
        assert interpreter.run_code("1 + 1").text == "2"


def test_large_cells_and_results_up_to_their_limits(interpreter):
    assert interpreter.run_code(f"'{'x' * 10**7}'.length", language="js").text == str(10**7)
    with pytest.raises(SandboxException, match="larger than 16 MiB"):
        interpreter.run_code("#" * (2**24 + 1))

    assert len(interpreter.run_code("'x'.repeat(2e7)", language="js").text) == 2 * 10**7
    dropped = interpreter.run_code("var kept = 1; 'x'.repeat(7e7)", language="js")
    assert (dropped.results, dropped.error.name) == ([], "ResultTooLarge")
    assert interpreter.run_code("kept", language="js").text == "1"


def test_the_number_of_contexts_is_limited(interpreter):
    contexts = [interpreter.create_code_context(language="bash") for _ in range(64)]
    with pytest.raises(SandboxException, match="64 contexts"):
        interpreter.create_code_context(language="bash")
    interpreter.remove_code_context(contexts[0])
    assert interpreter.create_code_context(language="bash").language == "bash"


def test_contexts_leave_no_descriptors(interpreter):
    def descriptors_after_a_context():
        context = interpreter.create_code_context(language="bash")
        interpreter.run_code("kill -9 $$", context=context)
        interpreter.restart_code_context(context)
        interpreter.remove_code_context(context)
        links = interpreter.run_code("import os; os.listdir('/proc/1/fd')").results[0].json
        return len(links)

    first = descriptors_after_a_context()
    later = [descriptors_after_a_context() for _ in range(10)]
    assert later[-1] < first + 5  # the gateway's connections come and go


def test_a_missing_language_names_the_template_that_has_it(interpreter):
    error = interpreter.run_code("1", language="r").error
    assert error.name == "KernelStartError"
    assert "code-interpreter-full" in error.value
    with pytest.raises(SandboxException, match="code-interpreter-full"):
        interpreter.create_code_context(language="java")
    assert "java" not in [c.language for c in interpreter.list_code_contexts()]


def test_a_kernel_that_cannot_start_says_why(make_sandbox):
    sandbox = make_sandbox("code-interpreter-v1", envs={"NODE_OPTIONS": "--no-such-option"})
    error = sandbox.run_code("1", language="js").error
    assert error.name == "KernelStartError"
    assert "--no-such-option" in error.value


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/execute", "{", 400, "JSON"),
        ("/execute", "{}", 400, "code"),
        ("/execute", '{"code":1}', 400, "code"),
        ("/execute", r'{"code":"\u0000"}', 400, "code"),
        ("/execute", '{"code":"","language":"cobol"}', 400, "cobol"),
        ("/execute", '{"code":"","language":"js","context_id":"x"}', 400, "Only one"),
        ("/execute", '{"code":"","context_id":"x"}', 404, "Context x not found"),
        ("/execute", '{"code":"","env_vars":{"A=B":"c"}}', 400, "'='"),
        ("/contexts", '{"cwd":"/nowhere"}', 400, "/nowhere"),
    ],
)
def test_bad_requests(server, interpreter, path, body, status, message):
    response = server.request("POST", path, content=body, headers=headers_for(interpreter))
    assert response.status_code == status
    assert message in response.text
