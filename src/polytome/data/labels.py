"""Labels in any of the forms that users hold them in."""

import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from polytome import limits
from polytome.data import cells
from polytome.errors import InputError, listed, note


def _flat(y: Any, classes: np.ndarray | None) -> np.ndarray:
    if y is None:
        raise InputError("The classifier requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y) and y.ndim == 1:
        y = y.tolist()
    if isinstance(y, list | tuple) and any(cells.is_blank(v) for v in y if not np.ndim(v)):
        y = np.array(y, object)
    values = np.asarray(y)
    if values.ndim == 2 and values.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. It was flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        values = values[:, 0]
    elif values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        names = list(getattr(y, "columns", ()))
        if names:
            classes = np.array(names)
        elif classes is None or len(classes) != values.shape[1]:
            classes = np.arange(values.shape[1])
        values = classes[values.argmax(axis=1)]
    if values.ndim != 1:
        raise InputError(
            f"y has shape {values.shape}. Give one label for each row, or one-hot rows; a row "
            "cannot have several labels."
        )
    return values


def _checked(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "O":
        if len(kinds := {issubclass(kind, str) for kind in set(map(type, values))}) > 1:
            raise InputError("Unknown label type: y mixes text and numbers. Convert it to text.")
        values = np.array(values.tolist()) if kinds == {False} else values
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InputError("Input y contains infinity, which is not a class.")
    if values.dtype.kind == "f" and (values % 1).any():
        raise InputError("Unknown label type: y is continuous. Classes are text or whole numbers.")
    if values.dtype.kind not in "OUbiuf":
        raise InputError(f"Unknown label type: y holds {values.dtype}. Use text or whole numbers.")
    return values


def label_values(
    y: Any, classes: np.ndarray | None = None, missing: Sequence[str] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The labels that are there, and which items have one.

    `y` is a list, a column or one-hot rows, which index `classes` if those are given.
    """
    values = _flat(y, classes)
    blank = np.isnan(values) if values.dtype.kind == "f" else np.zeros(len(values), bool)
    if values.dtype.kind == "O" and set(map(type, values)) != {str}:
        blank = np.array([*map(cells.is_blank, values)], bool)
    if values.dtype.kind in "OU":
        blank[~blank] = values[~blank] == ""
    if missing:
        names, places = distinct_labels(_checked(values[~blank]))
        words = cells.as_category(pl.Series(missing))
        named = cells.as_category(cells.text_series(names)).is_in(words.implode())
        blank[~blank] = named.to_numpy()[places]
    return _checked(values[~blank]), ~blank


def distinct_labels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each value's place among them."""
    if values.dtype != object:
        return np.unique(values, return_inverse=True)
    # Sorting every string would take twenty times as long.
    places = {name: place for place, name in enumerate(sorted(set(values)))}
    return np.array(list(places), object), np.fromiter(map(places.get, values), int, len(values))


def classes_of(values: np.ndarray) -> np.ndarray:
    """Sorted. One program writes 1 or TRUE where another writes 1.0 or True: that is one class."""
    classes = distinct_labels(values)[0]
    if classes.dtype.kind in "OU":
        keys = cells.as_category(cells.text_series(classes)).to_numpy()
        first = np.sort(np.unique(keys, return_index=True)[1])
        if len(twins := np.delete(classes, first)):
            kept = classes[first][match_labels(twins, classes[first])]
            note(f"The labels {listed(twins)} are read as {listed(kept)}, which they equal.")
        classes = classes[first]
    if len(classes) < 2:
        found = f"only one class, {listed(classes)}" if len(classes) else "no rows"
        raise InputError(f"Two classes are needed, but the data has {found}.")
    limits.refuse_classes(len(classes))
    return classes


def match_labels(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's class number, or -1. The exact spelling comes first, and then 7 matches 7.0."""
    distinct, inverse = distinct_labels(values)

    def spellings(labels: np.ndarray) -> tuple[list[str], list[str]]:
        text = [str(label) for label in labels]
        return text, cells.as_category(pl.Series(text, dtype=pl.String)).to_list()

    exact, loose = ({name: code for code, name in enumerate(names)} for names in spellings(classes))
    codes = [exact.get(a, loose.get(b, -1)) for a, b in zip(*spellings(distinct), strict=True)]
    return np.array(codes, np.int32)[inverse]


def class_numbers(setting: str, names: Iterable[Any], classes: Sequence[Any]) -> list[int]:
    """For the classes that a setting names, each of which must exist."""
    if not (text := [str(name) for name in names]):
        return []
    codes = match_labels(np.array(text, object), np.array(list(classes), object))
    if strangers := [name for name, code in zip(text, codes, strict=True) if code < 0]:
        raise InputError(
            f"{setting} names {listed(strangers)}, but the classes are {listed(classes, 20)}."
        )
    return codes.tolist()


def look_alikes(classes: Sequence[Any]) -> list[list[str]]:
    """Classes that differ only in case, width or a final stop. They may be real, so are kept."""
    alike: dict[str, list[str]] = {}
    for name in map(str, classes):
        key = unicodedata.normalize("NFKC", name).casefold().strip(" .")
        alike.setdefault(key, []).append(name)
    return [names for names in alike.values() if len(names) > 1]
