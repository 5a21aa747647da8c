"""A brokered secret that is changed on one node of a cluster, and used on another."""

import pytest
from lab import FLAGS

from harness import wait_until
from harness.postgres import shared_postgres


@pytest.mark.parametrize("reachable", [True, pytest.param(False, marks=pytest.mark.long)])
def test_a_change_reaches_the_sandboxes_of_other_nodes(make_server, make_client, lab, reachable):
    postgres = shared_postgres()
    database = postgres.create_database()
    flags = *FLAGS, "--database", postgres.url(database), "--node-address", "127.0.0.1:0"
    owner = make_server(*flags, **lab.server_options())
    owner.cli("secret", "set", "API_KEY", "--host", "good.test", input="first")
    client = make_client(owner, metadata={"areia.secrets": "API_KEY"})

    keys = "--seed-file", owner.data / "seed", "--master-key-file", owner.data / "master.key"
    other = make_server(*flags, *keys, **lab.server_options())
    if not reachable:
        postgres.query(database, "UPDATE nodes SET address = '127.0.0.1:1'")
    other.cli("secret", "set", "API_KEY", "--host", "good.test", input="second")

    def is_sent():
        client.get('-H "Authorization: Bearer $API_KEY" https://good.test/', trust="")
        return "Bearer second" in str(lab.requests[-1])

    assert is_sent() if reachable else wait_until(is_sent)
