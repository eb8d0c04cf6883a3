"""The classifier for images."""

import dataclasses
import inspect
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

from sklearn.base import clone

from polytome.data.frames import as_photo_table
from polytome.data.table import Table
from polytome.errors import InputError, listed, note, option
from polytome.estimators.base import BaseClassifier
from polytome.estimators.columns import Names
from polytome.estimators.photo_choices import PhotoChoices
from polytome.estimators.tables import Classifier, TableClassifier
from polytome.inputs.base import Kind
from polytome.inputs.photo import PhotoKind
from polytome.inputs.pretrained import DEFAULT_BACKBONE, backbone_name
from polytome.inputs.recognition import ColumnChoices
from polytome.model.fitted import Settings
from polytome.runtime.settings import one_of, positive_or_none
from polytome.training import recipes
from polytome.training.examples import Examples

_SPLITS = ("folds", "cv")


def _is_default(name: str, value: Any) -> bool:
    default = inspect.signature(ImageClassifier).parameters[name].default
    return value is default or (isinstance(value, float | bool) and value == default)


class ImageClassifier(BaseClassifier):
    """Takes image paths, or RGB or grey arrays of shape (n, height, width[, 3]).

    It also takes a table with columns of paths, whose other columns are read beside the photos.
    `region` is (left, top, right, bottom), in pixels or in shares of the frame.

    `features` lists any of 'backbone', 'colour', 'pixels' and 'autoencoder'. `classifier` goes on
    top: 'mlp', 'gp' or a table classifier; or it is 'cnn', a convolutional network that needs no
    features. 'deep_gp' is a GP behind such a network, or behind a plain one if there are features.
    'auto' chooses from the images' size and number. `unlabelled` images help to train
    the autoencoder.

    `fine_tune` says whether to try training the backbone's last blocks. By default that is tried
    if the frozen backbone falls short, and there is a GPU or a time limit that allows it.
    """

    features: str | Sequence[str]
    classifier: str | TableClassifier
    backbone: str | Path
    image_size: int | None
    fine_tune: bool | None
    region: Any
    epochs: float | None
    unlabelled: Any

    def __init__(
        self,
        features: str | Sequence[str] = "auto",
        classifier: str | TableClassifier = "auto",
        *,
        backbone: str | Path = DEFAULT_BACKBONE,
        image_size: int | None = None,
        fine_tune: bool | None = None,
        region: Any = None,
        epochs: float | None = None,
        unlabelled: Any = None,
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

    def table_of(self, X: Any) -> Table:
        return self.prepared(as_photo_table(X))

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

    def _plan(self, features: Sequence[str], n_items: int, n_classes: int, has_cells: bool) -> Any:
        head, epochs = self.classifier, positive_or_none("epochs", self.epochs)
        if head == "auto" and has_cells:
            return recipes.beside_photos(Classifier(epochs=epochs).plan(n_items, n_classes))
        if not isinstance(head, TableClassifier):
            head = one_of("classifier", head, ("auto", "mlp", "gp", "deep_gp", "cnn"))
            return recipes.Plan(recipes.photo_families(features, head, n_items, epochs))
        about_columns = ("ignore", "categorical", "use", "missing", "inputs")
        if unused := [name for name in about_columns if getattr(head, name) is not None]:
            note(f"Inside an ImageClassifier, these have no effect: {listed(unused)}.")
        if epochs is not None and "epochs" in head.get_params():
            head = clone(head).set_params(epochs=epochs)
        return head.plan(n_items, n_classes)

    def _tunes(self, kind: PhotoKind) -> bool | None:
        if self.fine_tune not in (None, True, False):
            raise InputError(f"fine_tune must be True, False or None, not {self.fine_tune!r}.")
        if self.fine_tune and not kind.detail_step:
            raise InputError(
                f"Only the default model on a backbone can be fine-tuned. Leave out "
                f"{option('classifier')}, and give {option('features', 'backbone')}."
            )
        return self.fine_tune

    def _recipe(
        self, examples: Examples, n_classes: int, seed: int
    ) -> tuple[ColumnChoices, recipes.Plan]:
        table, columns = examples.table, self._columns(examples)
        unread = {*map(table.find, columns.ignore), *columns.set_aside}
        if not (table := table.without(unread)).photos:
            raise InputError(
                f"{table.title} holds no photos. Name the column of their paths with "
                f"{option('image')}, or fit a Classifier to a table."
            )
        has_cells = len(table.names) > len(table.photos)
        choices = PhotoChoices(**{n: getattr(self, n) for n in PhotoChoices.__annotations__})
        kind = choices.kind(table, len(table.names) == 1, seed)
        plan = self._plan(kind.features, len(table), n_classes, has_cells)
        many = len(table) >= recipes.ONE_HOLDOUT_IMAGES
        plan = dataclasses.replace(plan, large=many, fine_tune=self._tunes(kind))
        return self._columns(examples, kind), plan

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
