"""From a pile of unlabelled items to a model, on a local page."""

from polytome.labelling.app import create_app

__all__ = ["create_app"]
