"""Shortcuts that hold while a figure is being shown, and leave its pixels as they would be."""

import contextlib
import functools
import io
import sys
from collections.abc import Callable, Iterator
from typing import Any

from areia_kernel import png, ticks

KNOWN_MATPLOTLIB = "3.10."  # whose Text._get_layout() reads no more than _layout_key() does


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


def _encoding_directly(save: Callable[..., object]) -> Callable[..., object]:
    def saved(file: object, pixels: object, *args: object, **options: Any) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        dpi = given.pop("dpi", None)
        is_plain = not args and dpi and given == {"format": "png", "origin": "upper"}
        match file, pixels:
            case io.BytesIO() as out, memoryview(shape=(height, width, 4)) as rgba if is_plain:
                out.write(png.encode(rgba, width, height, dpi))
            case _:
                save(file, pixels, *args, **options)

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
            shortcuts.enter_context(_wrapped(matplotlib.image, "imsave", _encoding_directly))
        yield
