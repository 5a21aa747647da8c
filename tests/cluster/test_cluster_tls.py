"""PostgreSQL and the object store behind TLS, set up as docs/cluster.md says."""

import shutil
import subprocess
from contextlib import closing

import pytest

from harness import ROOT, wait_until
from harness.cluster import HUB_ADDRESS, Cluster
from harness.postgres import USER
from harness.seaweed import WEED, Seaweed

pytestmark = pytest.mark.long


def make_certificate(folder, name):
    """For the hub, and its own authority. The gateway's user can read it."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
    ]
    command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{HUB_ADDRESS}"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    shutil.chown(key, USER)
    return certificate, key


@pytest.fixture
def cluster(cleanup):
    return cleanup.enter_context(closing(Cluster()))


def test_postgres_is_verified_and_wants_a_password(cluster):
    postgres = cluster.postgres
    certificate, key = make_certificate(postgres.folder, "right")
    other, _ = make_certificate(postgres.folder, "wrong")
    statements = (ROOT / "docs/cluster.md").read_text().split("```sql")[1].split("```")[0]
    postgres.query("postgres", statements.replace("areia", "plain").replace("…", "sesame"))
    postgres.stop()
    with (postgres.folder / "data/postgresql.conf").open("a") as settings:
        settings.write(f"ssl = on\nssl_cert_file = '{certificate}'\nssl_key_file = '{key}'\n")
    rules = "local all all trust\nhostssl all all all scram-sha-256\n"
    (postgres.folder / "data/pg_hba.conf").write_text(rules)
    postgres.start()

    def url(password="sesame", authority=certificate):
        tls = f"sslmode=verify-full&sslrootcert={authority}"
        return f"postgres://plain:{password}@{HUB_ADDRESS}/plain?{tls}"

    node = cluster.add_node("--database", url())
    for wrong, complaint in (url(authority=other), "verify failed"), (url("hunter2"), "password"):
        refusal = node.admin("team", "ls", "--database", wrong, check=False).stderr
        assert complaint in refusal and "hunter2" not in refusal and "sesame" not in refusal

    # The gateway has locked itself down by now, and must still be able to connect.
    postgres.stop()
    postgres.start()
    wait_until(lambda: node.request("GET", "/sandboxes").status_code == 200, "a new connection")
    assert node.request("POST", "/sandboxes", json={"templateID": "base"}).status_code == 201


@pytest.mark.skipif(not WEED.exists(), reason="SeaweedFS is not installed")
def test_the_object_store_is_verified(cluster, cleanup):
    certificate, key = make_certificate(cluster.postgres.folder, "right")
    bucket = cleanup.enter_context(closing(Seaweed(cluster.hub, HUB_ADDRESS, (certificate, key))))
    node = cluster.add_node(*bucket.flags)
    refused = node.request("POST", "/volumes", json={"name": "w", "sizeMB": 16})
    assert (refused.status_code, "certificate" in refused.text) == (503, True)

    node.environ["SSL_CERT_FILE"] = str(certificate)
    node.restart()
    assert node.request("POST", "/volumes", json={"name": "w", "sizeMB": 16}).status_code == 201
    [[shelf]] = cluster.query("SELECT id FROM shelves WHERE serial > 0")
    assert bucket.names(shelf)
