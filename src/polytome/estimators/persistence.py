"""Saving and loading estimators, and hand-built `gp` models."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from polytome.errors import InputError
from polytome.estimators.base import BaseClassifier
from polytome.estimators.gp_classifier import GPClassifier
from polytome.estimators.images import ImageClassifier
from polytome.estimators.tables import Classifier, MLPClassifier
from polytome.gp.deep import Architecture
from polytome.model.file import read_model, unsound, write_model
from polytome.model.fitted import Model, Settings

# A model file knows an estimator by this name.
_ESTIMATORS: dict[str, type] = {
    "Classifier": Classifier,
    "MLPClassifier": MLPClassifier,
    "GPClassifier": GPClassifier,
    "ImageClassifier": ImageClassifier,
}


def save(model: Any, path: str | Path) -> None:
    """Write a fitted classifier, a `gp` model or MCMC draws, atomically."""
    if isinstance(model, BaseClassifier):
        model.save(path)
    else:
        write_model(model, path)


def _estimator(settings: Settings, kinds: dict[str, type]) -> Any:
    """A parameter that the file lacks was added since, and takes its default."""
    if settings.name not in kinds:
        raise InputError(
            f"it was made by a {settings.name[:60]!r}. If that class is yours, pass it: "
            "polytome.load(path, classes=[...])"
        )
    parameters = {
        name: _estimator(value, kinds) if isinstance(value, Settings) else value
        for name, value in settings.parameters.items()
    }
    return kinds[settings.name](**parameters)


def load(path: str | Path, classes: Iterable[Any] = ()) -> Any:
    """Read what `save` wrote.

    `classes` lists any of your own in it, such as kernels or inputs, and for a `gp.Deep` kernel, a
    network that is built like its own.
    """
    classes = [each if isinstance(each, type) else Architecture(each) for each in classes]
    if not isinstance(saved := read_model(path, classes), Model):
        return saved
    own = {k.__name__: k for k in classes if isinstance(k, type) and issubclass(k, BaseClassifier)}
    try:
        estimator = _estimator(saved.settings, _ESTIMATORS | own)
    except InputError as error:
        raise InputError(f"Cannot open {path}: {error}.") from None
    except (TypeError, AttributeError) as error:
        raise unsound(path, error) from error
    estimator.fitted_ = saved
    return estimator
