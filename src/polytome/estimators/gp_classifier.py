"""The Gaussian-process classifier for tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polytome import gp
from polytome.errors import InputError, listed
from polytome.estimators.columns import Names
from polytome.estimators.tables import TableClassifier, inducing_count
from polytome.families.deep import DeepFamily, DeepRecipe
from polytome.families.gp import INFERENCES, KERNELS, GPFamily, GPRecipe
from polytome.families.gp_member import GPMember
from polytome.families.gp_points import INDUCING_METHODS
from polytome.inputs.base import Kind
from polytome.model.lengthscales import gp_members, lengthscales
from polytome.model.scoring import read_parts
from polytome.runtime.settings import one_of, whole_number
from polytome.training import recipes


class GPClassifier(TableClassifier):
    """Sparse variational Gaussian processes, with one latent function for each class.

    `kernel` is a name, whose lengthscales are learned for each column, or a `gp.Kernel` on the
    standardised columns. 'deep' puts a network in front. `inducing_method` is 'sample', 'kmeans' or
    'greedy'. `likelihood` is 'softmax', 'robustmax', 'bernoulli' or a
    `gp.Likelihood`. `inference` is 'auto', 'eigenbasis', 'natural', 'lbfgs', 'adam' or 'mcmc'.
    With `folds=1` and `calibration=False` the classifier is exactly one `gp` model, `model_`.
    """

    kernel: str | gp.Kernel
    likelihood: str | gp.Likelihood
    n_inducing: int | None
    inducing_method: str
    inference: str
    max_steps: int | None
    calibration: bool

    def __init__(
        self,
        kernel: str | gp.Kernel = "matern52",
        likelihood: str | gp.Likelihood = "softmax",
        *,
        n_inducing: int | None = None,
        inducing_method: str = "sample",
        inference: str = "auto",
        max_steps: int | None = None,
        calibration: bool = True,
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

    def _deep_plan(self, n_rows: int) -> recipes.Plan:
        fixed = {"likelihood": "softmax", "inference": "auto", "inducing_method": "sample"}
        fixed |= {"max_steps": None, "calibration": True}  # type: ignore[dict-item]
        if changed := [name for name, value in fixed.items() if getattr(self, name) != value]:
            raise InputError(
                f"The deep kernel has its own training, so leave out {listed(changed)}. For other "
                "choices, give a gp.Deep as the kernel."
            )
        recipe = DeepRecipe(inducing_count(self.n_inducing, n_rows))
        return recipes.Plan([DeepFamily(recipe=recipe)])

    def plan(self, n_rows: int, n_classes: int) -> recipes.Plan:
        if isinstance(self.kernel, str) and self.kernel == "deep":
            return self._deep_plan(n_rows)
        likelihood = self._likelihood(n_classes)
        named = not isinstance(self.kernel, gp.Kernel)
        inference = one_of("inference", self.inference, ("auto", *INFERENCES))
        if inference == "auto":
            general = recipes.general_inference(n_rows)
            inference = "eigenbasis" if named and isinstance(likelihood, gp.Softmax) else general
        recipe = GPRecipe(
            one_of("kernel", self.kernel, (*KERNELS, "deep")) if named else self.kernel,
            likelihood,
            inducing_count(self.n_inducing, n_rows),
            one_of("inducing_method", self.inducing_method, INDUCING_METHODS),
            inference,
            None if self.max_steps is None else whole_number("max_steps", self.max_steps, 1, 10**7),
            plain=not (self.calibration and named and inference == "eigenbasis"),
        )
        return recipes.Plan([GPFamily(recipe)], calibration=self.calibration)

    def _only_member(self) -> GPMember:
        members = gp_members(self._model.predictor.ensembles)
        if len(members) != 1 or isinstance(members[0].model, gp.PosteriorMean):
            raise AttributeError("For one whole gp model, fit with folds=1 and calibration=False.")
        return members[0]

    @property
    def model_(self) -> gp.SVGP | gp.Draws:
        """The `gp` model itself. It reads `model_inputs(X)`, and is meant for float64."""
        return self._only_member().model  # type: ignore[return-value]

    def model_inputs(self, X: Any) -> np.ndarray:
        """Standardised numbers, followed by indicators for blanks and categories."""
        entries, schema = self._only_member().space.entries, self._model.schema
        return self._model.predictor.features(schema.read(schema.table(X))[0]).vectors[:, entries]

    def predict_latent(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each latent function, before any calibration."""
        model = self._model
        parts = map(model.posterior.latents, read_parts(model, model.schema.table(X)))
        mean, variance = map(np.concatenate, zip(*parts, strict=True))
        return mean, variance

    @property
    def lengthscales_(self) -> dict[str, float]:
        """By column name, in the column's units; for a category, in steps of its indicators.

        Several members give their geometric mean. Where a member also mixes and ranks the
        columns, this is the typical step in one column that moves a row by a distance of 1.
        """
        return lengthscales(self._model)
