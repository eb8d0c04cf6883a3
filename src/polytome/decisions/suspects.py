"""Labels that there is real evidence against.

Where classes overlap, wrong answers are common, and lie near the border between the classes. A
slip of the labeller falls anywhere among the items of its true class, so the wrong answers deep
inside a class show how many slips there are.
"""

import numpy as np

from polytome.decisions.tally import Outcomes, Tally

_DISPUTED, _DAMNING = 0.25, 0.01
"""A label's odds against the predicted class."""
_DEEP, _SHALLOWEST = 2 / 3, 0.02
_RECALL_TO_DISPUTE, _RECALL_TO_DAMN = 0.7, 0.5
"""A model that cannot find a class is no witness against that class's labels."""


def _depths(wrong: Outcomes, sample: Outcomes) -> np.ndarray:
    """The share of the predicted class's own items that the model is less sure of."""
    right = sample.take(sample.labels == sample.predictions)
    # One sorted array serves every class.
    keys = np.sort(2.0 * right.labels + right.confidence)
    offsets = 2.0 * wrong.predictions
    start, place, end = (
        keys.searchsorted(offsets + x, "right") for x in (-0.5, wrong.confidence, 1.5)
    )
    return (place - start) / np.maximum(end - start, 1)


def disputed(wrong: Outcomes, tally: Tally) -> np.ndarray:
    """Positions among the `wrong` answers, the most doubtful first."""
    true, predicted, right = tally.totals.classes
    recall = (right / np.maximum(true, 1))[wrong.labels]
    odds, depths = wrong.true_probability / wrong.confidence, _depths(wrong, tally.sample)
    # A rare class has low odds everywhere, which is no evidence against any one label.
    odds = odds * np.maximum(true[wrong.predictions] / np.maximum(true[wrong.labels], 1), 1)
    ranked = np.sort(depths[able := (recall >= _RECALL_TO_DISPUTE) & (odds < _DISPUTED)])[::-1]
    slips = ((ranked > _DEEP).sum() + 0.5) / (1 - _DEEP) * (1 - ranked)
    # The list goes on for as long as a further item is likelier a slip than not.
    gains = 2 * slips - np.arange(len(ranked))
    least = max(ranked[gains.argmax()], _SHALLOWEST) if len(ranked) else np.inf
    rows = np.flatnonzero(
        able & (depths >= least) | (recall >= _RECALL_TO_DAMN) & (odds < _DAMNING)
    )
    # By Bayes' rule, a label is likelier to be a slip if that same slip is common among the others.
    pairs = np.column_stack([wrong.predictions[rows], wrong.labels[rows]])
    _, pair, counts = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    slip_rate = (counts[pair] - 0.5) / predicted[pairs[:, 0]]
    return rows[np.argsort(odds[rows] / slip_rate, kind="stable")]
