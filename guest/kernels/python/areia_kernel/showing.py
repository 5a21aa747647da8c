"""Shortcuts that hold while a figure is being shown, and leave its pixels as they would be."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from areia_kernel import ticks

KNOWN_MATPLOTLIB = "3.10."  # whose Text._get_layout() reads no more than _layout_key() does
PNG_LEVEL = 3  # 40% quicker than the default of 6, for a tenth more bytes


def _layout_key(text: Any, renderer: object) -> object:
    return (
        text.get_text(),
        hash(text.get_fontproperties()),
        text.get_rotation(),
        text.get_rotation_mode(),
        text.get_horizontalalignment(),
        text.get_verticalalignment(),
        text.get_usetex(),
        text.get_parse_math(),
        text._get_multialignment(),
        text._linespacing,
        text.get_figure(root=True).dpi,
        type(renderer),
    )


def _remembering_layouts(text_class: type, lay_out: Callable[..., object]) -> Callable[..., object]:
    """Cropping and drawing lay each label out some six times."""
    layouts: dict[object, object] = {}

    def remembered(text: Any, renderer: object) -> object:
        if text.get_wrap() or type(text) is not text_class:  # Wrapping depends on the position.
            return lay_out(text, renderer)
        key = _layout_key(text, renderer)
        if key not in layouts:
            layouts[key] = lay_out(text, renderer)
        return layouts[key]

    return remembered


def _compressing_less(save: Callable[..., object]) -> Callable[..., object]:
    def saved(*args: object, **options: Any) -> object:
        if options.get("format") == "png" and not options.get("pil_kwargs"):
            options["pil_kwargs"] = {"compress_level": PNG_LEVEL}
        return save(*args, **options)

    return saved


@contextlib.contextmanager
def _wrapped(owner: object, name: str, wrap: Callable[[Any], object]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, wrap(original))
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def quickly(figure: Any) -> Iterator[None]:
    with contextlib.ExitStack() as shortcuts:
        shortcuts.enter_context(ticks.computed_once(figure))
        matplotlib = sys.modules["matplotlib"]
        if matplotlib.__version__.startswith(KNOWN_MATPLOTLIB):
            text = matplotlib.text.Text
            remembering = functools.partial(_remembering_layouts, text)
            shortcuts.enter_context(_wrapped(text, "_get_layout", remembering))
            shortcuts.enter_context(_wrapped(matplotlib.image, "imsave", _compressing_less))
        yield
