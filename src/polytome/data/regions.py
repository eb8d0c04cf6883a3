"""The part of a frame that a model looks at."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from polytome.errors import InputError, listed, option

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright frame's width and height."""
_FEWEST_PIXELS = 4


def region_box(region: Region, width: int, height: int) -> tuple[int, int, int, int]:
    """In pixels. It is never empty."""
    left, top, right, bottom = (int(x) for x in np.multiply(region, [width, height] * 2) + 0.5)
    left, top = min(left, width - 1), min(top, height - 1)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def checked_region(given: Any, sizes: Callable[[], Collection[tuple[int, int]]]) -> Region | None:
    """From four shares, or four numbers of pixels in the frames whose (width, height) are given."""
    if given is None:
        return None
    name = option("region")
    try:
        edges = np.array(given.split(",") if isinstance(given, str) else given, float).reshape(4)
    except TypeError, ValueError:
        edges = np.full(4, np.nan)
    if not (np.isfinite(edges).all() and edges.min() >= 0 and (edges[:2] < edges[2:]).all()):
        raise InputError(
            f"{name} takes the left, top, right and bottom edges, measured from the frame's top "
            f"left corner, and not {given!r}. Right must be greater than left, and bottom than "
            "top: they are not a width and a height. Give pixels, as in 100,0,540,480, or shares "
            "of the frame, as in 0.15,0,0.85,1."
        )
    (width, height), *others = frames = sorted(sizes())
    if edges.max() > 1:
        if ((edges > 0) & (edges < 1)).any():
            raise InputError(
                f"{name} mixes shares of the frame with pixels, in {given!r}. Give all four as "
                "pixels, or all as shares from 0 to 1."
            )
        if others:
            shown = listed(f"{w} x {h}" for w, h in frames)
            raise InputError(
                f"{name} is in pixels, but the photos have different sizes ({shown}). Give shares "
                "of the frame, as in 0.15,0,0.85,1."
            )
        if (edges := edges / ([width, height] * 2)).max() > 1:
            raise InputError(
                f"{name} reaches outside the photos, which are {width} x {height} pixels. Give "
                "its left, top, right and bottom edges, and not its width and height."
            )
    if ((edges[2:] - edges[:2]) * (width, height)).min() < _FEWEST_PIXELS:
        raise InputError(f"{name} is under {_FEWEST_PIXELS} pixels wide or high. Widen it.")
    left, top, right, bottom = edges.tolist()
    return left, top, right, bottom
