"""Every new array shape compiles again, so sizes are padded to a few buckets."""

from collections.abc import Sequence

import numpy as np


def bucket(size: int, smallest: int) -> int:
    """The next size in the series smallest x (1, 1.5, 2, 3, 4, 6, ...)."""
    power = smallest
    while size > power * 3 // 2:
        power *= 2
    return power if size <= power else power * 3 // 2


def padded(array: np.ndarray, shape: Sequence[int], fill: float = 0) -> np.ndarray:
    """`array` in the corner of a larger one. `shape` covers the leading axes."""
    full_shape = (*shape, *array.shape[len(shape) :])
    if full_shape == array.shape:
        return array
    result = np.full(full_shape, fill, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result
