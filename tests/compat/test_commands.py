"""Commands and terminals, through the synchronous and the asynchronous SDK."""

import hashlib
import os

import e2b
import pytest

from harness.flavours import FLAVOURS, Awaited, eventually, sandbox_of

# Sleeps of a given length, in every way that a child can leave its parent.
ESCAPES = (
    "sleep {0} & sleep {0} & setsid sleep {0} & (setsid sleep {0} >/dev/null 2>&1 &);"
    "sudo setsid --fork sleep {0};"
)
ESCAPE_COUNT = 5


@pytest.fixture(params=FLAVOURS)
async def box(server, request):
    async with sandbox_of(request.param, envs={"SHARED": "sandbox", "KEPT": "yes"}) as created:
        yield created


async def output(box, command, **options):
    return (await box.commands.run(command, **options)).stdout


async def failure(awaitable):
    with pytest.raises(e2b.CommandExitException) as raised:
        await awaitable
    return raised.value


async def sleepers(box, seconds):
    return int(await output(box, f"pgrep -cfx 'sleep {seconds}' || true"))


async def await_sleepers(box, seconds, count):
    async def probe():
        return await sleepers(box, seconds) == count

    await eventually(probe)


async def await_end(box, pid):
    async def probe():
        return pid not in [process.pid for process in await box.commands.list()]

    await eventually(probe)


async def test_run_streams_both_outputs(box):
    out, err = [], []
    result = await box.commands.run(
        "echo one; echo two >/dev/stderr", on_stdout=out.append, on_stderr=err.append
    )
    assert (result.stdout, result.stderr, result.exit_code) == ("one\n", "two\n", 0)
    assert not result.error
    assert (out, err) == (["one\n"], ["two\n"])


@pytest.mark.parametrize(
    ("command", "code", "error"),
    [("exit 3", 3, "exit status 3"), ("kill -SEGV $$", -1, "signal: segmentation fault")],
)
async def test_failure_has_code_and_words(box, command, code, error):
    failed = await failure(box.commands.run(command))
    assert (failed.exit_code, failed.error) == (code, error)


async def test_user_directory_and_variables(box):
    where = "echo $(id -un) $USER $HOME $PWD"
    assert await output(box, where) == "user user /home/user /home/user\n"
    assert await output(box, where, user="root", cwd="/tmp") == "root root /root /tmp\n"
    assert await output(box, "pwd", user="root", cwd="~") == "/root\n"
    assert await output(box, "sudo id -u; id -Gn") == "0\nuser sudo\n"

    values = 'echo "$SHARED|$KEPT|$E2B_SANDBOX|$E2B_SANDBOX_ID"'
    text = await output(box, values, envs={"SHARED": "é $(x) 'y'"})
    assert text == f"é $(x) 'y'|yes|true|{box.sandbox_id}\n"


async def test_bad_requests_name_their_cause(box):
    with pytest.raises(e2b.AuthenticationException, match="invalid username: 'ghost'"):
        await box.commands.run("true", user="ghost")
    with pytest.raises(e2b.InvalidArgumentException, match="cwd '/nowhere' does not exist"):
        await box.commands.run("true", cwd="/nowhere")
    with pytest.raises(e2b.InvalidArgumentException, match="Argument list too long"):
        await box.commands.run("#" * 200_000)
    with pytest.raises(e2b.NotFoundException, match="pid 999999"):
        await box.commands.connect(999_999)
    assert await box.commands.kill(999_999) is False


async def test_list_shows_what_runs(box):
    handle = await box.commands.run("sleep 600", background=True, envs={"A": "b"}, cwd="/tmp")
    [listed] = await box.commands.list()
    assert (listed.pid, listed.cmd, listed.cwd) == (handle.pid, "/bin/bash", "/tmp")
    assert (listed.args, dict(listed.envs)) == (["-l", "-c", "sleep 600"], {"A": "b"})

    assert await box.commands.kill(handle.pid) is True
    killed = await failure(handle.wait())
    assert (killed.exit_code, killed.error) == (-1, "signal: killed")
    assert await box.commands.list() == []


async def test_stdin(box):
    assert await output(box, "cat; echo closed") == "closed\n"

    large = os.urandom(3_000_000).hex()
    handle = await box.commands.run("sha256sum", background=True, stdin=True)
    await box.commands.send_stdin(handle.pid, large)
    await handle.send_stdin("€")
    await handle.close_stdin()
    digest = hashlib.sha256(f"{large}€".encode()).hexdigest()
    assert (await handle.wait()).stdout.split()[0] == digest

    handle = await box.commands.run("sleep 600", background=True, stdin=True)
    await box.commands.close_stdin(handle.pid)
    await box.commands.close_stdin(handle.pid)
    with pytest.raises(e2b.SandboxException, match="stdin is not enabled or is closed"):
        await handle.send_stdin("late")
    assert await handle.kill() is True


async def stream(module, pid, pieces):
    if isinstance(module, Awaited):
        await module.stream_input(pid, pieces)
        return
    sender = module.stream_input(pid)
    for piece in pieces:
        await sender.send(piece)
    await sender.close()


async def test_streamed_stdin(box):
    if not hasattr(box.commands, "stream_input"):
        pytest.skip("this SDK has no stream_input")
    handle = await box.commands.run("cat", background=True, stdin=True)
    await stream(box.commands, handle.pid, ["a", b"b", "c" * 200_000])
    await handle.close_stdin()
    assert (await handle.wait()).stdout == "ab" + "c" * 200_000


async def test_characters_survive_any_cut(box):
    program = """python3 -c 'print("a" * 8191 + "€" * 5000, end="")'"""
    assert await output(box, program) == "a" * 8191 + "€" * 5000
    assert await output(box, r"printf '\xe2'") == "\ufffd"


async def test_kill_reaches_the_whole_job_and_nothing_else(box):
    doomed = await box.commands.run(ESCAPES.format(601) + "wait", background=True)
    spared = await box.commands.run(ESCAPES.format(602) + "wait", background=True)
    await await_sleepers(box, 601, ESCAPE_COUNT)
    await await_sleepers(box, 602, ESCAPE_COUNT)

    assert await doomed.kill() is True
    assert (await sleepers(box, 601), await sleepers(box, 602)) == (0, ESCAPE_COUNT)
    await spared.kill()


async def test_timeout_kills_the_whole_job(box):
    with pytest.raises(e2b.TimeoutException):
        await box.commands.run(ESCAPES.format(603) + "sleep 8; touch late", timeout=1)

    # With nothing left that could make it, the file never appears.
    await await_sleepers(box, 603, 0)
    await await_sleepers(box, 8, 0)
    assert not await box.files.exists("late")


async def test_timeout_holds_with_no_client_and_is_the_stated_cause(box):
    handle = await box.commands.run("sleep 600", background=True, timeout=2)
    await handle.disconnect()
    await await_end(box, handle.pid)
    ended = await failure((await box.commands.connect(handle.pid)).wait())
    assert ended.error == "signal: killed (timeout)"


async def test_daemon_outlives_its_command(box):
    await box.commands.run("nohup sleep 604 >/dev/null 2>&1 &")
    await await_sleepers(box, 604, 1)
    assert await output(box, "(sleep 0.2; echo late) & echo early") == "early\nlate\n"
    assert await sleepers(box, 604) == 1


async def test_output_waits_for_a_returning_client(box):
    handle = await box.commands.run(
        "read; seq 100000; echo done >&2; exit 4", background=True, stdin=True
    )
    await handle.disconnect()
    # The disconnect needs a moment to reach the guest.
    await box.commands.run("sleep 0.3")
    await box.commands.send_stdin(handle.pid, "\n")
    await await_end(box, handle.pid)

    ended = await failure((await box.commands.connect(handle.pid)).wait())
    assert ended.stdout == "".join(f"{number}\n" for number in range(1, 100_001))
    assert (ended.stderr, ended.exit_code) == ("done\n", 4)

    again = await failure((await box.commands.connect(handle.pid)).wait())
    assert (again.stdout, again.exit_code) == ("", 4)


class Screen:
    """What a terminal has shown. The two SDKs take the callback in different places."""

    def __init__(self, box):
        self.shown = bytearray()
        synchronous = isinstance(box, Awaited)
        self.at_start = {} if synchronous else {"on_data": self.shown.extend}
        self.at_wait = {"on_pty": self.shown.extend} if synchronous else {}


async def test_terminal(box):
    screen = Screen(box)
    size = e2b.PtySize(rows=24, cols=80)
    handle = await box.pty.create(size, cwd="/tmp", envs={"A": "b"}, **screen.at_start)

    await box.pty.send_stdin(handle.pid, b"echo $(stty size) $A$PWD $(stat -Lc %U $(tty)); >one\n")
    await eventually(lambda: box.files.exists("/tmp/one"))
    await box.pty.resize(handle.pid, e2b.PtySize(rows=50, cols=132))
    await box.pty.send_stdin(handle.pid, b"sleep 605\n")
    await await_sleepers(box, 605, 1)
    await box.pty.send_stdin(handle.pid, b"\x03")
    await await_sleepers(box, 605, 0)
    await box.pty.send_stdin(handle.pid, b"stty size; sleep 606 & exit 7\n")

    assert (await failure(handle.wait(**screen.at_wait))).exit_code == 7
    assert b"24 80 b/tmp user" in screen.shown
    assert b"50 132" in screen.shown


async def test_terminal_reconnects_and_is_killed_with_its_jobs(box):
    first = await box.pty.create(e2b.PtySize(rows=24, cols=80), **Screen(box).at_start)
    await first.disconnect()
    screen = Screen(box)
    second = await box.pty.connect(first.pid, **screen.at_start)

    keys = [b"echo $((6 * 7))x;", b"sleep 607 & nohup sleep 607 &\n"]
    if hasattr(box.pty, "stream_input"):
        await stream(box.pty, first.pid, keys)
    else:
        await box.pty.send_stdin(first.pid, b"".join(keys))
    await await_sleepers(box, 607, 2)

    assert await box.pty.kill(first.pid) is True
    assert (await failure(second.wait(**screen.at_wait))).exit_code == -1
    assert b"42x" in screen.shown
    assert await sleepers(box, 607) == 0
    assert await box.pty.kill(first.pid) is False
