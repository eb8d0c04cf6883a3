"""Made-up lines whose truth is known, for the `promises` suite and the tests."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from polytome.decisions.breaches import broken_promises
from polytome.decisions.evidence import Evidence
from polytome.decisions.metrics import measure
from polytome.decisions.policy import Policy
from polytome.decisions.promise import make_promise
from polytome.decisions.tally import Tally
from polytome.decisions.thresholds import ACCEPT, UNKNOWN, Scores

SCORES = ("accuracy", "balanced_accuracy", "macro_f1", "log_loss", "brier", "ece")


@dataclass(frozen=True)
class Line:
    """Gaussian classes of unit spread. Class 0 is at the origin, and each other on its own axis."""

    mix: tuple[float, ...]
    distance: float
    group_size: int = 1
    """A group has one class, and its items share most of their noise."""
    sharpness: float = 1.0
    """Above 1, the imagined model is overconfident."""

    @property
    def centres(self):
        return self.distance * np.eye(len(self.mix))[:, 1:]

    def items(self, n, random):
        """Inputs, labels and groups."""
        groups, width = np.arange(n) // self.group_size, len(self.mix) - 1
        y = random.choice(len(self.mix), n, p=self.mix)[groups]
        noise = 0.9 * random.normal(size=(n, width))[groups]
        return self.centres[y] + noise + 0.19**0.5 * random.normal(size=(n, width)), y, groups

    def probabilities(self, X):
        logits = X @ self.centres.T - (self.centres**2).sum(axis=1) / 2 + np.log(self.mix)
        return softmax(self.sharpness * logits, axis=1)

    def scored(self, n, random, by=None):
        """`by` is the line that the imagined model was made for."""
        X, y, groups = self.items(n, random)
        novelty = ((X[:, None] - self.centres[None]) ** 2).sum(axis=2).min(axis=1) ** 0.5
        return Scores.complete((by or self).probabilities(X), novelty), y, groups


@dataclass(frozen=True)
class Case:
    line: Line
    n_items: int
    policy: dict = field(default_factory=dict)
    labelled_from: Line | None = None
    certified: bool = False


EVEN, DEFECTS, SKEWED = (1 / 3,) * 3, (0.96, 0.02, 0.02), (0.9, 0.07, 0.03)
CASES = {
    "independent, 150 items": Case(Line(EVEN, 4), 150),
    "independent, 2,000 items": Case(Line(EVEN, 2.5, sharpness=2), 2000),
    "three limits by class": Case(Line(EVEN, 3), 3000, {"max_error": dict.fromkeys("012", 0.04)}),
    "ten classes": Case(Line((0.1,) * 10, 2.5, sharpness=2), 3000, {"max_error": 0.15}),
    "two defects of 2%, 3,000 items": Case(Line(DEFECTS, 2.5), 3000),
    "two defects of 2%, 10,000 items": Case(Line(DEFECTS, 2.5), 10_000),
    "the same, certified": Case(Line(DEFECTS, 2.5), 10_000, certified=True),
    "16 groups of 25": Case(Line(EVEN, 3, 25), 400),
    "300 groups of 10": Case(Line(EVEN, 3, 10, sharpness=2), 3000),
    "a stated mix": Case(
        Line((0.7, 0.2, 0.1), 2.5, sharpness=2),
        3000,
        {"class_mix": {0: 0.7, 1: 0.2, 2: 0.1}, "max_miss": 0.3},
        Line(EVEN, 2.5, sharpness=2),
    ),
}
INTERVAL_CASES = {
    "nearly solved, 200 items": Case(Line(EVEN, 5.5), 200),
    "nearly solved and overconfident, 300 items": Case(Line(EVEN, 5.5, sharpness=3), 300),
    "ordinary, 60 items": Case(Line(EVEN, 2.5), 60),
    "ordinary, 3,000 items": Case(Line(EVEN, 2.5), 3000),
    "two defects of 2%, 1,000 items": Case(Line(DEFECTS, 3.5), 1000),
    "20 classes, 250 items": Case(Line((0.05,) * 20, 3.5), 250),
    "40 groups of 25": Case(Line(EVEN, 3, 25, sharpness=2), 1000),
}


def _promise(case, random):
    source, classes = case.labelled_from or case.line, range(len(case.line.mix))
    scores, y, groups = source.scored(case.n_items, random)
    evidence = Evidence.of(scores, y, case.certified, groups, np.array(source.mix))
    policy = Policy().changed(classes, evidence.mix, **case.policy)
    return make_promise(evidence, policy, classes), evidence


def _tally(promise, scores, y, groups):
    tally = Tally(scores.probabilities.shape[1])
    tally.add(promise.thresholds.decide(scores), y, groups)
    return tally


def _population(case, n, random):
    line = Line(case.line.mix, case.line.distance, 1, case.line.sharpness)
    return line.scored(n, random, case.labelled_from)


def promise_rates(case, runs, population=200_000):
    """Means over the runs, each with fresh labelled items, judged on the whole population."""
    random, results = np.random.default_rng(0), []
    scores, y, _ = _population(case, population, random)
    for _ in range(runs):
        promise, evidence = _promise(case, random)
        answers, n_classes = promise.thresholds.decide(scores), len(case.line.mix)
        taken, said = answers.decision == ACCEPT, answers.prediction
        wrong, named = taken & (said != y), dict(promise.policy.class_errors)
        scopes = [(said == c, limit) for c, limit in named.items()]
        scopes.append((~np.isin(said, list(named)), promise.max_error))
        failed = any(wrong[own].sum() > limit * taken[own].sum() for own, limit in scopes)
        failed |= (
            np.bincount(y[wrong], minlength=n_classes) > promise.misses * np.bincount(y)
        ).any()
        later = _tally(promise, *case.line.scored(case.n_items, random, case.labelled_from))
        alarms = broken_promises(later, promise, evidence, range(n_classes))
        covered = promise.thresholds.sets(answers.probabilities)[np.arange(len(y)), y]
        results.append(
            {
                "failed": failed,
                "accepted": taken.mean(),
                "covered": covered.mean(),
                "unknown": (answers.decision == UNKNOWN).mean(),
                "false alarm": not failed and any("broken" in each for each in alarms),
            }
        )
    return {name: np.mean([each[name] for each in results]) for name in results[0]}


def covers(metrics, truth):
    """For each score, 1 or 0; or NaN if it has no interval."""
    ends = (metrics.intervals[name] for name in SCORES)
    return [
        np.nan if own is None else own[0] <= getattr(truth, name) <= own[1]
        for name, own in zip(SCORES, ends, strict=True)
    ]


def interval_coverage(case, runs, population=1_000_000):
    random, classes = np.random.default_rng(0), range(len(case.line.mix))
    promise = _promise(case, random)[0]
    truth = measure(_tally(promise, *_population(case, population, random)), classes)
    samples = (_tally(promise, *case.line.scored(case.n_items, random)) for _ in range(runs))
    return np.nanmean([covers(measure(each, classes), truth) for each in samples], axis=0)
