"""How a fit reads its photos, from what the user said and what the photos are like."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from polytome import limits
from polytome.data.images import Images
from polytome.data.regions import checked_region
from polytome.data.table import Table
from polytome.errors import InputError
from polytome.inputs.photo import PhotoKind
from polytome.inputs.photo_extractors import FEATURES
from polytome.inputs.pretrained import DEFAULT_BACKBONE
from polytome.runtime.settings import one_of, whole_number
from polytome.training import recipes


@dataclass(frozen=True)
class PhotoChoices:
    """As `ImageClassifier` takes them."""

    features: str | Sequence[str] = "auto"
    classifier: Any = "auto"
    backbone: str | Path = DEFAULT_BACKBONE
    image_size: int | None = None
    region: Any = None
    unlabelled: Any = None

    def _features(self, n_images: int, side: int, alone: bool) -> tuple[tuple[str, ...], str]:
        """The sets of features, of which a convolutional network has none, and the reason."""
        names = [self.features] if isinstance(self.features, str) else list(self.features)
        if names != ["auto"]:
            if self.classifier == "cnn" or not names:
                raise InputError(
                    "Name features, or the convolutional network, which needs none; not both."
                )
            return tuple(one_of("features", name, FEATURES) for name in dict.fromkeys(names)), ""
        if self.classifier == "cnn":
            if not alone:
                raise InputError(
                    "The convolutional network reads one photo, and nothing beside it. Ignore the "
                    "other columns, or use the default model."
                )
            return (), ""
        if self.classifier == "deep_gp" and alone and self.backbone == DEFAULT_BACKBONE:
            return (), ""
        if self.backbone != DEFAULT_BACKBONE:
            return recipes.WITH_A_BACKBONE, ""
        reason = f", chosen for {n_images:,} images of about {side} pixels"
        return recipes.photo_features(n_images, side, alone and self.classifier == "auto"), reason

    def kind(self, table: Table, alone: bool, seed: int) -> PhotoKind:
        """`alone` says that the model reads one photo and nothing else."""
        images = Images.joined(list(table.photos.values()))
        region = checked_region(self.region, lambda: set(images.sizes(as_shown=True)))
        sizes = np.array(images.sizes(as_shown=region is not None), float)
        sizes *= 1 if region is None else np.subtract(region[2:], region[:2])
        side = round(np.median(sizes.max(axis=1)))
        features, reason = self._features(len(table), side, alone)
        if self.unlabelled is not None and "autoencoder" not in features:
            raise InputError(
                "Only the autoencoder learns from unlabelled images. Add it to the features."
            )
        step = int("backbone" in features and self.classifier == "auto")
        if self.image_size is None:
            step *= recipes.detail_step(np.median(sizes.prod(axis=1)) ** 0.5)
            size = recipes.photo_size(features, side) * (step or 1)
        else:
            span = 28 if "backbone" in features else 4, limits.IMAGE_SIDE if features else 256
            size = whole_number("image_size", self.image_size, *span)
        scenes, backbone = recipes.has_scenes(features, side), str(self.backbone)
        rest = self.unlabelled, seed, region, step, alone
        return PhotoKind(features, size, backbone, reason, scenes, *rest)
