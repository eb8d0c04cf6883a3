"""Saving and loading classifiers and hand-built `gp` models."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from polytome import gp, limits
from polytome.data import images, schema
from polytome.decisions import calibration, policy
from polytome.errors import InputError
from polytome.estimators import fitted, gp_member, model_file, novelty, predictor, tables
from polytome.estimators.base import BaseClassifier
from polytome.estimators.description import describe
from polytome.estimators.gp_classifier import GPClassifier
from polytome.estimators.images import ImageClassifier
from polytome.features import columns, layout
from polytome.features import images as pixels
from polytome.nn import autoencoder, backbones, convnet, layers, mlp, resnet, vit


@dataclass(frozen=True)
class SavedClassifier:
    estimator: BaseClassifier
    fitted: fitted.Fitted


# These classes' names and fields are the file format. To change one, add a migration.
TYPES: tuple[type, ...] = (
    *(SavedClassifier, tables.Classifier, tables.MLPClassifier, GPClassifier),
    *(fitted.Fitted, fitted.Training, schema.Schema, schema.Column, images.ImageFormat),
    *(policy.Policy, policy.Evidence, policy.Thresholds, calibration.Blend),
    *(predictor.Predictor, predictor.Ensemble, novelty.Novelty, gp_member.GPMember),
    gp_member.Space,
    *(layout.Layout, columns.ColumnEncoder, layers.Dense, mlp.MLP, mlp.Ramps, mlp.Settings),
    *(
        ImageClassifier,
        pixels.ImageEncoder,
        pixels.Scaling,
        pixels.Colour,
        pixels.Pixels,
        pixels.Code,
    ),
    *(layers.Convolution, convnet.ConvNet, autoencoder.CodeNetwork, backbones.Backbone),
    *(
        vit.VisionTransformer,
        vit.TransformerBlock,
        vit.LayerNorm,
        resnet.ResNet,
        resnet.ResidualBlock,
    ),
    *(gp.SVGP, gp.Draws, gp.PosteriorMean, gp.Parameter, gp.Fit, gp.Sampled),
    *(gp.SquaredExponential, gp.Matern12, gp.Matern32, gp.Matern52),
    *(gp.White, gp.Linear, gp.Sum, gp.Product, gp.Softmax, gp.RobustMax, gp.Bernoulli),
    *(gp.Identity, gp.Softplus, gp.Sigmoid, gp.LowerTriangular),
    *(gp.Normal, gp.LogNormal, gp.Gamma, gp.Beta),
)
_GP_MODELS = (eqx.Module, gp.Fit, gp.Sampled)


def _savable(estimator: BaseClassifier, seed: int) -> BaseClassifier:
    """The settings, with the seed that was drawn, and without photos or paths."""
    parameters = estimator.get_params()
    changes: dict[str, Any] = {
        n: seed for n, value in parameters.items() if isinstance(value, np.random.RandomState)
    }
    if isinstance(estimator, ImageClassifier):
        changes |= {"backbone": estimator.backbone_name, "unlabelled": None}
    return clone(estimator).set_params(**changes)


def save(model: Any, path: str | Path) -> None:
    """Write a fitted classifier, a `gp` model or MCMC draws, atomically."""
    if isinstance(model, BaseClassifier):
        check_is_fitted(model)
        model = SavedClassifier(_savable(model, model.fitted_.training.seed), model.fitted_)
    elif not isinstance(model, _GP_MODELS):
        raise InputError(f"A {type(model).__name__} is not a Polytome classifier or gp model.")
    model_file.write(model, path)


def _check(estimator: BaseClassifier) -> None:
    """That the sizes are within the limits and the parts fit together, without running any."""
    whole, remedy = estimator.fitted_, "It was not written by Polytome"
    limits.refuse_classes(len(whole.classes))
    if isinstance(whole.schema, schema.Schema):
        limits.refuse_past(limits.COLUMNS, len(whole.schema.all_names), "Columns", remedy)
        names = [
            text for c in whole.schema.columns for text in (c.name, c.convention, *c.vocabulary)
        ]
        if not all(isinstance(name, str) for name in (*names, *whole.schema.all_names)):
            raise TypeError("a name is not text")
        if not isinstance(whole.schema.named, bool):
            raise TypeError("a flag is not true or false")
    else:
        limits.refuse_past(limits.IMAGE_SIDE, whole.schema.size, "The image size", remedy)
    json.dumps(describe(estimator))
    if whole.runner.output_shapes(whole.blank_arrays(1)).probabilities != (1, len(whole.classes)):
        raise ValueError("its classes do not match its outputs")


def load(path: str | Path, classes: Iterable[type] = ()) -> Any:
    """Read what `save` wrote. `classes` names any kernels or likelihoods of your own in it."""
    saved = model_file.read(path, {kind.__name__: kind for kind in (*TYPES, *classes)})
    if isinstance(saved, SavedClassifier):
        try:
            saved.estimator.fitted_ = saved.fitted
            _check(saved.estimator)
        # The checksum catches damage, so this file was edited, and anything at all can be in it.
        except Exception as error:
            reason = str(error).partition("\n")[0][:200]
            raise InputError(f"{path} is not a sound model ({reason}). Refit it.") from error
        return saved.estimator
    if not isinstance(saved, _GP_MODELS):
        raise InputError(f"{path} holds no model.")
    return saved
