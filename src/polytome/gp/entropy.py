"""Splitting a prediction's entropy by its cause (Houlsby et al., 2011)."""

from typing import Any, NamedTuple

import numpy as np


def entropy(probabilities: Any) -> Any:
    """In nats, over the last axis, on NumPy arrays or under JAX."""
    xp = probabilities.__array_namespace__()
    return -(probabilities * xp.log(xp.where(probabilities > 0, probabilities, 1))).sum(axis=-1)


class Outlook(NamedTuple):
    """Means over the latent functions that the data leaves possible."""

    probabilities: Any
    entropy: Any


class Uncertainty(NamedTuple):
    """For each item, in nats. They add up to the entropy of its probabilities."""

    aleatoric: np.ndarray
    """The classes overlap here, so more labels would not help."""
    epistemic: np.ndarray
    """There is too little data here."""

    @classmethod
    def of(cls, probabilities: Any, mean_entropy: Any) -> Uncertainty:
        total = entropy(np.asarray(probabilities)).clip(0)
        aleatoric = np.asarray(mean_entropy).clip(0, total)
        return cls(aleatoric, total - aleatoric)
