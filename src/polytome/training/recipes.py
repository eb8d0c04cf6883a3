"""Every size threshold and default blend. A family's own numbers are in its recipe class."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polytome.families.base import Family
from polytome.families.deep import DeepFamily
from polytome.families.details import DetailFamily
from polytome.families.gp import GPFamily, GPRecipe
from polytome.families.linear import LinearFamily
from polytome.families.network import ConvFamily, MLPFamily
from polytome.families.selection import Narrowed
from polytome.families.trees import TreeFamily
from polytome.gp.metric import MetricRecipe
from polytome.inputs.layout import Layout, Role
from polytome.inputs.photo_extractors import SMALL_SIDE
from polytome.nn.convnet import ConvRecipe
from polytome.nn.mlp import MLPRecipe


@dataclass(frozen=True)
class Plan:
    families: Sequence[Family]
    folds: int = 5
    calibration: bool = True
    large: bool = False
    """One holdout takes the place of the folds, and its members are kept as they are."""
    adapts: bool = False
    """Whether the families are the default ones, which follow the data."""
    fine_tune: bool | None = False
    """Whether to train a backbone's last blocks too. None leaves that to the data and the time."""

    def families_for(self, layout: Layout, n_rows: int, n_classes: int) -> list[Family]:
        families = [family for family in self.families if family.suits(layout)]
        return _adapted(families, layout, n_rows, n_classes) if self.adapts else families

    @property
    def holds_out(self) -> bool:
        """One uncalibrated model has no use for held-out rows."""
        return self.calibration or self.folds > 1


# Splits and blending

LARGE_ROWS = 100_000
"""From here one holdout is evidence enough, and five folds would only cost time."""
HOLDOUT_PARTS, LARGE_HOLDOUT_PARTS, LARGEST_HOLDOUT = 5, 12, 20_000
LARGE_HOLDOUT_BLOCKS = 4
NOVELTY_PERIODS = 5
RARE_CLASS_ITEMS = 5
ROWS_TO_JUDGE_A_FAMILY, ROWS_TO_JUDGE_CLOSELY = 150, 1500
"""The first folds that hold out so many decide which families are worth their other folds."""
GAIN_WORTH_TRAINING, CLEARLY_WORSE = 0.003, 1.15
"""As shares of the log loss plus 0.02."""
SHARPENING = 1.05
"""The blend is fitted to single members, but their mean is less noisy and can be surer."""
ITEMS_TO_RETEMPER, TEMPERING_SHARE = 600, 0.25
"""With fewer fresh items, every one is needed for the bound, and the probabilities stay."""

# Tables

MEMORY_CELLS, FEWEST_SAMPLED, MOST_SAMPLED = 25_000_000, 5_000, 1_000_000
"""A larger table is sampled, and trained on from disk."""
SHORT_CELL, CELLS_A_BYTE = 24, 10
SIGNAL, CLEAR_SIGNAL = 3.0, 8.0
"""In standard deviations of what chance gives."""
ROWS_OF_A_RARE_VALUE, RARE_SHARE_OF_TEXT = 5, 0.05
"""A column with more of its rows in such values may be text, as new values will keep coming."""
ROWS_OF_A_COMMON_VALUE = 10
ROWS_TO_TELL_CODES, FEWEST_NAMED_CODES, ROWS_STUDIED_A_CODE = 100, 3, 20
CODE_LIKENESS, NAMED_CODE_LIKENESS = 0.25, 0.7
"""Whole numbers are codes if neighbouring values agree less than this, against equal values."""
COLUMNS_THAT_SELDOM_REPEAT = 6
DAYS_OF_A_COLLECTION = 730
MANY_BLANKS, TELLING_BLANKS = ((20, 0.1), (100, 0.01)), 0.001
"""Members learn what a blank means from such a count and share of rows; or from fewer, if most are
of one class, and chance would do that so seldom."""
SLIP_WEIGHT = 0.02
DONORS, DONOR_CELLS = (64, 512), 2**18
MOST_CORRELATED_COLUMNS = 256
_THOROUGH_ROWS = range(400, 2001)
"""Here ten folds and longer training are worth their second or two. Larger tables gain little
from them, and smaller ones are kept quick."""
_MOST_ROWS_FOR_STEPS = 3000
"""With more, the networks find sharp cuts for themselves."""
_MOST_ROWS_FOR_LBFGS = 2000
_MOST_CLASSES_FOR_TREES = 30
_WIDE_FEATURES, _NARROWED_FEATURES = 256, (32, 256)
"""With more features than this and than rows, networks and GPs see only the most telling."""

_IN_A_BLEND = GPRecipe(
    inducing_points=512,
    rows_per_point=16,
    softmax_noise=10.0,
    most_variance=120.0,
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
        "trees": TreeFamily(),
        "linear": LinearFamily(),
    }


def table_blend(n_rows: int) -> tuple[str, ...]:
    stepped = ("stepped_gp",) * (n_rows <= _MOST_ROWS_FOR_STEPS)
    return "network", "gp", *stepped, "trees", "linear"


def _adapted(families: list[Family], layout: Layout, n_rows: int, n_classes: int) -> list[Family]:
    """The likeliest to be of use comes first."""
    if layout.detail_sets and layout.having(Role.EMBEDDING).all():
        return photo_families(WITH_A_BACKBONE, "auto", n_rows, None)
    if n_classes > _MOST_CLASSES_FOR_TREES:
        families = [each for each in families if not isinstance(each, TreeFamily)]
    if layout.having(Role.SUMMARY).all():
        families = [each for each in families if not isinstance(each, GPFamily)]
        return sorted(families, key=lambda each: not isinstance(each, LinearFamily))
    if len(layout.roles) > max(n_rows, _WIDE_FEATURES):
        count = int(np.clip(n_rows // 2, *_NARROWED_FEATURES))
        dense = MLPFamily, GPFamily
        return [Narrowed(each, count) if isinstance(each, dense) else each for each in families]
    return families


def table_folds(n_rows: int) -> int:
    return 10 if n_rows in _THOROUGH_ROWS else Plan.folds


def general_inference(n_rows: int) -> str:
    """For a GP that the eigenbasis method does not suit."""
    return "lbfgs" if n_rows <= _MOST_ROWS_FOR_LBFGS else "adam"


# Photos

_BACKBONE_SIDE = 224
_FINE_SIDE = 400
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
LOSS_WORTH_TUNING, SECONDS_TO_TRY_TUNING = 0.1, 60
GAIN_WORTH_A_BACKBONE = 0.02
"""As a share of the log loss. A fine-tuned backbone makes the model larger and slower."""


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


def detail_step(mean_side: float) -> int:
    """How many times finer the grid for a large photo's textures and spots is."""
    return 2 if mean_side >= _FINE_SIDE else 1


def has_scenes(features: Sequence[str], side: int) -> bool:
    return "backbone" in features or side > _TINY_SIDE


def photo_families(
    features: Sequence[str], head: str, n_images: int, epochs: float | None
) -> list[Family]:
    if head == "deep_gp":
        body = MLPFamily(MLPRecipe(epochs=epochs)) if features else ConvFamily(ConvRecipe(epochs))
        return [DeepFamily(body)]
    if not features:
        return [ConvFamily(ConvRecipe(epochs))]
    if head == "gp":
        count = _MANY_INDUCING_POINTS if n_images >= ONE_HOLDOUT_IMAGES else None
        return [GPFamily(GPRecipe(n_inducing=count), copies=2)]
    if head == "auto" and "backbone" in features:
        softmax = MLPFamily(dataclasses.replace(_ON_A_BACKBONE, epochs=epochs))
        return [DetailFamily(), GPFamily(), softmax]
    network = MLPFamily(MLPRecipe(epochs=epochs))
    return [network] if head == "mlp" else [network, GPFamily()]


def beside_photos(plan: Plan) -> Plan:
    """A table's default families are led by the one that reads photos' details."""
    if not plan.adapts:
        return plan
    return dataclasses.replace(plan, families=[DetailFamily(), *plan.families], fine_tune=None)
