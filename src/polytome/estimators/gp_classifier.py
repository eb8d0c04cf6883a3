"""The Gaussian-process classifier for tables."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from sklearn.utils.validation import check_is_fitted

from polytome import gp
from polytome.data.table import as_table
from polytome.errors import InputError
from polytome.estimators.assembly import Task
from polytome.estimators.ensemble import Plan
from polytome.estimators.gp_family import INFERENCES, KERNELS, GPFamily, GPRecipe
from polytome.estimators.gp_member import GPMember
from polytome.estimators.members import Family
from polytome.estimators.settings import one_of, whole_number
from polytome.estimators.tables import Names, TableClassifier, inducing_count
from polytome.features.layout import Role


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
            inducing_count(self.n_inducing, n_rows),
            inference,
            None if self.max_steps is None else whole_number("max_steps", self.max_steps, 1, 10**7),
            plain=not (self.calibration and named and inference == "eigenbasis"),
        )
        return [GPFamily(recipe)]

    def plan(self, task: Task) -> Plan:
        return dataclasses.replace(super().plan(task), calibration=self.calibration)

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
        entries = self._only_member().space.entries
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
