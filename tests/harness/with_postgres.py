"""Runs a command with the URL of a new database in AREIA_TEST_DATABASE."""

import os
import subprocess
import sys

from harness.postgres import shared_postgres

url = shared_postgres().url(shared_postgres().create_database())
sys.exit(subprocess.run(sys.argv[1:], env={**os.environ, "AREIA_TEST_DATABASE": url}).returncode)
