"""Encodes a rendered figure.

Pillow tries five filters on each row, which takes two thirds of its time and cannot be turned off.
Flat colours are as small with none.
"""

import struct
import zlib

SIGNATURE = b"\x89PNG\r\n\x1a\n"
LEVEL = 3
RGBA = 6
NO_FILTER = b"\0"
METRES_PER_INCH = 0.0254


def _chunk(kind: bytes, content: bytes) -> bytes:
    body = kind + content
    return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))


def encode(pixels: memoryview, width: int, height: int, dpi: float) -> bytes:
    """`pixels` has four bytes for each, from the top left."""
    flat, stride = pixels.cast("B"), 4 * width
    compressor = zlib.compressobj(LEVEL)
    rows = (NO_FILTER + flat[start : start + stride] for start in range(0, len(flat), stride))
    data = b"".join(map(compressor.compress, rows)) + compressor.flush()
    per_metre = round(dpi / METRES_PER_INCH)
    return (
        SIGNATURE
        + _chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, RGBA, 0, 0, 0))
        + _chunk(b"pHYs", struct.pack(">IIB", per_metre, per_metre, 1))
        + _chunk(b"IDAT", data)
        + _chunk(b"IEND", b"")
    )
