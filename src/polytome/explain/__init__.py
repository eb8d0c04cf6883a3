"""Why a model gave its answer: what each column, word and part of a photo contributed."""

from polytome.explain.explainer import Explainer
from polytome.explain.explanation import Explanation
from polytome.explain.item import Item, Similar

__all__ = ["Explainer", "Explanation", "Item", "Similar"]
