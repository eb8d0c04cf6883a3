"""Which items to accept, so that all of a policy's limits hold together."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polytome.decisions import bounds
from polytome.decisions.evidence import Evidence
from polytome.decisions.guards import RARE_BUDGET, Guards, set_guards
from polytome.decisions.policy import DEFAULT_ERROR, LOOSEST_DEFAULT_ERROR, Policy
from polytome.decisions.thresholds import TINY

DOUBT_MULTIPLE = 5
"""No item is accepted whose own chance of being wrong is over so many times the error limit."""
_SMALL_CLASS, _LOOSER_MISSES = 150, (0.11, 0.12, 0.13, 0.14, 0.15)
_PLAINLY_MET = 0.02
"""As a share of the risk. An error limit that is met so plainly leaves its share to the guards."""


class Scope(NamedTuple):
    """The predicted classes that share an error limit."""

    classes: np.ndarray
    limit: float
    named: int | None


class Acceptance(NamedTuple):
    max_error: float
    lowest: np.ndarray
    """By predicted class, the lowest confidence to accept."""
    guards: Guards | None
    scopes: list[Scope]
    risk: float
    """Each scope's share."""
    accepted: np.ndarray


@dataclass(frozen=True)
class Trial:
    """Held-out items under one mix and one set of costs, on which limits can be tried."""

    evidence: Evidence
    probabilities: np.ndarray | None
    allowed: np.ndarray
    """The items that novelty, blanks and costs do not already rule out."""
    weights: np.ndarray
    """At most 1, and such that the items have the stated mix."""
    n_classes: int
    earlier_guards: np.ndarray | None

    def size(self, rows: np.ndarray) -> float:
        """What the items are worth as evidence."""
        return float(self.evidence.portions(rows) @ self.weights[rows])

    def share(self, rows: np.ndarray) -> float:
        return float(self.weights[rows].sum() / max(self.weights.sum(), TINY))

    def within(self, scope: Scope) -> np.ndarray:
        return scope.classes[self.evidence.predictions]

    def counts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Running counts of mistakes and items, from the most confident of `rows` down."""
        e = self.evidence
        order = np.flatnonzero(rows)[np.argsort(-e.confidence[rows], kind="stable")]
        units = None if e.units is None else e.units[order]
        return bounds.running_counts(e.wrong[order], units, self.weights[order])

    def _scopes(self, policy: Policy) -> tuple[float, list[Scope]]:
        every = np.arange(self.n_classes)
        scopes = [Scope(every == number, limit, number) for number, limit in policy.class_errors]
        rest = ~np.isin(every, list(dict(policy.class_errors)))
        # 5%, unless that would need most of the items to be flawless.
        needed = bounds.tightest_error(
            self.size(self.allowed & rest[self.evidence.predictions]) // 2
        )
        default = min(LOOSEST_DEFAULT_ERROR, max(DEFAULT_ERROR, math.ceil(100 * needed) / 100))
        error = policy.max_error or (1.0 if policy.prices_a_look else default)
        return error, [Scope(rest, error, None)] * bool(rest.any() and error < 1) + scopes

    def _is_plainly_met(self, scope: Scope, rows: np.ndarray, risk: float) -> bool:
        mistakes, items = self.counts(rows & self.within(scope))
        return bool(len(items)) and bounds.p_value(mistakes[-1], items[-1], scope.limit) <= risk

    def _guards(self, policy: Policy, rivals: np.ndarray, rows: np.ndarray, risk: float) -> Guards:
        """Few items bound a class's misses only far below the limit, which stops many others. So
        the default limit is loosened a little for small classes, if that is enough to mend it."""
        e, limits = self.evidence, policy.miss_limits(self.n_classes)

        def stopped(guards: Guards) -> float:
            own = rows & (rivals >= guards.levels[None]).any(axis=1)
            return self.share(own) / (self.share(rows) or 1)

        strict = set_guards(e, rivals, rows, limits, risk)
        small = np.bincount(e.labels + 1, minlength=len(limits) + 1)[1:] < _SMALL_CLASS
        small &= (strict.levels < 1) & (strict.promised == limits)
        small[list(dict(policy.class_misses))] = False
        if policy.max_miss is not None or not small.any() or stopped(strict) <= RARE_BUDGET:
            return strict
        for miss in _LOOSER_MISSES:
            looser = set_guards(e, rivals, rows, np.where(small, miss, limits), risk)
            if stopped(looser) <= RARE_BUDGET:
                break
        return looser if stopped(looser) <= min(0.5, stopped(strict) - 0.01) else strict

    def accept(self, policy: Policy) -> Acceptance:
        e, (error, scopes) = self.evidence, self._scopes(policy)
        lowest, guards, risk = np.zeros(self.n_classes), None, bounds.RISK
        passing = tested = self.allowed
        if self.probabilities is not None:
            lowest = np.maximum(1 - DOUBT_MULTIPLE * policy.error_limits(len(lowest), error), 0)
            passing = passing & (e.confidence >= lowest[e.predictions])
            rivals = self.probabilities + TINY
            rivals[np.arange(len(e)), e.predictions] = 0
            slight = _PLAINLY_MET * risk / max(len(scopes), 1)
            met = all(self._is_plainly_met(scope, passing, slight) for scope in scopes)
            guards = self._guards(policy, rivals, passing, risk if met else risk / 2)
            if self.earlier_guards is not None:
                rare = guards.promised != guards.limits
                guards.levels[rare] = np.minimum(guards.levels, self.earlier_guards)[rare]
            risk /= (1 + guards.risk_spent) * max(len(scopes), 1)
            # A guard was put at a mistake, which must count, or it would flatter the error.
            tested = passing & (rivals <= guards.levels[None]).all(axis=1)
            passing = passing & (rivals < guards.levels[None]).all(axis=1)
        for scope in scopes:
            rows = tested & self.within(scope)
            units = None if e.units is None else e.units[rows]
            lowest[scope.classes] = bounds.accept_threshold(
                e.confidence[rows], e.wrong[rows], scope.limit, risk, units, self.weights[rows]
            )
        accepted = passing & (e.confidence >= lowest[e.predictions])
        return Acceptance(error, lowest, guards, scopes, risk, accepted)
