"""The kernels for JavaScript, TypeScript, Bash, R and Java."""

import base64
from functools import partial

import pytest
from e2b import TimeoutException
from e2b_code_interpreter import Sandbox

AWKWARD = "a 'b' \"c\" \\n $(d) `e`\r\né€"


def runner(template, language):
    with Sandbox.create(template, envs={"SHARED": "sandbox"}) as sandbox:
        run = partial(sandbox.run_code, language=language)
        run("")  # so that no test's timeout covers the kernel's start
        yield run


@pytest.fixture(scope="module")
def js(server):
    yield from runner("code-interpreter-v1", "javascript")


@pytest.fixture(scope="module")
def ts(server):
    yield from runner("code-interpreter-v1", "ts")


@pytest.fixture(scope="module")
def bash(server):
    yield from runner("code-interpreter-v1", "bash")


@pytest.fixture(scope="module")
def r(server, full_template):
    yield from runner(full_template, "r")


@pytest.fixture(scope="module")
def java(server, full_template):
    yield from runner(full_template, "java")


def printed(execution):
    assert execution.error is None
    return "".join(execution.logs.stdout)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("js", "void process.stdout.write(`${process.env.SHARED}|${process.env.OWN ?? ''}`)"),
        ("bash", 'printf "%s|%s" "$SHARED" "$OWN"'),
        ("r", 'cat(Sys.getenv(c("SHARED", "OWN")), sep = "|")'),
        (
            "java",
            "var env = System.getenv();"
            'System.out.print(env.get("SHARED") + "|" + env.getOrDefault("OWN", ""))',
        ),
    ],
)
def test_variables_last_for_one_cell(request, language, code):
    run = request.getfixturevalue(language)
    assert printed(run(code, envs={"SHARED": "cell", "OWN": AWKWARD})) == f"cell|{AWKWARD}"
    assert printed(run(code)) == "sandbox|"


@pytest.mark.parametrize(
    ("language", "endless"),
    [
        ("js", "while (true) {}"),
        ("js", "await new Promise(() => {})"),
        ("js", "await new Promise(() => setTimeout(() => { while (true) {} }))"),
        ("bash", "while true; do :; done"),
        ("bash", "f() { while true; do sleep 600; done; }; f; kept=0"),
        ("r", "while (TRUE) {}"),
        ("java", "while (true) {}"),
    ],
)
def test_interruption_keeps_the_state(request, language, endless):
    run = request.getfixturevalue(language)
    assign, show = {
        "js": ("let kept = 7", "console.log(kept)"),
        "bash": ("kept=7", "echo $kept"),
        "r": ("kept <- 7", "writeLines(format(kept))"),
        "java": ("int kept = 7;", "System.out.println(kept)"),
    }[language]
    run(assign)
    with pytest.raises(TimeoutException):
        run(endless, timeout=0.7)
    assert printed(run(show, timeout=30)) == "7\n"


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        (["const a = 1", "let a = 2", "const a = 3; a"], "3"),
        (["let b = 1", "let b", "typeof b"], "undefined"),
        (["class C {}", "class C { n = 2 }\nnew C().n"], "2"),
        (
            ["function g() { return 1 }; const h = () => g()", "function g() { return 2 }", "h()"],
            "2",
        ),
        (["const { n } = await Promise.resolve({ n: 4 })", "n"], "4"),
        (["(async () => 5)()"], "5"),
        (["const crypto = require('crypto')", "typeof crypto.createHash"], "function"),
        (
            ["import p, { sep as s } from 'path'\nimport * as os from 'os'", "p.sep + s + os.EOL"],
            "//\n",
        ),
        (["(await import('node:path')).sep"], "/"),
        (["export const e = 6", "e"], "6"),
        (["2n ** 64n"], "18446744073709551616n"),
        (["1; var silent = 2"], None),
        (["process.cwd()"], "/home/user"),
    ],
)
def test_javascript_cells(js, cells, text):
    executions = [js(cell) for cell in cells]
    assert [e.error for e in executions] == [None] * len(cells)
    assert executions[-1].text == text


def test_javascript_finds_packages_in_its_directory(js):
    js("""
        const fs = require('fs')
        fs.mkdirSync('node_modules/common', { recursive: true })
        fs.writeFileSync('node_modules/common/index.js', 'Object.assign(exports, { one: 1 })')
        fs.writeFileSync('modern.mjs', 'export default await 2')
    """)
    code = "import { one } from 'common'; import two from './modern.mjs'"
    assert js(f"{code}; one + two + require('common').one").text == "4"


def test_javascript_objects_are_json_when_they_can_be(js):
    assert js("{ a: [1, null] }").results[0].json == {"a": [1, None]}
    cyclic = js("const loop = {}; loop.self = loop; loop").results[0]
    assert (cyclic.json, "Circular" in cyclic.text) == (None, True)


def test_javascript_output_is_whole_and_ordered(js):
    child = "require('child_process').execSync('echo child', { stdio: 'inherit' })"
    execution = js(f"console.log('x'.repeat(1e6)); {child}; console.error('e'); console.log('end')")
    assert printed(execution) == "x" * 10**6 + "\nchild\nend\n"
    assert execution.logs.stderr == ["e\n"]


def test_javascript_errors(js):
    error = js("import 'os'\nfunction fail() { throw new TypeError('no') }\nfail()").error
    assert (error.name, error.value) == ("TypeError", "no")
    assert ":2:" in error.traceback
    assert "kernels" not in error.traceback
    assert js("1 +* 2").error.traceback == "SyntaxError: Unexpected token (1:3)"
    assert js("throw 5").error.value == "5"

    stray = js("Promise.reject(Error('stray')); await new Promise(r => setTimeout(r, 10)); 1")
    assert stray.text == "1"
    assert "stray" in stray.logs.stderr[0]


def test_typescript(ts):
    ts("import { sep } from 'path'; interface P { x: number }; enum E { A, B }")
    assert ts("const p: P = await Promise.resolve({ x: E.B }); sep + p.x").text == "/1"
    error = ts("\nconst y: = 1").error
    assert (error.name, error.value) == ("TypeScriptCompilerError", "Type expected. (line 2)")


def test_bash_keeps_variables_functions_and_its_directory(bash):
    bash('declare -A map=([k]=v); greet() { echo "hi $1"; }; alias g=greet; cd /tmp')
    assert printed(bash("g ${map[k]}\ncat <<END\n$PWD\nEND")) == "hi v\n/tmp\n"


@pytest.mark.parametrize(
    ("code", "status", "output"),
    [
        ("false", "1", []),
        ("false; echo on", None, ["on\n"]),
        ("echo a; exit 3; echo b", "3", ["a\n"]),
        ("f() { exit 0; }; f; echo b", None, []),
        ("(exit 4); echo $?", None, ["4\n"]),
        ("set -euo pipefail; false || echo a; false | true; echo b", "1", ["a\n"]),
        ("if", "2", []),
        ("cat; exec 3>/dev/null; break", None, []),
    ],
)
def test_a_bash_cell_ends_like_a_script_but_the_shell_stays(bash, code, status, output):
    bash("alive=yes")
    execution = bash(code)
    assert (execution.error and execution.error.value, execution.logs.stdout) == (status, output)
    assert printed(bash("false; echo $alive$unset")) == "yes\n"


def test_r_values_and_errors(r):
    execution = r("x <- 20; print('olá'); x; message('note'); x + 1")
    assert (printed(execution), execution.text) == ('[1] "olá"\n[1] 20\n', "[1] 21")
    assert execution.logs.stderr == ["note\n"]
    assert r("f <- function() stop('no'); f()").error.traceback == "Error in f(): no"
    assert "unexpected" in r("1 +* 2").error.value
    assert r("rm(list = ls(all.names = TRUE)); 1").text == "[1] 1"


def test_r_plots_are_png(r):
    code = "plot(1:3); hist(1:5); library(ggplot2); ggplot(mtcars, aes(wt, mpg)) + geom_point()"
    images = [base64.b64decode(result.png) for result in r(code).results]
    assert [image[:4] for image in images] == [b"\x89PNG"] * 3
    assert len(set(images)) == 3
    assert r("invisible(1)").results == []


def test_java_values_and_errors(java):
    execution = java('record P(int n) {}\nvar p = new P(20); System.out.println("olá"); p.n() + 1')
    assert (printed(execution), execution.text) == ("olá\n", "21")
    assert java(r'List.of(p) + "\n"').text == "[P[n=20]]\n"
    error = java("1 / (p.n() - 20)").error
    assert (error.name, error.value) == ("java.lang.ArithmeticException", "/ by zero")
    assert java('int wrong = "a";').error.name == "CompilationError"
