"""A sandbox that lives as long as a `with` block."""

import os
from typing import Any

from e2b_code_interpreter.code_interpreter_sync import Sandbox

from areia.notebook import Notebook

# The old client kept its sandbox alive until close(), so the SDK's 5 minutes would surprise.
DEFAULT_LIFETIME_S = 3600


def _require_server(options: dict[str, Any]) -> None:
    variables = os.environ.get("E2B_API_URL") or os.environ.get("E2B_DOMAIN")
    if not (variables or options.get("api_url") or options.get("domain")):
        raise RuntimeError(
            "Neither E2B_API_URL nor E2B_DOMAIN is set, so the SDK would call E2B's cloud. "
            'Run: eval "$(sudo areia env)"'
        )


class CodeInterpreter:
    """`timeout` is the sandbox's life in seconds. The options go to `Sandbox.create()`."""

    def __init__(
        self,
        template: str | None = None,
        api_key: str | None = None,
        cwd: str | None = None,
        env_vars: dict[str, str] | None = None,
        timeout: int = DEFAULT_LIFETIME_S,
        **options: Any,
    ) -> None:
        _require_server(options)
        options.setdefault("envs", env_vars)
        self.sandbox = Sandbox.create(template, timeout=timeout, api_key=api_key, **options)
        self.id = self.sandbox.sandbox_id
        self.files = self.filesystem = self.sandbox.files
        self.commands = self.sandbox.commands
        try:
            self.notebook = Notebook(self.sandbox, cwd)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Kills the sandbox. Calling it again does no harm."""
        self.sandbox.kill()

    def __enter__(self) -> "CodeInterpreter":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
