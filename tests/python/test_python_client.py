"""clients/python: the programs of E2B's 2024 tutorials."""

import pytest
from areia import CodeInterpreter, KernelException

from harness import SAMPLES


@pytest.fixture
def tutorial(server):
    with CodeInterpreter() as sandbox:
        yield sandbox


def test_a_csv_becomes_a_chart(server):
    shown = []
    with CodeInterpreter() as sandbox:
        sandbox.files.write("vendas.csv", (SAMPLES / "vendas.csv").read_bytes())
        sandbox.notebook.exec("import pandas as pd\nsales = pd.read_csv('vendas.csv')")
        assert sandbox.notebook.exec_cell("len(sales)").text == "72"
        (chart,) = sandbox.notebook.exec_cell("sales.valor.plot();", on_result=shown.append).results
        assert sandbox.sandbox.is_running()
    assert not sandbox.sandbox.is_running()
    sandbox.close()
    assert chart.png.startswith("iVBOR")
    assert chart.png == chart.raw["image/png"] == chart["image/png"] == shown[0].raw["image/png"]
    assert sorted(chart.raw) == ["image/png", "text/plain"]


def test_output_and_errors(tutorial):
    out, err = [], []
    code = "import sys\nprint('a')\nprint('b', file=sys.stderr)\n1 / 0"
    execution = tutorial.notebook.exec_cell(code, on_stdout=out.append, on_stderr=err.append)
    assert [message.line for message in out + err] == ["a\n", "b\n"]
    assert execution.logs.stdout == ["a\n"]
    assert execution.error.name == "ZeroDivisionError"
    assert "\n".join(execution.error.traceback_raw) == execution.error.traceback
    assert "ZeroDivisionError" in execution.to_json()


def test_kernels(tutorial):
    notebook = tutorial.notebook
    other = notebook.create_kernel(cwd="/tmp", kernel_name="python3")
    assert {notebook.default_kernel_id, other} <= set(notebook.list_kernels())
    notebook.exec_cell("x = 1")
    assert notebook.exec_cell("x", kernel_id=other).error.name == "NameError"
    assert notebook.exec_cell("%pwd", kernel_id=other).text == "/tmp"
    assert notebook.exec_cell("x", kernel_id=notebook.default_kernel_id).text == "1"
    notebook.restart_kernel()
    assert notebook.exec_cell("x").error.name == "NameError"
    notebook.shutdown_kernel(other)
    assert other not in notebook.list_kernels()
    with pytest.raises(KernelException, match="Failed to restart"):
        notebook.restart_kernel(other)


def test_the_old_arguments(server):
    with CodeInterpreter(cwd="/tmp", env_vars={"A": "b"}, metadata={"k": "v"}) as sandbox:
        assert sandbox.notebook.exec("import os\nos.getcwd() + os.environ['A']").text == "/tmpb"
        assert sandbox.sandbox.get_info().metadata == {"k": "v"}


def test_it_does_not_default_to_e2bs_cloud(monkeypatch):
    monkeypatch.setattr("areia.interpreter.Sandbox.create", lambda *_, **__: pytest.fail("called"))
    monkeypatch.delenv("E2B_API_URL")
    monkeypatch.delenv("E2B_DOMAIN")
    with pytest.raises(RuntimeError, match="areia env"):
        CodeInterpreter()
