"""Multiclass classification that says which class, how sure, and when a person should look."""

from typing import TYPE_CHECKING

from polytome.errors import InputError, Note
from polytome.lazy import lazy_names
from polytome.version import __version__

if TYPE_CHECKING:
    from polytome.estimators.gp_classifier import GPClassifier
    from polytome.estimators.images import ImageClassifier
    from polytome.estimators.persistence import load, save
    from polytome.estimators.reading import read
    from polytome.estimators.tables import Classifier, MLPClassifier
    from polytome.runtime.feature_cache import clear_cache

__all__ = [
    "Classifier",
    "GPClassifier",
    "ImageClassifier",
    "InputError",
    "MLPClassifier",
    "Note",
    "__version__",
    "clear_cache",
    "load",
    "read",
    "save",
]
__getattr__ = lazy_names(
    __name__,
    {
        "estimators.images": ("ImageClassifier",),
        "estimators.persistence": ("load", "save"),
        "estimators.reading": ("read",),
        "estimators.gp_classifier": ("GPClassifier",),
        "estimators.tables": ("Classifier", "MLPClassifier"),
        "runtime.feature_cache": ("clear_cache",),
    },
)
