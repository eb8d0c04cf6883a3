"""Text that a pretrained sentence encoder reads too, beside its words and pieces."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np

from polytome.inputs.bag import BagEncoder
from polytome.inputs.base import Block, Encoded, Encoder, Input, LeftOut, Pieces, Port
from polytome.inputs.column import Column, Reading
from polytome.inputs.layout import Role
from polytome.inputs.pretrained import backbone_name, load_text_encoder
from polytome.inputs.text import Text, some_of, text_entries, text_pieces
from polytome.lazy import require_extra
from polytome.nn.bert import Bert
from polytome.runtime.cache import compilation_cache
from polytome.runtime.context import FitContext, Progress, no_progress
from polytome.runtime.shapes import bucket, padded
from polytome.runtime.sources import Features
from polytome.runtime.threads import two_at_a_time

_MOST_TOKENS = 128
_CHARACTERS_A_TOKEN = 16
"""More than any has on average, so that the unread end of a long text is not tokenized."""
_TOKENS_AT_ONCE = 1536
_VARIANCE = 40.0
"""Of all of a sentence's features together."""
_DISTANCE_WEIGHT = 0.25


@functools.lru_cache(4)
def _tokenizer(description: str) -> Any:
    require_extra("text", "tokenizers")
    import tokenizers

    return tokenizers.Tokenizer.from_str(description).compile()


def _tokens(description: str, texts: Sequence[str], places: int) -> np.ndarray:
    """Padded with -1. A text that is cut short keeps the token that marks its end."""
    tokens = np.full((len(texts), places), -1, np.int32)
    tokenizer = _tokenizer(description)
    for row, text in zip(tokens, texts, strict=True):
        ids = list(tokenizer.encode(text[: _CHARACTERS_A_TOKEN * places]).ids)
        own = [*ids[:-1][: places - 1], *ids[-1:]]
        row[: len(own)] = own
    return tokens


@jax.jit
def _embed(network: Bert, tokens: Any) -> Any:
    return network(tokens)


def _embedded(network: Bert, tokens: np.ndarray, progress: Progress = no_progress) -> np.ndarray:
    """Texts of like length go together, as most are far shorter than the longest."""
    distinct, inverse = np.unique(tokens, axis=0, return_inverse=True)
    lengths = np.array([min(bucket(n, 8), tokens.shape[1]) for n in (distinct >= 0).sum(axis=1)])
    batches = [
        (rows[start : start + _TOKENS_AT_ONCE // length], length)
        for length in np.unique(lengths)
        for rows in [np.flatnonzero(lengths == length)]
        for start in range(0, len(rows), _TOKENS_AT_ONCE // length)
    ]
    vectors, on_device = (
        np.zeros((len(distinct), network.words.shape[1]), "f4"),
        jax.device_put(network),
    )

    def embed(batch: tuple[np.ndarray, Any]) -> None:
        rows, length = batch
        some = padded(distinct[rows, :length], [_TOKENS_AT_ONCE // length])
        with jax.default_matmul_precision("highest"):
            vectors[rows] = np.asarray(_embed(on_device, some))[: len(rows)]

    with compilation_cache():
        for done, _ in enumerate(two_at_a_time(embed, batches), 1):
            progress("Reading text", done, len(batches))
    return vectors[inverse]


def _split(values: Any, places: Sequence[int], widths: Sequence[int]) -> tuple[list[Any], Any]:
    """Each input's tokens, and all their terms."""
    tokens, terms, start = [], [], 0
    for n_tokens, width in zip(places, widths, strict=True):
        tokens.append(values[:, start : (start := start + n_tokens)])
        terms.append(values[:, start : (start := start + width)])
    return tokens, values.__array_namespace__().concat(terms, axis=1)


class SentenceEncoder(Encoder):
    bags: BagEncoder
    network: Bert
    centres: np.ndarray
    scales: np.ndarray
    places: tuple[int, ...] = eqx.field(static=True)

    def _joined(self, bags: Features, vectors: Sequence[Any]) -> Features:
        scaled = [
            ((own - self.centres[i][None]) * self.scales[i]).astype(bags.vectors.dtype)
            for i, own in enumerate(vectors)
        ]
        return Features.side_by_side([bags, *map(Features.of, scaled)])

    def __call__(self, values: Any) -> Features:
        tokens, terms = _split(values, self.places, self.bags.widths)
        return self._joined(self.bags(terms), [self.network(own) for own in tokens])

    def encode(self, values: np.ndarray) -> Features:
        tokens, terms = _split(values, self.places, self.bags.widths)
        return self._joined(self.bags.encode(terms), [_embedded(self.network, t) for t in tokens])

    def identities(self, values: np.ndarray) -> np.ndarray:
        return self.bags.identities(_split(values, self.places, self.bags.widths)[1])

    def probes(self, inputs: Sequence[Any], random: np.random.Generator) -> np.ndarray:
        n_items, words = self.batch_sizes[-1], len(self.network.words)
        parts = (
            (
                random.integers(words, size=(n_items, e.n_tokens), dtype=np.int32),
                e.words.made_up(n_items, random),
            )
            for e in inputs
        )
        return np.hstack([part for pair in parts for part in pair])

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        return 1, 4, 16


@dataclass(frozen=True, eq=False)
class Sentence(Input):
    """Its values are `n_tokens` tokens, and then those of `words`."""

    words: Text
    encoder_name: str
    tokenizer: str
    n_tokens: int

    kind = "text"
    encoder = SentenceEncoder
    dtype = np.int32

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.n_tokens + self.words.width

    def read(self, column: Column) -> np.ndarray:
        tokens = _tokens(self.tokenizer, column.text.fill_null("").to_list(), self.n_tokens)
        return np.hstack([tokens, self.words.read(column)])

    def pieces(self, column: Column) -> Pieces:
        def read(texts: list[str]) -> np.ndarray:
            tokens = _tokens(self.tokenizer, texts, self.n_tokens)
            return np.hstack([tokens, self.words.values_of(text_entries(texts))])

        return text_pieces(column, read)

    def port(self, missing: Sequence[str]) -> Port:
        return Port(bag=self.words, n_tokens=self.n_tokens, metadata={"tokenizer": self.tokenizer})

    def describe(self, facts: dict[str, Any]) -> None:
        self.words.describe(facts)
        facts["columns"][-1] |= {"encoder": self.encoder_name, "tokens": self.n_tokens}

    def in_words(self) -> str:
        return f"{self.words.in_words()}, and {self.n_tokens} tokens for {self.encoder_name}"


@dataclass(frozen=True)
class Sentences:
    """The kind of input, with the encoder that the user named."""

    name: str

    encoder = SentenceEncoder
    is_file = False

    @functools.cached_property
    def _loaded(self) -> tuple[Bert, str]:
        require_extra("text", "tokenizers")
        return load_text_encoder(self.name)

    def recognise(self, column: Column) -> Sentence | LeftOut:
        if isinstance(words := Text.recognise(column), LeftOut):
            return words
        (network, tokenizer), text = self._loaded, column.text.fill_null("")
        most = min(_MOST_TOKENS, len(network.positions))
        lengths = (_tokens(tokenizer, text.gather(some_of(text, 2**18)).to_list(), most) >= 0).sum(
            1
        )
        n_tokens = min(bucket(int(np.quantile(lengths, 0.995)), 16), most)
        return Sentence(column.name, words, backbone_name(self.name), tokenizer, n_tokens)

    def fit_encoder(self, block: Block, reading: Reading, context: FitContext) -> Encoded:
        inputs: Sequence[Any] = block.inputs
        places, words = tuple(each.n_tokens for each in inputs), [each.words for each in inputs]
        tokens, terms = _split(block.read(reading), places, [each.width for each in words])
        (bags, layout), network = BagEncoder.learn(words, terms), self._loaded[0]
        vectors = [_embedded(network, own, context.progress) for own in tokens]
        scales = np.sqrt([_VARIANCE / max(own.var(axis=0).sum(), 1e-6) for own in vectors])
        encoder = SentenceEncoder(bags, network, np.mean(vectors, axis=1), scales, places)
        origins = np.arange(len(inputs), dtype=np.int32).repeat(vectors[0].shape[1])
        added = {
            "roles": Role.EMBEDDING,
            "origins": origins,
            "distance_weights": _DISTANCE_WEIGHT,
            "facets": 2,
        }
        changes: Any = {
            name: np.append(own, np.full(len(origins), value, own.dtype))
            for name, value in added.items()
            for own in [getattr(layout, name)]
        }
        features = encoder._joined(bags.encode(terms), vectors)
        return Encoded(
            encoder, dataclasses.replace(layout, **changes), features, bags.identities(terms)
        )
