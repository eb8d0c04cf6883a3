"""The classifier for images."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from polytome import limits
from polytome.data.fingerprints import pixel_fingerprints
from polytome.data.images import ImageFormat, Images, as_images
from polytome.errors import InputError, listed
from polytome.estimators.assembly import Encoded, Task
from polytome.estimators.base import BaseClassifier
from polytome.estimators.context import FitContext, Progress
from polytome.estimators.ensemble import Plan
from polytome.estimators.gp_family import GPFamily, GPRecipe
from polytome.estimators.image_encoding import encode_images, train_autoencoder
from polytome.estimators.network_families import ConvFamily, MLPFamily
from polytome.estimators.scenes import find_scenes
from polytome.estimators.settings import one_of, positive_or_none, whole_number
from polytome.estimators.tables import MLPClassifier, TableClassifier
from polytome.features.images import FEATURES, SMALL_SIDE, Colour, Extractor, Pixels
from polytome.features.weights import DEFAULT_BACKBONE, load_backbone
from polytome.nn.convnet import ConvRecipe
from polytome.nn.mlp import MLPRecipe

_BACKBONE_SIDE = 224
_TINY_SIDE = 40
"""Up to here a backbone would see mostly blur."""
_CNN_SIDE = 64
_CNN_IMAGES_IF_TINY, _CNN_IMAGES = 2_000, 20_000
_ONE_HOLDOUT_IMAGES = 20_000
_MANY_INDUCING_POINTS = 4096
_BATCH_BYTES = 2**23
_ON_A_BACKBONE = MLPRecipe((), learning_rate=0.015, fewest_steps=250)
"""A backbone's classes are nearly linearly separable, and hidden layers only overfit."""
_DESCRIPTIONS = {
    "colour": "a colour histogram",
    "pixels": "raw pixels",
    "autoencoder": "an autoencoder's code",
}


class ImageClassifier(BaseClassifier):
    """Takes image paths, or RGB or grey uint8 arrays of shape (n, height, width[, 3]).

    `features` lists any of 'backbone', 'colour', 'pixels' and 'autoencoder'. `classifier` goes on
    top: 'mlp', 'gp' or a table classifier; or it is 'cnn', a convolutional network that needs no
    features. 'auto' chooses from the images' size and number. `unlabelled` images help to train
    the autoencoder.
    """

    def __init__(
        self,
        features: str | Sequence[str] = "auto",
        classifier: str | TableClassifier = "auto",
        *,
        backbone: str | Path = DEFAULT_BACKBONE,
        image_size: int | None = None,
        epochs: float | None = None,
        unlabelled: Any = None,
        folds: int | None = None,
        class_weight: Any = None,
        max_error: Any = None,
        coverage: float = 0.9,
        per_class_coverage: bool = False,
        unknown_rate: float = 0.01,
        random_state: Any = None,
    ):
        self.features = features
        self.classifier = classifier
        self.backbone = backbone
        self.image_size = image_size
        self.epochs = epochs
        self.unlabelled = unlabelled
        self.folds = folds
        super().__init__(
            class_weight, max_error, coverage, per_class_coverage, unknown_rate, random_state
        )

    def items(self, X: Any) -> Images:
        return as_images(X)

    def _choose(self, n_images: int, side: int) -> tuple[tuple[str, ...], str]:
        """The feature groups, of which a convolutional network has none, and the reason."""
        names = [self.features] if isinstance(self.features, str) else list(self.features)
        if names != ["auto"]:
            if self.classifier == "cnn" or not names:
                raise InputError(
                    "Name features, or the convolutional network, which needs none; not both."
                )
            return tuple(one_of("features", name, FEATURES) for name in dict.fromkeys(names)), ""
        if self.classifier == "cnn":
            return (), ""
        if self.backbone != DEFAULT_BACKBONE:
            return ("backbone", "colour"), ""
        reason = f", chosen for {n_images:,} images of about {side} pixels"
        enough = _CNN_IMAGES_IF_TINY if side <= _TINY_SIDE else _CNN_IMAGES
        if self.classifier == "auto" and side <= _CNN_SIDE and n_images >= enough:
            return (), reason
        return ("pixels", "colour") if side <= _TINY_SIDE else ("backbone", "colour"), reason

    def _format(self, features: tuple[str, ...], side: int, reason: str) -> ImageFormat:
        if "backbone" in features:
            size, smallest = _BACKBONE_SIDE, 28
        else:
            size, smallest = max(4, min(side, 2 * SMALL_SIDE if features else _CNN_SIDE)), 4
        if self.image_size is not None:
            size = whole_number(
                "image_size", self.image_size, smallest, limits.IMAGE_SIDE if features else 256
            )
        words = _DESCRIPTIONS | {"backbone": f"the backbone {self.backbone_name}"}
        method = " and ".join(words[name] for name in features)
        method = f"Features are {method}" if features else "A convolutional network reads them"
        # Photos lose only their edges to a crop, but a character could lose its label.
        resize: Literal["crop", "stretch"] = "crop" if "backbone" in features else "stretch"
        return ImageFormat(size, resize, f"{method}{reason}.")

    @property
    def backbone_name(self) -> str:
        """Without the folders above it, which are no business of a model file."""
        path = Path(self.backbone).expanduser()
        return path.resolve().name if path.exists() else str(self.backbone)

    def _plan(self, features: tuple[str, ...], task: Task) -> Plan:
        many, head = len(task.weights) >= _ONE_HOLDOUT_IMAGES, self.classifier
        if not features:
            plan = Plan([ConvFamily(ConvRecipe(positive_or_none("epochs", self.epochs)))], 5)
        elif isinstance(head, TableClassifier):
            plan = head.plan(task)
        elif one_of("classifier", head, ("auto", "mlp", "gp", "cnn")) == "gp":
            plan = Plan(
                [GPFamily(GPRecipe(n_inducing=_MANY_INDUCING_POINTS if many else None), copies=2)],
                5,
            )
        elif head == "mlp":
            plan = MLPClassifier(epochs=self.epochs).plan(task)
        else:
            recipe = _ON_A_BACKBONE if "backbone" in features else MLPRecipe()
            recipe = dataclasses.replace(recipe, epochs=positive_or_none("epochs", self.epochs))
            plan = Plan([MLPFamily(recipe), GPFamily()], 5)
        if self.folds is not None:
            return dataclasses.replace(plan, folds=whole_number("folds", self.folds, 1, 50))
        return dataclasses.replace(plan, large=True) if many else plan

    def _extractor(
        self, name: str, images: Images, form: ImageFormat, seed: int, progress: Progress
    ) -> Extractor:
        if name == "backbone":
            return load_backbone(str(self.backbone), form.size)
        if name == "autoencoder":
            others = [] if self.unlabelled is None else [as_images(self.unlabelled)]
            return train_autoencoder([images, *others], form, seed, progress)
        return Colour() if name == "colour" else Pixels()

    def _prepare(self, items: Images, task: Task, context: FitContext) -> tuple[Encoded, Plan]:
        side = items.typical_side()
        features, reason = self._choose(len(items), side)
        if self.unlabelled is not None and "autoencoder" not in features:
            raise InputError(
                "Only the autoencoder learns from unlabelled images. Add it to the features."
            )
        form, plan = self._format(features, side, reason), self._plan(features, task)
        # A convolutional network still needs vectors, to measure novelty in.
        extractors = {
            n: self._extractor(n, items, form, task.seed, context.progress)
            for n in features or ["pixels"]
        }
        data = encode_images(items, form, extractors, not features, context)
        labels = task.labels.codes if data.readable is None else task.labels.codes[data.readable]
        vectors = data.inputs.vectors
        if "backbone" in features:
            group = data.layout.source_names.index("backbone")
            scenes = find_scenes(lambda rows: data.encoder.unscaled(vectors[rows], group), labels)
        elif side > _TINY_SIDE:
            scenes = find_scenes(vectors.__getitem__, labels)
        else:
            return data, plan
        lone = task.labels.classes[scenes.lone_classes]
        note = (
            f"Accuracy on new items cannot be estimated for {listed(lone, 10)}: the photos of each "
            "look like one scene. Add photos of other items, on other days."
        )
        return dataclasses.replace(data, scenes=scenes, notes=(note,) * bool(len(lone))), plan

    def batches(self, items: Images) -> Iterator[tuple[tuple[np.ndarray, ...], dict[int, str]]]:
        form = self.fitted_.schema
        assert isinstance(form, ImageFormat)
        count = 32 * max(1, min(32, _BATCH_BYTES // (32 * 3 * form.size**2)))
        return (((batch.pixels,), batch.problems) for batch in items.decoded(form, count))

    def fingerprints(self, *arrays: np.ndarray) -> np.ndarray:
        return pixel_fingerprints(arrays[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
