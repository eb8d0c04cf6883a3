"""What the classifiers for tables share, with the blend and the networks."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from polytome.data.frames import as_table
from polytome.data.sparse_rows import as_sparse_table, is_wide_sparse
from polytome.data.table import Table
from polytome.errors import InputError, option
from polytome.estimators.base import BaseClassifier
from polytome.estimators.columns import Names, as_names
from polytome.estimators.photo_choices import PhotoChoices
from polytome.families.base import Family
from polytome.families.network import MLPFamily
from polytome.inputs.base import Kind
from polytome.inputs.recognition import ColumnChoices
from polytome.inputs.schema import Schema
from polytome.limits import INDUCING_POINTS
from polytome.nn.mlp import ACTIVATIONS, MLPRecipe
from polytome.runtime.context import Cluster, FitContext, Progress
from polytome.runtime.settings import one_of, positive_or_none, whole_number
from polytome.training import recipes
from polytome.training.examples import Examples, Labelled
from polytome.training.streaming import survey

_FEW_CLASSES = 30


def _network(hidden_layer_sizes: Any, activation: str, epochs: float | None) -> MLPRecipe:
    sizes = None
    if hidden_layer_sizes is not None:
        given = np.ravel(hidden_layer_sizes)
        sizes = tuple(whole_number("A layer's size", n, 1, 16_384) for n in given)
    epochs = positive_or_none("epochs", epochs)
    return MLPRecipe(sizes, one_of("activation", activation, ACTIVATIONS), epochs)


def inducing_count(n_inducing: int | None, n_rows: int) -> int | None:
    if n_inducing is None:
        return None
    count = min(whole_number("n_inducing", n_inducing, 1, 2**62), n_rows)
    return whole_number("n_inducing", count, 1, INDUCING_POINTS)


class TableClassifier(BaseClassifier):
    """Takes arrays, frames with text and blanks as they come, and what `polytome.read` gives."""

    @abc.abstractmethod
    def plan(self, n_rows: int, n_classes: int) -> recipes.Plan: ...

    def table_of(self, X: Any) -> Table:
        chooses_columns = any(len(as_names(n)) for n in (self.ignore, self.categorical, self.time))
        if is_wide_sparse(X) and not chooses_columns:
            return as_sparse_table(X)
        return self.prepared(as_table(X))

    def _recipe(
        self, examples: Examples, n_classes: int, seed: int
    ) -> tuple[ColumnChoices, recipes.Plan]:
        if n_classes > max(_FEW_CLASSES, len(examples) / 2):
            raise InputError(
                f"{examples.target or 'y'!r} has {n_classes:,} different values in "
                f"{len(examples):,} rows, so it looks like a measurement or an id. Give the column "
                f"of classes as {option('y')}."
            )
        plan = self.plan(len(examples), n_classes)
        if not examples.table.photos:
            return self._columns(examples), plan
        photos = PhotoChoices(classifier="auto" if plan.adapts else self)
        kind = photos.kind(examples.table, False, seed)
        return self._columns(examples, kind), recipes.beside_photos(plan)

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
        return self.fit_survey(survey(Labelled(batches, self.table_of), context.progress), context)

    @property
    def schema_(self) -> Schema:
        """The columns that the model reads, their types, and those that it left out."""
        return self._model.schema

    @property
    def n_features_in_(self) -> int:
        return getattr(self.schema_.columns[0], "n_columns", len(self.schema_.all_names))

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.named or self.n_features_in_ != len(self.schema_.all_names):
            raise AttributeError("The training data had no column names.")
        return np.array(self.schema_.all_names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


class Classifier(TableClassifier):
    """Networks, Gaussian processes, trees and a linear model, blended on held-out predictions.

    The parameters are those of `MLPClassifier` and `GPClassifier`, and are listed in docs/api.md.
    """

    hidden_layer_sizes: Any
    activation: str
    epochs: float | None
    n_inducing: int | None
    families: Sequence[str | Family] | None

    def __init__(
        self,
        *,
        hidden_layer_sizes: Any = None,
        activation: str = "silu",
        epochs: float | None = None,
        n_inducing: int | None = None,
        families: Sequence[str | Family] | None = None,
        folds: int | None = None,
        cv: Any = None,
        ignore: Names = None,
        categorical: Names = None,
        use: Names = None,
        text: Names = None,
        text_encoder: str | None = None,
        time: str | int | None = None,
        image: Names = None,
        missing: Any = None,
        inputs: Sequence[Kind] | None = None,
        class_weight: Any = None,
        max_error: Any = None,
        max_miss: Any = None,
        costs: Any = None,
        class_mix: Any = None,
        coverage: float = 0.9,
        per_class_coverage: bool = False,
        unknown_rate: float = 0.01,
        random_state: Any = None,
    ):
        self._store(locals())

    def plan(self, n_rows: int, n_classes: int) -> recipes.Plan:
        network = _network(self.hidden_layer_sizes, self.activation, self.epochs)
        ours = recipes.table_families(n_rows, network, inducing_count(self.n_inducing, n_rows))
        asked = recipes.table_blend(n_rows) if self.families is None else self.families
        asked = [asked] if isinstance(asked, str | Family | type) else asked
        if classes := [each.__name__ for each in asked if isinstance(each, type)]:
            raise InputError(f"families takes objects, and not classes. Write {classes[0]}().")
        families = [
            each if isinstance(each, Family) else ours[one_of("A family", each, ours)]
            for each in asked
        ]
        if not families or len({each.name for each in families}) < len(families):
            raise InputError("families must list at least one family, and each with its own name.")
        return recipes.Plan(families, recipes.table_folds(n_rows), adapts=self.families is None)


class MLPClassifier(TableClassifier):
    """An ensemble of softmax networks, one for each fold.

    With None, `hidden_layer_sizes` and `epochs` follow the number of rows.
    """

    hidden_layer_sizes: Any
    activation: str
    epochs: float | None

    def __init__(
        self,
        hidden_layer_sizes: Any = None,
        *,
        activation: str = "silu",
        epochs: float | None = None,
        folds: int | None = None,
        cv: Any = None,
        ignore: Names = None,
        categorical: Names = None,
        use: Names = None,
        text: Names = None,
        text_encoder: str | None = None,
        time: str | int | None = None,
        image: Names = None,
        missing: Any = None,
        inputs: Sequence[Kind] | None = None,
        class_weight: Any = None,
        max_error: Any = None,
        max_miss: Any = None,
        costs: Any = None,
        class_mix: Any = None,
        coverage: float = 0.9,
        per_class_coverage: bool = False,
        unknown_rate: float = 0.01,
        random_state: Any = None,
    ):
        self._store(locals())

    def plan(self, n_rows: int, n_classes: int) -> recipes.Plan:
        network = _network(self.hidden_layer_sizes, self.activation, self.epochs)
        return recipes.Plan([MLPFamily(network)])
