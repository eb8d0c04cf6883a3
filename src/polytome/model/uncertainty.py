"""Why a model is unsure: because classes overlap, or because it has seen too little.

Each member is one answer that the data allows, and the GPs' variances spread more around each.
What those answers disagree on is epistemic. Its share of their entropy is then taken of the
calibrated probabilities' entropy.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from polytome.decisions.thresholds import Scores, Thresholds
from polytome.gp.entropy import Outlook, Uncertainty, entropy
from polytome.gp.likelihoods import normal_points
from polytome.model.gaps import DRAWS
from polytome.model.posterior import Posterior, Seen, in_float64
from polytome.model.predictor import Runner

_DRAWS = 256
"""For all the members together."""
_CELLS_AT_ONCE = 2**23


def _drawn(posterior: Posterior, seen: Seen) -> list[Outlook]:
    """For each member."""
    variances, (n_members, n_classes) = posterior.variances(seen), seen.logits.shape[1:]
    deviations, pairs = np.sqrt(variances), max(_DRAWS // n_members // 2, 4)
    points = normal_points(2 * pairs * n_members, n_classes).reshape(2, n_members, pairs, -1)
    # Spreading a logit softens it. A GP's means allow for that, and other members' must be made to.
    stretch = np.sqrt(1 + math.pi / 4 * variances.mean(axis=1, keepdims=True))
    outlooks = []
    for member, is_gp in enumerate(posterior.are_gps):
        logits = seen.logits[:, member] * (1 if is_gp else stretch)
        each = softmax(logits + points[:, member].reshape(-1, 1, n_classes) * deviations, axis=2)
        outlooks.append(Outlook(each.mean(axis=0), entropy(each).mean(axis=0)))
    return outlooks


def _split(posterior: Posterior, values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The mean probabilities of the possible answers, and how much they disagree."""
    seen = posterior.see(values)
    if posterior.are_whole:
        members = zip(seen.logits.swapaxes(0, 1), posterior.models, seen.inputs, strict=True)
        outlooks = [Outlook(np.exp(p), in_float64(m.uncertainty, X)[0]) for p, m, X in members]
    else:
        outlooks = _drawn(posterior, seen)
    mean = Outlook(*(np.tensordot(posterior.shares, own, 1) for own in zip(*outlooks, strict=True)))
    return mean.probabilities, Uncertainty.of(*mean).epistemic


def epistemic_shares(
    posterior: Posterior, runner: Runner, values: Sequence[np.ndarray], n_classes: int
) -> np.ndarray:
    """From 0 to 1. More data would not fill an item's gaps, so their doubt is not epistemic."""
    size = int(np.clip(_CELLS_AT_ONCE // (_DRAWS * n_classes), 16, 1024))

    def split(values: Sequence[np.ndarray]) -> list[np.ndarray]:
        starts = range(0, max(len(values[0]), 1), size)
        parts = (
            _split(posterior, [own[start : start + size] for own in values]) for start in starts
        )
        return list(map(np.concatenate, zip(*parts, strict=True)))

    probabilities, epistemic = wholes = split(values := runner.condensed(values))
    for rows, draws, (weights, *_) in runner.filled(values):
        for whole, each in zip(wholes, split(draws), strict=True):
            each = each.reshape(len(rows), DRAWS, *each.shape[1:])  # noqa: PLW2901
            whole[rows] = np.einsum("nd,nd...->n...", weights, each)
    return np.clip(epistemic / np.maximum(entropy(probabilities), 1e-300), 0, 1)


def uncertainty(scores: Scores, thresholds: Thresholds, shares: np.ndarray) -> Uncertainty:
    """All that an unknown item's fading adds is epistemic."""
    aleatoric = (1 - shares) * entropy(thresholds.mixed(scores.probabilities))
    kept = 1 - thresholds.fading(scores.novelty)
    return Uncertainty.of(thresholds.probabilities(scores), kept * aleatoric)
