"""What the classifiers for tables share, with the blend and the networks."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from polytome.data.column_types import infer_schema
from polytome.data.fingerprints import must_repeat, row_fingerprints
from polytome.data.schema import Rows, Schema
from polytome.data.table import Table, as_table
from polytome.decisions.leaks import giveaway_columns
from polytome.errors import listed
from polytome.estimators.assembly import Encoded, Task
from polytome.estimators.base import BaseClassifier, one_of, positive_or_none, whole_number
from polytome.estimators.ensemble import Plan, Progress
from polytome.estimators.gp_family import GPFamily, GPRecipe
from polytome.estimators.members import Family
from polytome.estimators.network_families import MLPFamily
from polytome.features.columns import fit_column_encoder
from polytome.limits import INDUCING_POINTS
from polytome.nn.mlp import ACTIVATIONS, MLPRecipe

Names = Sequence[str | int] | str | None


def _names(names: Names) -> Sequence[str | int]:
    return () if names is None else [names] if isinstance(names, str | int) else names


def _mlp_family(hidden_layer_sizes: Any, activation: str, epochs: float | None) -> MLPFamily:
    sizes = [whole_number("A layer's size", n, 1, 16_384) for n in np.ravel(hidden_layer_sizes)]
    epochs = positive_or_none("epochs", epochs)
    return MLPFamily(MLPRecipe(tuple(sizes), one_of("activation", activation, ACTIVATIONS), epochs))


def inducing_count(n_inducing: int | None, n_rows: int) -> int | None:
    if n_inducing is None:
        return None
    count = min(whole_number("n_inducing", n_inducing, 1, 2**62), n_rows)
    return whole_number("n_inducing", count, 1, INDUCING_POINTS)


class TableClassifier(BaseClassifier):
    """Takes arrays, and pandas or Polars frames with text and blanks as they come."""

    folds: int
    ignore: Names
    categorical: Names

    @abc.abstractmethod
    def _families(self, task: Task) -> Sequence[Family]: ...

    def plan(self, task: Task) -> Plan:
        return Plan(self._families(task), whole_number("folds", self.folds, 1, 50))

    def items(self, X: Any) -> Table:
        return as_table(X)

    def _prepare(self, items: Table, task: Task, progress: Progress) -> tuple[Encoded, Plan]:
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
        hidden_layer_sizes: Any = (128, 128),
        activation: str = "silu",
        epochs: float | None = None,
        n_inducing: int | None = None,
        folds: int = 5,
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

    def _families(self, task: Task) -> Sequence[Family]:
        network = _mlp_family(self.hidden_layer_sizes, self.activation, self.epochs)
        count = inducing_count(self.n_inducing, len(task.weights))
        return network, GPFamily(GPRecipe(n_inducing=count))


class MLPClassifier(TableClassifier):
    """An ensemble of softmax networks, one for each fold.

    `epochs` of None lets the training length follow the number of rows.
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = (128, 128),
        *,
        activation: str = "silu",
        epochs: float | None = None,
        folds: int = 5,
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
