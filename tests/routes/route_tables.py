"""Every route of the gateway, read from its source, as "METHOD /path/{}"."""

import re

from harness import ROOT

TABLE = re.compile(r"struct api_route \w+\[\] = \{(.*?)\n\};", re.DOTALL)
ENTRY = re.compile(r'\{"([A-Z]+)",\s*((?:"[^"]*"|[A-Z_]+|\s)+),')
# What gateway.c and router.c serve before they look at a table, by its name in the metrics.
OUTSIDE_TABLES = {
    '"/health"': ["GET /health"],
    "JOB_PATH": ["POST /areia/v1/jobs"],
    "VOLUME_CONTENT_PREFIX": ["* /volumecontent/{}"],
    '"sandbox"': ["* sandbox"],
    '"preflight"': [],
    '"forwarded"': [],
}


def gateway_routes():
    source = "\n".join(path.read_text() for path in (ROOT / "src").rglob("*.[ch]"))
    macros = dict(re.findall(r"#define (\w+) (.*)", source))
    routes = set()

    def expand(expression):
        parts = re.findall(r'"([^"]*)"|(\w+)', expression)
        return "".join(text or expand(macros[name]) for text, name in parts)

    for table in TABLE.findall(source):
        entries = ENTRY.findall(table)
        assert len(entries) == len(re.findall(r"\{(?!0?\})", table)), f"cannot read {table}"
        routes.update(f"{method} {expand(path)}" for method, path in entries)
    for name in re.findall(r'trace(?:\.|->)route = ("[^"]*"|[A-Z_]+);', source):
        routes.update(OUTSIDE_TABLES[name])
    return routes


def route_of(method, path):
    """Takes a path with named arguments, and perhaps a query."""
    return f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path.partition('?')[0])}"
