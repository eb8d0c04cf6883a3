"""What a kind of input provides."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import equinox as eqx
import numpy as np
import polars as pl

from polytome.data.cells import as_written
from polytome.data.frames import as_table
from polytome.data.table import Table
from polytome.inputs.column import Column, Reading
from polytome.inputs.layout import Layout
from polytome.runtime.context import FitContext
from polytome.runtime.sources import Features

_PROBES = 200
MOST_PIECES = 100


class LeftOut(NamedTuple):
    """A column that is of no use."""

    reason: str


def if_it_varies(found: Any, values: np.ndarray) -> Any:
    if np.isnan(values).all():
        return LeftOut("it is empty")
    return LeftOut("it never varies") if (values == values[0]).all() else found


@dataclass(frozen=True)
class Port:
    """An input of the ONNX graph, and how the graph turns it into what `Input.read` gives."""

    replaced: Mapping[float, float] = field(default_factory=dict)
    """Numbers that stand for others."""
    codes: Mapping[str, int] | None = None
    """If given, the graph takes text, and looks it up here. Text that is not found gets 0."""
    lower_case_codes: Mapping[str, int] = field(default_factory=dict)
    """Tried next, with the letters A to Z in lower case."""
    bag: Any = None
    """If given, the graph takes any number of terms for each item, and looks them up in this."""
    n_tokens: int = 0
    """So many numbers come before those terms, and are passed on as they are."""
    region: tuple[float, ...] | None = None
    """If given, the graph takes whole frames of any size, and cuts this part from them."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """What a program needs, to make the input."""


class Pieces(NamedTuple):
    """The parts of one cell that an explanation takes away, such as a text's words."""

    names: Sequence[str]
    read: Callable[[np.ndarray], np.ndarray]
    """From (versions, pieces) flags of what is kept, to values like those of `Input.read`."""


def in_runs(count: int) -> np.ndarray:
    """The piece of each of `count` things: its own, or one that it shares with its neighbours."""
    return np.arange(count) * min(count, MOST_PIECES) // max(count, 1)


class Encoder(eqx.Module):
    """From the values of all the inputs that share it, side by side, to features.

    It reads no label. It runs on NumPy arrays in training, and under JAX when predicting.
    """

    @classmethod
    def learn(cls, inputs: Sequence[Input], values: np.ndarray) -> tuple[Self, Layout]:
        raise NotImplementedError

    @abc.abstractmethod
    def __call__(self, values: Any) -> Features: ...

    def encode(self, values: np.ndarray) -> Features:
        """The features of training items, in float32."""
        features = self(values)
        return features._replace(vectors=np.asarray(features.vectors, np.float32))

    @staticmethod
    def absences(values: Any) -> Any:
        """Like `values`: 0 for a value, 1 for a blank and 2 for one that training never saw.

        None if there can be no such thing.
        """
        return None

    def condensed(self, values: Any) -> Any:
        """The values after a slow first step. The encoder takes them in place of the originals."""
        return values

    def condenser(self) -> Callable[[np.ndarray, Any], np.ndarray] | None:
        """If there is such a step: it, for NumPy arrays and a `FeatureCache` or None."""
        return None

    def second_reading(self, values: Any) -> tuple[Features, Any] | None:
        """Other features that the values may stand for, and each item's chance that they do."""
        return None

    def strays(self, values: np.ndarray) -> np.ndarray | None:
        """Like `values`: whether each is a stray extreme. None if training had none."""
        return None

    def identities(self, values: np.ndarray) -> np.ndarray:
        """(items, columns) numbers, codes or digests, which make up an item's fingerprint."""
        return values

    def units(self, inputs: Sequence[Input]) -> np.ndarray:
        """For each input, what a step of 1 in its first feature is in its own terms."""
        return np.ones(len(inputs))

    def probes(self, inputs: Sequence[Input], random: np.random.Generator) -> np.ndarray:
        """Made-up values, on which an export is checked."""
        return random.normal(size=(_PROBES, sum(each.width for each in inputs)))

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        """Predictions are padded to these."""
        return 1, 32, 512


@dataclass(frozen=True)
class Encoded:
    """The training items, as one encoder leaves them."""

    encoder: Encoder
    layout: Layout
    features: Features
    identities: np.ndarray
    values: np.ndarray | None = None
    """Unless they are too large to keep."""
    likeness: Callable[[np.ndarray], np.ndarray] | None = None
    """Gives some items' vectors in which near copies lie close, if there can be near copies."""


@dataclass(frozen=True)
class Block:
    """The inputs that share an encoder, each with its name in some table."""

    inputs: Sequence[Input]
    names: Sequence[str]

    def read(self, reading: Reading) -> np.ndarray:
        """(items, values, ...), with each input's values side by side."""
        pairs = zip(self.inputs, self.names, strict=True)
        return side_by_side(self.inputs, (each.read(Column(reading, name)) for each, name in pairs))


def side_by_side(inputs: Sequence[Input], parts: Any) -> np.ndarray:
    # Filled a column at a time, so each column is kept in one piece.
    whole: Any = None
    start = 0
    for each, part in zip(inputs, parts, strict=True):
        columns: np.ndarray = np.asarray(part, each.dtype)
        columns = columns[None] if each.width == 1 else columns.swapaxes(0, 1)
        if len(inputs) == 1:
            return columns.swapaxes(0, 1)
        if whole is None:
            whole = np.empty((sum(one.width for one in inputs), *columns.shape[1:]), each.dtype)
        whole[start : (start := start + each.width)] = columns
    return whole.swapaxes(0, 1)


@dataclass(frozen=True)
class Input(abc.ABC):
    """One column of a model. Its fields are the conventions that training settled."""

    name: str

    kind: ClassVar[str] = "input"
    """What `inspect` calls it."""
    encoder: ClassVar[type[Encoder]]
    width: ClassVar[int] = 1
    """How many values a cell gives."""
    dtype: ClassVar[type] = np.float64
    is_file: ClassVar[bool] = False
    """Whether each value is a file, which is uploaded and copied, and not a cell."""

    @classmethod
    def recognise(cls, column: Column) -> Self | LeftOut | None:
        """The input for a column of the training table, or None if it is of another kind."""
        return None

    @abc.abstractmethod
    def read(self, column: Column) -> np.ndarray:
        """(items,) values, or (items, width). Each must depend on its own cell alone."""

    @classmethod
    def fit_encoder(cls, block: Block, reading: Reading, context: FitContext) -> Encoded:
        values = block.read(reading)
        encoder, layout = cls.encoder.learn(block.inputs, values)
        return Encoded(encoder, layout, encoder.encode(values), encoder.identities(values), values)

    def pieces(self, column: Column) -> Pieces | None:
        """For a column of one cell. With None, the cell is swapped whole for other items' cells."""
        return None

    def blank(self, n_items: int) -> np.ndarray:
        """An array like those that `read` gives."""
        return np.zeros((n_items, self.width) if self.width > 1 else n_items, self.dtype)

    def as_series(self, column: Column) -> pl.Series:
        """The values, typed for a frame."""
        return pl.Series(self.read(column), nan_to_null=True)

    def as_text(self, column: Column) -> pl.Series:
        """The cells, written so that a fit reads them rightly beside the training table's own."""
        return as_written(column.cells)

    def table_of(self, X: Any) -> Table:
        """What a program passed to a model whose first input this is."""
        return as_table(X)

    def form_field(self) -> dict[str, Any]:
        """How the service's page asks for it: an HTML input's type, or "select" with `options`."""
        return {"type": "text"}

    def port(self, missing: Sequence[str]) -> Port:
        """`missing` holds the user's words for a blank."""
        return Port()

    def describe(self, facts: dict[str, Any]) -> None:
        """Add itself to the model's JSON."""
        own = {"name": self.name, "kind": self.kind, "vocabulary": ()} | dataclasses.asdict(self)
        facts.setdefault("columns", []).append(own | {"field": self.form_field()})

    def in_words(self) -> str:
        """Its conventions, for a person."""
        return ""


class Kind(Protocol):
    """A subclass of `Input`; or an object with these names, for a kind that takes settings."""

    @property
    def encoder(self) -> type[Encoder]: ...

    @property
    def is_file(self) -> bool: ...

    def recognise(self, column: Column) -> Input | LeftOut | None: ...

    def fit_encoder(self, block: Block, reading: Reading, context: FitContext) -> Encoded: ...
