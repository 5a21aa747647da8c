"""What E2B's results have beyond a notebook's: `data`, `chart`, `json` and saved images.

Nothing here imports a library that the cell has not imported.
"""

import functools
import importlib
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from areia_kernel import events

DATA_CELLS_MAX = 5_000_000
CHART_POINTS_MAX = 1_000_000


def extra_formats(value: object) -> dict[str, Any]:
    """Never raises an Exception: these formats must not cost a result its others."""
    try:
        if isinstance(value, list | dict):
            return {"application/json": value}
        if _is_instance(value, "pandas", "DataFrame"):
            return _data(value)
        if is_figure(value):
            return _chart(value)
    except Exception:
        return {}
    return {}


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_figure(value: object) -> bool:
    return _is_instance(value, "matplotlib.figure", "Figure")


def _cell(value: object) -> Any:
    try:
        return events.plain(value)
    except (TypeError, ValueError):
        return str(value)


def _data(frame: Any) -> dict[str, Any]:
    if frame.size > DATA_CELLS_MAX:
        return {}
    columns = {str(name): [*map(_cell, column.tolist())] for name, column in frame.items()}
    return {"e2b/data": columns}


def _count_points(figure: Any) -> int:
    on_lines = sum(len(line.get_xydata()) for axes in figure.axes for line in axes.lines)
    scattered = sum(len(dots.get_offsets()) for axes in figure.axes for dots in axes.collections)
    return on_lines + scattered


def _chart(figure: Any) -> dict[str, Any]:
    if _count_points(figure) > CHART_POINTS_MAX:
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        chart = importlib.import_module("e2b_charts").chart_figure_to_dict(figure)
    return {"e2b/chart": chart} if chart else {}


class _ImageLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        original = module.Image.save

        @functools.wraps(original)
        def save(image: object, fp: object, *args: object, **options: object) -> None:
            original(image, fp, *args, **options)
            if isinstance(fp, str):
                importlib.import_module("IPython.display").display(image)

        module.Image.save = save


class SavedImageHook:
    """An import hook after which saving a Pillow image under a file name also displays it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "PIL.Image" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _ImageLoader(name, spec.loader.path)
        return spec
