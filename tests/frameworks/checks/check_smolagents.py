"""Every call that smolagents' E2B executor makes."""

import datetime

import pytest
from PIL.Image import Image
from smolagents import AgentError, AgentLogger, E2BExecutor, FinalAnswerTool, LogLevel, Tool


class Doubler(Tool):
    name = "double"
    description = "Doubles a number."
    inputs = {"number": {"type": "integer", "description": "Any"}}  # noqa: RUF012
    output_type = "integer"

    def forward(self, number: int) -> int:
        return 2 * number


@pytest.fixture(scope="module")
def execute():
    executor = E2BExecutor(["pandas"], AgentLogger(LogLevel.OFF), envs={"INK": "red"})
    executor.send_tools({"double": Doubler(), "final_answer": FinalAnswerTool()})
    yield executor
    executor.cleanup()


def test_tools_variables_and_state(execute):
    execute.send_variables({"pair": (20, b"\xff")})
    assert execute("import os; n = double(pair[0]); print(os.environ['INK'])").logs == "red\n"
    assert execute("n + 2").output == "42"


def test_pip_runs_in_a_cell(execute):
    assert "Requirement already satisfied: numpy" in execute("!pip install numpy").logs


def test_an_error_has_its_output_and_traceback(execute):
    with pytest.raises(AgentError, match=r"(?s)before.*KeyError.*'absent'"):
        execute("print('before'); {}['absent']")


def test_rich_results(execute):
    image = execute("import PIL.Image; PIL.Image.new('RGB', (3, 2))").output
    assert isinstance(image, Image) and image.size == (3, 2)
    assert execute("import pandas; pandas.DataFrame({'a': [1, 2]})").output == {"a": [1, 2]}
    assert execute("{'a': [1]}").output == {"a": [1]}


def test_final_answers_travel_in_an_exception(execute):
    done = execute("import datetime; final_answer({'day': datetime.date(2020, 1, 2), 'é': {1}})")
    assert done.is_final_answer
    assert done.output == {"day": datetime.date(2020, 1, 2), "é": {1}}
    assert execute("final_answer('x' * 5_000_000)").output == "x" * 5_000_000
    image = execute("import PIL.Image; final_answer(PIL.Image.effect_noise((900, 900), 64))").output
    assert image.size == (900, 900)


def test_an_error_past_the_limit_is_cut_and_the_kernel_lives(execute):
    value = execute.sandbox.run_code("raise BaseException('\\0' * 12_000_000)").error.value
    assert value == "\0" * 6_000_000
    assert execute("1 + 1").output == "2"
