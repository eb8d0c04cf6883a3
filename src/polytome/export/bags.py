"""Text and sparse rows in the graph, which takes any number of terms for each item."""

import numpy as np

from polytome.export.nodes import BATCH, Nodes, tensor_type
from polytome.inputs.bag import COUNT, FIRST_TERM
from polytome.inputs.base import Port

_UNKNOWN = 2**40


def bag_input(port: Port) -> tuple[type, list[str | int | None]]:
    """Its type and shape: terms, or pairs of a column's number and its value."""
    return (np.float64, [BATCH, None, 2]) if port.bag.has_amounts else (np.int64, [BATCH, None])


def bag_values(nodes: Nodes, name: str, port: Port) -> str:
    """What `Bag.read` gives, but for the digest, which no prediction uses."""
    bag, add, constant = port.bag, nodes.add, nodes.constant

    def cast(value: str, dtype: type) -> str:
        return add("Cast", value, to=tensor_type(dtype))

    def columns(start: int, stop: int) -> str:
        return add("Slice", name, constant([start]), constant([stop]), constant([1]))

    padding = constant([0, 0, 0, 0, bag.places, 0] if bag.has_amounts else [0, 0, 0, bag.places])
    keys = amounts = add("Pad", columns(port.n_tokens, 2**62), padding)
    if bag.has_amounts:
        keys, amounts = (add("Gather", keys, constant(side), axis=2) for side in (0, 1))
    present = cast(cast(amounts, np.bool_), np.int64)
    table = {"keys_int64s": bag.keys.tolist(), "values_int64s": range(1, len(bag.keys) + 1)}
    terms = add("LabelEncoder", cast(keys, np.int64), domain="ai.onnx.ml", default_int64=0, **table)
    terms, places = nodes.add_several("TopK", 2, add("Mul", terms, present), constant([bag.places]))
    count = add("ReduceSum", present, constant([1]))
    parts = [columns(0, port.n_tokens)] if port.n_tokens else []
    parts += [count, count, terms]
    if bag.has_amounts:
        parts.append(add("GatherElements", amounts, places, axis=1))
    return add("Concat", *(cast(part, bag.dtype) for part in parts), axis=1)


def bag_feed(values: np.ndarray, port: Port) -> np.ndarray:
    """What to give the graph, so that it arrives at these values."""
    bag, (tokens, values) = port.bag, np.split(values, [port.n_tokens], axis=1)
    terms, amounts = np.split(values[:, FIRST_TERM:], [bag.places], axis=1)
    unknown = values[:, COUNT] - (terms > 0).sum(axis=1)
    others = np.arange(unknown.max() + 1) < unknown[:, None]
    keys = np.hstack([np.append(0, bag.keys)[terms.astype(int)], _UNKNOWN * others])
    if bag.has_amounts:
        return np.stack([keys, np.hstack([amounts, others])], axis=2)
    return np.hstack([tokens, keys])
