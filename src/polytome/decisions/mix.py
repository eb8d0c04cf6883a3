"""How common each class is: as the user states it, or as fresh labels show."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import gammaln

from polytome.data.labels import class_numbers
from polytome.errors import InputError

_ROUNDING = 0.021
_STRENGTHS = np.geomspace(1, 1e7, 57)


def stated_mix(stated: Any, classes: Sequence[Any], shares: np.ndarray) -> np.ndarray:
    """The classes that are not named divide what is left in proportion to their `shares`."""
    values = list(stated.values()) if isinstance(stated, Mapping) else [None]
    if not values or not all(isinstance(each, Real) and 0 < float(each) < 1 for each in values):
        raise InputError("class_mix must give classes their shares, each between 0 and 1.")
    mix = np.zeros(len(classes))
    mix[class_numbers("class_mix", stated, classes)] = values
    total, others = mix.sum(), np.maximum(shares, 1e-12) * (mix == 0)
    if total >= 1 if others.any() else abs(total - 1) > _ROUNDING:
        need = "leave some for the other classes" if others.any() else "add up to 100%"
        raise InputError(f"class_mix must {need}, but its shares come to {100 * total:.4g}%.")
    return mix + (1 - total) * others / others.sum() if others.any() else mix / total


def learned_mix(counts: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The mix that `counts` show, drawn toward the `earlier` one as far as they agree with it.

    The strength of that Dirichlet prior is the one that makes the counts likeliest.
    """
    priors, n = _STRENGTHS[:, None] * np.maximum(earlier, 1e-12)[None], counts.sum()
    support = (gammaln(priors + counts[None]) - gammaln(priors)).sum(axis=1)
    support += gammaln(_STRENGTHS) - gammaln(_STRENGTHS + n)
    prior = priors[support.argmax()]
    # A class that is absent from n items may still be one in 2n.
    mix = np.maximum((counts + prior) / (n + prior.sum()), np.minimum(earlier, 0.5 / (n + 1)))
    return mix / mix.sum()


def log_shift(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Added to log probabilities, by Bayes' rule. A class that had no share gains none."""
    return np.where(old > 0, np.log(np.maximum(new, 1e-300) / np.maximum(old, 1e-300)), 0)


def class_chances(counts: np.ndarray, mix: np.ndarray) -> np.ndarray:
    """Chances to keep an item, such that the kept have this mix; and last, 1 for other labels."""
    ratios = mix / np.maximum(counts, 1)
    return np.append(ratios / ratios[counts > 0].max(initial=1e-300), 1)


def chances_to_keep(labels: np.ndarray, mix: np.ndarray) -> np.ndarray:
    return class_chances(np.bincount(labels[labels >= 0], minlength=len(mix)), mix)[labels]
