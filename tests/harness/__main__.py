"""`python -m harness COMMAND...` runs a command with the E2B variables of a fresh server."""

import subprocess
import sys
from contextlib import closing

from harness import Server

with closing(Server()) as server:
    server.start()
    with server.activated():
        status = subprocess.call(sys.argv[1:])
    if status != 0:
        print("End of the server's log:", server.log_tail(), sep="\n", file=sys.stderr)
sys.exit(status)
