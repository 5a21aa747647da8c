"""IPython's shell, with its output sent to the guest and without its files and history."""

# mypy: allow-untyped-calls

import contextlib
import os
import re
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter
from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.profiledir import ProfileDir
from traitlets import default, observe
from traitlets.config import Config

from areia_kernel import events, formats, showing, streams

Bundle = dict[str, Any]


class Transformers(TransformerManager):
    """Tokenizes only a cell that may have IPython's own syntax."""

    ESCAPE = re.compile(r"[%!?]|^\s*[,;/]")

    def __init__(self) -> None:
        super().__init__()
        self._standard = list(self.token_transformers)

    def do_token_transforms(self, lines: list[str]) -> Any:
        if self.token_transformers == self._standard and not any(map(self.ESCAPE.search, lines)):
            return lines
        return super().do_token_transforms(lines)


class Formatter(DisplayFormatter):
    def format(self, obj: object, include: Any = None, exclude: Any = None) -> Any:
        with showing.quickly(obj) if formats.is_figure(obj) else contextlib.nullcontext():
            bundle, metadata = super().format(obj, include, exclude)
            if bundle and not include:
                bundle = formats.extra_formats(obj) | bundle
        return bundle, metadata


class MainResultHook(DisplayHook):
    shell: "Shell"

    @staticmethod
    def semicolon_at_end_of_expression(expression: str) -> Any:
        return ";" in expression and DisplayHook.semicolon_at_end_of_expression(expression)

    def write_output_prompt(self) -> None:
        """There is no `Out[1]:`."""

    def write_format_data(self, format_dict: Bundle, md_dict: object = None) -> None:
        self.shell.emit(events.result(format_dict, is_main=True))

    def log_output(self, format_dict: Bundle) -> None:
        """Results are not kept."""


class Publisher(DisplayPublisher):
    shell: "Shell"

    def publish(self, data: Bundle, *_args: object, **_options: object) -> None:
        self.shell.emit(events.result(data, is_main=False))

    def clear_output(self, *_args: object, **_options: object) -> None:
        """What was sent cannot be taken back."""


class Shell(InteractiveShell):
    # Libraries look for this attribute to tell a notebook from a terminal.
    kernel = None
    emit: Callable[[str], None]
    _reported_error = False

    @classmethod
    def create(cls, emit: Callable[[str], None]) -> "Shell":
        config = Config()
        config.HistoryManager.enabled = False
        config.HistoryManager.hist_file = ":memory:"
        shell = cls.instance(
            config=config,
            ipython_dir=os.path.expanduser("~/.ipython"),
            colors="nocolor",
            displayhook_class=MainResultHook,
            display_pub_class=Publisher,
            separate_out2="",
        )
        shell.emit = emit
        shell.input_transformer_manager = Transformers()
        # IPython's advice after sys.exit() is meant for a terminal.
        warnings.filterwarnings("ignore", "To exit: use")
        shell.run_line_magic("load_ext", "storemagic")
        return shell

    def execute(self, code: str, count: int) -> None:
        self.execution_count = count
        self._reported_error = False
        outcome = self.run_cell(code, store_history=True)
        for failure in (outcome.error_before_exec, outcome.error_in_exec):
            # IPython only prints some, such as exception groups and misused magics.
            if failure is not None and not self._reported_error:
                self._showtraceback(type(failure), failure, traceback.format_exception(failure))

    def should_run_async(self, raw_cell: str, **options: Any) -> bool:
        """IPython would compile each cell once more to find out."""
        code = options.get("transformed_cell") or raw_cell
        might = "await" in code or "async" in code
        return might and super().should_run_async(raw_cell, **options)

    @contextlib.contextmanager
    def leaving_no_history(self) -> Iterator[None]:
        """For cells that change nothing else. It writes to far fewer pages than a reset."""
        kept = [(names, dict(names)) for names in (self.user_ns, self.user_ns_hidden)]
        yield
        self._forget_inputs()
        self.displayhook.flush()
        for names, before in kept:
            for name in names.keys() - before.keys():
                del names[name]
            names.update(before)

    @contextlib.contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        before = dict(self.user_ns)
        yield
        self._forget_inputs()
        self.reset()
        self.user_ns.update(before)  # reset() takes `_` and `__spec__` too
        for name in ("last_exc", "last_type", "last_value", "last_traceback"):
            vars(sys).pop(name, None)

    def system(self, cmd: str) -> None:
        """`!cmd`. As in a notebook both streams go to stdout, but not through a terminal."""
        streams.flush()
        command = self.var_expand(cmd, depth=1)
        shell = os.environ.get("SHELL", "/bin/bash")
        self.user_ns["_exit_code"] = subprocess.call([shell, "-c", command], stderr=1)

    def enable_gui(self, gui: object = None) -> None:
        """There is no screen, but `%matplotlib inline` asks."""

    def init_display_formatter(self) -> None:
        formatter: Any = Formatter(parent=self)
        self.display_formatter = formatter
        self.configurables.append(formatter)

    def init_user_ns(self) -> None:
        super().init_user_ns()
        # These end the cell, where a notebook's would end the kernel and lose its state.
        self.push({"exit": sys.exit, "quit": sys.exit}, interactive=False)

    def init_virtualenv(self) -> None:
        """VIRTUAL_ENV does not change which packages this interpreter sees."""

    def init_profile_dir(self, profile_dir: object) -> None:
        """Left until a magic needs it: the zygote cannot write."""

    @observe("ipython_dir")
    def _ipython_dir_changed(self, change: object) -> None:
        """Likewise."""

    @default("profile_dir")
    def _create_profile_dir(self) -> Any:
        os.makedirs(self.ipython_dir, exist_ok=True)
        return ProfileDir.create_profile_dir_by_name(self.ipython_dir, "default")

    def _forget_inputs(self) -> None:
        history: Any = self.history_manager
        history.reset()
        history._i00 = history._i = history._ii = history._iii = ""

    def _showtraceback(self, etype: object, evalue: BaseException, stb: list[str]) -> None:
        self._reported_error = True
        self.emit(events.error(evalue, "\n".join(line.removesuffix("\n") for line in stb)))

    @contextlib.contextmanager
    def _tee(self, channel: str) -> Iterator[None]:
        """IPython would keep a copy of all that is printed."""
        yield

    def _format_exception_for_storage(
        self, exception: object, *_args: Any, **_options: Any
    ) -> Bundle:
        """IPython would format each traceback a second time."""
        return {"ename": type(exception).__name__, "evalue": "", "traceback": []}
