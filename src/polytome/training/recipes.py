"""Every size threshold and default blend. A family's own numbers are in its recipe class."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from polytome.families.base import Family
from polytome.families.gp import GPFamily, GPRecipe
from polytome.families.network import ConvFamily, MLPFamily
from polytome.gp.metric import MetricRecipe
from polytome.inputs.photo_features import SMALL_SIDE
from polytome.nn.convnet import ConvRecipe
from polytome.nn.mlp import MLPRecipe


@dataclass(frozen=True)
class Plan:
    families: Sequence[Family]
    folds: int = 5
    calibration: bool = True
    large: bool = False
    """One holdout takes the place of the folds, and its members are kept as they are."""

    @property
    def holds_out(self) -> bool:
        """One uncalibrated model has no use for held-out rows."""
        return self.calibration or self.folds > 1


# Splits and blending

LARGE_ROWS = 100_000
"""From here one holdout is evidence enough, and five folds would only cost time."""
HOLDOUT_PARTS, LARGE_HOLDOUT_PARTS, LARGEST_HOLDOUT = 5, 12, 20_000
RARE_CLASS_ITEMS = 5
ROWS_TO_JUDGE_A_FAMILY = 1500
"""A first fold of this size decides which families are worth their other folds."""
GAIN_WORTH_TRAINING = 0.005
"""As a share of the log loss plus 0.02."""
SHARPENING = 1.05
"""The blend is fitted to single members, but their mean is less noisy and can be surer."""
ITEMS_TO_RETEMPER, TEMPERING_SHARE = 600, 0.25
"""With fewer fresh items, every one is needed for the bound, and the probabilities stay."""

# Tables

MEMORY_CELLS, FEWEST_SAMPLED, MOST_SAMPLED = 25_000_000, 5_000, 1_000_000
"""A larger table is sampled, and trained on from disk."""
MANY_BLANKS, TELLING_BLANKS = ((20, 0.1), (100, 0.01)), 0.001
"""Members learn what a blank means from such a count and share of rows; or from fewer, if most are
of one class, and chance would do that so seldom."""
DONORS, DONOR_CELLS = (64, 512), 2**18
MOST_CORRELATED_COLUMNS = 256
_THOROUGH_ROWS = range(400, 2001)
"""Here ten folds and longer training are worth their second or two. Larger tables gain little
from them, and smaller ones are kept quick."""
_MOST_ROWS_FOR_STEPS = 3000
"""With more, the networks find sharp cuts for themselves."""
_MOST_ROWS_FOR_LBFGS = 2000

_IN_A_BLEND = GPRecipe(
    inducing_points=512,
    rows_per_point=16,
    variance=80.0,
    metric=MetricRecipe(subset_rows=256, learning_rate=0.2, mixing_penalty=20.0),
)
"""Beside networks, which learn the fine detail of large data, a lighter GP adds just as much."""
_FOREST_LIKE = dataclasses.replace(
    _IN_A_BLEND,
    kernel="squared_exponential",
    rank_steps=8,
    metric=MetricRecipe(steps=16, subset_rows=256, learning_rate=0.25),
)


def table_families(n_rows: int, network: MLPRecipe, n_inducing: int | None) -> dict[str, Family]:
    """By the names that `Classifier(families=...)` takes."""
    smooth, stepped = (
        dataclasses.replace(recipe, n_inducing=n_inducing) for recipe in (_IN_A_BLEND, _FOREST_LIKE)
    )
    return {
        "network": MLPFamily(network.thorough() if n_rows in _THOROUGH_ROWS else network),
        "gp": GPFamily(smooth),
        "stepped_gp": GPFamily(stepped, "stepped Gaussian process"),
    }


def table_blend(n_rows: int) -> tuple[str, ...]:
    return ("network", "gp", "stepped_gp") if n_rows <= _MOST_ROWS_FOR_STEPS else ("network", "gp")


def table_folds(n_rows: int) -> int:
    return 10 if n_rows in _THOROUGH_ROWS else Plan.folds


def general_inference(n_rows: int) -> str:
    """For a GP that the eigenbasis method does not suit."""
    return "lbfgs" if n_rows <= _MOST_ROWS_FOR_LBFGS else "adam"


# Photos

_BACKBONE_SIDE = 224
_TINY_SIDE = 40
"""Up to here a backbone would see mostly blur, and look-alikes are not near copies."""
_CNN_SIDE = 64
_CNN_IMAGES_IF_TINY, _CNN_IMAGES = 2_000, 20_000
ONE_HOLDOUT_IMAGES = 20_000
PHOTOS_REMEMBERED = 8192
_MANY_INDUCING_POINTS = 4096
_ON_A_BACKBONE = MLPRecipe((), learning_rate=0.015, fewest_steps=250)
"""A backbone's classes are nearly linearly separable, and hidden layers only overfit."""
WITH_A_BACKBONE = ("backbone", "colour")


def photo_features(n_images: int, side: int, may_convolve: bool) -> tuple[str, ...]:
    """None means a convolutional network."""
    enough = _CNN_IMAGES_IF_TINY if side <= _TINY_SIDE else _CNN_IMAGES
    if may_convolve and side <= _CNN_SIDE and n_images >= enough:
        return ()
    return ("pixels", "colour") if side <= _TINY_SIDE else WITH_A_BACKBONE


def photo_size(features: Sequence[str], side: int) -> int:
    if "backbone" in features:
        return _BACKBONE_SIDE
    return max(4, min(side, 2 * SMALL_SIDE if features else _CNN_SIDE))


def has_scenes(features: Sequence[str], side: int) -> bool:
    return "backbone" in features or side > _TINY_SIDE


def photo_families(
    features: Sequence[str], head: str, n_images: int, epochs: float | None
) -> list[Family]:
    if not features:
        return [ConvFamily(ConvRecipe(epochs))]
    if head == "gp":
        count = _MANY_INDUCING_POINTS if n_images >= ONE_HOLDOUT_IMAGES else None
        return [GPFamily(GPRecipe(n_inducing=count), copies=2)]
    recipe = _ON_A_BACKBONE if "backbone" in features and head != "mlp" else MLPRecipe()
    network = MLPFamily(dataclasses.replace(recipe, epochs=epochs))
    return [network] if head == "mlp" else [network, GPFamily()]
