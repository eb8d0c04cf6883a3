"""A policy made concrete, on the evidence of held-out items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytome.decisions.acceptance import Trial
from polytome.decisions.advice import acceptance_notes
from polytome.decisions.conformal import candidate_thresholds, novelty_threshold, unusual_threshold
from polytome.decisions.evidence import Evidence
from polytome.decisions.guards import moved_guards
from polytome.decisions.mix import chances_to_keep, log_shift
from polytome.decisions.policy import Policy
from polytome.decisions.thresholds import Thresholds
from polytome.errors import InputError

_MOST_SWAY = 0.05
_FADE = 0.3
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Promise:
    """The notes say what could not be promised, and why."""

    policy: Policy
    max_error: float
    """1 if there is no limit."""
    thresholds: Thresholds
    error_notes: tuple[str, ...]
    coverage_notes: tuple[str, ...]
    novelty_notes: tuple[str, ...]
    misses: np.ndarray | None = None
    """By class, the limit on misses that holds: 1 if none was asked for, NaN if none can be."""

    @property
    def notes(self) -> tuple[str, ...]:
        return self.error_notes + self.coverage_notes + self.novelty_notes

    @property
    def accepts_nothing(self) -> bool:
        return bool((self.thresholds.accept > 1).all())


def _check_supported(evidence: Evidence, policy: Policy) -> None:
    asked = (policy.max_miss, policy.class_misses or None, policy.costs, policy.class_mix)
    if evidence.log_probabilities is None and any(each is not None for each in asked):
        raise InputError(
            "This model was saved by Polytome 0.1.0, which kept too little for a limit on misses, "
            "costs or a class mix. Calibrate it on fresh items, or refit it."
        )


def make_promise(evidence: Evidence, policy: Policy, classes: Sequence[Any]) -> Promise:
    _check_supported(evidence, policy)
    names, weights, factors = [str(name) for name in classes], np.ones(len(evidence)), None
    if policy.class_mix is not None and evidence.mix is not None:
        weights = chances_to_keep(evidence.labels, policy.class_mix)
        factors = np.exp(log_shift(policy.class_mix, evidence.mix))
    novelty, novelty_notes = novelty_threshold(evidence, weights, policy.unknown_rate)
    sway = np.array(_MOST_SWAY)
    rule = Thresholds(np.zeros(len(names)), None, novelty, None, sway, policy.costs, factors)
    unusual = unusual_threshold(evidence, weights, policy.unknown_rate)
    rule, earlier = rule._replace(unusual=np.array(unusual + 1e-4)), evidence.earlier_guards
    if earlier is not None and evidence.mix is not None:
        earlier = moved_guards(earlier, evidence.mix, rule.mixed)
    trial = Trial(*evidence.under(rule), weights, len(names), earlier)
    candidate, coverage_notes = candidate_thresholds(trial.evidence, weights, policy, names)
    found = trial.accept(policy)
    # A threshold is some item's own value, and rounding must not put its twin on the other side.
    thresholds = rule._replace(
        accept=found.lowest - 1e-9 - _ROUNDING / 10 * abs(1 - found.lowest),
        candidate=candidate * (1 - _ROUNDING),
        novelty=np.array(novelty + 1e-4),
        guard=found.guards and found.guards.levels * (1 - _ROUNDING),
        fade=None if evidence.log_probabilities is None else np.array(_FADE),
    )
    notes = acceptance_notes(trial, policy, found, names), coverage_notes, novelty_notes
    misses = None if found.guards is None else found.guards.promised
    error_notes, about_sets, about_novelty = map(tuple, notes)
    return Promise(
        policy, found.max_error, thresholds, error_notes, about_sets, about_novelty, misses
    )
