"""Sample weights and class weights, checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from polytome.data.labels import match_labels
from polytome.errors import InputError, listed


def raw_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    weights = np.broadcast_to(weights, n_rows)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    return weights


def normalised(weights: np.ndarray) -> np.ndarray:
    """Scaled so that the rows which count have a mean weight of 1."""
    if not weights.any():
        raise InputError("sample_weight is zero for every row. At least one must be non-zero.")
    return weights / weights[weights > 0].mean()


def log_class_weight(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """A class with no weight in training is never predicted."""
    factors = np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        names = np.array([str(name) for name in class_weight], object)
        codes = match_labels(names, classes)
        if (codes < 0).any() and len(set(codes[codes >= 0])) < len(classes):
            raise InputError(
                f"class_weight names {listed(names[codes < 0])}, "
                f"but the classes are {listed(classes)}."
            )
        factors[codes[codes >= 0]] = np.array(list(class_weight.values()), float)[codes >= 0]
    elif class_weight == "balanced":
        factors = 1 / np.where(totals > 0, totals, 1)
    elif class_weight is not None:
        raise InputError("class_weight must be None, 'balanced', or a dict from class to weight.")
    factors = factors * (totals > 0)
    if not (np.isfinite(factors) & (factors >= 0)).all() or not factors.any():
        raise InputError("class_weight must be finite and not negative, and not all zero.")
    return np.log(np.maximum(factors / factors.max(), 1e-300))
