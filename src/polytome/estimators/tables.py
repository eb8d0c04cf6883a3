"""The classifiers for tables."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from sklearn.utils.validation import check_is_fitted

from polytome import gp
from polytome.data.column_types import infer_schema
from polytome.data.fingerprints import row_fingerprints
from polytome.data.schema import Rows, Schema
from polytome.data.table import Table, as_table
from polytome.decisions.leaks import giveaway_columns
from polytome.errors import InputError, listed
from polytome.estimators.assembly import Encoded, Task
from polytome.estimators.base import BaseClassifier, one_of, positive_or_none, whole_number
from polytome.estimators.ensemble import Plan, Progress
from polytome.estimators.gp_members import INFERENCES, KERNELS, GPFamily, GPMember, GPRecipe
from polytome.estimators.members import Family
from polytome.estimators.network_members import MLPFamily
from polytome.features.columns import fit_column_encoder
from polytome.features.layout import Role
from polytome.limits import INDUCING_POINTS
from polytome.nn.mlp import ACTIVATIONS, MLPRecipe

Names = Sequence[str | int] | str | None


def _names(names: Names) -> Sequence[str | int]:
    return () if names is None else [names] if isinstance(names, str | int) else names


def _mlp_family(hidden_layer_sizes: Any, activation: str, epochs: float | None) -> MLPFamily:
    sizes = [whole_number("A layer's size", n, 1, 16_384) for n in np.ravel(hidden_layer_sizes)]
    epochs = positive_or_none("epochs", epochs)
    return MLPFamily(MLPRecipe(tuple(sizes), one_of("activation", activation, ACTIVATIONS), epochs))


def _inducing_count(n_inducing: int | None, n_rows: int) -> int | None:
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
            schema, encoder, layout, encoder.encode(rows), row_fingerprints(rows), notes=notes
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
        count = _inducing_count(self.n_inducing, len(task.weights))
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


class GPClassifier(TableClassifier):
    """Sparse variational Gaussian processes, with one latent function for each class.

    `kernel` is a name, whose lengthscales are learned for each column, or a `gp.Kernel` on the
    standardised columns. `likelihood` is 'softmax', 'robustmax', 'bernoulli' or a
    `gp.Likelihood`. `inference` is 'auto', 'eigenbasis', 'natural', 'lbfgs', 'adam' or 'mcmc'.
    With `folds=1` and `calibration=False` the classifier is exactly one `gp` model, `model_`.
    """

    def __init__(
        self,
        kernel: str | gp.Kernel = "matern52",
        likelihood: str | gp.Likelihood = "softmax",
        *,
        n_inducing: int | None = None,
        inference: str = "auto",
        max_steps: int | None = None,
        calibration: bool = True,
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
        self.kernel = kernel
        self.likelihood = likelihood
        self.n_inducing = n_inducing
        self.inference = inference
        self.max_steps = max_steps
        self.calibration = calibration
        self.folds = folds
        self.ignore = ignore
        self.categorical = categorical
        super().__init__(
            class_weight, max_error, coverage, per_class_coverage, unknown_rate, random_state
        )

    def _likelihood(self, n_classes: int) -> gp.Likelihood:
        likelihood = self.likelihood
        if not isinstance(likelihood, gp.Likelihood):
            name = one_of("likelihood", likelihood, ("softmax", "robustmax", "bernoulli"))
            kind = gp.Softmax if name == "softmax" else gp.RobustMax
            likelihood = gp.Bernoulli() if name == "bernoulli" else kind(n_classes)
        if likelihood.n_classes != n_classes:
            raise InputError(
                f"The likelihood is for {likelihood.n_classes} classes, but y has {n_classes}."
            )
        return likelihood

    def _families(self, task: Task) -> Sequence[Family]:
        likelihood, n_rows = self._likelihood(len(task.labels.classes)), len(task.weights)
        named = not isinstance(self.kernel, gp.Kernel)
        inference = one_of("inference", self.inference, ("auto", *INFERENCES))
        if inference == "auto":
            general = "lbfgs" if n_rows <= 2000 else "adam"
            inference = "eigenbasis" if named and isinstance(likelihood, gp.Softmax) else general
        recipe = GPRecipe(
            one_of("kernel", self.kernel, KERNELS) if named else self.kernel,
            likelihood,
            _inducing_count(self.n_inducing, n_rows),
            inference,
            None if self.max_steps is None else whole_number("max_steps", self.max_steps, 1, 10**7),
            plain=not (self.calibration and named and inference == "eigenbasis"),
        )
        return [GPFamily(recipe)]

    def plan(self, task: Task) -> Plan:
        return Plan(
            self._families(task), whole_number("folds", self.folds, 1, 50), self.calibration
        )

    def _members(self) -> list[GPMember]:
        check_is_fitted(self)
        return self.fitted_.predictor.ensembles[0].members()

    def _only_member(self) -> GPMember:
        members = self._members()
        if len(members) > 1 or isinstance(members[0].model, gp.PosteriorMean):
            raise AttributeError("For one whole gp model, fit with folds=1 and calibration=False.")
        return members[0]

    @property
    def model_(self) -> gp.SVGP | gp.Draws:
        """The `gp` model itself. It reads `model_inputs(X)`, and is meant for float64."""
        return self._only_member().model  # type: ignore[return-value]

    def model_inputs(self, X: Any) -> np.ndarray:
        """Standardised numbers, followed by indicators for blanks and categories."""
        entries = self._only_member().entries
        return self.fitted_.predictor.encoder(*self._arrays(as_table(X))).vectors[:, entries]

    def predict_latent(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each latent function."""
        with jax.enable_x64(True):
            return jax.device_get(self.model_.predict_latent(self.model_inputs(X)))

    @property
    def lengthscales_(self) -> dict[str, float]:
        """By column name, in the column's units; for a category, in steps of its indicators.

        Several members give their geometric mean. Where a member also mixes and ranks the
        columns, this is the typical step in one column that moves a row by a distance of 1.
        """
        members, layout = self._members(), self.fitted_.layout
        scales = self.fitted_.predictor.encoder.units(len(layout.source_names))
        logs = []
        for member in members:
            relevance = member.relevance(len(layout.roles))
            totals = np.zeros(len(layout.source_names))
            # A column's value comes first among its entries, and its rank moves along with it.
            first = np.unique(layout.sources, return_index=True)[1]
            for entries in (first, np.flatnonzero(layout.having(Role.RANK))):
                totals[layout.sources[entries]] += relevance[entries] ** 2
            with np.errstate(divide="ignore"):
                logs.append(-0.5 * np.log(totals))
        lengths = np.exp(np.mean(logs, axis=0)) * scales
        return dict(zip(layout.source_names, lengths.tolist(), strict=True))
