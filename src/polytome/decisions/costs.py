"""The prices of mistakes, and of a person's look."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from polytome.data.labels import class_numbers
from polytome.errors import InputError

_DEAREST = 1e15


def _reserved(word: str, classes: Sequence[Any]) -> str:
    """The word, with underscores in front for as long as a class has that name."""
    return _reserved(f"_{word}", classes) if word in map(str, classes) else word


def _price(value: Any, what: str) -> float:
    if not (isinstance(value, Real) and math.isfinite(value) and abs(float(value)) <= _DEAREST):
        raise InputError(f"costs must give a finite number for {what}, not {str(value)[:60]!r}.")
    return float(value)


def cost_matrix(prices: Any, classes: Sequence[Any]) -> np.ndarray:
    """From {true class: {chosen class or "look": price}}, in which "*" is every other class."""
    n, look, rest = len(classes), _reserved("look", classes), _reserved("*", classes)
    known = set(map(str, classes))

    def keyed(given: Mapping[Any, Any]) -> dict[str, Any]:
        names = (look if str(k).lower() == look and str(k) not in known else str(k) for k in given)
        return dict(zip(names, given.values(), strict=True))

    rows, matrix = keyed(prices) if isinstance(prices, Mapping) else {}, np.full((n, n + 1), np.nan)
    if isinstance(rows.get(look), Mapping):
        raise InputError(f"In the costs, make {look!r} a column, and not a row.")
    if look in rows:
        matrix[:, n] = _price(rows.pop(look), "a look")
    if not rows or not all(isinstance(row, Mapping) for row in rows.values()):
        raise InputError(
            "costs must give a price for each true class and chosen class, as in "
            "{'crack': {'good': 50}, '*': {'*': 1}, 'look': 0.2}."
        )
    # Named classes come last, and so override the rest.
    for true in sorted(rows, key=lambda name: name != rest):
        own = np.arange(n) if true == rest else np.array(class_numbers("costs", [true], classes))
        row = {c: _price(p, f"{true!r} taken for {c!r}") for c, p in keyed(rows[true]).items()}
        if rest in row:
            matrix[own, :n] = row.pop(rest)
        if look in row:
            matrix[own, n] = row.pop(look)
        try:
            chosen = class_numbers("costs", row, classes)
        except InputError as error:
            raise InputError(
                f"{error} The price of a person's check goes under {look!r}."
            ) from None
        matrix[np.ix_(own, np.array(chosen, int))] = list(row.values())
        free = own if true == rest else np.setdiff1d(own, chosen)
        matrix[free, free] = 0
    matrix[np.arange(n), np.arange(n)] = np.nan_to_num(matrix.diagonal())
    matrix = matrix[:, :n] if np.isnan(matrix[:, n]).all() else matrix
    for actual, given in np.argwhere(np.isnan(matrix))[:1].tolist():
        what = f"taking {str(classes[actual])!r} for {str(classes[given % n])!r}"
        what = f"a look at {str(classes[actual])!r}" if given == n else what
        raise InputError(
            f"The costs give no price for {what}. Add it, or add a class {rest!r} for all others."
        )
    extra = matrix[:, :n] - matrix.diagonal()[:, None]
    if extra.min() < 0 or not extra.any():
        raise InputError(
            "In the costs, a mistake must cost more than the right answer. Write losses as "
            "positive numbers."
        )
    return matrix


def prices_by_name(matrix: np.ndarray, classes: Sequence[Any]) -> dict[str, dict[str, float]]:
    """What `cost_matrix` takes."""
    names = [*map(str, classes), _reserved("look", classes)]
    rows = (dict(zip(names, row, strict=False)) for row in matrix.tolist())
    return dict(zip(names, rows, strict=False))
