"""Prints the description of the template that it runs in."""

import json
import re
import subprocess
from importlib import import_module
from urllib.parse import urlsplit

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def hosts_in_output(*command: str) -> set[str]:
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return {urlsplit(url).hostname or "" for url in re.findall(r"https?://[^\s']+", output)}


def registries() -> list[str]:
    """The hosts that apt, npm and pip download from, as they themselves report them."""
    hosts = hosts_in_output("apt-get", "indextargets", "--format", "$(REPO_URI)")
    hosts |= hosts_in_output("npm", "config", "get", "registry")
    hosts |= hosts_in_output("pip", "config", "list")
    if subprocess.run(["pip", "config", "get", "global.index-url"], capture_output=True).returncode:
        default = import_module("pip._internal.models.index").PyPI
        hosts |= {default.netloc, default.file_storage_domain}
    return sorted(hosts)


description = {
    "version": 1,
    "user": "user",
    "workdir": "/home/user",
    # Some Python libraries bring authorities of their own unless they are told otherwise.
    "env": {"LANG": "C.UTF-8", "SSL_CERT_FILE": BUNDLE, "REQUESTS_CA_BUNDLE": BUNDLE},
    "registries": registries(),
}
print(json.dumps(description))
