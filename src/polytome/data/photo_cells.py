"""Cells that name photos."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.data.folders import IMAGE_SUFFIXES
from polytome.data.image_files import Upload

_CELLS_STUDIED = 50


def photo_path(text: str, folder: Path | None, exact: str | None = None) -> Path:
    """Beside the table, or else from the working folder. Windows' separators work anywhere.

    `exact` is the cell before it was trimmed and its accents were composed.
    """
    spellings = dict.fromkeys((text, text.replace("\\", "/"), exact or text))
    written = [Path(os.path.expanduser(own)) for own in spellings]  # noqa: PTH111
    places = [folder / path for path in written if folder] + written
    return next(filter(os.path.isfile, places), places[0])


def paths_in(series: pl.Series, folders: Any, place: Any) -> list[Path | Upload]:
    """`place` says where a position is, for the message about a cell that is blank."""
    folders = [None] * len(series) if folders is None else folders
    rows = zip(cells.as_text(series), folders, cells.as_written(series), strict=True)
    return [
        photo_path(text, *rest) if text else Upload(place(position), b"")
        for position, (text, *rest) in enumerate(rows)
    ]


def _is_named_like_a_photo(text: str) -> bool:
    return text.lower().endswith(tuple(IMAGE_SUFFIXES))


def named_like_photos(series: pl.Series) -> np.ndarray:
    """The positions of a few cells, if nearly all of those that are filled end as photos do."""
    if series.dtype.is_numeric() or series.dtype.is_temporal() or not len(series):
        return np.zeros(0, int)
    # Three cells settle it for most columns.
    few = [str(series[row] or "").strip() for row in (0, len(series) // 2, -1)]
    if all(few) and not any(map(_is_named_like_a_photo, few)):
        return np.zeros(0, int)
    step = 1 + len(series) // _CELLS_STUDIED
    texts = cells.as_text(series.gather_every(step)).fill_null("").to_list()
    found = np.flatnonzero([_is_named_like_a_photo(text) for text in texts])
    return step * found if len(found) > 0.8 * sum(map(bool, texts)) else found[:0]
