"""What the pages need to draw an explanation."""

import functools
from typing import Any

import numpy as np
from PIL import Image

from polytome.data.images import ImageFormat, as_jpeg, read_image
from polytome.data.levels import Levels
from polytome.errors import InputError
from polytome.explain.heat import FRAME_SIDE
from polytome.explain.item import Item, cause_in_words, points, shortened
from polytome.inputs.photo import photo_levels
from polytome.model.fitted import Model
from polytome.model.pages import data_url

_HOT = np.array([255, 0, 160])
"""Few fruits, metals or fabrics are this colour."""
_BARS = 8


def picture(levels: Levels | None, photo: Any, heat: np.ndarray | None = None) -> str:
    """The whole frame as a data URL, or "" if it cannot be read. Heat dims all but what is hot."""
    try:
        pixels = read_image(photo, ImageFormat(FRAME_SIDE, "contain", levels))
    except InputError:
        return ""
    if heat is not None:
        level = (heat.clip(0) / max(heat.max(), 1e-12))[:, :, None] ** 2
        grey = 0.75 * np.asarray(Image.fromarray(pixels).convert("L").resize(heat.shape[::-1]))
        pixels = (grey[:, :, None] + 0.8 * level * (_HOT - grey[:, :, None])).astype(np.uint8)
    return data_url("jpeg", as_jpeg(pixels))


def _bars(item: Item) -> list[tuple[str, str, float, bool]]:
    """Each one's name, value and size, and whether it is a part of the one before."""
    bars, columns = [], list(item.contributions)
    # An empty text adds nothing, and that may be the very cause of a doubt.
    columns.sort(key=lambda column: item.parts.get(column) != [])
    for column in columns[:_BARS]:
        value = item.values[column] or ("" if item.parts.get(column) else "blank")
        bars.append((column, value, item.contributions[column], False))
        parts = item.parts[column] if column in item.photos else item.words(column)
        bars += [("", name, size, True) for name, size in parts if len(item.parts[column]) > 1]
    if rest := columns[_BARS:]:
        bars.append((f"{len(rest):,} more", "", sum(item.contributions[c] for c in rest), False))
    return bars


def helpers(model: Model) -> dict[str, Any]:
    """For the macros of `item.html`."""
    shared = {"points": points, "shortened": shortened, "cause": cause_in_words}
    return shared | {
        "bars": _bars,
        "frame": functools.partial(picture, photo_levels(model.schema.columns)),
    }
