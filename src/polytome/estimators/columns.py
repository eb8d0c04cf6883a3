"""The parameters that say what a table's columns are, which all classifiers share."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from polytome.data.options import missing_words
from polytome.data.table import Table
from polytome.inputs.base import Kind
from polytome.inputs.recognition import ColumnChoices
from polytome.inputs.sentence import Sentences
from polytome.training.examples import Examples

Names = Sequence[str | int] | str | None


def as_names(names: Names | int) -> Sequence[str | int]:
    return () if names is None else [names] if isinstance(names, str | int) else names


class ColumnParameters:
    ignore: Names
    categorical: Names
    use: Names
    text: Names
    text_encoder: str | None
    time: str | int | None
    image: Names
    missing: Any
    inputs: Sequence[Kind] | None

    def prepared(self, table: Table) -> Table:
        """With the user's words for a blank, and with its columns of photos opened as such."""
        table, photos = table.with_missing(missing_words(self.missing)), as_names(self.image)
        if len(photos):
            return table.with_photos(map(table.find, photos))
        others = (self.ignore, self.categorical, self.text, self.use)
        found = table.photo_columns({table.find(name) for own in others for name in as_names(own)})
        for name in (name for name, exist in found.items() if not exist):
            said = (
                f"{name!r} seems to name photos, but most of the files do not exist, so they are "
                "not read. To learn from them, give paths that start from the table's folder."
            )
            table = dataclasses.replace(table, notes=(*table.notes, said))
        return table.with_photos(name for name, exist in found.items() if exist)

    def _columns(self, examples: Examples, *first: Kind) -> ColumnChoices:
        ignore, label = [*as_names(self.ignore)], examples.table.label_column
        # Class folders bring their label along, which must not be learned from.
        ignore += [label] if label is not None and label in examples.table.columns else []
        own: Any = [self.inputs] if hasattr(self.inputs, "recognise") else self.inputs or ()
        names = ignore, as_names(self.categorical), as_names(self.use)
        choices = ColumnChoices(*names, (*first, *own), examples.set_aside, as_names(self.text))
        text = choices.text_kind if self.text_encoder is None else Sentences(str(self.text_encoder))
        return dataclasses.replace(choices, time=self.time, text_kind=text)
