"""Fails when the installed SDK has a public method that no test of this suite calls."""

import ast
import importlib
from pathlib import Path

import e2b_code_interpreter
import pytest

# Each class, with what stands before the dot in a call to it.
PARTS = [
    ("files", "filesystem.filesystem", "Filesystem"),
    ("commands", "commands.command", "Commands"),
    ("pty", "commands.pty", "Pty"),
    ("git", "git", "Git"),
    ("", "commands.command_handle", "{}CommandHandle"),
    ("", "filesystem.watch_handle", "{}WatchHandle"),
    ("", "paginator", "{}SandboxPaginator"),
]
RECEIVERS = {receiver for receiver, _, _ in PARTS}


def public_methods(flavour):
    prefix = "Async" if flavour == "async" else ""
    classes = [("", getattr(e2b_code_interpreter, f"{prefix}Sandbox"))]
    for receiver, module, name in PARTS:
        found = importlib.import_module(f"e2b.sandbox_{flavour}.{module}")
        classes.append((receiver, getattr(found, name.format(prefix))))
    return {
        (receiver, name)
        for receiver, cls in classes
        for name in dir(cls)
        if not name.startswith("_") and callable(getattr(cls, name))
    }


def receiver_of(node):
    name = getattr(node, "attr", None) or getattr(node, "id", "")
    return name if name in RECEIVERS else ""


def calls_in(function, helpers):
    for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
        if isinstance(call.func, ast.Attribute):
            yield receiver_of(call.func.value), call.func.attr
        elif call.args and (helper := helpers.get(getattr(call.func, "id", None))):
            # As in `helper(sandbox.pty)`.
            yield from ((receiver_of(call.args[0]), name) for _, name in calls_in(helper, {}))


def called_methods(flavour):
    """The async tests of a file that uses FLAVOURS run through both SDKs."""
    for path in set(Path(__file__).parent.glob("test_*.py")) - {Path(__file__)}:
        source = path.read_text()
        kinds = ast.FunctionDef | ast.AsyncFunctionDef
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, kinds)]
        for function in functions:
            is_async = isinstance(function, ast.AsyncFunctionDef)
            if is_async == (flavour == "async") or (is_async and "FLAVOURS" in source):
                yield from calls_in(function, {helper.name: helper for helper in functions})


@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_every_public_method_is_called_or_out_of_scope(flavour):
    methods = public_methods(flavour)
    uncalled = methods - set(called_methods(flavour))

    assert len(methods) > 60
    assert sorted(f"{owner}.{name}" for owner, name in uncalled) == []
