"""Saving and loading models, and hand-built `gp` models."""

import dataclasses
import json
import typing
from collections.abc import Iterable
from pathlib import Path
from types import UnionType
from typing import Any

import equinox as eqx
import numpy as np

from polytome import gp, limits
from polytome.decisions.thresholds import Scores
from polytome.errors import InputError
from polytome.model.description import describe
from polytome.model.fitted import Model
from polytome.model.migrations import FORMAT_VERSION, MIGRATIONS
from polytome.model.tags import TAGS
from polytome.runtime import archive

_SAVED = (Model, eqx.Module, gp.Fit, gp.Sampled)


def write_model(model: Any, path: str | Path) -> None:
    if not isinstance(model, _SAVED):
        raise InputError(f"A {type(model).__name__} is not a Polytome classifier or gp model.")
    archive.write(model, path, TAGS, FORMAT_VERSION)


def _conforms(value: Any, hint: Any) -> bool:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return value in parts
    if origin is UnionType:
        return any(_conforms(value, part) for part in parts)
    if origin is tuple:
        return isinstance(value, tuple) and all(_conforms(item, parts[0]) for item in value)
    return isinstance(value, hint) if hint in (str, bool, int, float, type(None)) else True


def _check(model: Model) -> None:
    """That the sizes are within the limits and the parts fit together, without running a member."""
    schema, ours = model.schema, set(TAGS.classes.values())
    limits.refuse_classes(len(model.classes))
    limits.refuse_past(limits.COLUMNS, len(schema.all_names), "Columns", "Select fewer.")
    records: tuple[Any, ...] = (schema, model.promise, model.settings, *schema.columns)
    for record in records:
        for field in dataclasses.fields(record) if type(record) in ours else ():
            if not _conforms(getattr(record, field.name), field.type):
                raise TypeError(f"{field.name} is of the wrong type")
    json.dumps(describe(model))
    if model.runner.shape(schema.blank_values(1)) != (1, len(model.classes)):
        raise ValueError("its classes do not match its outputs")
    predictor, even = model.predictor, np.full((1, len(model.classes)), 1 / len(model.classes))
    scores = Scores.complete(predictor.finished(even), np.ones(1))
    model.promise.thresholds.decide(scores)
    if predictor.gaps is not None:
        predictor.gaps.find(predictor.encoders, schema.blank_values(1))


def unsound(path: str | Path, error: Exception) -> InputError:
    reason = str(error).partition("\n")[0][:200]
    return InputError(f"{path} is not a sound model ({reason}). Refit it.")


def read_model(path: str | Path, classes: Iterable[type] = ()) -> Any:
    """A `Model` or a `gp` model. `classes` names any of your own that it holds."""
    saved = archive.read(path, TAGS.with_own(classes), MIGRATIONS)
    if not isinstance(saved, _SAVED):
        raise InputError(f"{path} holds no model.")
    if isinstance(saved, Model):
        try:
            _check(saved)
        # The checksum catches damage, so this file was edited, and anything at all can be in it.
        except Exception as error:
            raise unsound(path, error) from error
    return saved
