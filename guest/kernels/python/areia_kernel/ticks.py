"""Computes a figure's ticks once while it is being shown.

Cropping, drawing and describing a figure ask each axis for its ticks some 15 times, which is a
third of a simple chart's time. Meanwhile only the layout changes, and that is part of the key.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

METHODS = ("_update_ticks", "get_majorticklocs", "get_minorticklocs")


def _remembering(axis: Any, method: Callable[[], object]) -> Callable[[], object]:
    last_key, last_value = None, None

    def remembered() -> object:
        nonlocal last_key, last_value
        key = (*axis.get_view_interval(), *axis.axes.bbox.size.round(6), axis.figure.dpi)
        if key != last_key:
            last_key, last_value = key, method()
        return last_value

    return remembered


def _plain_axes(figure: Any) -> list[Any]:
    """Polar, 3D and third-party axes move their ticks as they draw."""
    axis_module = sys.modules["matplotlib.axis"]
    candidates = (getattr(axes, name, None) for axes in figure.axes for name in ("xaxis", "yaxis"))
    return [axis for axis in candidates if type(axis) in (axis_module.XAxis, axis_module.YAxis)]


@contextlib.contextmanager
def computed_once(figure: Any) -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        for axis in _plain_axes(figure):
            for name in METHODS:
                if hasattr(axis, name) and name not in vars(axis):
                    setattr(axis, name, _remembering(axis, getattr(axis, name)))
                    patches.callback(delattr, axis, name)
        yield
