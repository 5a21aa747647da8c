import secrets
import tempfile
from pathlib import Path

import pytest
from probing import in_cell, in_command


@pytest.fixture(params=[in_command, in_cell], ids=["command", "warm kernel"])
def run_as_root(request):
    """Commands and the warm kernel enter a sandbox by different ways."""
    return request.param


@pytest.fixture
def canary():
    return f"canary{secrets.token_hex(8)}"


@pytest.fixture
def public_folder():
    """Unlike tmp_path, no file mode keeps a sandbox's uids out of it."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)
