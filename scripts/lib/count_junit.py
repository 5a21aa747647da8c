"""Prints how many tests of a JUnit report passed, failed and were skipped."""

import sys
from collections import Counter
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


try:
    counts = Counter(map(outcome, ElementTree.parse(sys.argv[1]).iter("testcase")))
except (OSError, ElementTree.ParseError):
    counts = Counter(failed=1)
print(counts["passed"], counts["failed"], counts["skipped"])
