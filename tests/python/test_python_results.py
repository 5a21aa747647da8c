"""The formats of a Python cell's results."""

import asyncio
import base64
import json

import pytest
from e2b_code_interpreter import AsyncSandbox

from harness import SAMPLES


def only_result(execution):
    assert execution.error is None
    assert execution.logs.stderr == []
    (result,) = execution.results
    return result


def is_png(encoded):
    return base64.b64decode(encoded).startswith(b"\x89PNG")


def plot(sandbox, code):
    result = only_result(sandbox.run_code(f"import matplotlib.pyplot as plt\n{code}\nplt.show()"))
    assert is_png(result.png)
    return result.chart


def test_text_loses_its_outer_quotes(interpreter):
    result = only_result(interpreter.run_code("'olá'"))
    assert (result.text, result.is_main_result) == ("olá", True)
    assert interpreter.run_code("1 + 1;").results == []


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("[1, 'a\\u2028b', None]", [1, "a\u2028b", None]),
        ("{1: float('nan'), 'b': (float('inf'), 2)}", {"1": None, "b": [None, 2]}),
        ("import numpy as np\n{np.int64(1): np.arange(2.0)}", {"1": [0.0, 1.0]}),
        ("import datetime\n[datetime.date(2026, 1, 2)]", ["2026-01-02"]),
        ("[object()]", None),
        ("loop = []\nloop.append(loop)\nloop", None),
    ],
)
def test_lists_and_dicts_are_json_where_they_can_be(interpreter, code, expected):
    result = only_result(interpreter.run_code(code))
    assert result.text
    assert result.json == expected


def test_data_frame_with_missing_values_and_a_date(server, interpreter):
    code = """
import numpy as np, pandas as pd
pd.DataFrame({
    "real": [np.nan, np.inf, 1.5],
    "whole": pd.array([1, pd.NA, 3]),
    "day": pd.to_datetime(["2026-01-02", None, "2026-03-04"]),
    ("odd", 1): [pd.Period("2026-01"), 1j, np.float32(2)],
})"""
    result = only_result(interpreter.run_code(code))
    assert "<NA>" in result.text
    assert "<table" in result.html
    assert json.loads(json.dumps(result.data, allow_nan=False)) == {
        "real": [None, None, 1.5],
        "whole": [1, None, 3],
        "day": ["2026-01-02T00:00:00", None, "2026-03-04T00:00:00"],
        "('odd', 1)": ["2026-01", "1j", 2.0],
    }


def test_every_display_format(interpreter):
    code = """
display({
    "text/plain": "t", "text/html": "<b>h</b>", "text/markdown": "*m*", "text/latex": "$l$",
    "image/svg+xml": "<svg/>", "application/javascript": "j()", "application/json": {"a": 1},
    "image/png": b"png", "image/jpeg": b"jpeg", "application/pdf": b"pdf", "x/custom": [1],
}, raw=True)"""
    result = only_result(interpreter.run_code(code))
    assert not result.is_main_result
    assert (result.text, result.html, result.markdown) == ("t", "<b>h</b>", "*m*")
    assert (result.latex, result.svg, result.javascript) == ("$l$", "<svg/>", "j()")
    binary = [base64.b64decode(each) for each in (result.png, result.jpeg, result.pdf)]
    assert binary == [b"png", b"jpeg", b"pdf"]
    assert (result.json, result.extra) == ({"a": 1}, {"x/custom": [1]})


def test_an_oversized_format_is_left_out(interpreter):
    code = "display({'text/plain': 'small', 'text/html': 'x' * (65 << 20)}, raw=True)"
    execution = interpreter.run_code(code)
    assert [(each.text, each.html) for each in execution.results] == [("small", None)]
    assert "text/html was left out" in "".join(execution.logs.stderr)


def test_line_chart_of_the_sample(interpreter):
    interpreter.files.write("vendas.csv", (SAMPLES / "vendas.csv").read_bytes())
    code = """
import pandas as pd
daily = pd.read_csv("vendas.csv", parse_dates=["data"]).groupby("data")["valor"].sum()
plt.plot(daily.index, daily.values)
plt.title("Vendas")
plt.ylabel("Valor (R$)")"""
    chart = plot(interpreter, code)
    assert (chart.type, chart.title, chart.y_unit) == ("line", "Vendas", "R$")
    assert chart.x_scale == "datetime"
    points = chart.elements[0].points
    assert points[0][0].startswith("2026-01-02")
    assert sum(value for _, value in points) == pytest.approx(556405.25)


def test_other_kinds_of_chart(interpreter):
    bars = plot(interpreter, "plt.bar(['a', 'b'], [1, 2])")
    assert [(bar.label, bar.value) for bar in bars.elements] == [("a", 1), ("b", 2)]
    pie = plot(interpreter, "plt.pie([1, 3], labels=['a', 'b'])")
    assert [wedge.angle for wedge in pie.elements] == [90, 270]
    assert plot(interpreter, "plt.scatter([1, 2], [3, float('nan')])").type == "scatter"
    box = plot(interpreter, "plt.boxplot([[1, 2, 3, 4, 5], [2, 4, 9]], patch_artist=True)")
    assert [each.median for each in box.elements] == [3, 4]
    both = plot(interpreter, "for axes in plt.subplots(2)[1]: axes.plot([1, 2, 4])")
    assert [each.type for each in both.elements] == ["line", "line"]
    assert plot(interpreter, "plt.imshow([[1, 2]])").type == "unknown"


@pytest.mark.parametrize(
    "drawing",
    [
        "axes.plot(pd.date_range('2026-01-01', periods=90).values, range(90))",
        "pd.Series(range(90), pd.date_range('2026-01-01', periods=90)).plot(ax=axes)",
        "figure.set_layout_engine('constrained'); axes.twinx().semilogy([1, 1e5])",
        "figure.colorbar(axes.imshow([[1, 2e7]]))",
        "axes.axis('equal'); axes.barh(['a', 'b'], [1, 9]); axes.minorticks_on()",
        "figure.add_subplot(121, projection='3d'); figure.add_subplot(122, polar=True)",
        "[axes.text(0.5, 0.5, 'a\\n$b^2$', **style) for style in ({}, {'rotation': 30}, "
        "{'size': 20}, {'ha': 'right'}, {'va': 'top'}, {'linespacing': 3}, {'parse_math': False})]",
    ],
)
def test_a_figure_is_drawn_exactly_as_matplotlib_draws_it(interpreter, drawing):
    code = f"""
import matplotlib.pyplot as plt, pandas as pd
def draw():
    figure, axes = plt.subplots(figsize=(4, 3))
    {drawing}
    plt.close()
    return figure
with open("expected.png", "wb") as file:
    draw().savefig(file, bbox_inches="tight")
draw()"""
    shown = base64.b64decode(only_result(interpreter.run_code(code)).png)
    interpreter.files.write("shown.png", shown)
    comparison = """
from PIL import Image
a, b = (Image.open(name) for name in ("shown.png", "expected.png"))
[a.size == b.size, a.mode == b.mode, a.info["dpi"] == b.info["dpi"], a.tobytes() == b.tobytes()]"""
    assert only_result(interpreter.run_code(comparison)).json == [True] * 4


def test_a_failure_in_e2b_charts_keeps_the_png(interpreter):
    assert plot(interpreter, "plt.plot([1, 2, 4])") is not None
    assert plot(interpreter, "plt.plot([1, 2, 4])\nplt.xticks([])") is None


def test_an_open_figure_is_shown_once_at_the_end_of_the_cell(interpreter):
    code = "%matplotlib inline\nimport pandas as pd\npd.Series([1, 3, 2]).plot();"
    assert is_png(only_result(interpreter.run_code(code)).png)
    assert interpreter.run_code("pass").results == []


@pytest.mark.parametrize("start", ["warm", "cold"])
def test_saving_or_showing_an_image_displays_it(interpreter, start):
    interpreter.run_code("pass")  # takes the sandbox's one warm kernel
    context = interpreter.create_code_context() if start == "cold" else None
    code = "import io\nfrom PIL import Image\nimage = Image.new('RGB', (4, 4))\n"
    assert not interpreter.run_code(
        f"{code}image.save(io.BytesIO(), 'png')", context=context
    ).results
    for call in "image.save('dot.png')", "image.show()":
        assert is_png(only_result(interpreter.run_code(call, context=context)).png)
    assert interpreter.files.exists("dot.png")


async def test_five_datasets_in_parallel(server):
    code = """
import pandas as pd
pd.read_csv("data.csv").plot(x="x", y="y");"""

    async def analyse(slope):
        async with await AsyncSandbox.create() as sandbox:
            rows = "".join(f"{x},{slope * x}\n" for x in range(10))
            await sandbox.files.write("data.csv", f"x,y\n{rows}")
            return only_result(await sandbox.run_code(code))

    results = await asyncio.gather(*map(analyse, range(1, 6)))
    assert [each.chart.elements[0].points[-1][1] for each in results] == [9, 18, 27, 36, 45]
    assert len({each.png for each in results}) == 5
