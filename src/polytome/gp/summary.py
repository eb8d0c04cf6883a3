"""A table of a model's parameters, as text and for notebooks."""

import html
from dataclasses import astuple, dataclass
from typing import Any

import jax
import numpy as np

from polytome.gp.parameters import Parameter, parameters

_HEADINGS = ("path", "class", "transform", "prior", "trainable", "shape", "dtype", "value")


@dataclass(frozen=True)
class Row:
    path: str
    owner: str
    transform: str
    prior: str
    trainable: bool
    shape: tuple[int, ...]
    dtype: str
    value: str


@dataclass(frozen=True)
class Summary:
    rows: tuple[Row, ...]

    def _cells(self) -> list[tuple[str, ...]]:
        return [_HEADINGS, *(tuple(map(str, astuple(row))) for row in self.rows)]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join(
            "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells
        )

    def _repr_html_(self) -> str:
        def line(row: tuple[str, ...], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"

        head, *body = self._cells()
        return f"<table>{line(head, 'th')}{''.join(line(row, 'td') for row in body)}</table>"


def _owners(node: Any) -> list[str]:
    """The class that holds each parameter, in the order of `parameters`."""
    names = []
    for child in jax.tree.leaves(node, is_leaf=lambda n: n is not node and hasattr(n, "__dict__")):
        if isinstance(child, Parameter):
            names.append(type(node).__name__)
        elif child is not node:
            names += _owners(child)
    return names


def _brief(value: np.ndarray) -> str:
    numbers = ", ".join(f"{number:.6g}" for number in value.ravel()[:3])
    return f"[{numbers}{', ...' if value.size > 3 else ''}]" if value.ndim else numbers


def summary(model: Any) -> Summary:
    """Describe every parameter of a model, a kernel or a likelihood."""
    rows = []
    for (path, parameter), owner in zip(parameters(model).items(), _owners(model), strict=True):
        value = np.asarray(parameter)
        transform, prior = type(parameter.transform).__name__, str(parameter.prior or "")
        facts = (parameter.trainable, value.shape, str(value.dtype), _brief(value))
        rows.append(Row(path, owner, transform, prior, *facts))
    return Summary(tuple(rows))
