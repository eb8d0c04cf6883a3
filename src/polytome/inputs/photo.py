"""Photos."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from polytome import limits
from polytome.data.frames import as_photo_table
from polytome.data.images import ImageFormat, Images, as_images
from polytome.data.levels import Levels
from polytome.data.table import Table
from polytome.errors import InputError
from polytome.inputs.base import Block, Encoded, Input
from polytome.inputs.column import Column, Reading
from polytome.inputs.photo_features import Colour, Extractor, PhotoEncoder, Pixels
from polytome.inputs.photo_training import encode_photos, train_autoencoder
from polytome.inputs.pretrained import backbone_name, backbone_revision, load_backbone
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

    kind = "photo"
    encoder = PhotoEncoder
    dtype = np.uint8
    is_file = True

    @property
    def format(self) -> ImageFormat:
        return ImageFormat(self.size, self.resize, self.levels)

    def read(self, column: Column) -> np.ndarray:
        images = column.table.photos[column.name]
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

    def describe(self, facts: dict[str, Any]) -> None:
        words = {"method": self.method, "channels": "RGB", "rule": self.format.rule}
        stored = dataclasses.asdict(self.format) | {"backbone_revision": self.backbone_revision}
        facts["image"] = {name: each for name, each in stored.items() if each is not None} | words

    def in_words(self) -> str:
        return f"{self.method} {self.format.rule}"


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

    encoder = PhotoEncoder
    is_file = True

    def recognise(self, column: Column) -> Photo:
        words = {
            "backbone": f"the backbone {backbone_name(self.backbone)}",
            "colour": "a colour histogram",
            "pixels": "raw pixels",
            "autoencoder": "an autoencoder's code",
        }
        method = " and ".join(words[name] for name in self.features)
        method = f"Features are {method}" if method else "A convolutional network reads them"
        # Photos lose only their edges to a crop, but a character could lose its label.
        resize: Literal["crop", "stretch"] = "crop" if "backbone" in self.features else "stretch"
        revision = backbone_revision(self.backbone) if "backbone" in self.features else None
        levels = column.table.photos[column.name].levels()
        return Photo(column.name, self.size, resize, f"{method}{self.reason}.", levels, revision)

    def _extractor(
        self, name: str, images: Images, form: ImageFormat, context: FitContext
    ) -> Extractor:
        if name == "backbone":
            return load_backbone(self.backbone, form.size)
        if name == "autoencoder":
            others = [] if self.unlabelled is None else [as_images(self.unlabelled)]
            return train_autoencoder([images, *others], form, self.seed, context.progress)
        return Colour() if name == "colour" else Pixels()

    def fit_encoder(self, block: Block, reading: Reading, context: FitContext) -> Encoded:
        photo, images = block.inputs[0], reading.table.photos[block.names[0]]
        if len(block.inputs) > 1 or not isinstance(photo, Photo):
            raise InputError("A model reads one column of photos. Ignore the others.")
        # A convolutional network still needs vectors, to measure novelty in.
        names = self.features or ("pixels",)
        extractors = {name: self._extractor(name, images, photo.format, context) for name in names}
        data, problems = encode_photos(images, photo.format, extractors, not self.features, context)
        reading.remarks.unreadable |= problems

        def likeness(rows: np.ndarray) -> np.ndarray:
            vectors, origins = data.features.vectors[rows], data.layout.origin_names
            if "backbone" in origins and isinstance(data.encoder, PhotoEncoder):
                return data.encoder.unscaled(vectors, origins.index("backbone"))
            return vectors

        return dataclasses.replace(data, likeness=likeness if self.has_scenes else None)
