"""Photos."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from polytome import limits
from polytome.data.frames import as_photo_table
from polytome.data.images import ImageFormat, Images, as_images
from polytome.data.levels import Levels
from polytome.data.regions import Region
from polytome.data.table import Table
from polytome.errors import InputError, note
from polytome.inputs.base import Block, Encoded, Input, Port
from polytome.inputs.column import Column, Reading
from polytome.inputs.layout import Layout, Role
from polytome.inputs.photo_details import FineLook, Look
from polytome.inputs.photo_extractors import Colour, Extractor, Pixels
from polytome.inputs.photo_features import PhotoEncoder
from polytome.inputs.photo_training import encode_photos, train_autoencoder
from polytome.inputs.pretrained import (
    COMPANION,
    DEFAULT_BACKBONE,
    backbone_name,
    backbone_revision,
    load_backbone,
)
from polytome.nn.backbones import Backbone
from polytome.runtime.context import FitContext


@dataclass(frozen=True)
class Photo(Input):
    size: int
    resize: Literal["crop", "stretch"]
    method: str
    """How the pixels become a prediction, in words."""
    levels: Levels | None = None
    """The values that become black and white in a frame that is not 8-bit, if they were learned."""
    backbone_revision: str | None = None
    region: Region | None = None

    kind = "photo"
    encoder = PhotoEncoder
    dtype = np.uint8
    is_file = True

    @property
    def format(self) -> ImageFormat:
        return ImageFormat(self.size, self.resize, self.levels, self.region)

    def read(self, column: Column) -> np.ndarray:
        images = column.table.images(column.name)
        decoded = next(images.decoded(self.format, max(len(images), 1)))
        column.remarks.unreadable |= decoded.problems
        return decoded.pixels

    def blank(self, n_items: int) -> np.ndarray:
        limits.refuse_past(limits.IMAGE_SIDE, self.size, "The image size", "Refit the model.")
        return np.zeros((n_items, self.size, self.size, 3), np.uint8)

    def table_of(self, X: Any) -> Table:
        return as_photo_table(X)

    def form_field(self) -> dict[str, Any]:
        return {"type": "file"}

    def port(self, missing: Sequence[str]) -> Port:
        return Port(region=self.region)

    def describe(self, facts: dict[str, Any]) -> None:
        words = {"method": self.method, "channels": "RGB", "rule": self.format.rule}
        stored = dataclasses.asdict(self.format) | {"backbone_revision": self.backbone_revision}
        facts["image"] = {name: each for name, each in stored.items() if each is not None} | words
        facts.setdefault("photo_columns", []).append(self.name)

    def in_words(self) -> str:
        return f"{self.method} {self.format.rule}"


def photo_levels(inputs: Sequence[Input]) -> Levels | None:
    return next((each.levels for each in inputs if isinstance(each, Photo)), None)


@dataclass(frozen=True)
class PhotoKind:
    """Photos, with the settings that only training needs."""

    features: tuple[str, ...]
    """With none, the pixels are kept for a convolutional network."""
    size: int
    backbone: str
    reason: str
    """Why these features were chosen, as the end of a sentence."""
    has_scenes: bool
    """Whether look-alikes are near copies. Tiny images, such as digits, only look alike."""
    unlabelled: Any
    seed: int
    region: Region | None
    detail_step: int
    """If not 0, a backbone also gives details. It sees the pixels averaged in squares this wide."""
    alone: bool
    """Whether the table has no other column to read."""

    encoder = PhotoEncoder
    is_file = True

    @functools.cached_property
    def _companion(self) -> Backbone | None:
        if not (self.detail_step and self.backbone == DEFAULT_BACKBONE):
            return None
        try:
            return load_backbone(COMPANION, self.size)
        except InputError:
            note(f"Cannot get {COMPANION}, so it is left out. With it, fine textures are clearer.")
            return None

    def recognise(self, column: Column) -> Photo:
        words = {
            "backbone": f"the backbone {backbone_name(self.backbone)}",
            "colour": "a colour histogram",
            "pixels": "raw pixels",
            "autoencoder": "an autoencoder's code",
        }
        revision = backbone_revision(self.backbone) if "backbone" in self.features else None
        if self._companion is not None:
            words["backbone"] += f" with {COMPANION},"
        method = " and ".join(words[name] for name in self.features).removesuffix(",")
        method = f"Features are {method}" if method else "A convolutional network reads them"
        levels, method = column.reading.once(_levels), f"{method}{self.reason}."
        return Photo(column.name, self.size, "stretch", method, levels, revision, self.region)

    def _extractor(
        self, name: str, views: list[Images], form: ImageFormat, context: FitContext
    ) -> Extractor:
        if name == "backbone":
            backbone = load_backbone(self.backbone, form.size // (self.detail_step or 1))
            return Look(backbone, self.detail_step) if self.detail_step else backbone
        if name == "autoencoder":
            others = [] if self.unlabelled is None else [as_images(self.unlabelled)]
            return train_autoencoder([*views, *others], form, self.seed, context.progress)
        return Colour() if name == "colour" else Pixels()

    def fit_encoder(self, block: Block, reading: Reading, context: FitContext) -> Encoded:
        photo, views = block.inputs[0], [reading.table.photos[name] for name in block.names]
        assert isinstance(photo, Photo)
        # A convolutional network still needs vectors, to measure novelty in.
        names = self.features or ("pixels",)
        extractors = {name: self._extractor(name, views, photo.format, context) for name in names}
        if self._companion is not None:
            extractors["companion"] = FineLook(self._companion, self.detail_step)
        data, problems = encode_photos(views, photo.format, extractors, not self.features, context)
        reading.remarks.unreadable |= problems
        likeness = functools.partial(_likeness, data, len(views)) if self.has_scenes else None
        layout = data.layout
        if not self.alone:
            layout = Layout.joined([_beside_others(layout, name) for name in block.names])
        return dataclasses.replace(data, layout=layout, likeness=likeness)


def _levels(reading: Reading) -> Levels:
    """The views share a backbone, and so a range."""
    return Images.joined(list(reading.table.photos.values())).levels()


def _beside_others(layout: Layout, column: str) -> Layout:
    return dataclasses.replace(
        layout,
        roles=np.full_like(layout.roles, Role.EMBEDDING),
        origin_names=tuple(f"{column}: {name}" for name in layout.origin_names),
        detail_sets=tuple((f"{column}: {name}", size) for name, size in layout.detail_sets),
    )


def _likeness(data: Encoded, n_views: int, rows: np.ndarray) -> np.ndarray:
    vectors = data.features.vectors[rows]
    if not data.layout.detail_sets:
        return vectors
    names, sizes = zip(*data.layout.detail_sets * n_views, strict=True)
    means = np.repeat(np.equal(names, "means"), sizes)
    return np.hstack([vectors, data.features.details[rows][:, means]])
