"""A linear Gaussian process on all that photos show, which learns each set of features' weight.

It regresses on one-hot labels. With far more features than photos, that gave lower log losses
than a softmax did, and its leave-out errors have a closed form.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import equinox as eqx
import jax
import numpy as np

from polytome.decisions.calibration import fit_blend
from polytome.families.base import Family, Job, Trained
from polytome.gp.mixing import MixingRecipe, Mixture, learn_mixture, left_out_residuals
from polytome.inputs.layout import Layout, Role
from polytome.runtime.sources import Batch, Features
from polytome.runtime.threads import stop_if_abandoned

_FARTHEST = 30.0
_ROWS_SCORED_TOGETHER = 256


@dataclass(frozen=True)
class DetailRecipe:
    mixing: MixingRecipe = field(default_factory=MixingRecipe)
    mixing_rows: int = 1024
    chunk_rows: int = 2560
    """More rows are solved in chunks, whose answers are averaged (Zhang et al., 2015)."""
    most_column_sets: int = 8
    """With more columns beside the photos, they share one weight."""
    floor: float = 0.1
    """Of a set's usual deviation, added to each, so that a dead feature is not blown up."""


class DetailMember(eqx.Module):
    weights: np.ndarray
    """For the vectors, and then the details."""
    bias: np.ndarray
    shares: np.ndarray
    """Of the sets that `named_sets` lists."""

    def __call__(self, features: Features) -> Any:
        # In float64, as the terms are many, and large beside their sum.
        vectors, details = (part.astype(float) for part in (features.vectors, features.details))
        vectors, end = vectors.clip(-_FARTHEST, _FARTHEST), vectors.shape[1]
        return vectors @ self.weights[:end] + details @ self.weights[end:] + self.bias[None]


def named_sets(layout: Layout, recipe: DetailRecipe = DetailRecipe()) -> dict[str, np.ndarray]:
    """Each set's places among the vectors and details, side by side."""
    sets = {n: np.flatnonzero(layout.origins == i) for i, n in enumerate(layout.origin_names)}
    sets = {name: places for name, places in sets.items() if len(places)}
    columns = [n for n, places in sets.items() if layout.roles[places[0]] != Role.EMBEDDING]
    if len(columns) > recipe.most_column_sets:
        sets["the other columns"] = np.concatenate([sets.pop(name) for name in columns])
    start = len(layout.roles)
    for name, size in layout.detail_sets:
        sets[name] = np.arange(start, start := start + size)
    return sets


class _Sets:
    """Some rows' features, a set at a time, each standardised to a total variance of 1."""

    def __init__(self, rows: Batch, layout: Layout, recipe: DetailRecipe):
        self._features, self._recipe = rows.features, recipe
        self.places = list(named_sets(layout, recipe).values())

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """With the centre and the scales that were applied."""
        vectors, details = self._features.vectors, self._features.details
        for places in self.places:
            stop_if_abandoned()
            if (start := places[0] - vectors.shape[1]) < 0:
                X = vectors[:, places].clip(-_FARTHEST, _FARTHEST)
            else:
                X = details[:, start : start + len(places)].astype(np.float32)
            X -= (centre := X.mean(axis=0))
            deviations = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
            # The median alone is near 0 where most are dead, as in the colours of grey parts.
            usual = max(np.median(deviations), 0.5 * np.sqrt(np.mean(deviations**2)))
            # The second term is above float16's rounding, which alone varies a constant feature.
            floor = self._recipe.floor * usual + 2e-3 * np.abs(centre) + 1e-4
            scales = 1 / (deviations + floor)
            scales /= max(np.linalg.norm(scales * deviations), 0.5)
            X *= scales
            yield X, centre, scales


@dataclass(frozen=True)
class DetailFamily(Family):
    recipe: DetailRecipe = field(default_factory=DetailRecipe)
    name: str = "linear Gaussian process"
    reads_details: bool = True

    def suits(self, layout: Layout) -> bool:
        return bool(layout.detail_sets)

    def _chunk(self, rows: Batch, job: Job, mixture: Mixture | None) -> tuple[Any, Mixture]:
        sets, n = _Sets(rows, job.layout, self.recipe), len(rows.labels)
        weights = rows.weights / rows.weights.mean()
        one_hot = np.eye(job.n_classes)[rows.labels]
        targets = one_hot - (shares := np.average(one_hot, axis=0, weights=weights))
        is_small = n <= self.recipe.mixing_rows
        standardised: Iterable[Any] = list(sets) if is_small else sets
        if mixture is None or is_small:
            some = slice(self.recipe.mixing_rows)
            kernels = np.stack([X[some] @ X[some].T for X, *_ in standardised])
            judged = targets[some], weights[some], rows.groups[some]
            mixture = learn_mixture(kernels, *judged, self.recipe.mixing)
        if is_small:
            kernel = np.tensordot(mixture.shares, kernels, 1)
        else:
            pairs = zip(mixture.shares, standardised, strict=True)
            kernel = sum((share * (X @ X.T) for share, (X, *_) in pairs), np.zeros((n, n)))
        precision = mixture.precision(kernel, weights)
        dual = (precision @ targets).astype(np.float32)
        width = sum(part.shape[1] for part in (rows.features.vectors, rows.features.details))
        table, bias = np.zeros((width, job.n_classes), np.float32), shares + dual.sum(axis=0)
        for places, share, (X, centre, scales) in zip(
            sets.places, mixture.shares, standardised, strict=True
        ):
            table[places] = share * scales[:, None] * (X.T @ dual)
            bias -= centre @ table[places]
        # Sharpened into logits, so that the blend can weigh them beside other families'.
        left_out = one_hot - left_out_residuals(precision, targets, rows.groups)
        blend = fit_blend(left_out[None], rows.labels, weights, np.log(shares + 1e-6))
        sharpness = np.float32(max(blend.weights[0], 1))
        bias = (sharpness * bias + blend.bias).astype(np.float32)
        return DetailMember(sharpness * table, bias, mixture.shares), mixture

    def fit(self, job: Job) -> Trained:
        count = -(-len(job.train) // self.recipe.chunk_rows)
        chunks = job.train.shuffled(len(job.train) // count, job.seed)
        mixture, members = None, list[DetailMember]()
        while len(members) < count and not (members and job.pacer.is_late()):
            member, mixture = self._chunk(next(chunks), job, mixture)
            members.append(member)
        (member,) = self.merged(members)
        return Trained(member, job.held_out_logits(member, _ROWS_SCORED_TOGETHER), device="CPU")

    def merged(self, members: Sequence[Any]) -> Sequence[Any]:
        return [jax.tree.map(lambda *arrays: np.mean(arrays, axis=0), *members)]
