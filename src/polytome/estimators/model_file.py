"""Trees of records and arrays as one safetensors file. Reading it runs no code from the file."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy
from sklearn.base import BaseEstimator

from polytome import atomic, limits
from polytome.errors import InputError

FORMAT_VERSION = 1


def _field_names(kind: Any) -> list[str]:
    if issubclass(kind, BaseEstimator):
        return list(kind._get_param_names())
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields)


def _described(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `node`, whose arrays are moved into `arrays`."""
    if isinstance(node, np.generic):
        node = node.item()
    if isinstance(node, float) and not math.isfinite(node):
        return {"float": str(node)}
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if isinstance(node, np.ndarray | jax.Array):
        if node.dtype.kind in "OU":
            return {"labels": node.tolist(), "objects": node.dtype.kind == "O"}
        name = str(len(arrays))
        arrays[name] = np.array(node, order="C", copy=None)
        return {"array": name}
    if isinstance(node, Mapping):
        return {"dict": [_described(list(pair), arrays) for pair in node.items()]}
    if (
        isinstance(node, BaseEstimator)
        or dataclasses.is_dataclass(node)
        or hasattr(node, "_fields")
    ):
        fields = {
            name: _described(getattr(node, name), arrays) for name in _field_names(type(node))
        }
        return {"type": type(node).__name__, "fields": fields}
    if isinstance(node, Path):
        return str(node)
    if hasattr(node, "__iter__"):
        items = [_described(item, arrays) for item in node]
        return {"tuple": items} if isinstance(node, tuple) else items
    raise InputError(f"A {type(node).__name__} cannot be saved in a model file.")


class _UnknownTypeError(Exception):
    pass


def _rebuilt(node: Any, arrays: Mapping[str, np.ndarray], types: Mapping[str, type]) -> Any:
    def child(item: Any) -> Any:
        return _rebuilt(item, arrays, types)

    match node:
        case list():
            return [child(item) for item in node]
        case {"float": text}:
            return float(text)
        case {"labels": labels, "objects": objects}:
            # Every label is padded to the longest.
            size = len(labels) * max((len(str(label)) for label in labels), default=0)
            if size > limits.MODEL_DESCRIPTION_BYTES and not objects:
                raise ValueError("its labels are too long")
            return np.array(labels, object if objects else None)
        case {"array": name}:
            return arrays[name]
        case {"dict": pairs}:
            return dict(child(pairs))
        case {"tuple": items}:
            return tuple(child(items))
        case {"type": name, "fields": fields}:
            if name not in types:
                raise _UnknownTypeError(name)
            kind = types[name]
            values = {field: child(fields[field]) for field in _field_names(kind)}
            if not dataclasses.is_dataclass(kind):
                return kind(**values)
            # Constructors take constrained values and draw weights, so fields are set directly.
            record: Any = object.__new__(kind)
            for field, value in values.items():
                object.__setattr__(record, field, value)
            return record
    return node


def _digest(description: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(tree: Any, path: str | Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    description = json.dumps(_described(tree, arrays), separators=(",", ":"))
    size = len(description)
    limits.refuse_past(limits.MODEL_DESCRIPTION_BYTES, size, "Bytes of names", "Ignore long text.")
    # One entry: safetensors orders several at random, and equal models should be equal files.
    header = json.dumps([FORMAT_VERSION, _digest(description, arrays)]) + "\n" + description
    with atomic.replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, {"polytome": header}))


def read(path: str | Path, types: Mapping[str, type]) -> Any:
    """Only classes in `types` are ever made."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with safetensors.safe_open(path, "np") as file:
            header = (file.metadata() or {}).get("polytome")
            if header is None:
                raise InputError(f"{path} is a safetensors file, but not a Polytome model.")
            stamp, _, description = header.partition("\n")
            version, digest = json.loads(stamp)[:2]
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {version}, which is newer than this Polytome's "
                    f"{FORMAT_VERSION}. Upgrade Polytome to open it."
                )
            what = f"Bytes of names in {path}"
            limits.refuse_past(limits.MODEL_DESCRIPTION_BYTES, len(description), what, "Refit it.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(description, arrays) != digest:
            raise InputError(f"{path} is damaged: its checksum is wrong. Copy it again, or refit.")
        return _rebuilt(json.loads(description), arrays, types)
    except InputError:
        raise
    except _UnknownTypeError as error:
        raise InputError(
            f"{path} holds a {str(error)[:60]!r}, which is not part of Polytome. If that class is "
            "yours, pass it: polytome.load(path, classes=[...])."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except (
        safetensors.SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise InputError(
            f"{path} is not a Polytome model, or is cut short or damaged ({error}). "
            "Copy it again, or refit."
        ) from error
