"""The classifier for images."""

import dataclasses
import inspect
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

from sklearn.base import clone

from polytome import limits
from polytome.data.frames import as_photo_table
from polytome.data.table import Table
from polytome.errors import InputError, listed, note
from polytome.estimators.base import BaseClassifier
from polytome.estimators.tables import TableClassifier
from polytome.inputs.photo import PhotoKind
from polytome.inputs.photo_features import FEATURES
from polytome.inputs.pretrained import DEFAULT_BACKBONE, backbone_name
from polytome.inputs.recognition import ColumnChoices
from polytome.model.fitted import Settings
from polytome.runtime.settings import one_of, positive_or_none, whole_number
from polytome.training import recipes
from polytome.training.examples import Examples

_SPLITS = ("folds", "cv")


def _is_default(name: str, value: Any) -> bool:
    default = inspect.signature(ImageClassifier).parameters[name].default
    return value is default or (isinstance(value, float | bool) and value == default)


class ImageClassifier(BaseClassifier):
    """Takes image paths, or RGB or grey arrays of shape (n, height, width[, 3]).

    `features` lists any of 'backbone', 'colour', 'pixels' and 'autoencoder'. `classifier` goes on
    top: 'mlp', 'gp' or a table classifier; or it is 'cnn', a convolutional network that needs no
    features. 'auto' chooses from the images' size and number. `unlabelled` images help to train
    the autoencoder.
    """

    features: str | Sequence[str]
    classifier: str | TableClassifier
    backbone: str | Path
    image_size: int | None
    epochs: float | None
    unlabelled: Any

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
        cv: Any = None,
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

    def table_of(self, X: Any) -> Table:
        return as_photo_table(X)

    def _shared_parameters(self) -> dict[str, Any]:
        """A table classifier's own policy, weights and seed count, unless these are set too."""
        given = super()._shared_parameters()
        if not isinstance(self.classifier, TableClassifier):
            return given
        inner = self.classifier._shared_parameters()
        inner = {name: value for name, value in inner.items() if not _is_default(name, value)}
        outer = {name: value for name, value in given.items() if not _is_default(name, value)}
        both = [name for name in outer if name in inner and repr(inner[name]) != repr(outer[name])]
        both += ["the split"] * any(a in inner and b in outer for a, b in permutations(_SPLITS))
        if both:
            note(f"Both classifiers set {listed(both)}. ImageClassifier's own setting is used.")
        if outer.keys() & _SPLITS:
            inner |= dict.fromkeys(_SPLITS)
        return given | inner | outer

    def _settings(self, seed: int) -> Settings:
        settings = super()._settings(seed)
        private = {"backbone": backbone_name(self.backbone), "unlabelled": None}
        return dataclasses.replace(settings, parameters=settings.parameters | private)

    def _choose(self, n_images: int, side: int) -> tuple[tuple[str, ...], str]:
        """The sets of features, of which a convolutional network has none, and the reason."""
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
            return recipes.WITH_A_BACKBONE, ""
        reason = f", chosen for {n_images:,} images of about {side} pixels"
        return recipes.photo_features(n_images, side, self.classifier == "auto"), reason

    def _kind(self, table: Table, seed: int) -> PhotoKind:
        if not table.photos:
            raise InputError(f"{table.title} holds no photos. Fit a Classifier to a table.")
        side = next(iter(table.photos.values())).typical_side()
        features, reason = self._choose(len(table), side)
        if self.unlabelled is not None and "autoencoder" not in features:
            raise InputError(
                "Only the autoencoder learns from unlabelled images. Add it to the features."
            )
        size = recipes.photo_size(features, side)
        if self.image_size is not None:
            span = 28 if "backbone" in features else 4, limits.IMAGE_SIDE if features else 256
            size = whole_number("image_size", self.image_size, *span)
        scenes = recipes.has_scenes(features, side)
        return PhotoKind(features, size, str(self.backbone), reason, scenes, self.unlabelled, seed)

    def _plan(self, features: Sequence[str], n_images: int, n_classes: int) -> recipes.Plan:
        head, epochs = self.classifier, positive_or_none("epochs", self.epochs)
        if not isinstance(head, TableClassifier):
            head = one_of("classifier", head, ("auto", "mlp", "gp", "cnn"))
            return recipes.Plan(recipes.photo_families(features, head, n_images, epochs))
        about_columns = ("ignore", "categorical", "use", "missing", "inputs")
        if unused := [name for name in about_columns if getattr(head, name) is not None]:
            note(f"These are for a table's columns, and have no effect: {listed(unused)}.")
        if epochs is not None and "epochs" in head.get_params():
            head = clone(head).set_params(epochs=epochs)
        return head.plan(n_images, n_classes)

    def _recipe(
        self, examples: Examples, n_classes: int, seed: int
    ) -> tuple[ColumnChoices, recipes.Plan]:
        kind, many = self._kind(examples.table, seed), len(examples) >= recipes.ONE_HOLDOUT_IMAGES
        plan = dataclasses.replace(self._plan(kind.features, len(examples), n_classes), large=many)
        # Class folders bring their label along, which must not be learned from.
        label = examples.table.label_column
        ignore = [label] if label is not None and label in examples.table.columns else []
        return ColumnChoices(ignore, kinds=[kind], set_aside=examples.set_aside), plan

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
