"""What the classifiers for tables share, with the blend and the networks."""

import abc
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from polytome.data.column_types import infer_schema
from polytome.data.fingerprints import must_repeat, row_fingerprints
from polytome.data.schema import Rows, Schema
from polytome.data.table import Table, as_table
from polytome.decisions.leaks import giveaway_columns
from polytome.errors import InputError, listed
from polytome.estimators.assembly import Encoded, Task
from polytome.estimators.base import BaseClassifier
from polytome.estimators.context import Cluster, FitContext, Progress
from polytome.estimators.ensemble import Plan
from polytome.estimators.gp_family import FOREST_LIKE, IN_A_BLEND, GPFamily
from polytome.estimators.members import Family
from polytome.estimators.network_families import MLPFamily
from polytome.estimators.settings import one_of, positive_or_none, whole_number
from polytome.estimators.streaming import Survey, WholeTable, survey
from polytome.features.columns import fit_column_encoder
from polytome.features.layout import Role
from polytome.limits import INDUCING_POINTS
from polytome.nn.mlp import ACTIVATIONS, MLPRecipe

_MOST_ROWS_FOR_STEPS = 3000
"""With more, the networks find sharp cuts for themselves."""

_THOROUGH_ROWS = range(400, 2001)
"""Here ten folds and longer training are worth their second or two. Larger tables gain little
from them, and smaller ones are kept quick."""

Names = Sequence[str | int] | str | None


def _names(names: Names) -> Sequence[str | int]:
    return () if names is None else [names] if isinstance(names, str | int) else names


def _mlp_family(hidden_layer_sizes: Any, activation: str, epochs: float | None) -> MLPFamily:
    sizes = None
    if hidden_layer_sizes is not None:
        given = np.ravel(hidden_layer_sizes)
        sizes = tuple(whole_number("A layer's size", n, 1, 16_384) for n in given)
    epochs = positive_or_none("epochs", epochs)
    return MLPFamily(MLPRecipe(sizes, one_of("activation", activation, ACTIVATIONS), epochs))


def inducing_count(n_inducing: int | None, n_rows: int) -> int | None:
    if n_inducing is None:
        return None
    count = min(whole_number("n_inducing", n_inducing, 1, 2**62), n_rows)
    return whole_number("n_inducing", count, 1, INDUCING_POINTS)


class TableClassifier(BaseClassifier):
    """Takes arrays, and pandas or Polars frames with text and blanks as they come."""

    folds: int | None
    ignore: Names
    categorical: Names

    @abc.abstractmethod
    def _families(self, task: Task) -> Sequence[Family]: ...

    def plan(self, task: Task) -> Plan:
        folds = self._usual_folds(task) if self.folds is None else self.folds
        return Plan(self._families(task), whole_number("folds", folds, 1, 50))

    def _usual_folds(self, task: Task) -> int:
        return 5

    def items(self, X: Any) -> Table:
        return as_table(X)

    def fit_batches(
        self,
        batches: Iterable[tuple[Any, ...]],
        *,
        progress: Progress | None = None,
        time_limit: float | None = None,
        checkpoints: str | Path | None = None,
        cluster: Cluster | None = None,
    ) -> Self:
        """`fit`, on a table of any size and in any order.

        Each batch is (X, y), (X, y, sample_weight) or (X, y, sample_weight, groups). They are
        read twice, so a generator will not do.
        """
        if isinstance(batches, Iterator):
            raise InputError("The batches are read twice. Pass a list, or an object with __iter__.")
        context = FitContext.checked(progress, time_limit, checkpoints, cluster)
        return self.fit_survey(survey(batches, context.progress), context)

    def fit_survey(self, found: Survey, context: FitContext, target: str | None = None) -> Self:
        """The second half of `fit_batches`, for a caller that looks at the sample first."""

        def prepare(items: Table, task: Task, context: FitContext) -> tuple[Encoded, Plan]:
            data, plan = self._prepare(items, task, context)
            if found.is_whole:
                return data, plan
            assert isinstance(data.schema, Schema)
            parts = (data.encoder, task.labels.classes, data.fingerprints, data.must_repeat)
            return dataclasses.replace(data, whole=WholeTable(found, data.schema, *parts)), plan

        table, labels, weights, keys, places = found.sample
        y = labels if target is None else pl.Series(target, labels, pl.String)
        groups = np.where(keys > 0, keys, None) if keys.any() else None  # type: ignore[call-overload]
        self._fit(table, y, weights, groups, context, prepare)
        rows = places[self.out_of_fold_.rows]
        self.out_of_fold_ = dataclasses.replace(self.out_of_fold_, rows=rows)
        return self

    def _prepare(self, items: Table, task: Task, context: FitContext) -> tuple[Encoded, Plan]:
        plan = self.plan(task)
        schema = infer_schema(items, _names(self.ignore), _names(self.categorical))
        rows = schema.read(items)
        encoder, layout = fit_column_encoder(schema, rows)
        leaks = giveaway_columns((rows.numbers, rows.codes), task.labels.codes)
        note = (
            f"By itself, each of these columns gives the label away: "
            f"{listed(layout.source_names[c] for c in leaks)}. Ignore any that is only known once "
            "the label is."
        )
        notes = (note,) if len(leaks) else ()
        return Encoded(
            schema,
            encoder,
            layout,
            encoder.encode(rows),
            row_fingerprints(rows),
            must_repeat(rows),
            notes=notes,
        ), plan

    def _arrays(self, items: Table) -> tuple[np.ndarray, ...]:
        rows = self.schema_.read(items, type(self).__name__)
        return rows.numbers, rows.codes

    def batches(self, items: Table) -> Iterator[tuple[tuple[np.ndarray, ...], dict[int, str]]]:
        yield self._arrays(items), {}

    def fingerprints(self, *arrays: np.ndarray) -> np.ndarray:
        return row_fingerprints(Rows(*arrays))

    @property
    def schema_(self) -> Schema:
        """The columns that the model reads, their types, and those that it left out."""
        check_is_fitted(self)
        assert isinstance(self.fitted_.schema, Schema)
        return self.fitted_.schema

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.all_names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.named:
            raise AttributeError("The training data had no column names.")
        return np.array(self.schema_.all_names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class Classifier(TableClassifier):
    """Networks and Gaussian processes, blended and calibrated on out-of-fold predictions.

    The parameters are those of `MLPClassifier` and `GPClassifier`, and are listed in docs/api.md.
    """

    def __init__(
        self,
        *,
        hidden_layer_sizes: Any = None,
        activation: str = "silu",
        epochs: float | None = None,
        n_inducing: int | None = None,
        folds: int | None = None,
        ignore: Names = None,
        categorical: Names = None,
        class_weight: Any = None,
        max_error: Any = None,
        coverage: float = 0.9,
        per_class_coverage: bool = False,
        unknown_rate: float = 0.01,
        random_state: Any = None,
    ):
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.epochs = epochs
        self.n_inducing = n_inducing
        self.folds = folds
        self.ignore = ignore
        self.categorical = categorical
        super().__init__(
            class_weight, max_error, coverage, per_class_coverage, unknown_rate, random_state
        )

    def _usual_folds(self, task: Task) -> int:
        return 10 if len(task.weights) in _THOROUGH_ROWS else 5

    def _families(self, task: Task) -> Sequence[Family]:
        network = _mlp_family(self.hidden_layer_sizes, self.activation, self.epochs)
        if len(task.weights) in _THOROUGH_ROWS:
            network = MLPFamily(network.recipe.thorough())
        count = inducing_count(self.n_inducing, len(task.weights))
        return network, GPFamily(dataclasses.replace(IN_A_BLEND, n_inducing=count))

    def _prepare(self, items: Table, task: Task, context: FitContext) -> tuple[Encoded, Plan]:
        data, plan = super()._prepare(items, task, context)
        if len(items) > _MOST_ROWS_FOR_STEPS or not data.layout.having(Role.RANK).any():
            return data, plan
        recipe = dataclasses.replace(FOREST_LIKE, n_inducing=self.n_inducing)
        families = [*plan.families, GPFamily(recipe, "stepped Gaussian process")]
        return data, dataclasses.replace(plan, families=families)


class MLPClassifier(TableClassifier):
    """An ensemble of softmax networks, one for each fold.

    With None, `hidden_layer_sizes` and `epochs` follow the number of rows.
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = None,
        *,
        activation: str = "silu",
        epochs: float | None = None,
        folds: int | None = None,
        ignore: Names = None,
        categorical: Names = None,
        class_weight: Any = None,
        max_error: Any = None,
        coverage: float = 0.9,
        per_class_coverage: bool = False,
        unknown_rate: float = 0.01,
        random_state: Any = None,
    ):
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.epochs = epochs
        self.folds = folds
        self.ignore = ignore
        self.categorical = categorical
        super().__init__(
            class_weight, max_error, coverage, per_class_coverage, unknown_rate, random_state
        )

    def _families(self, task: Task) -> Sequence[Family]:
        return [_mlp_family(self.hidden_layer_sizes, self.activation, self.epochs)]
