"""Tasks: a model writes code for your files, and a fresh sandbox runs it."""

import json
import os
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

PATH = "/areia/v1/tasks"
RECONNECT_S = 30
Event = dict[str, Any]
Inputs = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


class TaskError(Exception):
    """A refusal by the server. `status` is HTTP's: 402 when the credits are spent."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class File:
    number: int
    path: str
    size: int
    sha256: str


def _setting(given: str | None, name: str) -> str:
    if value := given or os.environ.get(name):
        return value
    raise RuntimeError(f'{name} is not set. On the server\'s host, run: eval "$(sudo areia env)"')


def _parcel(request: Mapping[str, Any], paths: list[Path]) -> Iterator[bytes]:
    with tempfile.SpooledTemporaryFile(8 << 20) as spool:
        with tarfile.open(fileobj=spool, mode="w") as archive:
            for path in paths:
                archive.add(path.resolve(), Path(os.path.abspath(path)).name)
        spool.seek(0)
        yield json.dumps(request).encode() + b"\n"
        yield from iter(lambda: spool.read(256 << 10), b"")


class Tasks:
    """The team's tasks. By default the server and the key are those of the E2B variables."""

    def __init__(
        self,
        api_url: str | None = None,
        api_key: str | None = None,
        workspace_key: str | None = None,
    ) -> None:
        url = _setting(api_url, "E2B_API_URL")
        headers = {"X-API-Key": _setting(api_key, "E2B_API_KEY")}
        if key := workspace_key or os.environ.get("AREIA_WORKSPACE_KEY"):
            headers["X-Areia-Workspace-Key"] = key
        # A proxy for the outside world must not be shown the key to a server on this machine.
        is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        direct = httpx.HTTPTransport() if is_local else None
        self._http = httpx.Client(base_url=url, headers=headers, timeout=90, transport=direct)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> "Tasks":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @contextmanager
    def _stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        with self._http.stream(method, PATH + path, **options) as response:
            if not response.is_success:
                response.read()
                is_ours = response.headers.get("Content-Type") == "application/json"
                message = response.json()["message"] if is_ours else response.reason_phrase
                raise TaskError(response.status_code, message)
            yield response

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self._stream(method, path, **options) as response:
            response.read()
            return response

    def start(
        self,
        prompt: str,
        inputs: Inputs = (),
        *,
        model: str | None = None,
        budget: float | str | None = None,
        workspace: str | bool | None = None,
        secrets: Iterable[str] = (),
        network: str | None = None,
        after: "Task | str | None" = None,
        **members: Any,
    ) -> "Task":
        """Returns once the inputs are in. `members` go into the request, such as `maxSteps`."""
        paths = [Path(p) for p in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
        if len({Path(os.path.abspath(path)).name for path in paths}) < len(paths):
            raise ValueError("two inputs would have the same name")
        for path in paths:
            path.stat()

        names = secrets if isinstance(secrets, str) else ",".join(secrets)
        sandbox = dict(members.pop("sandbox", {}))
        chosen = {"areia.secrets": names, "areia.network": network}
        sandbox["metadata"] = sandbox.get("metadata", {}) | {k: v for k, v in chosen.items() if v}
        request = {
            "prompt": prompt,
            "model": model,
            "budget": budget,
            "workspace": workspace,
            "continue": after.id if isinstance(after, Task) else after,
            "sandbox": sandbox,
            **members,
        }
        if not paths:
            return Task(self, self._call("POST", "", json=request).json())
        headers = {"Content-Type": "application/vnd.areia.job+tar"}
        reply = self._call("POST", "", content=_parcel(request, paths), headers=headers)
        return Task(self, reply.json())

    def ask(
        self,
        prompt: str,
        inputs: Inputs = (),
        *,
        on_event: Callable[[Event], object] | None = None,
        **options: Any,
    ) -> "Task":
        """Starts a task and waits for its end. Ctrl-C, or a failing `on_event`, cancels it."""
        task = self.start(prompt, inputs, **options)
        try:
            return task.wait(on_event)
        except httpx.TransportError:
            raise
        except BaseException:
            task.cancel()
            raise

    def get(self, task_id: str) -> "Task":
        return Task(self, self._call("GET", "/" + quote(task_id, safe="")).json())

    def __iter__(self) -> Iterator["Task"]:
        """Newest first. Each has only its summary until refresh()."""
        token: str | None = ""
        while token is not None:
            page = self._call("GET", "", params={"nextToken": token})
            yield from (Task(self, summary) for summary in page.json())
            token = page.headers.get("X-Next-Token")


class Task:
    """`details` is the server's description, as of the last refresh()."""

    def __init__(self, owner: Tasks, details: dict[str, Any]) -> None:
        self._owner = owner
        self.details = details
        self.id: str = details["taskID"]
        self._path = "/" + quote(self.id, safe="")

    def __repr__(self) -> str:
        return f"<Task {self.id}: {self.status}>"

    @property
    def status(self) -> str:
        return str(self.details["status"])

    @property
    def answer(self) -> str | None:
        return self.details.get("answer")

    @property
    def error(self) -> str | None:
        return self.details.get("error")

    @property
    def code(self) -> str:
        return str(self.details.get("code", ""))

    @property
    def cost(self) -> float:
        return float((self.details.get("usage") or {}).get("cost", 0))

    @property
    def files(self) -> list[File]:
        listed = self.details.get("files", [])
        return [File(file["number"], file["path"], file["size"], file["sha256"]) for file in listed]

    def refresh(self) -> "Task":
        self.details = self._owner.get(self.id).details
        return self

    def events(self, after: int = 0) -> Iterator[Event]:
        """From the start, or after that many, to the end. It outlasts a lost connection."""
        lost_at = None
        while True:
            try:
                for event in self._attach(after):
                    after, lost_at = after + 1, None
                    yield event
                return
            except httpx.TransportError:
                lost_at = lost_at or time.monotonic()
                if time.monotonic() > lost_at + RECONNECT_S:
                    raise
                time.sleep(0.2)

    def _attach(self, after: int) -> Iterator[Event]:
        with self._owner._stream("GET", f"{self._path}/events?after={after}") as response:
            pending = bytearray()
            # Not iter_lines(), which also breaks at U+2028 inside a string.
            for piece in response.iter_bytes():
                pending += piece
                if b"\n" in piece:
                    *lines, pending = pending.split(b"\n")
                    yield from (json.loads(x[5:]) for x in lines if x.startswith(b"data:"))

    def wait(self, on_event: Callable[[Event], object] | None = None) -> "Task":
        for event in self.events():
            if on_event:
                on_event(event)
        return self.refresh()

    def cancel(self) -> None:
        """Its outputs are still saved; wait() returns when they are."""
        self._owner._call("POST", f"{self._path}/cancel")

    def delete(self) -> None:
        self._owner._call("DELETE", self._path)

    def sent(self) -> list[dict[str, Any]]:
        """The body of each request that went to a provider."""
        numbers = (request["number"] for request in self.refresh().details["requests"])
        return [self._owner._call("GET", f"{self._path}/requests/{n}").json() for n in numbers]

    def read(self, path: str) -> bytes:
        for file in self.files:
            if file.path == path:
                return self._owner._call("GET", f"{self._path}/files/{file.number}").content
        raise FileNotFoundError(f"task {self.id} made no {path!r}")

    def download(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes the files below `folder`: never through a link, and never into .git."""
        return [self._download(file, Path(folder).resolve()) for file in self.files]

    def _download(self, file: File, root: Path) -> Path:
        target = root / file.path
        is_plain = not {"", ".", "..", ".git"} & set(file.path.lower().split("/"))
        if not is_plain or root not in target.parents or target.parent.resolve() != target.parent:
            raise PermissionError(f"{file.path!r} may not be written below {root}")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".areia-{os.urandom(8).hex()}")
        try:
            with (
                self._owner._stream("GET", f"{self._path}/files/{file.number}") as response,
                draft.open("xb") as copy,
            ):
                copy.writelines(response.iter_bytes())
            return draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
