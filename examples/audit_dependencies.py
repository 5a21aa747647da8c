"""Lists a project's Python and npm dependencies, with their licences and known vulnerabilities.

areia run examples/audit_dependencies.py --in myrepo/ --in osv/ --out results/ -- myrepo osv

Resolving requirements.txt can run a package's build code, which is why this belongs in a sandbox.
osv/ holds zip files of advisories in the OSV format, such as the all.zip of each ecosystem.
The exit status is 1 if any dependency is affected.
"""

import json
import os
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

Json = dict[str, Any]


def python_dependencies(project: Path) -> Iterator[Json]:
    if not (project / "requirements.txt").exists():
        return
    command = "pip install --quiet --dry-run --ignore-installed --report - -r requirements.txt"
    for item in json.loads(subprocess.check_output(command.split(), cwd=project))["install"]:
        about = item["metadata"]
        yield {
            "ecosystem": "PyPI",
            "name": about["name"],
            "version": about["version"],
            "licence": about.get("license_expression") or about.get("license"),
        }


def npm_dependencies(project: Path) -> Iterator[Json]:
    if not (project / "package-lock.json").exists():
        return
    for path, about in json.loads((project / "package-lock.json").read_text())["packages"].items():
        if "node_modules/" in path and "version" in about:
            yield {
                "ecosystem": "npm",
                "name": about.get("name") or path.rpartition("node_modules/")[2],
                "version": about["version"],
                "licence": about.get("license"),
            }


def is_in_range(version: str, events: list[Json]) -> bool:
    steps = sorted((Version(bound), kind) for event in events for kind, bound in event.items())
    inside = False
    for bound, kind in steps:
        if bound < Version(version) or (bound == Version(version) and kind != "last_affected"):
            inside = kind == "introduced"
    return inside


def is_affected(version: str, affected: Json) -> bool:
    ranges = [span["events"] for span in affected.get("ranges", []) if span["type"] != "GIT"]
    try:
        return version in affected.get("versions", []) or any(
            is_in_range(version, events) for events in ranges
        )
    except InvalidVersion:
        return True  # for a person to decide


def key_of(package: Json) -> tuple[str, str]:
    ecosystem, name = package["ecosystem"], package["name"]
    return ecosystem, canonicalize_name(name) if ecosystem == "PyPI" else name


def read_advisories(folder: Path) -> dict[tuple[str, str], list[tuple[str, Json]]]:
    found: dict[tuple[str, str], list[tuple[str, Json]]] = {}
    for path in folder.rglob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            for advisory in (json.loads(archive.read(name)) for name in archive.namelist()):
                for affected in advisory.get("affected", []):
                    if "package" in affected and "withdrawn" not in advisory:
                        entries = found.setdefault(key_of(affected["package"]), [])
                        entries.append((advisory["id"], affected))
    return found or sys.exit(f"{folder} holds no advisories")


def main(project: Path, advisory_folder: Path) -> int:
    advisories = read_advisories(advisory_folder)
    dependencies = [*python_dependencies(project), *npm_dependencies(project)]
    for package in dependencies:
        known = advisories.get(key_of(package), [])
        hits = sorted({name for name, span in known if is_affected(package["version"], span)})
        package["advisories"] = hits
        if hits:
            print(package["name"], package["version"], *hits)

    Path(os.environ["AREIA_OUT"], "audit.json").write_text(json.dumps(dependencies, indent=2))
    count = sum(bool(package["advisories"]) for package in dependencies)
    print(f"{count} of {len(dependencies)} dependencies are affected")
    return 1 if count else 0


sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
