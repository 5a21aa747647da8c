"""Container images made with umoci, and Debian's registry to push them to with skopeo."""

import io
import json
import re
import socket
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.network import Network
from harness.project import template_root
from harness.waiting import wait_until

USERNAME, PASSWORD = "ana", "open sesame"
HTPASSWD = f"{USERNAME}:$2b$04$5hHBWHGs2AFAXlyTpESWPue13txOpizsdQoeg7uN.kCbKdsGS1hIi"
# The image tools must not follow the host's proxy to a registry on loopback.
PLAIN_ENV = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/nonexistent"}

Member = tuple[tarfile.TarInfo, bytes]


def run(*command: str | Path) -> bytes:
    done = subprocess.run(command, capture_output=True, env=PLAIN_ENV, timeout=600)
    assert done.returncode == 0, f"{command}: {done.stderr!r}"
    return done.stdout


def member(name: str, data: bytes = b"", **fields: Any) -> Member:
    """A file, or a folder if the name ends in a slash. `fields` are those of TarInfo."""
    info = tarfile.TarInfo(name)
    info.size, info.mtime = len(data), 1_600_000_000
    if name.endswith("/"):
        info.type, info.mode = tarfile.DIRTYPE, 0o755
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def symlink(name: str, target: str, **fields: Any) -> Member:
    return member(name, type=tarfile.SYMTYPE, linkname=target, **fields)


def hard_link(name: str, target: str) -> Member:
    return member(name, type=tarfile.LNKTYPE, linkname=target)


def tar(*members: Member) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def busybox_layer() -> bytes:
    """As in the busybox image: one program with many names, no bash and no `user`."""
    applets = set(run("busybox", "--list").decode().split()) - {"busybox"}
    return tar(
        *(member(folder) for folder in ("bin/", "etc/", "root/")),
        member("tmp/", mode=0o1777),
        member("etc/passwd", b"root:x:0:0:root:/root:/bin/sh\n"),
        member("etc/group", b"root:x:0:\n"),
        member("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
        *(hard_link(f"bin/{name}", "bin/busybox") for name in sorted(applets)),
    )


def bash_layer() -> bytes:
    """Debian's bash and its libraries, from the base template."""
    root = template_root("base")
    assert root
    paths = ["/bin/bash", *re.findall(r"/\S+", run("chroot", root, "ldd", "/bin/bash").decode())]
    folders = sorted({str(up)[1:] + "/" for path in paths for up in Path(path).parents} - {"/"})
    files = (member(path[1:], run("chroot", root, "cat", path), mode=0o755) for path in paths)
    return tar(*map(member, folders), *files)


class Layout:
    """An OCI layout. skopeo knows an image in it as `source(tag)`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        run("umoci", "init", "--layout", folder)

    def image(self, tag: str) -> str:
        return f"{self.folder}:{tag}"

    def source(self, tag: str) -> str:
        return f"oci:{self.image(tag)}"

    def add(
        self, tag: str, layers: Iterable[bytes | Path], *config: str, parent: str | None = None
    ) -> str:
        """`config` are the flags of `umoci config`. Returns the image's source."""
        if parent:
            run("umoci", "tag", "--image", self.image(parent), tag)
        else:
            run("umoci", "new", "--image", self.image(tag))
        for layer in layers:
            with tempfile.NamedTemporaryFile(dir=self.folder.parent) as file:
                if isinstance(layer, bytes):
                    Path(file.name).write_bytes(layer)
                path = layer if isinstance(layer, Path) else file.name
                run("umoci", "raw", "add-layer", "--image", self.image(tag), path)
        if config:
            run("umoci", "config", "--image", self.image(tag), *config)
        return self.source(tag)

    def manifest(self, tag: str) -> Any:
        return json.loads(run("skopeo", "inspect", "--raw", self.source(tag)))


class Registry:
    """docker-registry on a network's loopback. Those with one `folder` hold the same images."""

    def __init__(
        self, folder: Path, network: Network, port: int, auth: Mapping[str, Any] | None = None
    ) -> None:
        self.network, self.port, self.address = network, port, f"127.0.0.1:{port}"
        settings = {
            "version": 0.1,
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(folder / "storage")}},
            "http": {"addr": self.address},
            **({"auth": auth} if auth else {}),
        }
        path = folder / f"registry-{port}.yml"
        path.write_text(json.dumps(settings))
        with network.entered():
            self._process = subprocess.Popen(
                ["docker-registry", "serve", path], env=PLAIN_ENV, stderr=subprocess.DEVNULL
            )
        wait_until(self._listens, "the registry to start")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def copy(self, source: str, target: str, *flags: str) -> None:
        insecure = ["--insecure-policy", "--src-tls-verify=false", "--dest-tls-verify=false"]
        with self.network.entered():
            run("skopeo", "copy", "--quiet", *insecure, *flags, source, target)

    def push(self, source: str, name: str, *flags: str) -> str:
        """Returns the reference to pull it by."""
        self.copy(source, f"docker://{self.address}/{name}", *flags)
        return f"{self.address}/{name}"

    def _listens(self) -> bool:
        assert self._process.poll() is None, "docker-registry has exited"
        with self.network.entered(), socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
