"""Everything that a fitted classifier knows."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytome.data.fingerprints import MOST_REMEMBERED, fingerprints
from polytome.decisions.policy import Evidence, Policy, Promise, make_promise
from polytome.errors import InputError
from polytome.inputs.layout import Layout
from polytome.inputs.schema import Schema, Values
from polytome.model.predictor import Predictor, Runner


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
    """Where rows must repeat, only the whole set is recognised: by its fingerprints' sum."""
    fingerprints: np.ndarray
    """Sorted."""

    def has_seen(self, fingerprints: np.ndarray) -> np.ndarray:
        if self.repeating_total is not None:
            return np.full(len(fingerprints), int(fingerprints.sum()) == self.repeating_total)
        places = np.searchsorted(self.fingerprints, fingerprints)
        return self.fingerprints[np.minimum(places, len(self.fingerprints) - 1)] == fingerprints

    def may_have_seen(self, fingerprints: np.ndarray) -> np.ndarray:
        """Huge data is remembered in part, so if any item is recognised, others may be old too."""
        seen = self.has_seen(fingerprints)
        partial = self.repeating_total is None and len(self.fingerprints) >= MOST_REMEMBERED
        return seen | (partial and seen.any()) & (fingerprints > self.fingerprints[-1])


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
        return Runner(self.predictor, self.promise.thresholds)

    def fingerprints(self, values: Values) -> np.ndarray:
        pairs = zip(self.predictor.encoders, values, strict=True)
        return fingerprints([encoder.identities(block) for encoder, block in pairs])

    def promise_for(self, **settings: Any) -> Promise:
        """The stored promise, or the one for the policy with these settings changed."""
        policy = self.policy.changed(self.classes.tolist(), **settings)
        if policy == self.policy:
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
