"""The profiler and read(), in a sandbox."""

import json

import pytest
from e2b_code_interpreter import Sandbox

from harness import SAMPLES

PLAIN = (SAMPLES / "vendas.csv").read_text()
HEADER, *ROWS = PLAIN.splitlines()
BODY = "\n".join(ROWS) + "\n"


@pytest.fixture(scope="module")
def box(service):
    with service[0].activated(), Sandbox.create(timeout=900) as sandbox:
        sandbox.files.write("plain.csv", PLAIN)
        run(sandbox, "from areia_kernel.tables import read, profile\nimport json, pandas as pd")
        yield sandbox


def run(box, code):
    execution = box.run_code(code)
    assert not execution.error, execution.error.traceback
    return "".join(execution.logs.stdout)


def profile(box, contents, name="input.csv"):
    if contents is not None:
        box.files.write(name, contents)
    return json.loads(run(box, f"profile.report([{name!r}], None)"))["inputs"][0]


def table(box, contents, name="input.csv"):
    return profile(box, contents, name)["tables"][0]


def shape(described):
    return described["rows"], [
        (c["name"], c["type"], c.get("distinct")) for c in described["columns"]
    ]


def values(box, options=""):
    return json.loads(
        run(box, f"print(read('input.csv', {options}).astype(str).to_json(orient='values'))")
    )


def assert_same_as_plain(box, name):
    assert shape(table(box, None, name)) == shape(table(box, None, "plain.csv"))
    run(box, f"pd.testing.assert_frame_equal(read({name!r}), read('plain.csv'))")


def test_both_samples_are_the_same_table(box):
    excel = table(box, (SAMPLES / "vendas-excel.csv").read_bytes())
    plain = table(box, PLAIN, "plain.csv")
    form = "encoding", "separator", "decimal", "headerRow"
    assert [excel[key] for key in form] == ["cp1252", ";", ",", 3]
    assert [plain[key] for key in form] == ["utf-8", ",", ".", 1]
    assert [t["columns"][0]["order"] for t in (excel, plain)] == ["day-first", "year-first"]
    assert [kind for _, kind, _ in shape(plain)[1]] == ["date", "text", "text", "integer", "number"]
    assert_same_as_plain(box, "input.csv")
    assert (
        run(box, "d = read('input.csv'); print(len(d), round(d.valor.sum(), 2))")
        == "72 556405.25\n"
    )


@pytest.mark.parametrize(
    "contents",
    [
        pytest.param(PLAIN.replace(",", "\t").encode("utf-16"), id="utf-16 and tabs"),
        pytest.param(PLAIN.encode("utf-16-le"), id="utf-16 without a mark"),
        pytest.param("\ufeffsep=|\r" + PLAIN.replace(",", "|").replace("\n", "\r"), id="a hint"),
        pytest.param(f"Exported:,2026-01-01\nBy:,me\n\n{PLAIN},,,,\nTotal,,,1,2\n", id="wrapped"),
        pytest.param(f"When,Where,,Sums,\n{HEADER}\n,,,(kg),(R$)\n{BODY}", id="groups and units"),
        pytest.param(f"```csv\n{PLAIN}```\n", id="fenced"),
    ],
)
def test_other_spellings_of_it(box, contents):
    box.files.write("input.csv", contents)
    assert_same_as_plain(box, "input.csv")


def test_json_and_xlsx(box):
    run(
        box,
        "d = read('plain.csv')\n"
        "with pd.ExcelWriter('a.xlsx') as w: d.to_excel(w, index=False, startrow=2, startcol=1)\n"
        "d.to_json('a.jsonl', orient='records', lines=True, date_format='iso')\n"
        "json.dump({'page': {'rows': [*map(json.loads, open('a.jsonl'))]}}, open('a.json', 'w'))",
    )
    for name in "a.xlsx", "a.jsonl", "a.json":
        assert_same_as_plain(box, name)


@pytest.mark.parametrize(
    ("contents", "fact", "option", "expected"),
    [
        ("d,n\n01/02/2026,1\n03/04/2026,1\n", "order", "dayfirst=True", "2026-02-01"),
        ("d,n\n01/02/2026,1\n03/04/2026,1\n", "order", "dayfirst=False", "2026-01-02"),
        ("v;n\n1.234;1\n2.500;1\n", "decimal", "decimal=','", "1234"),
        ('v,n\n"1,234",1\n"2,500",1\n', "decimal", "decimal=','", "1.234"),
    ],
)
def test_what_is_ambiguous_is_not_guessed(box, contents, fact, option, expected):
    assert table(box, contents)["columns"][0][fact] == "ambiguous"
    assert option.split("=")[0] in box.run_code("read('input.csv')").error.value
    assert values(box, option)[0][0] == expected


@pytest.mark.parametrize(
    ("contents", "header_row", "first"),
    [
        ("Ana,12,2026-01-05\nRui,13,2026-01-06\n", None, ["Ana", "12", "2026-01-05"]),
        ("region,2025,2026\nNorth,5,6\nSouth,7,8\n", 1, ["North", "5", "6"]),
        ("valor\n1,5\n2,25\n", 1, ["1.5"]),
        ("cep;preço\n01310;R$ 1.234,50\n20040;(3,00)\n", 1, ["01310", "1234.5"]),
        ("a,a,\nx,y,z\nx,y,z\n", 1, ["x", "y", "z"]),
    ],
)
def test_layouts(box, contents, header_row, first):
    described = table(box, contents)
    assert (described["headerRow"], described["rows"], values(box)[0]) == (header_row, 2, first)
    assert "Ana" not in json.dumps(described)


def test_an_unreadable_cell_is_counted_and_not_quoted(box):
    described = table(box, PLAIN.replace("3971.36", "about 4000"))
    assert described["columns"][4] == {
        "name": "valor",
        "type": "number",
        "unreadable": 1,
        "firstUnreadableRow": 3,
    }
    assert "row 3" in box.run_code("read('input.csv');").logs.stderr[0]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", 'a,b\n1,"x\n2,y\n3,z\n', "never closed"),
        ("a.json", '[{"a": secret}]', "line 1, column 8"),
        ("a.xlsx", b"PK\3\4secret", "damaged"),
        ("a.json", "[" * 100_000, "RecursionError"),
        ("a.json", json.dumps([{f"{n}-{m}": 1 for m in range(20)} for n in range(900)]), "columns"),
    ],
    ids=range(6),
)
def test_a_broken_file_gets_a_cause(box, name, contents, cause):
    problem = profile(box, contents, name)["problem"]
    assert cause in problem and "secret" not in problem


def test_a_large_file_is_sampled_and_prose_is_not_read_out(box):
    large = table(box, PLAIN + BODY * 500)
    assert large["rowsSampled"] == 999 and 34_000 < large["rowsEstimated"] < 38_000
    assert profile(box, "Dear Ana,\nthe code is 1234.\n", "a.txt") == {"path": "a.txt", "bytes": 28}
