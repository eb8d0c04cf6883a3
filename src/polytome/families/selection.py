"""Choosing among very many features, on a fold's own training rows."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import numpy as np
from scipy.sparse import issparse

from polytome.decisions.signals import one_hot_rows
from polytome.families.base import Family, Job, Trained
from polytome.runtime.sources import ArraySource, Features


def separation(X: Any, labels: np.ndarray) -> np.ndarray:
    """For each column, the variance between classes over that within them. Chance gives about 1."""
    members = one_hot_rows(np.unique(labels, return_inverse=True)[1]).T
    counts, sums = members.sum(axis=1), members @ X
    sums = sums.toarray() if issparse(sums) else sums
    by_mean = sums.sum(axis=0, dtype=float) ** 2 / len(labels)
    between = (sums.astype(float) ** 2 / counts[:, None]).sum(axis=0) - by_mean
    within = np.maximum((X * X).sum(axis=0, dtype=float) - by_mean - between, 0)
    # The floor keeps a column that is nearly constant from looking perfect.
    noise = (within + 0.01 * between + 1e-6) / max(len(labels) - len(counts), 1)
    return np.maximum(between, 0) / max(len(counts) - 1, 1) / noise


def most_telling(X: Any, labels: np.ndarray, count: int) -> np.ndarray:
    """The classes take turns to choose a column, so that an easy one does not take them all."""
    if X.shape[1] <= count:
        return np.arange(X.shape[1], dtype=np.int32)
    classes = np.unique(labels)
    targets = [labels == label for label in classes] if 2 < len(classes) <= count / 4 else [labels]
    places = [np.argsort(np.argsort(-separation(X, each), kind="stable")) for each in targets]
    return np.sort(np.argsort(np.min(places, axis=0), kind="stable")[:count]).astype(np.int32)


class NarrowMember(eqx.Module):
    entries: np.ndarray
    member: Any

    def narrowed(self, features: Features) -> Features:
        return features._replace(vectors=features.vectors[:, self.entries])

    def __call__(self, features: Features) -> Any:
        return self.member(self.narrowed(features))


@dataclass(frozen=True)
class Narrowed(Family):
    """A family that sees only the most telling features, for data with more of them than rows."""

    family: Family
    count: int

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.family.name

    def fit(self, job: Job) -> Trained:
        rows = job.all_rows()
        entries = most_telling(rows.features.vectors, rows.labels, self.count)

        def narrow(source: ArraySource) -> ArraySource:
            data, features = (own := source.compacted()).data, own.data.features
            features = features._replace(vectors=features.vectors[:, entries])
            return ArraySource(data._replace(features=features), own.rows)

        train = narrow(ArraySource(rows, np.arange(len(rows.labels))))
        changes: Any = {"train": train, "held_out": narrow(job.held_out)}
        trained = self.family.fit(
            dataclasses.replace(job, layout=job.layout.only(entries), **changes)
        )
        return dataclasses.replace(trained, member=NarrowMember(entries, trained.member))
