"""Cells and kernels. A kernel is what the SDK now calls a code context."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from e2b import SandboxException
from e2b_code_interpreter.code_interpreter_sync import Sandbox
from e2b_code_interpreter.models import Context, OutputMessage

from areia.models import Execution, KernelException, Result

DEFAULT_CWD = "/home/user"


@contextmanager
def _kernel_errors(action: str) -> Iterator[None]:
    try:
        yield
    except SandboxException as error:
        raise KernelException(f"Failed to {action}: {error}") from error


class Notebook:
    def __init__(self, sandbox: Sandbox, cwd: str | None = None) -> None:
        self._sandbox = sandbox
        self._default_id = sandbox.create_code_context(cwd).id if cwd else None

    def exec_cell(
        self,
        code: str,
        kernel_id: str | None = None,
        on_stdout: Callable[[OutputMessage], object] | None = None,
        on_stderr: Callable[[OutputMessage], object] | None = None,
        on_result: Callable[[Result], object] | None = None,
        timeout: float | None = None,
    ) -> Execution:
        """Runs a cell. An exception in the cell is returned as `error`, not raised."""
        kernel_id = kernel_id or self._default_id
        execution = self._sandbox.run_code(
            code,
            context=Context(kernel_id, language="", cwd="") if kernel_id else None,
            on_stdout=on_stdout,
            on_stderr=on_stderr,
            on_result=(lambda result: on_result(Result.of(result))) if on_result else None,
            timeout=timeout,
        )
        return Execution.of(execution)

    exec = exec_cell

    @property
    def default_kernel_id(self) -> str:
        return self._find_default()

    def _find_default(self) -> str:
        """The list does not mark it, so this has to happen before a second kernel exists."""
        if not self._default_id:
            contexts = self._sandbox.list_code_contexts()
            self._default_id = next(each.id for each in contexts if each.language == "python")
        return self._default_id

    def create_kernel(
        self, cwd: str = DEFAULT_CWD, kernel_name: str | None = None, timeout: float | None = None
    ) -> str:
        """`kernel_name` is "python3" or one of the SDK's languages."""
        language = "python" if kernel_name in (None, "python3") else kernel_name
        with _kernel_errors("create a kernel"):
            self._find_default()
            return self._sandbox.create_code_context(cwd, language, request_timeout=timeout).id

    def list_kernels(self) -> list[str]:
        with _kernel_errors("list the kernels"):
            return [context.id for context in self._sandbox.list_code_contexts()]

    def restart_kernel(self, kernel_id: str | None = None) -> None:
        with _kernel_errors("restart the kernel"):
            self._sandbox.restart_code_context(kernel_id or self.default_kernel_id)

    def shutdown_kernel(self, kernel_id: str | None = None) -> None:
        with _kernel_errors("shut down the kernel"):
            self._sandbox.remove_code_context(kernel_id or self.default_kernel_id)
