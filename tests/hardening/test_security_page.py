"""docs/security.md rests its promises on tests that exist."""

import re

from harness import ROOT

TESTS = ROOT / "tests"


def test_every_test_that_the_page_names_exists():
    page = (ROOT / "docs/security.md").read_text()
    everything = "".join(path.read_text() for path in TESTS.glob("*/test_*.py"))
    files = re.findall(r"`(\w+/\w+\.(?:py|c))(?:::(\w+))?`", page)
    names = re.findall(r"`(test_\w+)`", page)
    assert files and names
    for file, name in files:
        text = (TESTS / file).read_text()
        assert not name or f"def {name}(" in text, name
    assert [name for name in names if f"def {name}(" not in everything] == []
