"""Turning a picture upright, whatever else is wrong with its EXIF data."""

import contextlib
import struct
from typing import Any

from PIL import ExifTags, Image

_TAG = ExifTags.Base.Orientation
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def _as_number(value: Any) -> int:
    """Editors also write the orientation as text, as bytes, as a fraction or twice over."""
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if isinstance(value, str):
        return ord(value.strip("\0 ")[0]) % ord("0")
    return int(value[0] if isinstance(value, tuple) else value)


def _from_its_entry(exif: bytes) -> int:
    """Pillow stops at a tag that points outside the data, and so can miss the orientation."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    (start,) = struct.unpack_from(f"{order}L", exif, 4)
    (count,) = struct.unpack_from(f"{order}H", exif, start)
    entries = (struct.unpack_from(f"{order}H6xH", exif, start + 2 + 12 * i) for i in range(count))
    return next((value for tag, value in entries if tag == _TAG), 1)


def _orientation(image: Image.Image) -> int:
    # A mistyped tag raises whatever its value happens to, and is no reason to refuse a picture.
    with contextlib.suppress(Exception):
        if (number := _as_number(image.getexif()[_TAG])) in range(1, 9):
            return number
    with contextlib.suppress(KeyError, struct.error, AttributeError):
        return _from_its_entry(image.info["exif"])
    return 1


def upright(image: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also writes the EXIF data back, which a mistyped tag aborts."""
    image.load()  # First, as a TIFF is turned while it loads.
    turn = _TURNS.get(_orientation(image))
    return image if turn is None else image.transpose(turn)
