"""Everything that a fitted classifier knows."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytome.data.fingerprints import MOST_REMEMBERED
from polytome.data.images import ImageFormat
from polytome.data.schema import Schema
from polytome.decisions.policy import Evidence, Policy, Promise, make_promise
from polytome.estimators.predictor import Predictor, Runner
from polytome.features.layout import Layout

_TABLE_BATCHES = (1, 32, 512)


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
    """For images: the weight that each group of features was given."""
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
class Fitted:
    classes: np.ndarray
    target: str | None
    """The label column's name, if the labels came with one."""
    schema: Schema | ImageFormat
    layout: Layout
    predictor: Predictor
    evidence: Evidence
    policy: Policy
    training: Training

    @functools.cached_property
    def runner(self) -> Runner:
        is_table = isinstance(self.schema, Schema)
        return Runner(
            self.predictor, _TABLE_BATCHES if is_table else self.predictor.encoder.batches
        )

    @functools.cached_property
    def promise(self) -> Promise:
        return make_promise(self.evidence, self.policy, self.classes.tolist())

    def blank_arrays(self, n_rows: int) -> tuple[np.ndarray, ...]:
        """Arguments for the prediction function, with its shapes and types."""
        if not isinstance(self.schema, Schema):
            return (np.zeros((n_rows, self.schema.size, self.schema.size, 3), np.uint8),)
        numbers, categories = len(self.schema.numbers), len(self.schema.categories)
        return np.zeros((n_rows, numbers)), np.zeros((n_rows, categories), np.int32)

    def promise_for(self, **settings: Any) -> Promise:
        """The stored promise, or the one for the policy with these settings changed."""
        policy = self.policy.changed(self.classes.tolist(), **settings)
        if policy == self.policy:
            return self.promise
        return make_promise(self.evidence, policy, self.classes.tolist())

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
