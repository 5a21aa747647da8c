"""A real SeaweedFS, whose S3 port checks signatures, in a namespace with no uplink."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from harness.network import Network
from harness.waiting import wait_until

WEED = Path(os.environ.get("AREIA_DEV", "/var/cache/areia-dev"), "cluster/bin/weed")
BUCKET, PREFIX = "areia", "some/prefix"
# Its parts meet on sockets with fixed names in /tmp, where two instances would find each other.
OWN_TMP = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /tmp && exec "$@"', "sh")
FILER = "http://127.0.0.1:8888"


class Seaweed:
    """Tests reach the objects behind Areia's back, through the filer. Given a certificate and its
    key, it offers Areia TLS."""

    def __init__(self, network: Network, address: str, tls: Sequence[Path] = ()) -> None:
        self.network = network
        self.folder = Path(tempfile.mkdtemp(prefix="areia-seaweed-", dir="/var/tmp"))
        self.secret, self.credentials = secrets.token_hex(16), self.folder / "credentials"
        self.credentials.write_text(
            f"AWS_ACCESS_KEY_ID=areia\nAWS_SECRET_ACCESS_KEY={self.secret}\n"
        )
        origin = f"https://{address}:8443" if tls else f"http://{address}:8333"
        self.url = f"{origin}/{BUCKET}/{PREFIX}"
        self.flags: tuple[str | Path, ...] = (
            *("--object-store", self.url),
            *("--object-store-credentials", self.credentials),
        )
        keys = [{"accessKey": "areia", "secretKey": self.secret}]
        identity = {"name": "areia", "credentials": keys, "actions": ["Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

        command = [
            *OWN_TMP,
            str(WEED),
            "server",
            f"-dir={self.folder}",
            "-ip=127.0.0.1",
            "-master.telemetry=false",
        ]
        command += ["-master.peers=none", "-master.volumeSizeLimitMB=4096", "-volume.max=32"]
        command += ["-s3", f"-s3.ip.bind={address}", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        if tls:
            command += ["-s3.port.https=8443", f"-s3.cert.file={tls[0]}", f"-s3.key.file={tls[1]}"]
        with (self.folder / "log").open("wb") as log, network.entered():
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        try:
            wait_until(lambda: self._is_up(address), "SeaweedFS", timeout=120)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """It accepts connections and answers nothing, and then does what was asked meanwhile."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def names(self, shelf: str = "") -> list[str]:
        """Of a shelf's objects, or else of the shelves."""
        folder = f"{shelf}/" if shelf else ""
        reply = self._call("GET", f"{folder}?limit=100000", headers={"Accept": "application/json"})
        entries = reply.json()["Entries"] if reply.status_code == 200 else None
        return [Path(entry["FullPath"]).name for entry in entries or []]

    def read(self, shelf: str, name: str) -> bytes:
        return self._call("GET", f"{shelf}/{name}").raise_for_status().content

    def write(self, shelf: str, name: str, content: bytes) -> None:
        self._call("PUT", f"{shelf}/{name}", content=content).raise_for_status()

    def delete(self, shelf: str, name: str) -> None:
        self._call("DELETE", f"{shelf}/{name}").raise_for_status()

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        return self._request(method, f"{FILER}/buckets/{BUCKET}/{PREFIX}/v1/{path}", **options)

    def _request(self, method: str, url: str, **options: Any) -> httpx.Response:
        with self.network.entered():
            return httpx.request(method, url, trust_env=False, verify=False, timeout=60, **options)

    def _is_up(self, address: str) -> bool:
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        with suppress(httpx.TransportError):
            first = f"{FILER}/buckets/{BUCKET}/another-program"  # which makes the bucket
            return self._request("PUT", first, content=b"x").is_success and self._stores(address)
        return False

    def _stores(self, address: str) -> bool:
        """The first write through S3 can take many seconds."""
        command = ["curl", "-fsS", "--noproxy", "*", "--max-time", "60", "-X", "PUT"]
        command += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"areia:{self.secret}"]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--data-binary", "@-"]
        command += [f"http://{address}:8333/{BUCKET}/another-program"]
        with self.network.entered():
            done = subprocess.run(command, input=bytes(1 << 20), capture_output=True)
        return done.returncode == 0
