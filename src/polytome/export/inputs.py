"""The graph's named inputs, and the nodes that turn them into the prediction function's values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from polytome.inputs.base import Input, Port
from polytome.inputs.schema import Schema

OUTPUTS = ("probabilities", "novelty", "decision")
BATCH = "batch"
INNER = "polytome/"
"""Starts every inner name, so that none can clash with a column's."""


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


def _tensor_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declared(schema: Schema) -> list[onnx.ValueInfoProto]:
    names = input_names(schema)
    return [
        helper.make_tensor_value_info(
            names[each.name],
            _tensor_type(each.dtype if each.port(schema.missing).codes is None else object),
            [BATCH, *each.blank(0).shape[1:]],
        )
        for each in schema.columns
    ]


def fed(schema: Schema, values: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """What to give the graph, so that it arrives at these values."""
    names, feed = input_names(schema), {}
    for inputs, block in zip(schema.block_inputs, values, strict=True):
        parts = np.split(block, np.cumsum([each.width for each in inputs])[:-1], axis=1)
        for each, part in zip(inputs, parts, strict=True):
            own = np.ascontiguousarray(part[:, 0] if each.width == 1 else part)
            if (codes := each.port(schema.missing).codes) is not None:
                text = {code: value for value, code in codes.items()}
                own = np.array([text.get(code, "\tunseen") for code in own.tolist()], object)
            feed[names[each.name]] = own
    return feed


class _Nodes(list[onnx.NodeProto]):
    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{INNER}input/{len(self)}"
        self.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any, dtype: Any) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def looked_up(self, text: str, codes: Mapping[str, int]) -> str:
        table = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
        return self.add("LabelEncoder", text, domain="ai.onnx.ml", default_int64=0, **table)

    def coded(self, text: str, port: Port) -> str:
        exact = self.looked_up(text, port.codes or {})
        if not port.lower_case_codes:
            return exact
        lower = self.add(
            "StringNormalizer", text, case_change_action="LOWER", is_case_sensitive=1, locale="C"
        )
        loose = self.looked_up(lower, port.lower_case_codes)
        return self.add("Where", self.add("Equal", exact, self.constant(0, np.int64)), loose, exact)

    def value(self, name: str, column: Input, port: Port) -> str:
        if port.codes is not None:
            name = self.add("Cast", self.coded(name, port), to=_tensor_type(column.dtype))
        for number, meaning in port.replaced.items():
            found = self.add("Equal", name, self.constant(number, column.dtype))
            name = self.add("Where", found, self.constant(meaning, column.dtype), name)
        return name


def gathering(schema: Schema, blocks: Sequence[str]) -> list[onnx.NodeProto]:
    """Nodes that make each of the tensors named in `blocks`."""
    nodes, names = _Nodes(), input_names(schema)
    axis = nodes.constant([1], np.int64)
    for inputs, block in zip(schema.block_inputs, blocks, strict=True):
        pieces = []
        for each in inputs:
            value = nodes.value(names[each.name], each, each.port(schema.missing))
            pieces.append(nodes.add("Unsqueeze", value, axis) if each.width == 1 else value)
        nodes.append(helper.make_node("Concat", pieces, [block], axis=1))
    return nodes
