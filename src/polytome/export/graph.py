"""The prediction function, traced to ONNX and given named inputs and outputs."""

import json
from collections.abc import Sequence
from typing import Any

import jax
import jax2onnx
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from polytome.data.cells import MISSING_MARKS
from polytome.data.schema import BLANK, OTHER, Column, Schema
from polytome.decisions.policy import DECISIONS
from polytome.estimators.base import BaseClassifier
from polytome.estimators.description import describe
from polytome.estimators.fitted import Fitted

OUTPUTS = ("probabilities", "novelty", "decision")
_OPSET = 21
_BATCH = "batch"
_INNER = "polytome/"
"""Starts every inner name, so that none can clash with a column's."""


def input_names(schema: Schema) -> dict[str, str]:
    """Each column's input. Names must differ, so a column named like an output gives way."""
    names, taken = {}, {*OUTPUTS, "", *(column.name for column in schema.columns)}
    for column in schema.columns:
        name = column.name
        if name in (*OUTPUTS, "") or name.startswith(_INNER):
            while name in taken:
                name = f"input_{name}"
        names[column.name] = name
    return names


def _traced(fitted: Fitted, present: Sequence[bool]) -> onnx.ModelProto:
    """An argument with no columns is left out, and made inside."""
    examples = fitted.blank_arrays(0)
    with jax.enable_x64(True):
        predictor = jax.device_put(fitted.predictor)

        def function(*given: jax.Array) -> tuple[jax.Array, ...]:
            supplied = iter(given)
            arrays = [
                next(supplied) if there else given[0][:, :0].astype(example.dtype)
                for there, example in zip(present, examples, strict=True)
            ]
            return predictor(*arrays)[: len(OUTPUTS)]

        (batch,) = jax.export.symbolic_shape(_BATCH)
        shapes = [
            jax.ShapeDtypeStruct((batch, *example.shape[1:]), example.dtype)
            for there, example in zip(present, examples, strict=True)
            if there
        ]
        model = jax2onnx.to_onnx(function, shapes, model_name="polytome", opset=_OPSET)
    return onnx.compose.add_prefix(model, _INNER, rename_functions=False)


def _spellings(column: Column) -> dict[str, int]:
    codes = {text: BLANK for mark in MISSING_MARKS for text in (mark, mark.upper(), mark.title())}
    codes["NaN"] = BLANK
    for value, code in column.codes.items():
        if value in ("true", "false"):
            codes |= {value.title(): code, value.upper(): code}
        elif value.lstrip("-").isdigit():
            codes[f"{value}.0"] = code
    return codes | column.codes


def _gathering(
    columns: Sequence[Column], names: dict[str, str], matrix: str
) -> list[onnx.NodeProto]:
    """Nodes that turn one input for each column into the matrix that the function takes."""
    nodes, pieces = [], []
    for index, column in enumerate(columns):
        source = names[column.name]
        if column.kind == "category":
            codes, coded = _spellings(column), f"{matrix}/code{index}"
            table: dict[str, Any] = {
                "keys_strings": list(codes),
                "values_int64s": list(codes.values()),
            }
            nodes.append(
                helper.make_node(
                    "LabelEncoder",
                    [source],
                    [coded],
                    domain="ai.onnx.ml",
                    default_int64=OTHER,
                    **table,
                )
            )
            source = coded
        pieces.append(f"{matrix}/column{index}")
        nodes.append(helper.make_node("Unsqueeze", [source, f"{_INNER}axis"], [pieces[-1]]))
    kind = TensorProto.INT32 if columns[0].kind == "category" else TensorProto.DOUBLE
    joined = helper.make_node("Concat", pieces, [f"{matrix}/joined"], axis=1)
    return [*nodes, joined, helper.make_node("Cast", joined.output, [matrix], to=kind)]


def build_graph(model: BaseClassifier) -> onnx.ModelProto:
    fitted, schema = model.fitted_, model.fitted_.schema
    groups = [schema.numbers, schema.categories] if isinstance(schema, Schema) else [[True]]
    proto = _traced(fitted, [bool(group) for group in groups])
    graph, before = proto.graph, []
    matrices, results = ([value.name for value in values] for values in (graph.input, graph.output))
    if isinstance(schema, Schema):
        names = input_names(schema)
        for columns, matrix in zip(
            filter(None, (schema.numbers, schema.categories)), matrices, strict=True
        ):
            before += _gathering(columns, names, matrix)
        graph.initializer.append(numpy_helper.from_array(np.array([1], np.int64), f"{_INNER}axis"))
        kinds = {
            c.name: TensorProto.STRING if c.kind == "category" else TensorProto.DOUBLE
            for c in schema.columns
        }
        inputs = [
            helper.make_tensor_value_info(names[name], kind, [_BATCH])
            for name, kind in kinds.items()
        ]
    else:
        before.append(helper.make_node("Identity", ["image"], matrices))
        inputs = [
            helper.make_tensor_value_info(
                "image", TensorProto.UINT8, [_BATCH, schema.size, schema.size, 3]
            )
        ]
    graph.initializer.append(
        numpy_helper.from_array(np.array(DECISIONS, object), f"{_INNER}decisions")
    )
    after = [
        helper.make_node("Identity", results[:1], OUTPUTS[:1]),
        helper.make_node("Identity", results[1:2], OUTPUTS[1:2]),
        helper.make_node("Gather", [f"{_INNER}decisions", results[2]], OUTPUTS[2:]),
    ]
    outputs = [
        helper.make_tensor_value_info(
            OUTPUTS[0], TensorProto.DOUBLE, [_BATCH, len(fitted.classes)]
        ),
        helper.make_tensor_value_info(OUTPUTS[1], TensorProto.DOUBLE, [_BATCH]),
        helper.make_tensor_value_info(OUTPUTS[2], TensorProto.STRING, [_BATCH]),
    ]
    for field, values in (
        (graph.node, [*before, *graph.node, *after]),
        (graph.input, inputs),
        (graph.output, outputs),
    ):
        del field[:]
        field.extend(values)
    proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    facts = describe(model)
    kept = ("classes", "policy", "columns", "image", "versions")
    helper.set_model_props(proto, {name: json.dumps(facts[name]) for name in kept if name in facts})
    return proto
