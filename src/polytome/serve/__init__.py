"""A model behind HTTP."""

from polytome.serve.app import create_app

__all__ = ["create_app"]
