"""A forked kernel behaves like an interpreter that was started in its sandbox."""

import pytest

PACKAGES = "$(python3 -c 'import site; print(site.getsitepackages()[0])')"
PLOT = "import pandas\npandas.Series([1, 3, 2]).plot();"


def value(sandbox, code, **options):
    execution = sandbox.run_code(f"import os, sys\n{code}", **options)
    assert execution.error is None, execution.error.traceback
    assert execution.logs.stderr == []
    return execution.results[-1].json


def is_warm(sandbox):
    return any(word.endswith("zygote.py") for word in value(sandbox, "sys.orig_argv"))


def is_preloaded(sandbox, package):
    """The zygote's objects are frozen, so the collector does not list them."""
    code = f"import gc, {package}\n[any(each is {package} for each in gc.get_objects())]"
    return value(sandbox, code) == [False]


def upgrade(sandbox, package):
    """Does as pip does: new files under the old names."""
    script = f"""
        set -e; cd {PACKAGES}; mkdir new
        tar -C {package} --exclude=tests -c . | tar -C new -x
        rm -r {package}; mv new {package}
        echo 'UPGRADED = True' >>{package}/__init__.py"""
    sandbox.commands.run(script, user="root")


def assert_plots(sandbox):
    execution = sandbox.run_code(PLOT)
    assert execution.error is None, execution.error.traceback
    assert execution.logs.stderr == []
    assert [bool(each.png and each.chart) for each in execution.results] == [True]


def test_the_libraries_are_preloaded_but_look_unimported(interpreter):
    assert is_warm(interpreter)
    code = """
import importlib.util
spec = importlib.util.find_spec("pandas")
[spec.origin.endswith("pandas/__init__.py"), *{"numpy", "pandas", "matplotlib"} & set(sys.modules)]
"""
    assert value(interpreter, code) == [True]
    for package in "numpy", "pandas", "matplotlib", "e2b_charts":
        assert is_preloaded(interpreter, package)
    code = (
        "import seaborn, sklearn.linear_model as m\n[m.Ridge(0).fit([[0], [1]], [0, 2]).coef_[0]]"
    )
    assert value(interpreter, code) == [pytest.approx(2)]


def test_clones_draw_different_random_numbers(make_sandbox):
    code = """
import multiprocessing, random, secrets, ssl, tempfile, uuid
import numpy as np, pandas as pd
[
    random.random(), np.random.rand(), np.random.randn(), np.random.default_rng().random(),
    str(pd.Series(range(1000)).sample(9).tolist()), str(uuid.uuid4()), secrets.token_hex(),
    tempfile.mktemp(), ssl.RAND_bytes(16).hex(), multiprocessing.current_process().authkey.hex(),
]"""
    clones = [make_sandbox("code-interpreter-v1") for _ in range(2)]
    first, second = (value(clone, code) for clone in clones)
    assert all(map(is_warm, clones))
    assert [a for a, b in zip(first, second, strict=True) if a == b] == []


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_warm_kernel_sees_what_a_cold_one_sees(make_sandbox, cpus):
    variables = {"TZ": "America/Sao_Paulo", "TMPDIR": "/var/tmp", "NOTE": "a\\n\né"}
    sandbox = make_sandbox("code-interpreter-v1", envs=variables, metadata={"areia.cpu": str(cpus)})
    code = """
import locale, logging, platform, signal, subprocess, tempfile, threading, time
import matplotlib.pyplot as plt, numpy, threadpoolctl
matrix = numpy.ones((300, 300))
{
    "cpus": [os.cpu_count(), os.process_cpu_count()],
    "blas": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
    "product": (matrix @ matrix).sum(),
    "zone": time.strftime("%z", time.localtime(1.8e9)),
    "environment": dict(os.environ),
    "inherited": sorted(subprocess.check_output(["env", "-0"], text=True).split("\\0")),
    "folders": [os.getcwd(), tempfile.gettempdir(), plt.matplotlib.get_cachedir()],
    "path": sys.path,
    "identity": [os.getuid(), platform.node(), os.umask(0o22), locale.getencoding()],
    "signals": [str(signal.getsignal(n)) for n in (signal.SIGPIPE, signal.SIGCHLD, signal.SIGTERM)],
    "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, ())),
    "threads": [threading.active_count(), threading.main_thread().native_id == os.getpid()],
    "logging": len(logging.root.handlers),
    "figure": [plt.figure().number, plt.close(), plt.get_backend(), repr(plt.rcParams)],
}"""
    warm = value(sandbox, code)
    assert is_warm(sandbox)
    assert warm == value(sandbox, code, context=sandbox.create_code_context())
    assert (warm["cpus"], warm["zone"]) == ([cpus, cpus], "-0300")
    assert warm["blas"][0] <= cpus
    assert warm["environment"].items() >= variables.items()


def test_settings_made_before_an_import_count(interpreter):
    interpreter.files.write("matplotlibrc", "lines.linewidth: 7")
    code = """
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import matplotlib, threadpoolctl
[matplotlib.rcParams["lines.linewidth"], threadpoolctl.threadpool_info()[0]["num_threads"]]"""
    assert value(interpreter, code) == [7, 1]
    assert is_warm(interpreter)
    assert_plots(interpreter)


def test_a_variable_that_is_read_at_start_gets_a_cold_kernel(make_sandbox):
    sandbox = make_sandbox("code-interpreter-v1", envs={"PYTHONPATH": "/opt/mine"})
    assert value(sandbox, "['/opt/mine' in sys.path]") == [True]
    assert not is_warm(sandbox)


def test_running_python_as_a_command_keeps_the_warm_kernel(interpreter):
    interpreter.commands.run("python3 -c 'import numpy, requests'", user="root")
    assert is_warm(interpreter)


@pytest.mark.parametrize("package", ["PIL", "IPython"])
def test_an_upgrade_before_the_first_cell(interpreter, package):
    upgrade(interpreter, package)
    assert value(interpreter, f"import {package}\n[{package}.UPGRADED]") == [True]


@pytest.mark.parametrize("package", ["numpy", "pandas", "matplotlib", "PIL"])
def test_an_upgrade_after_an_earlier_cell(interpreter, package):
    interpreter.run_code("kept = 1")
    upgrade(interpreter, package)
    assert value(interpreter, f"import {package}\n[{package}.UPGRADED, kept]") == [True, 1]
    assert_plots(interpreter)

    # Each extension is the file that is there now, not the zygote's of the same name.
    code = f"""
import gc
inodes = {{int(line.split()[4]) for line in open("/proc/self/maps")}}
unfrozen = set(map(id, gc.get_objects()))
list({{
    id(module) in unfrozen and os.stat(module.__file__).st_ino in inodes
    for name, module in sys.modules.items()
    if name.startswith("{package}.") and str(vars(module).get("__file__")).endswith(".so")
}})"""
    assert value(interpreter, code) == [True]


def test_an_upgrade_leaves_other_packages_preloaded(interpreter):
    assert is_preloaded(interpreter, "pandas")
    upgrade(interpreter, "matplotlib")
    assert_plots(interpreter)
    assert not is_preloaded(interpreter, "matplotlib")
    assert is_preloaded(interpreter, "PIL")


def test_an_edit_deep_inside_a_package(interpreter):
    interpreter.run_code("pass")
    script = f"cd {PACKAGES}; echo 'EDITED = 1' >>pandas/core/ops/common.py; touch numpy/lib/note"
    interpreter.commands.run(script, user="root")
    assert value(interpreter, "import pandas\n[pandas.core.ops.common.EDITED]") == [1]
    assert is_preloaded(interpreter, "numpy")


def test_an_optional_dependency_installed_after_an_earlier_cell(interpreter):
    interpreter.run_code("pass")
    interpreter.files.write("numexpr.py", "__version__ = '9.0'")
    code = "import pandas\n[pandas.core.computation.check.NUMEXPR_INSTALLED]"
    assert value(interpreter, code) == [True]


def test_a_shadowed_or_removed_package(interpreter):
    interpreter.run_code("pass")
    interpreter.files.write("pandas.py", "WHERE = 'cwd'")
    interpreter.files.write("mine/PIL/__init__.py", "WHERE = 'path'")
    code = "sys.path.insert(0, 'mine')\nimport pandas, PIL\n[pandas.WHERE, PIL.WHERE]"
    assert value(interpreter, code) == ["cwd", "path"]
    interpreter.commands.run(f"rm -r {PACKAGES}/numpy", user="root")
    assert interpreter.run_code("import numpy").error.name == "ModuleNotFoundError"
