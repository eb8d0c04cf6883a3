"""Training boosted trees, with LightGBM."""

import dataclasses
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from polytome.decisions.signals import residuals
from polytome.errors import note
from polytome.families.base import Family, Job, Trained
from polytome.families.forest import Forest, joined, nodes_of
from polytome.families.selection import most_telling
from polytome.inputs.layout import Layout, Role
from polytome.runtime.shapes import padded
from polytome.runtime.sources import Batch, Features
from polytome.runtime.sparse import as_matrix
from polytome.runtime.threads import stop_if_abandoned


@dataclass(frozen=True)
class TreeRecipe:
    learning_rate: float = 0.12
    most_rounds: int = 200
    most_trees: int = 1200
    """Each round has a tree for each class, so many classes get fewer and larger steps."""
    rounds_a_check: int = 10
    patience: int = 2
    """Checks without a better loss."""
    fewest_judges: int = 20
    unjudged_rounds: int = 60
    leaves: int = 10
    many_rows: int = 15_000
    """From here the trees have four times the leaves."""
    depth: int = 6
    rows_a_leaf: int = 5
    penalty: float = 0.3
    column_share: float = 0.6
    wide_columns: int = 64
    """Past this, each tree sees a smaller share of them."""
    bins: int = 10_000
    """Shared among the columns, each of which gets 32 to 255."""
    most_entries: int = 512
    most_terms: int = 512
    most_scores: int = 8
    """A large category is read as its values' leanings to so many of the commonest classes."""
    prior_rows: float = 10.0
    inner_folds: int = 5
    most_cells: int = 2**23

    def settings(self, n_rows: int, n_columns: int, n_classes: int) -> tuple[dict[str, Any], int]:
        """For LightGBM, with the most rounds."""
        rounds, large = (
            max(min(self.most_rounds, self.most_trees // n_classes), 10),
            n_rows >= self.many_rows,
        )
        return {
            "objective": "multiclass",
            "num_class": n_classes,
            "learning_rate": self.learning_rate * (self.most_rounds / rounds) ** 0.5,
            "num_leaves": self.leaves * (4 if large else 1),
            "max_depth": self.depth + 3 * large,
            "min_data_in_leaf": min(self.rows_a_leaf, max(n_rows // 10, 1)),
            "min_data_in_bin": 1,
            "lambda_l2": self.penalty,
            "max_delta_step": 2.0,
            "feature_fraction": self.column_share * min(1, self.wide_columns / n_columns) ** 0.5,
            "max_bin": int(np.clip(self.bins // n_columns, 32, 255)),
            "feature_pre_filter": False,
            "num_threads": 1,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }, rounds


class _Columns:
    """What the trees of one fold read."""

    def __init__(self, rows: Batch, layout: Layout, n_classes: int, recipe: TreeRecipe):
        features, self._recipe = rows.features, recipe
        usable = np.flatnonzero(layout.having(Role.VALUE, Role.PLAIN, Role.SUMMARY))
        chosen = most_telling(features.vectors[:, usable], rows.labels, recipe.most_entries)
        self._entries, self._n_terms = usable[chosen], sum(layout.term_counts)
        self._terms, self._n_entries = np.zeros(0, int), len(layout.roles)
        if self._n_terms:
            self._terms = most_telling(self._all_terms(features), rows.labels, recipe.most_terms)
        *offsets, self._n_codes = np.cumsum([0, *layout.category_sizes]).tolist()
        self._offsets = np.array(offsets, np.int32)
        commonest = np.argsort(-np.bincount(rows.labels, minlength=n_classes), kind="stable")
        leanings = padded(residuals(rows.labels), [len(rows.labels), n_classes])
        self._leanings = leanings[:, commonest[: min(n_classes, recipe.most_scores)]]
        self._table = self._code_table(features.codes, self._leanings)
        n_others = len(offsets) * self._table.shape[1] + len(self._terms)
        self.places = np.append(self._entries, len(layout.roles) + np.arange(n_others))

    def _all_terms(self, features: Features) -> sparse.csr_array:
        return as_matrix(features.terms, features.amounts, self._n_terms)

    def _code_table(self, codes: np.ndarray, leanings: np.ndarray) -> np.ndarray:
        members = as_matrix(
            codes + self._offsets, np.ones(codes.shape, np.float32), self._n_codes
        ).T
        return (
            members @ leanings / (members.sum(axis=1) + self._recipe.prior_rows)[:, None]
        ).astype("f4")

    def _matrix(self, features: Features, scores: np.ndarray) -> Any:
        dense = np.hstack([features.vectors[:, self._entries], scores.reshape(len(scores), -1)])
        if not self._n_terms:
            return dense
        return sparse.csr_matrix(sparse.hstack([dense, self._all_terms(features)[:, self._terms]]))

    def of(self, features: Features) -> Any:
        return self._matrix(features, self._table[features.codes + self._offsets])

    def of_training(self, rows: Batch) -> Any:
        """A row's scores come from other rows, or the trees would find its own label in them."""
        codes, folds = rows.features.codes, _inner_folds(rows.groups, self._recipe.inner_folds)
        scores = np.zeros((*codes.shape, self._table.shape[1]), np.float32)
        for own in (folds == fold for fold in range(self._recipe.inner_folds * bool(codes.size))):
            scores[own] = self._code_table(codes[~own], self._leanings[~own])[
                codes[own] + self._offsets
            ]
        return self._matrix(rows.features, scores)

    def forest(self, model: str, n_classes: int) -> Forest:
        places = np.zeros(self._n_terms, np.int32)
        places[self._terms] = 1 + np.arange(len(self._terms))
        return Forest(
            self._table,
            places,
            code_offsets=tuple(self._offsets.tolist()),
            n_entries=self._n_entries,
            n_places=len(self._terms),
            **nodes_of(model, n_classes, self.places),
        )


def _inner_folds(groups: np.ndarray, count: int) -> np.ndarray:
    """Rows come in a random order, so a group's first place is as good as a draw."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first[inverse] % count


def _checks_needed(losses: Sequence[float], patience: int) -> int | None:
    """Until the loss has not fallen for so many. The last rounds stay: calibration mends them."""
    best = 0
    for index, loss in enumerate(losses):
        best = index if loss < losses[best] - 1e-5 else best
        if index - best >= patience:
            return index + 1
    return None


def _grown(booster: Any, held: Batch, X: Any, job: Job, recipe: TreeRecipe, rounds: int) -> Any:
    """Train. Gives the checks to keep, the held-out logits, and their loss at each check.

    Each half of the held-out rows is predicted with the rounds that the other half chose.
    """
    step, n = recipe.rounds_a_check, len(held.labels)
    is_judged = np.bincount(job.halves, minlength=2).min() >= recipe.fewest_judges
    judges = np.array([job.halves == 0, job.halves == 1, job.halves >= 0]) * held.weights
    judges /= np.maximum(judges.sum(axis=1, keepdims=True), 1e-12)
    logits, losses, needed = [np.zeros((n, job.n_classes))], [], [None] * 3
    for start in range(0, rounds if is_judged else min(rounds, recipe.unjudged_rounds), step):
        for _ in range(step):
            stop_if_abandoned()
            booster.update()
        logits.append(logits[-1].copy())
        if n and booster.current_iteration() > start:
            logits[-1] += booster.predict(X, start, step, raw_score=True, num_threads=1)
        losses.append(judges @ -log_softmax(logits[-1], axis=1)[np.arange(n), held.labels])
        if is_judged:
            needed = [_checks_needed(own, recipe.patience) for own in np.transpose(losses)]  # type: ignore[misc]
        if job.pacer.is_late() or None not in needed:
            break
    one, other, both = (each or len(losses) for each in needed)
    crossed = np.where(job.halves[:, None] == 0, logits[other], logits[one])
    return both, crossed.astype(np.float32), [own[2] for own in losses if n]


@dataclass(frozen=True)
class TreeFamily(Family):
    recipe: TreeRecipe = dataclasses.field(default_factory=TreeRecipe)
    name: str = "boosted forest"

    def suits(self, layout: Layout) -> bool:
        try:
            importlib.import_module("lightgbm")
        except OSError:
            note(
                "Boosted trees are left out, as LightGBM cannot find the OpenMP library. To have "
                "them, run `brew install libomp` on a Mac, or `apt install libgomp1` on Debian."
            )
            return False
        return True

    def fit(self, job: Job) -> Trained:
        import lightgbm

        recipe, step = self.recipe, self.recipe.rounds_a_check
        rows, held = job.some_rows(recipe.most_cells), job.held_out.compacted().data
        columns = _Columns(rows, job.layout, job.n_classes, recipe)
        settings, rounds = recipe.settings(len(rows.labels), len(columns.places), job.n_classes)
        settings["seed"] = job.seed % 2**31
        X = columns.of_training(rows)
        data = lightgbm.Dataset(X, rows.labels, weight=rows.weights, params=settings)
        booster, X = (
            lightgbm.Booster(settings, data),
            columns.of(held.features) if len(held.labels) else None,
        )
        checks, logits, losses = _grown(booster, held, X, job, recipe, rounds)
        forest = columns.forest(booster.model_to_string(checks * step), job.n_classes)
        curve = [(step * check, np.nan, loss) for check, loss in enumerate(losses, 1)]
        return Trained(forest, logits, np.reshape(curve, (-1, 3)), device="CPU")

    def merged(self, members: Sequence[Any]) -> Sequence[Any]:
        return [joined(members)]
