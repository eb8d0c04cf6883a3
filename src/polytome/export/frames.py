"""Whole frames of any size, from which the graph cuts a model's region."""

import itertools
from typing import Any

import numpy as np
from onnx import TensorProto

from polytome.data.regions import region_box
from polytome.export.nodes import Nodes

FRAME_SHAPE = ["height", "width", 3]
_AXES = (2, 1)
"""Across and then down, which is the order of a region's edges and of Pillow's two passes."""


def frames_feed(pixels: np.ndarray, region: tuple[float, ...]) -> np.ndarray:
    """Frames whose region is exactly these pixels."""
    size, sides, starts = pixels.shape[1], list[int](), list[int]()
    for axis in (0, 1):
        for side in itertools.count(max(int((size - 1) / (region[axis + 2] - region[axis])), 1)):
            start, stop = region_box(region, side, side)[axis::2]  # type: ignore[arg-type]
            if stop - start == size:
                sides, starts = [side, *sides], [start, *starts]
                break
    frames, (top, left) = np.zeros((len(pixels), *sides, 3), np.uint8), starts
    frames[:, top : top + size, left : left + size] = pixels
    return frames


def region_of(nodes: Nodes, frames: str, region: tuple[float, ...], size: int) -> str:
    add, constant = nodes.add, nodes.constant
    sides = add("Gather", add("Shape", frames), constant(_AXES))

    def edges(shares: tuple[float, ...]) -> str:
        places = add("Mul", add("Cast", sides, to=TensorProto.DOUBLE), constant(shares, float))
        return add("Cast", add("Add", places, constant(0.5, float)), to=TensorProto.INT64)

    starts = add("Min", edges(region[:2]), add("Sub", sides, constant(1)))
    stops = add("Max", edges(region[2:]), add("Add", starts, constant(1)))
    pixels = add("Cast", add("Slice", frames, starts, stops, constant(_AXES)), to=TensorProto.FLOAT)
    pixels, limits = add("Transpose", pixels, perm=[0, 3, 1, 2]), (0, 255)
    as_pillow: Any = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
    for axis in _AXES:
        resized = constant(np.arange(4) == axis + 1, bool)
        sizes = add("Where", resized, constant(size), add("Shape", pixels))
        pixels = add("Resize", pixels, "", "", sizes, **as_pillow)
        pixels = add("Clip", add("Round", pixels), *(constant(n, np.float32) for n in limits))
    return add("Cast", add("Transpose", pixels, perm=[0, 2, 3, 1]), to=TensorProto.UINT8)
