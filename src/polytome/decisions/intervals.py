"""95% intervals that hold near 100% accuracy too.

The plain bootstrap cannot imagine a mistake that the sample lacks. So each end here comes from a
Bayesian bootstrap with one more item, of the worst kind or of the best. For a share, that is
exactly the interval of Clopper and Pearson.
"""

import numpy as np
from scipy.special import betaincinv

from polytome.decisions.evidence import losses
from polytome.decisions.tally import Tally

Interval = tuple[float, float]
_TAIL = 0.025
_DRAWS = 2000
_MOST_CELLS = 2_000_000
_FEWEST_OF_A_CLASS = 5
"""With fewer, the scores that average over classes get no interval."""


def share_interval(count: float, n_items: float) -> Interval:
    return (
        float(betaincinv(count, n_items - count + 1, _TAIL)) if count > 0 else 0.0,
        float(betaincinv(count + 1, n_items - count, 1 - _TAIL)) if count < n_items else 1.0,
    )


def _mean(
    values: np.ndarray, n_items: float, worst: float, random: np.random.Generator
) -> Interval:
    """For values from 0 up. They are put in narrow bins, so the work does not grow with them."""
    _, bins, counts = np.unique(np.round(8 * np.log(np.abs(values) + 1e-6)), False, True, True)
    weights = random.gamma(counts * n_items / len(values), size=(_DRAWS, len(counts)))
    total, extra = weights @ (np.bincount(bins, values) / counts), random.exponential(size=_DRAWS)
    low, high = ((total + extra * end) / (weights.sum(axis=1) + extra) for end in (0, worst))
    return float(np.quantile(low, _TAIL)), float(np.quantile(high, 1 - _TAIL))


def _over_classes(confusion: np.ndarray, random: np.random.Generator) -> dict[str, Interval | None]:
    """`confusion` counts independent items."""
    sizes, size = confusion.sum(axis=1), len(confusion)
    present, (true, said) = np.flatnonzero(sizes), np.nonzero(confusion)
    if sizes[present].min() < _FEWEST_OF_A_CLASS or len(true) * 200 > _MOST_CELLS:
        return dict.fromkeys(("balanced_accuracy", "macro_f1"))
    seen = np.union1d(true, said)
    # The further item is of the smallest class, where it weighs most.
    smallest, second = [*present[np.argsort(sizes[present])], (present[0] + 1) % size][:2]
    shapes = np.append(confusion[true, said], 1)
    weights = random.gamma(shapes, size=(min(_DRAWS, _MOST_CELLS // len(shapes)), len(shapes)))

    def scores(extra: int | np.integer, level: float) -> list[float]:
        rows, columns = np.append(true, smallest), np.append(said, extra)
        totals = np.zeros((3, size + 1, len(weights)))
        for total, places in zip(
            totals, (rows, columns, np.where(rows == columns, rows, size)), strict=True
        ):
            np.add.at(total, places, weights.T)
        given, chosen, right = totals
        recall, f1 = (
            right[present] / given[present],
            2 * right[seen] / (given + chosen + 1e-300)[seen],
        )
        return [float(np.quantile(each.mean(axis=0), level)) for each in (recall, f1)]

    ends = zip(scores(second, _TAIL), scores(smallest, 1 - _TAIL), strict=True)
    return dict(zip(("balanced_accuracy", "macro_f1"), ends, strict=True))


def _calibration_error(bins: np.ndarray) -> Interval:
    """By the triangle inequality, it is off by no more than the bins' noise, summed."""
    stated, right, counts = bins[:, bins[2] > 0]
    shares = (right + 1) / (counts + 2)
    spread = np.sqrt(counts * shares * (1 - shares))
    noise = 0.8 * spread.sum() + 1.2 * np.linalg.norm(spread)
    ends = (np.abs(stated - right).sum() + np.array([-noise, noise])) / counts.sum()
    return max(float(ends[0]), 0.0), min(float(ends[1]), 1.0)


def intervals(
    tally: Tally, scores: dict[str, float], widening: float
) -> dict[str, Interval | None]:
    """`widening` multiplies the variance."""
    random, sample, worth = np.random.default_rng(0), tally.sample, widening * tally.redundancy
    n = len(tally) / worth
    # An unseen mistake could be as sure as a typical answer is.
    unseen = np.median(losses((1 - sample.confidence) / tally.n_classes))
    worst = max(sample.losses.max(), unseen, np.log(tally.n_classes * len(tally)))
    taken, taken_right = tally.accepted.sum() / worth, tally.accepted.trace() / worth
    found: dict[str, Interval | None] = {
        "accepted": share_interval(taken, n),
        "accepted_error": share_interval(taken - taken_right, taken) if taken else None,
        "accuracy": share_interval(scores["accuracy"] * n, n),
        **_over_classes(tally.confusion / worth, random),
        "ece": _calibration_error(tally.totals.bins / worth),
    }
    for name, values, top in (
        ("log_loss", sample.losses, worst),
        ("brier", sample.squared_error, 2),
    ):
        # The score is of all the items, and `values` of a sample.
        ends = np.array(_mean(values, n, top, random)) + scores[name] - values.mean()
        found[name] = max(float(ends[0]), 0.0), float(ends[1])
    return found
