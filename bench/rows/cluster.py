"""What a second node and a large database add, with PostgreSQL on the same machine."""

import re
from collections.abc import Iterator
from contextlib import closing

from bench.client import Client
from bench.context import SHELL_TEMPLATE, Bench, expect, milliseconds
from bench.report import AddedAtMost, Comparison, TimesLess
from harness.cluster import Cluster

ROWS_OF_SANDBOXES = 100_000

# Copies of the one row that exists. One in ten runs, on a node that is not part of the test.
FILL = f"""
CREATE TEMPORARY TABLE copies AS
    SELECT sandboxes.*, n FROM (SELECT * FROM sandboxes LIMIT 1) sandboxes,
    generate_series(1, {ROWS_OF_SANDBOXES}) n;
UPDATE copies SET id = 'copy' || n, node = 'elsewhere', cause = sign(n % 10);
ALTER TABLE copies DROP n;
INSERT INTO teams (id, name, created_ms, max_sandboxes, max_cpu, max_memory_mb, max_disk_mb,
    max_timeout_s, max_network) VALUES ('others', 'others', 0, 0, 0, 0, 0, 0, 'none');
UPDATE copies SET team_id = 'others' WHERE cause = 0;
INSERT INTO sandboxes SELECT * FROM copies;
ANALYZE;
"""
# What threads of their own ask every second, whether or not anything is created.
BACKGROUND = (
    "UPDATE nodes SET renewed_ms|SELECT id, name FROM nodes|secret_changes|UPDATE tasks SET owner"
    "|FROM teams ORDER BY|cause <> 0|depth <> 0|FROM saved_states v|pg_advisory"
)


def _connect(bench: Bench, cluster: Cluster, index: int) -> Client:
    node = cluster.nodes[index]
    with node.host.entered():
        client = bench.connect(node)
        client.request("GET", "/health", {}).read()
    return client


def _statements_of_creates(cluster: Cluster, client: Client, count: int) -> list[float]:
    """From the database's log, so that nothing in the gateway has to be believed."""
    counts, made = [], []
    for _ in range(count):
        start = cluster.postgres.log.stat().st_size
        made.append(client.create(SHELL_TEMPLATE))
        logged = cluster.postgres.log.read_bytes()[start:].decode()
        statements = re.findall(r"LOG:  execute s\d+: (.*)", logged)
        counts.append(float(sum(not re.search(BACKGROUND, text) for text in statements)))
    for sandbox in made:
        client.kill(sandbox.id)
    return counts


def cluster(bench: Bench) -> Iterator[Comparison]:
    with closing(Cluster("--retention-count", "1000000", durable=True)) as nodes:
        nodes.add_node("--gateway-only")
        nodes.add_node()
        front, owner = (_connect(bench, nodes, index) for index in (0, 1))

        with owner.create(SHELL_TEMPLATE) as sandbox:
            sandbox.upload("small", b"hello")

            def call(client: Client) -> float:
                sandbox.client = client
                return milliseconds(lambda: expect(sandbox.download("small").read(), b"hello"))

            pairs = [(call(front), call(owner)) for _ in range(bench.count(1000, 20))]
        forwarded, direct = zip(*pairs, strict=True)
        yield Comparison("A call through another node", forwarded, "Direct", direct, AddedAtMost(2))

        setting = f"ALTER DATABASE {nodes.database} SET log_statement = 'all'"
        nodes.query(setting)
        nodes.postgres.stop()
        nodes.postgres.start()
        few = _statements_of_creates(nodes, front, bench.count(9))
        nodes.query(FILL)
        many = _statements_of_creates(nodes, front, bench.count(9))
        work = f"Queries of a forwarded create, {ROWS_OF_SANDBOXES:,} sandbox rows"
        yield Comparison(work, many, "Under 20 rows", few, TimesLess(1), "queries")


ROWS = {"cluster": cluster}
