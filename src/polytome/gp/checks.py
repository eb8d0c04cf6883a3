"""Checks at the edge of the toolkit, so that bad input gives a cause and never a NaN."""

from typing import Any

import jax
import numpy as np

from polytome.errors import InputError, NumericalError, listed
from polytome.gp.parameters import is_traced


def checked_inputs(X: Any, n_columns: int | None = None, name: str = "X") -> Any:
    if not is_traced(X):
        X = np.asarray(X, np.float64)
        if not np.isfinite(X).all():
            raise InputError(f"{name} holds NaN or infinity. Fill or drop those rows.")
    if X.ndim != 2:
        raise InputError(
            f"{name} must be rows x columns, but has shape {X.shape}. "
            f"For one column, pass {name}[:, None]."
        )
    if n_columns is not None and X.shape[1] != n_columns:
        raise InputError(
            f"{name} has {X.shape[1]} columns, but the inducing points have {n_columns}."
        )
    return X


def checked_labels(y: Any, n_rows: int, n_classes: int) -> Any:
    """Class numbers of shape (n,), from (n,), (n, 1) or one-hot rows."""
    traced = is_traced(y)
    y = y if traced else np.asarray(y)
    if y.shape not in ((n_rows,), (n_rows, 1), (n_rows, n_classes)):
        raise InputError(
            f"y has shape {y.shape}. For {n_rows} rows, give ({n_rows},) class numbers "
            f"or ({n_rows}, {n_classes}) one-hot rows."
        )
    if y.shape == (n_rows, n_classes):
        if not traced and not (np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()):
            raise InputError("Each one-hot row of y must hold a single 1 among zeros.")
        y = y.argmax(axis=1)
    y = y.reshape(n_rows)
    if not traced and (outside := np.setdiff1d(y, np.arange(n_classes))).size:
        raise InputError(
            f"Labels must be whole numbers from 0 to {n_classes - 1}, "
            f"but y holds {listed(outside)}."
        )
    return y.astype(np.int32)


def checked_result[Result](result: Result) -> Result:
    if not is_traced(result) and not all(np.isfinite(a).all() for a in jax.tree.leaves(result)):
        raise NumericalError(
            "The Cholesky factor of the kernel matrix failed, or a number overflowed. "
            "Standardise the inputs, raise the jitter, add a White kernel or use float64."
        )
    return result
