"""Every program that we ship is built with the usual protections."""

import platform
import subprocess

import pytest

from harness import AREIA

GUEST = AREIA.parent / "guest"
PROGRAMS = ["areia-guest", "mcp-gateway", "areia-monitor", "areia-vm-init"]
LIBRARIES = ["libareia-warmfork.so", "libareia-shim.so"]
BRANCH_MARK = {"x86_64": "endbr64", "aarch64": "bti"}.get(platform.machine())


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def weaknesses(path):
    text = output("readelf", "--wide", "--file-header", "--segments", "--dynamic", path)
    rows = [line.split() for line in text.splitlines()]
    modes = [(row[0], "".join(row[6:-1])) for row in rows if row[:1] in (["LOAD"], ["GNU_STACK"])]
    checks = {
        "fixed address": "DYN (" in text,
        "writable relocations": "GNU_RELRO" in text and "NOW" in text,
        "executable stack": ("GNU_STACK", "RW") in modes,
        "writable code": ("LOAD", "RWE") not in modes and "TEXTREL" not in text,
        "search path": "RPATH" not in text and "RUNPATH" not in text,
        "no canary": "__stack_chk_fail" in output("nm", path),
    }
    return [name for name, holds in checks.items() if not holds]


@pytest.mark.parametrize(
    "path", [AREIA, *(GUEST / name for name in PROGRAMS + LIBRARIES)], ids=lambda path: path.name
)
def test_the_linker_and_the_stack_protect_it(path):
    assert weaknesses(path) == []


def test_the_server_checks_its_buffers_and_marks_its_branches():
    assert "__snprintf_chk" in output("nm", "--dynamic", AREIA)
    if BRANCH_MARK:
        code = output("objdump", "--disassemble=main", AREIA)
        assert BRANCH_MARK in code or "paciasp" in code


def test_a_careless_build_fails_each_check(tmp_path):
    flags = "-no-pie -fno-stack-protector -nostdlib -Wl,-z,norelro,-z,execstack,-N -static"
    program = tmp_path / "careless"
    source = "int data = 1; void _start(void) { data++; }"
    command = ["cc", *flags.split(), "-o", program, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True, capture_output=True)
    assert set(weaknesses(program)) == {
        "fixed address",
        "writable relocations",
        "executable stack",
        "writable code",
        "no canary",
    }
