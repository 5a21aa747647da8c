"""Where the things under test are."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "examples"
AREIA = Path(os.environ.get("AREIA_BINARY", ROOT / "build/areia"))
CACHE = Path(os.environ.get("AREIA_CACHE", "/var/cache/areia"))


def template_root(name: str) -> Path | None:
    """The root file system of a template, or None if it has not been built."""
    listing = subprocess.check_output(
        [ROOT / "guest/templates/build", "--cache", CACHE, "--list"], text=True
    )
    folder = dict(line.split(" ", 1) for line in listing.splitlines())[name]
    return None if folder == "-" else Path(folder, "rootfs")
