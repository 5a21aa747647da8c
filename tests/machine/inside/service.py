"""The installed server, as its operator sees it."""

import os
import shlex
import subprocess
from pathlib import Path

import httpx

from harness import wait_until

PAUSED = Path("/srv/paused-id")


def shell(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def is_healthy():
    try:
        return httpx.get("http://127.0.0.1:7480/health").status_code == 200
    except httpx.TransportError:
        return False


def connect():
    try:
        wait_until(is_healthy, "the service", timeout=300)
    finally:
        print(shell("journalctl --no-pager --lines 20 --identifier areia"))
    words = shlex.split(shell("areia env"), comments=True)
    os.environ.update(word.split("=", 1) for word in words if word != "export")
