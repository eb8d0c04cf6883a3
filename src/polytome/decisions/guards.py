"""Guards, which bound the share of each class that is accepted as another.

A class's guard stops any other prediction for an item that has that much probability of being of
the class, which is the test of Neyman and Pearson. It is set among the class's own missed items.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from polytome.decisions.bounds import NEVER, p_value
from polytome.decisions.evidence import Evidence
from polytome.decisions.policy import DEFAULT_MISS

_SWEEPS = 3
_MARGIN = 0.85
"""Of the risk. The guards' allowance for each other, and their steps, are not quite exact."""
RARE_BUDGET = 1 / 3
"""The classes that are too rare for a guarantee may together stop this share of the items."""
_BETTER_THAN_CHANCE = 0.05


class Guards(NamedTuple):
    levels: np.ndarray
    limits: np.ndarray
    promised: np.ndarray
    """By class, the limit that holds, or NaN."""
    risk_spent: bool
    """False if every limit held with no guard, which leaves its share of the risk to others."""


@dataclass
class _Class:
    number: int
    size: int
    """Its independent items."""
    portion: float
    """What its items count for, on average."""
    missed: np.ndarray
    """Its items that would be accepted as another class, those least like it first."""
    portions: np.ndarray
    scores: np.ndarray
    """Their probabilities of each class, and 0 for the predicted one."""

    def remaining(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The missed items that no other guard stops; and the count before each, and after all."""
        others = np.where(np.arange(len(levels)) == self.number, NEVER, levels)
        left = (self.scores < others[None]).all(axis=1)
        counts = np.maximum(
            self.portions[left].cumsum(), self.portion * np.arange(1, left.sum() + 1)
        )
        return self.scores[left, self.number], np.append(0, counts)

    def p_value(self, levels: np.ndarray, limit: float) -> float:
        scores, counts = self.remaining(levels)
        return p_value(counts[(scores < levels[self.number]).sum()], self.size, limit)

    def guard(self, levels: np.ndarray, limit: float, risk: float, exact: bool) -> float:
        scores, counts = self.remaining(levels)
        p_values = p_value(counts, self.size, limit)
        if (allowed := int((p_values <= risk).sum()) - 1) == len(scores):
            return NEVER
        tied = allowed + 1 == len(scores) or scores[allowed - 1] == scores[allowed]
        if exact or tied or self.portion < 1:
            return scores[allowed]
        # Whole counts leave part of the risk unused, which buys a step toward the next item. A
        # certificate goes without, so that its own counts bear it out.
        low, high = p_values[allowed : allowed + 2]
        step = (risk - low) / (high - low)
        return scores[allowed] + step * (scores[allowed + 1] - scores[allowed])


def _classes(evidence: Evidence, rivals: np.ndarray, allowed: np.ndarray) -> list[_Class]:
    order = np.argsort(evidence.labels, kind="stable")
    ends = np.searchsorted(evidence.labels[order], np.arange(rivals.shape[1] + 1))
    classes, missed = [], allowed & evidence.wrong
    for number, every in enumerate(np.split(order, ends)[1:-1]):
        rows = every[np.argsort(rivals[every, number], kind="stable")]
        size, own = evidence.independent(rows), missed[rows]
        parts = rows[own], evidence.portions(rows)[own], rivals[rows[own]]
        classes.append(_Class(number, size, size / max(len(rows), 1), *parts))
    return classes


def _tested(classes: list[_Class], limits: np.ndarray, risk: float) -> list[_Class]:
    """Tarone's rule: a class that could not pass with no miss at all takes none of the risk."""
    best = np.array([p_value(0, each.size, limits[each.number]) for each in classes])
    count = next(m for m in range(1, len(best) + 2) if (best <= risk / m).sum() <= m)
    return [each for each, p in zip(classes, best, strict=True) if p <= risk / count]


def _protect_rare(
    rare: list[tuple[_Class, int]], levels: np.ndarray, rivals: np.ndarray, allowed: np.ndarray
) -> None:
    """Lower each class's guard to leave so many misses, as far as that helps and is affordable."""
    passing = allowed & (rivals < levels[None]).all(axis=1)
    budget = RARE_BUDGET * passing.sum()

    def options(each: _Class, misses: int) -> tuple[np.ndarray, np.ndarray]:
        """Guards, the strictest first, and how many items each would stop."""
        scores, others = each.remaining(levels)[0], np.sort(rivals[passing, each.number])
        scores = scores[scores < levels[each.number]]
        stopped = len(others) - np.searchsorted(others, scores)
        luck = bdtrc(np.arange(len(scores))[::-1], len(scores), stopped / max(len(others), 1))
        useful = (luck < _BETTER_THAN_CHANCE) & (np.arange(len(scores)) >= misses)
        return scores[useful], stopped[useful]

    needy = [(pair, options(*pair)[1]) for pair in rare if len(pair[0].missed)]
    # The cheapest go first, and leave what they do not need to the others.
    ordered = sorted((each for each in needy if len(each[1])), key=lambda each: each[1][0])
    for place, ((each, misses), _) in enumerate(ordered):
        scores, stopped = options(each, misses)
        for best in np.flatnonzero(stopped <= budget / (len(ordered) - place))[:1]:
            levels[each.number], budget = scores[best], budget - stopped[best]
            passing &= rivals[:, each.number] < scores[best]


def set_guards(
    evidence: Evidence, rivals: np.ndarray, allowed: np.ndarray, limits: np.ndarray, risk: float
) -> Guards:
    """`rivals` are the probabilities, with 0 for the predicted class. The limits fail, even one of
    them, with a chance of at most `risk`."""
    levels, promised = np.full(len(limits), NEVER), np.where(limits < 1, np.nan, 1)
    classes = [each for each in _classes(evidence, rivals, allowed) if limits[each.number] < 1]
    # Too few items for a strict limit may still be enough for the usual one.
    fallback = np.maximum(limits, DEFAULT_MISS)
    waiting = _tested(classes, fallback, risk)
    # Holm's rule: a class that passes with no guard hands its share of the risk to the others.
    while passed := {
        c.number for c in waiting if c.p_value(levels, limits[c.number]) <= risk / len(waiting)
    }:
        promised[list(passed)] = limits[list(passed)]
        waiting = [each for each in waiting if each.number not in passed]
    share = risk / max(len(waiting), 1)

    def sturdy(each: _Class, among: np.ndarray) -> bool:
        """Otherwise one odd or mislabelled item could switch the sorter off."""
        return p_value(1, each.size, among[each.number]) <= share

    firm = [each for each in waiting if sturdy(each, fallback)]
    for each in firm:
        promised[each.number] = (limits if sturdy(each, limits) else fallback)[each.number]
    # One class's guard also stops some of another's misses. The last sweep may only tighten.
    for sweep in range(_SWEEPS):
        for each in firm:
            level = each.guard(levels, promised[each.number], _MARGIN * share, evidence.certified)
            levels[each.number] = min(level, levels[each.number] if sweep == _SWEEPS - 1 else NEVER)

    def misses_aimed_at(each: _Class) -> int:
        limit = limits[each.number]
        within_reach = each.number in in_test and p_value(0, each.size, limit) <= share
        return 0 if within_reach else max(int(limit * (each.size + 1) + 1e-9) - 1, 0)

    in_test = {each.number for each in waiting}
    rare = [each for each in classes if promised[each.number] != limits[each.number]]
    _protect_rare([(each, misses_aimed_at(each)) for each in rare], levels, rivals, allowed)
    for each in rare:
        for limit in (fallback[each.number], limits[each.number]) if each.number in in_test else ():
            if each.p_value(levels, limit) <= share:
                promised[each.number] = limit
    return Guards(
        levels, limits, promised, any(np.isfinite(promised[each.number]) for each in waiting)
    )


def moved_guards(
    levels: np.ndarray, mix: np.ndarray, change: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """After a `change` to the probabilities, for an item whose other classes are in the `mix`."""
    others = (1 - np.eye(len(mix))) * (mix + 1e-12)[None]
    own = np.minimum(levels, 0.5)[:, None]
    items = own * np.eye(len(mix)) + (1 - own) * others / others.sum(axis=1, keepdims=True)
    return np.where(levels < 1, change(items).diagonal(), NEVER)
