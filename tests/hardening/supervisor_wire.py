"""Speaks src/contract/protocol.h, with the layout that the compiler gives it."""

import errno
import os
import re
import socket
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness import ROOT

ROOT_UID, GATEWAY, EGRESS = 0, 0x70000001, 0x70000002
HEADER = ROOT / "src/contract/protocol.h"
KINDS = re.findall(r"^ +REQUEST_(\w+),", HEADER.read_text(), re.MULTILINE)[:-1]
TEXTS = ["id", "spec.template_name", "path", "workspace.id", "workspace.target_id", "layer.id"]
TEXTS += ["layer.holder", "saved.id", "saved.workspaces[15].id"]
NUMBERS = ["kind", "timeout_ms", "family", "spec.isolation", "workspace.size_mb", "fence"]
NUMBERS += ["spec.size.cpu", "spec.size.memory_mb", "spec.size.disk_mb"]


class Wire:
    def __init__(self, path: Path, scratch: Path) -> None:
        fields = TEXTS + NUMBERS
        source = '#include <stdio.h>\n#include "contract/protocol.h"\nint main(void) {'
        source += "struct supervisor_request r; struct supervisor_reply a;"
        source += 'printf("%zu %td", sizeof r, (char *)&a.error.code - (char *)&a);'
        for name in fields:
            source += f'printf(" %td %zu", (char *)&r.{name} - (char *)&r, sizeof r.{name});'
        command = ["cc", "-D_GNU_SOURCE", "-I", ROOT / "src", "-o", scratch / "layout", "-xc", "-"]
        subprocess.run(command, input=source + "}", text=True, check=True)
        self.size, self.code_at, *rest = map(
            int, subprocess.check_output(scratch / "layout").split()
        )
        self.places = dict(zip(fields, zip(rest[::2], rest[1::2], strict=True), strict=True))
        self.path = path

    def pack(self, kind: str, fields: dict[str, str | int]) -> bytes:
        """A text that is too long fills its field, and leaves no room for the NUL."""
        message = bytearray(self.size)
        for name, value in {"kind": KINDS.index(kind), **fields}.items():
            start, size = self.places[name]
            if isinstance(value, int):
                data = (value % 256**size).to_bytes(size, "little")
            else:
                data = value.encode()[:size].ljust(size, b"\0")
            message[start : start + size] = data
        return bytes(message)

    def connect(self, uid: int) -> socket.socket:
        line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        os.setegid(uid)
        os.seteuid(uid)
        try:
            line.connect(str(self.path))
        finally:
            os.seteuid(0)
            os.setegid(0)
        line.settimeout(60)
        return line

    def ask(self, message: bytes, uid: int = GATEWAY, fds: Sequence[int] = ()) -> str:
        """Returns "ok", or the name of the error."""
        with self.connect(uid) as line:
            socket.send_fds(line, [message], fds)
            (code,) = struct.unpack_from("i", line.recv(1 << 16), self.code_at)
        return errno.errorcode[-code] if code else "ok"
