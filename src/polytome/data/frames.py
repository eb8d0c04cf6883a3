"""Tables from what a Python program holds: frames, arrays and lists of images."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polytome.data.cells import series_of
from polytome.data.images import as_images
from polytome.data.table import Table, checked_names
from polytome.errors import InputError

PHOTO_COLUMN = "image"


def _series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if str(values.dtype) == "category":
        return _series(values.astype(object)).cast(pl.String).cast(pl.Categorical)
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Split it into real and imaginary columns.")
    if array.dtype.kind == "f":
        return pl.Series(array.astype(np.float64))
    if array.dtype.kind in "biuMm":
        units = {"M": "datetime64[us]", "m": "timedelta64[us]"}
        return pl.Series(array.astype(units.get(array.dtype.kind, array.dtype)))
    return series_of(array.tolist())


def as_table(X: Any, title: str = "X") -> Table:
    """From a pandas or Polars frame, an array or nested lists."""
    if isinstance(X, Table):
        return X
    if hasattr(X, "toarray"):
        raise TypeError("Sparse input is not supported. Convert it with X.toarray().")
    names: list[Any]
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    if isinstance(X, pl.DataFrame):
        names, columns = X.columns, X.get_columns()
    elif hasattr(X, "iloc") and X.ndim == 2:
        names, columns = list(X.columns), [column for _, column in X.items()]
    else:
        # Objects, so that a list which mixes numbers and text keeps both.
        X = np.asarray(X, object if isinstance(X, list | tuple) else None)
        if X.ndim != 2:
            raise InputError(
                f"Expected a 2D array of rows and columns, but {title} has shape {X.shape}. "
                "Reshape your data: X.reshape(1, -1) is one row, and X.reshape(-1, 1) one column."
            )
        names, columns = list(range(X.shape[1])), list(X.T)
    if not names:
        raise InputError(
            f"{title} has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
        )
    named = names != list(range(len(names)))
    names = checked_names([str(name) if named else f"x{name}" for name in names], title)
    series = {name: _series(column) for name, column in zip(names, columns, strict=True)}
    return Table(series, np.arange(1, len(X) + 1), title, named=named)


def as_photo_table(X: Any) -> Table:
    """From paths, arrays or Pillow images, or one array of them all."""
    if isinstance(X, Table):
        return X
    images, files = as_images(X), None
    if all(isinstance(item, Path) for item in images.items):
        files = np.array([str(item) for item in images.items], object)
    return Table({}, np.arange(1, len(images) + 1), photos={PHOTO_COLUMN: images}, files=files)
