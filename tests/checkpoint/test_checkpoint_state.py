"""What a sandbox has after a restore under new uids, and after a second one."""

import secrets
import shlex
import textwrap
from concurrent.futures import ThreadPoolExecutor

import e2b
import e2b_code_interpreter
import pytest

from harness import host, wait_until

PYTHON = "code-interpreter-v1"


def sh(sandbox, script, user="root"):
    return sandbox.commands.run(script, user=user).stdout.strip()


def cell(sandbox, code):
    execution = sandbox.run_code(textwrap.dedent(code))
    assert not execution.error, execution.error.traceback
    return execution.text


def test_files_keep_all_that_an_overlay_knows(make_sandbox, fork):
    parent = make_sandbox()
    parent.files.write("noted", "text", metadata={"colour": "green"})
    sh(
        parent,
        """set -e; cd /srv
        rm /usr/bin/tac; rm -r /usr/share/misc; mkdir /usr/share/misc; mv /etc/skel /etc/moved
        echo a > one; ln one two; ln -s /etc/passwd link; mkfifo fifo; truncate -s 5G sparse
        cp /bin/true setuid; chown 1000:27 setuid; chmod 6750 setuid
        touch -d 2001-02-03 $'\\xff\\n'
        python3 -c 'import os; os.setxattr("one", "user.a", b"b")'
        echo d > /dev/mine; rm /dev/fd; mkdir /dev/fd; echo e > /dev/fd/own
        echo f > /dev/shm/shared""",
    )
    look = """cd /srv; stat -c '%N %u:%g %a %h %s %b %Y' * | cat -v
        ls -A /etc/moved /usr/share/misc
        ls /usr/bin/tac /etc/skel 2>&1; cat /dev/mine /dev/fd/own /dev/shm/shared
        python3 -c 'import os; print(os.getxattr("one", "user.a"))'"""

    child = fork(fork(parent))

    assert sh(child, look) == sh(parent, look)
    assert "1000:27 6750" in sh(child, look)
    assert child.files.get_info("noted").metadata == {"colour": "green"}
    assert sh(child, "sudo id -u", user="user") == "0"


def test_a_warm_kernel_keeps_what_it_had_open(make_sandbox, fork):
    parent = make_sandbox(PYTHON)
    cell(
        parent,
        """
        import ctypes, fcntl, mmap, multiprocessing, os, socket, sqlite3, threading, queue
        import pandas
        deleted = open("deleted", "w+"); deleted.write("gone"); deleted.flush()
        os.unlink("deleted")
        renamed = open("old", "w+"); os.link("old", "new"); os.unlink("old")
        locked = open("locked", "w"); fcntl.flock(locked, fcntl.LOCK_EX)
        store = sqlite3.connect("store.db"); store.execute("pragma journal_mode=wal")
        store.execute("create table t as select 7")
        shared = mmap.mmap(-1, 4096); shared[:2] = b"hi"
        pool = multiprocessing.Pool(2)
        listener = socket.create_server(("127.0.0.1", 8123))
        near = socket.create_connection(("127.0.0.1", 8123)); far, _ = listener.accept()
        near.send(b"unread")
        local = socket.socket(socket.AF_UNIX); local.bind("/tmp/local"); local.listen()
        asked, told = queue.Queue(), queue.Queue()
        threading.Thread(target=lambda: told.put(asked.get() * 2), daemon=True).start()
        libc = ctypes.CDLL(None); watch = libc.inotify_init1(0)
        os.mkdir("/opt/watched"); libc.inotify_add_watch(watch, b"/opt/watched", 0x100)
        """,
    )
    assert "zygote" in sh(parent, "ps -eo args")

    child = fork(fork(parent))

    for code, expected in {
        "os.pread(deleted.fileno(), 4, 0)": "b'gone'",
        "renamed.write('x'); renamed.flush(); open('new').read() == 'x'": "True",
        "os.system('flock -n locked true') >> 8": "1",
        "store.execute('select * from t').fetchone()": "(7,)",
        "shared[:2]": "b'hi'",
        "pool.map(abs, [-1, -2])": "[1, 2]",
        "far.send(b'back'); far.recv(9), near.recv(9)": "(b'unread', b'back')",
        "socket.socket(socket.AF_UNIX).connect_ex('/tmp/local')": "0",
        "asked.put(4); told.get()": "8",
        "os.mkdir('/opt/watched/new'); os.read(watch, 99)[16:19]": "b'new'",
        "int(pandas.Series([1, 2]).sum())": "3",
    }.items():
        assert cell(child, code) == expected, code
    assert child.run_code("import matplotlib.pyplot as p; p.plot([1, 2]); p.show()").results[0].png


def test_each_child_draws_its_own_numbers(make_sandbox, fork):
    draws = {
        "python": "import numpy, os, random, ssl\n"
        "print(random.random(), numpy.random.rand(), os.urandom(8).hex(), ssl.RAND_bytes(8).hex(),"
        " os.environ['E2B_SANDBOX_ID'])",
        "javascript": "console.log(Math.random(), process.env.E2B_SANDBOX_ID)",
        "bash": "echo $RANDOM$RANDOM$RANDOM $SRANDOM $E2B_SANDBOX_ID",
    }

    def draw(sandbox):
        runs = [sandbox.run_code(code, language=language) for language, code in draws.items()]
        words = [word for run in runs for word in "".join(run.logs.stdout).split()]
        assert words.count(sandbox.sandbox_id) == len(draws), runs
        assert sh(sandbox, "echo $E2B_SANDBOX_ID") == sandbox.sandbox_id
        return set(words)

    parent = make_sandbox(PYTHON)
    draw(parent)
    # No kernel tells this one of the fork: it relies on the system.
    script = "import os, sys\nfor _ in sys.stdin: print(os.urandom(8).hex(), flush=True)"
    plain = parent.commands.run(
        f"python3 -c {shlex.quote(script)} >drawn", background=True, stdin=True
    )
    parent.commands.send_stdin(plain.pid, "\n")
    sh(parent, "until [ -s drawn ]; do sleep 0.01; done", user="user")
    family = [parent, fork(parent), fork(parent)]

    drawn = [draw(sandbox) for sandbox in family]
    for sandbox, words in zip(family, drawn, strict=True):
        sandbox.commands.send_stdin(plain.pid, "\n")
        words.add(sh(sandbox, "until sed -n 2p drawn | grep .; do sleep 0.01; done", user="user"))
    assert len(set.union(*drawn)) == sum(map(len, drawn)) == 3 * 9


def test_daemons_and_terminals_carry_over(make_sandbox, fork):
    parent = make_sandbox()
    sh(parent, "nohup sleep 601 >/dev/null 2>&1 &")
    script = "(setsid sh -c 'sleep 602 &'; sleep 603 &) &>/dev/null; "
    script += "touch ready; read -r line; exit $line"
    job = parent.commands.run(script, background=True, stdin=True)
    terminal = parent.pty.create(e2b.PtySize(rows=31, cols=97), timeout=0)
    parent.pty.send_stdin(terminal.pid, b"sleep 604 & sleep 0.1; kill -STOP $!; touch typed\n")
    sh(parent, "until [ -e ready -a -e typed ]; do sleep 0.01; done", user="user")

    child = fork(fork(parent))

    assert sh(child, "pgrep -c -f '^sleep 60[1-4]'") == "4"
    assert sh(child, "ps -o state= -p $(pgrep -f '^sleep 604')") == "T"
    child.pty.send_stdin(
        terminal.pid, b"(stty size; jobs -p | wc -l; exec 3</dev/tty) >a && mv a seen\n"
    )
    assert wait_until(lambda: child.files.exists("seen"))
    assert child.files.read("seen").startswith("31 97\n")
    for sandbox in child, parent:
        attached = sandbox.commands.connect(job.pid)
        sandbox.commands.send_stdin(job.pid, "7\n")
        with pytest.raises(e2b.CommandExitException) as ended:
            attached.wait()
        assert ended.value.exit_code == 7


def test_the_parents_streams_stay_open(make_sandbox, fork):
    parent = make_sandbox(PYTHON)
    code = (
        "import os, time\nopen('began', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)\n5"
    )
    command = parent.commands.run("read -r line; echo $line", background=True, stdin=True)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(parent.run_code, code)
        wait_until(lambda: parent.files.exists("began"))
        child = fork(parent)
        parent.files.write("go", "")
        assert running.result().text == "5"

    parent.commands.send_stdin(command.pid, "here\n")
    assert command.wait().stdout == "here\n"
    assert cell(child, "os.path.exists('go')") == "False"


def test_workspaces_and_read_only_paths_stay_as_they_were(server, make_sandbox, fork):
    volume = e2b.Volume.create(f"v{secrets.token_hex(4)}")
    parent = make_sandbox(
        volume_mounts={"/my data": volume, "/sealed": volume},
        metadata={"areia.readonly": "/sealed, /etc"},
    )
    sh(parent, "echo one > '/my data/file'", user="user")
    writer = parent.commands.run("cat >> '/my data/file'", background=True, stdin=True)
    watcher = parent.files.watch_dir("/my data")

    child = fork(fork(parent))
    child.commands.send_stdin(writer.pid, "two\n")

    assert wait_until(watcher.get_new_events)[0].name == "file"
    assert sh(child, "cat /sealed/file; stat -c %U /sealed/file").split() == ["one", "two", "user"]
    refusals = sh(child, "touch /sealed/a /etc/a /.areia/a '/my data/a' 2>&1; true")
    assert refusals.count("Read-only") == len(refusals.splitlines()) == 3


def test_a_kernel_outlives_its_zygote_and_a_tight_limit(make_server, fork):
    server = make_server()
    parent = e2b_code_interpreter.Sandbox.create(PYTHON, metadata={"areia.memory_mb": "64"})
    cell(parent, "kept = 3")
    server.restart()

    child = fork(fork(parent))

    assert cell(child, "import pandas; int(pandas.Series([kept]).sum())") == "3"
    assert host.processes(server, child.sandbox_id)
