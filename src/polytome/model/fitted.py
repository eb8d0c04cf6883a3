"""Everything that a fitted classifier knows."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytome.data.fingerprints import fingerprints
from polytome.decisions.evidence import Evidence
from polytome.decisions.policy import Policy
from polytome.decisions.promise import Promise, make_promise
from polytome.decisions.thresholds import reasons
from polytome.errors import InputError
from polytome.inputs.layout import Layout
from polytome.inputs.schema import Schema, Values
from polytome.model.posterior import Posterior
from polytome.model.predictor import Predictor, Runner
from polytome.model.prices import price_list
from polytome.model.uncertainty import epistemic_shares


@dataclass(frozen=True)
class Training:
    """The record of a fit. Accuracy and log loss are out of fold, and None with no such rows."""

    seed: int
    versions: dict[str, str]
    device: str
    class_counts: np.ndarray
    folds: int
    families: tuple[str, ...]
    accuracy: float | None
    log_loss: float | None
    feature_shares: dict[str, float]
    """For images: the weight that each set of features was given."""
    curves: dict[str, np.ndarray]
    notes: tuple[str, ...]
    repeating_total: int | None
    """Where rows must repeat, the sum of their fingerprints."""
    fingerprints: np.ndarray
    """Sorted."""
    repeats: np.ndarray | None = None
    """Where rows must repeat, how many had each fingerprint."""
    groups: np.ndarray | None = None
    """Their digests."""
    group_column: str | None = None
    places: np.ndarray | None = None
    """Of more photos than novelty's references, by which near copies are recognised."""
    certifying: np.ndarray | None = None
    """The fingerprints of the items that `calibrate` was given."""


@dataclass(frozen=True)
class Settings:
    """The estimator that made a model, as plain data."""

    name: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Model:
    classes: np.ndarray
    target: str | None
    """The label column's name, if the labels came with one."""
    schema: Schema
    layout: Layout
    predictor: Predictor
    evidence: Evidence
    promise: Promise
    """The policy, with the only copy of the thresholds that every outlet applies."""
    training: Training
    settings: Settings

    @property
    def policy(self) -> Policy:
        return self.promise.policy

    @property
    def notes(self) -> tuple[str, ...]:
        return *self.training.notes, *self.promise.notes

    @functools.cached_property
    def runner(self) -> Runner:
        return Runner(self.predictor)

    @functools.cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.predictor, self.runner)

    def epistemic_shares(self, values: Sequence[np.ndarray]) -> np.ndarray:
        return epistemic_shares(self.posterior, self.runner, values, len(self.classes))

    @functools.cached_property
    def reasons(self) -> list[str]:
        gaps = self.predictor.gaps
        return reasons(self.classes.tolist(), [] if gaps is None else gaps.in_words(self.schema))

    @property
    def mix(self) -> np.ndarray:
        """The classes' shares that the probabilities assume, before any that the policy states."""
        counts = self.training.class_counts
        return counts / counts.sum() if self.evidence.mix is None else self.evidence.mix

    def policy_with(self, costs: Any = None, **settings: Any) -> Policy:
        return self.policy.changed(
            self.classes.tolist(), self.mix, costs=price_list(costs), **settings
        )

    def fingerprints(self, values: Values) -> np.ndarray:
        pairs = zip(self.predictor.encoders, values, strict=True)
        return fingerprints([encoder.identities(block) for encoder, block in pairs])

    def promise_for(self, **settings: Any) -> Promise:
        """The stored promise, or the one for the policy with these settings changed."""
        policy = self.policy_with(**settings)
        if all(value is None for value in settings.values()):
            return self.promise
        return make_promise(self.evidence, policy, self.classes.tolist())

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def as_model(classifier: Any) -> Model:
    """From a model, or the estimator that holds one."""
    if isinstance(model := getattr(classifier, "fitted_", classifier), Model):
        return model
    raise InputError(
        f"This {type(classifier).__name__} is not a fitted classifier. Call fit first."
    )
