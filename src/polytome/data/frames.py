"""Tables from what a Python program holds: frames, arrays and lists of images."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL.Image import Image

from polytome import limits
from polytome.data.cells import as_written, series_of
from polytome.data.images import Images, as_images
from polytome.data.table import Table, checked_names
from polytome.errors import InputError

PHOTO_COLUMN = "image"


def _is_arrow_ready(values: Any) -> bool:
    """pandas' own types: nullable, Arrow-backed, with a time zone, Period and Interval."""
    # Python's strings can hold bytes that Arrow refuses.
    if getattr(values.dtype, "storage", None) == "python":
        return False
    return hasattr(values.array, "__arrow_array__") or bool(getattr(values.dtype, "tz", None))


def _pandas_series(values: Any) -> pl.Series:
    if isinstance(values.dtype, np.dtype):
        return _array_series(values.to_numpy())
    if str(values.dtype) == "category":
        words = as_written(_pandas_series(values.cat.categories.to_series()))
        codes = pl.Series(values.cat.codes.to_numpy())
        return words.cast(pl.Categorical).gather(codes.set(codes < 0, None))
    if not _is_arrow_ready(values):
        return _array_series(np.asarray(values))
    import pyarrow as pa

    from polytome.data.arrow import arrow_series

    return arrow_series(pa.array(values))


def _array_series(array: np.ndarray) -> pl.Series:
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Split it into real and imaginary columns.")
    if array.dtype.kind not in "fbiuMm":
        # A masked cell is None in the list.
        return series_of(array.tolist())
    units = {"f": "float64", "M": "datetime64[us]", "m": "timedelta64[us]"}
    series = pl.Series(np.asarray(array).astype(units.get(array.dtype.kind, array.dtype)))
    if np.ma.is_masked(array):
        return series.set(pl.Series(np.ma.getmaskarray(array)), None)
    return series


def _dense(X: Any, title: str) -> np.ndarray:
    limits.refuse_past(
        limits.BYTES_AT_ONCE,
        8 * math.prod(X.shape),
        f"Bytes that the sparse matrix {title} takes as a dense one",
        "Pass categories as they are, without one-hot encoding, or use fewer rows or columns.",
    )
    return X.toarray()


def _array_columns(X: Any, title: str) -> tuple[list[Any], list[pl.Series]]:
    if hasattr(X, "toarray"):
        X = _dense(X, title)
    elif isinstance(X, list | tuple) and any(map(np.ma.isMaskedArray, X)):
        X = np.ma.array(X)
    elif not np.ma.isMaskedArray(X):
        # Objects, so that a list which mixes numbers and text keeps both.
        X = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if X.dtype.names and X.ndim == 1:
        return list(X.dtype.names), [_array_series(X[name]) for name in X.dtype.names]
    if X.ndim != 2:
        raise InputError(
            f"Expected a 2D array of rows and columns, but {title} has shape {X.shape}. "
            "Reshape your data: X.reshape(1, -1) is one row, and X.reshape(-1, 1) one column."
        )
    limits.refuse_past(limits.COLUMNS, X.shape[1], f"Columns in {title}", "Select fewer.")
    return list(range(X.shape[1])), [_array_series(column) for column in X.T]


def _columns(X: Any, title: str) -> tuple[list[Any], list[pl.Series]]:
    if isinstance(X, pl.DataFrame):
        return X.columns, X.get_columns()
    if hasattr(X, "iloc"):
        if X.ndim == 2:
            return list(X.columns), [_pandas_series(column) for _, column in X.items()]
    elif hasattr(X, "__arrow_c_stream__"):
        # Importing pyarrow would slow the start of every program that has no need of it.
        from polytome.data.arrow import arrow_columns, stream_table

        if (data := stream_table(X)) is not None:
            return data.column_names, arrow_columns(data)
    return _array_columns(X, title)


def _without_pixels(X: Any) -> tuple[Any, dict[str, Images]]:
    """Takes from a pandas frame the columns that hold pictures, as a camera's frames come."""
    if not (hasattr(X, "iloc") and X.ndim == 2 and len(X)):
        return X, {}
    places = np.flatnonzero(X.dtypes.to_numpy() == np.dtype(object))
    firsts = {X.columns[place]: X.iat[0, place] for place in places}
    names = [
        n for n, cell in firsts.items() if isinstance(cell, Image) or getattr(cell, "ndim", 0) > 1
    ]
    return (X.drop(columns=names) if names else X), {str(n): as_images(list(X[n])) for n in names}


def as_table(X: Any, title: str = "X") -> Table:
    """From a pandas, Polars or Arrow frame, a dense, masked or sparse array, or nested lists."""
    if isinstance(X, Table):
        return X
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    X, photos = _without_pixels(X)
    names, columns = _columns(X, title)
    if not (names or photos):
        shape = getattr(X, "shape", None) or np.shape(X)
        raise InputError(
            f"{title} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    named = bool(photos) or names != list(range(len(names)))
    names = checked_names([str(name) if named else f"x{name}" for name in names], title)
    rows = np.arange(1, len(X if photos else columns[0]) + 1)
    return Table(dict(zip(names, columns, strict=True)), rows, title, named=named, photos=photos)


def as_photo_table(X: Any) -> Table:
    """From paths, arrays or Pillow images, one array of them all, or a frame with some."""
    if isinstance(X, Table | pl.LazyFrame) or hasattr(X, "columns"):
        return as_table(X)
    images, files = as_images(X), None
    if all(isinstance(item, Path) for item in images.items):
        files = np.array([str(item) for item in images.items], object)
    return Table({}, np.arange(1, len(images) + 1), photos={PHOTO_COLUMN: images}, files=files)
