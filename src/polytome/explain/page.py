"""What the pages need to draw an explanation."""

import dataclasses
import functools
import io
from typing import Any

import numpy as np
from PIL import Image

from polytome.data.images import Images, read_image
from polytome.errors import InputError
from polytome.explain.heat import frame_size
from polytome.explain.item import Item, cause_in_words, points, shortened
from polytome.inputs.photo import Photo
from polytome.model.fitted import Model
from polytome.model.pages import data_url

_HOT = np.array([255, 0, 160])
"""Few fruits, metals or fabrics are this colour."""
_BARS = 8


def picture(model: Model, photo: Any, heat: np.ndarray | None = None) -> str:
    """The whole frame as a data URL, or "" if it cannot be read. Heat dims all but what is hot."""
    form = next(each for each in model.schema.columns if isinstance(each, Photo)).format
    try:
        size = frame_size(*Images([photo]).sizes(as_shown=True)[0])
        whole = dataclasses.replace(form, size=max(size), resize="stretch", region=None)
        image = Image.fromarray(read_image(photo, whole)).resize(size)
    except InputError:
        return ""
    if heat is not None:
        level = (heat.clip(0) / max(heat.max(), 1e-12))[:, :, None] ** 2
        grey = 0.75 * np.asarray(image.convert("L"))[:, :, None]
        image = Image.fromarray((grey + 0.8 * level * (_HOT - grey)).astype(np.uint8))
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return data_url("jpeg", content.getvalue())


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
    return shared | {"bars": _bars, "frame": functools.partial(picture, model)}
