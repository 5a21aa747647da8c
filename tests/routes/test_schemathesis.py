"""Requests that Schemathesis makes up from the OpenAPI document."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from document import PATH

SCHEMATHESIS = Path(sys.prefix).with_name("venv-schemathesis") / "bin/schemathesis"
# Left out: that all which fits a schema is accepted, since names, paths and limits have more
# rules; and that all else is refused, since a query's empty value counts as none.
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,use_after_free,"
    "ensure_resource_availability,ignored_auth"
)


@pytest.fixture(scope="module")
def fuzz(server, make_tenant, tmp_path_factory):
    team = make_tenant("fuzzed", "--disk-mb", "256")
    things, folder = team.furnish(), tmp_path_factory.mktemp("schemathesis")
    real = {"sandboxID": "paused", "taskID": "task", "workspace": "workspace"}
    pinned = "".join(f'"path.{name}" = "{things[kind]}"\n' for name, kind in real.items())
    (folder / "real.toml").write_text(f"[parameters]\n{pinned}")
    (folder / "made-up.toml").touch()

    def run(ids, *options):
        command = [SCHEMATHESIS, "--config-file", f"{ids}.toml", "--no-color", "run", PATH]
        command += ["--url", server.url, "--header", f"X-API-Key: {team.key}", "--checks", CHECKS]
        command += ["--seed", os.environ.get("SCHEMATHESIS_SEED", "1"), "--warnings", "off"]
        command += ["--suppress-health-check", "all", "--request-timeout", "120", *options]
        # It would revoke the key that it calls with.
        command += ["--exclude-operation-id", "revokeKey"]
        gateway = server.service_pid("gateway")
        with server.network.entered():
            done = subprocess.run(command, cwd=folder, text=True, capture_output=True)

        print(done.stdout, done.stderr)
        assert done.returncode == 0
        assert server.service_pid("gateway") == gateway

    return run


def test_a_short_seeded_run_finds_nothing(fuzz):
    fuzz("real", "--phases", "examples,fuzzing", "--max-examples", "15", "--no-shrink")


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("ids", ["real", "made-up"])
def test_a_run_of_every_phase_finds_nothing(fuzz, ids):
    fuzz(ids, "--max-examples", "50")
