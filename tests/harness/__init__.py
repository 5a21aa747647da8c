"""What the test suites share. The fixtures that use it are in tests/conftest.py."""

from harness.network import Network
from harness.ports import free_port
from harness.project import AREIA, CACHE, ROOT, SAMPLES, template_root
from harness.server import Server
from harness.waiting import wait_until

__all__ = [
    "AREIA",
    "CACHE",
    "ROOT",
    "SAMPLES",
    "Network",
    "Server",
    "free_port",
    "template_root",
    "wait_until",
]
