"""The graph's named inputs, and the nodes that turn them into the prediction function's values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from polytome.export.bags import bag_feed, bag_input, bag_values
from polytome.export.frames import FRAME_SHAPE, frames_feed, region_of
from polytome.export.nodes import BATCH, INNER, Nodes, tensor_type
from polytome.inputs.base import Input, Port
from polytome.inputs.schema import Schema

OUTPUTS = ("probabilities", "novelty", "decision", "prediction", "reason")


def input_names(schema: Schema) -> dict[str, str]:
    """Each column's input. Names must differ, so a column named like an output gives way."""
    names, taken = {}, {*OUTPUTS, "", *(column.name for column in schema.columns)}
    for column in schema.columns:
        name = column.name
        if name in (*OUTPUTS, "") or name.startswith(INNER):
            while name in taken:
                name = f"input_{name}"
        names[column.name] = name
    return names


def _declaration(column: Input, port: Port) -> tuple[int, list[Any]]:
    if port.bag is not None:
        dtype, shape = bag_input(port)
        return tensor_type(dtype), shape
    if port.region is not None:
        return tensor_type(column.dtype), [BATCH, *FRAME_SHAPE]
    dtype = column.dtype if port.codes is None else object
    return tensor_type(dtype), [BATCH, *column.blank(0).shape[1:]]


def declared(schema: Schema) -> list[onnx.ValueInfoProto]:
    names = input_names(schema)
    return [
        helper.make_tensor_value_info(names[e.name], *_declaration(e, e.port(schema.missing)))
        for e in schema.columns
    ]


def fed(schema: Schema, values: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """What to give the graph, so that it arrives at these values."""
    names, feed = input_names(schema), {}
    for inputs, block in zip(schema.block_inputs, values, strict=True):
        parts = np.split(block, np.cumsum([each.width for each in inputs])[:-1], axis=1)
        for each, part in zip(inputs, parts, strict=True):
            own = np.ascontiguousarray(part[:, 0] if each.width == 1 else part)
            if (port := each.port(schema.missing)).bag is not None:
                own = bag_feed(own, port)
            elif port.region is not None:
                own = frames_feed(own, port.region)
            elif port.codes is not None:
                text = {code: value for value, code in port.codes.items()}
                own = np.array([text.get(code, "\tunseen") for code in own.tolist()], object)
            feed[names[each.name]] = own
    return feed


def _looked_up(nodes: Nodes, text: str, codes: Mapping[str, int]) -> str:
    table: Any = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
    return nodes.add("LabelEncoder", text, domain="ai.onnx.ml", default_int64=0, **table)


def _coded(nodes: Nodes, text: str, port: Port) -> str:
    exact = _looked_up(nodes, text, port.codes or {})
    if not port.lower_case_codes:
        return exact
    lower = nodes.add(
        "StringNormalizer", text, case_change_action="LOWER", is_case_sensitive=1, locale="C"
    )
    loose = _looked_up(nodes, lower, port.lower_case_codes)
    return nodes.add("Where", nodes.add("Equal", exact, nodes.constant(0)), loose, exact)


def _value(nodes: Nodes, name: str, column: Input, port: Port) -> str:
    if port.bag is not None:
        return bag_values(nodes, name, port)
    if port.region is not None:
        return region_of(nodes, name, port.region, column.blank(0).shape[1])
    if port.codes is not None:
        name = nodes.add("Cast", _coded(nodes, name, port), to=tensor_type(column.dtype))
    for number, meaning in port.replaced.items():
        found = nodes.add("Equal", name, nodes.constant(number, column.dtype))
        name = nodes.add("Where", found, nodes.constant(meaning, column.dtype), name)
    return name


def gathered(nodes: Nodes, schema: Schema) -> list[str]:
    """Each block's values."""
    names, blocks = input_names(schema), []
    for inputs in schema.block_inputs:
        pieces = []
        for each in inputs:
            value = _value(nodes, names[each.name], each, each.port(schema.missing))
            if each.width == 1:
                value = nodes.add("Unsqueeze", value, nodes.constant([1]))
            pieces.append(value)
        blocks.append(nodes.add("Concat", *pieces, axis=1))
    return blocks
