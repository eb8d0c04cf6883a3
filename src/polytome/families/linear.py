"""A linear model on numbers, categories and terms, trained by scikit-learn."""

import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np
from scipy import sparse

from polytome.decisions.signals import agreement
from polytome.families.base import Family, Job, Trained
from polytome.families.selection import separation
from polytome.inputs.layout import Layout, Role
from polytome.runtime.overlap import Overlapping
from polytome.runtime.sources import Batch, Features
from polytome.runtime.sparse import as_matrix, product

_FARTHEST = 4.0
_ABSENT_CLASS = -10.0


@dataclass(frozen=True)
class LinearRecipe:
    """The variances are those of the weights' prior."""

    variance: float = 0.5
    most_total_variance: float = 60.0
    """Wide data shares this out among its features, by how well each tells the classes apart."""
    term_variance: tuple[float, float] = (100.0, 20.0)
    """So much for each unit of an input's squared `agreement`, up to a limit."""
    code_variance: tuple[float, float] = (10.0, 2.0)
    passes: int = 15
    """Over rows with terms, by stochastic steps, which are far quicker than Newton's."""
    steps: int = 60
    most_cells: int = 2**24
    most_work: int = 2**32
    """Cells times classes."""


class LinearMember(eqx.Module):
    weights: np.ndarray
    code_weights: np.ndarray
    term_weights: np.ndarray
    bias: np.ndarray
    code_offsets: tuple[int, ...] = eqx.field(static=True)

    def __call__(self, features: Features) -> Any:
        xp = features.vectors.__array_namespace__()
        logits = xp.clip(features.vectors, -_FARTHEST, _FARTHEST) @ self.weights + self.bias[None]
        if self.code_offsets:
            codes = features.codes + np.array([self.code_offsets], np.int32)
            logits += xp.take(self.code_weights, codes, axis=0, mode="clip").sum(axis=1)
        if len(self.term_weights):
            logits += product(features.terms, features.amounts, self.term_weights)
        return logits


@contextlib.contextmanager
def _stopping_early() -> Iterator[None]:
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield


_STOPPING_EARLY = Overlapping(_stopping_early)


def _variances(
    rows: sparse.csr_array, labels: np.ndarray, sizes: Sequence[int], rule: tuple[float, float]
) -> np.ndarray:
    edges = itertools.pairwise(np.cumsum([0, *sizes]))
    found = [max(agreement(rows[:, start:stop], labels), 0.01) for start, stop in edges]
    return np.repeat(np.minimum(rule[0] * np.square(found), rule[1]), np.array(sizes, int))


@dataclass(frozen=True)
class LinearFamily(Family):
    recipe: LinearRecipe = dataclasses.field(default_factory=LinearRecipe)
    name: str = "linear model"

    def _design(self, rows: Batch, layout: Layout) -> tuple[Any, np.ndarray]:
        """Columns for vectors, codes and terms; and the scales that give them all one prior."""
        recipe, features, labels = self.recipe, rows.features, rows.labels
        vectors = features.vectors.clip(-_FARTHEST, _FARTHEST)
        variances = recipe.variance * ~layout.having(Role.SKETCH, Role.SUMMARY)
        if variances @ (spread := vectors.var(axis=0)) > recipe.most_total_variance:
            if len(variances) > len(labels):
                variances *= separation(vectors, labels)
            variances *= recipe.most_total_variance / max(variances @ spread, 1e-9)
        sizes, counts = layout.category_sizes, layout.term_counts
        if not (sizes or counts):
            return vectors * np.sqrt(variances, dtype=np.float32), np.sqrt(variances)
        codes = features.codes + np.cumsum([0, *sizes], dtype=np.int32)[:-1]
        codes = as_matrix(codes, np.ones(codes.shape, np.float32), sum(sizes))
        terms = as_matrix(features.terms, features.amounts.astype(np.float32), sum(counts))
        of_codes = _variances(codes, labels, sizes, recipe.code_variance)
        of_terms = _variances(terms, labels, counts, recipe.term_variance)
        scales = np.sqrt(np.concatenate([variances, of_codes, of_terms]), dtype=np.float32)
        X = sparse.hstack([sparse.csr_array(vectors * (variances > 0)), codes, terms], "csr")
        X.data *= scales[X.indices]
        return X, scales

    def fit(self, job: Job) -> Trained:
        from sklearn.linear_model import LogisticRegression

        recipe, layout = self.recipe, job.layout
        rows = job.some_rows(min(recipe.most_cells, recipe.most_work // job.n_classes))
        X, scales = self._design(rows, layout)
        weights = np.zeros((len(scales), job.n_classes), np.float32)
        bias, present = np.full(job.n_classes, _ABSENT_CLASS, np.float32), np.unique(rows.labels)
        bias[present] = 0
        if len(present) > 1:
            solver = ("saga", recipe.passes) if layout.term_counts else ("lbfgs", recipe.steps)
            model = LogisticRegression(solver=solver[0], max_iter=solver[1], random_state=job.seed)
            with _STOPPING_EARLY:
                model.fit(X, rows.labels, rows.weights)
            # With two classes it gives only the second's logit.
            fitted = present[-len(model.intercept_) :]
            weights[:, fitted], bias[fitted] = scales[:, None] * model.coef_.T, model.intercept_
        offsets = np.cumsum([0, *layout.category_sizes])
        tables = np.split(weights, len(layout.roles) + offsets[[0, -1]])
        member = LinearMember(*tables, bias, tuple(offsets[:-1].tolist()))  # type: ignore[call-arg, arg-type]
        return Trained(member, job.held_out_logits(member), device="CPU")

    def merged(self, members: Sequence[Any]) -> Sequence[Any]:
        return [jax.tree.map(lambda *arrays: np.mean(arrays, axis=0), *members)]
