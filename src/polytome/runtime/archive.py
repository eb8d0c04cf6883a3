"""Trees of records and arrays as one safetensors file. Reading it runs no code from the file."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from polytome import limits
from polytome.errors import InputError, listed
from polytome.runtime import atomic

OWN = "own:"
"""Starts the tag of a user's class, so that no later class of Polytome's can take its name."""

Arrays = dict[str, np.ndarray]
Migration = Callable[[Any, Arrays, "Tags"], Any]
"""Gives a description in the next format, and may change the arrays."""


class UnknownClassError(InputError):
    """The file holds a user's own class, which was not passed."""


class Code:
    """An object that a file names and does not hold, as it does a user's class."""

    __name__: str


@dataclass(frozen=True)
class Tags:
    """The classes that a file may hold, by the tag that it knows each by."""

    classes: Mapping[str, type]
    stored_names: Mapping[type, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    """For a field whose name in the code is not its name in the file."""

    def with_own(self, classes: Iterable[Any]) -> Tags:
        own = {OWN + kind.__name__: kind for kind in classes}
        return dataclasses.replace(self, classes={**self.classes, **own})

    def tag_of(self, kind: type | Code) -> str:
        tags = (tag for tag, each in self.classes.items() if each is kind)
        return next(tags, OWN + kind.__name__)

    def fields_of(self, kind: Any) -> dict[str, str]:
        """Each field's name in the code, by its name in the file."""
        names = (
            kind._fields if issubclass(kind, tuple) else [f.name for f in dataclasses.fields(kind)]
        )
        stored = self.stored_names.get(kind, {})
        return {stored.get(name, name): name for name in names}


def described(node: Any, arrays: Arrays, tags: Tags) -> Any:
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
        return {"dict": [described(list(pair), arrays, tags) for pair in node.items()]}
    if isinstance(node, type | Code):
        return {"class": tags.tag_of(node)}
    if dataclasses.is_dataclass(node) or hasattr(node, "_fields"):
        names = tags.fields_of(type(node))
        fields = {key: described(getattr(node, name), arrays, tags) for key, name in names.items()}
        return {"type": tags.tag_of(type(node)), "fields": fields}
    if isinstance(node, Path):
        return str(node)
    if hasattr(node, "__iter__"):
        items = [described(item, arrays, tags) for item in node]
        return {"tuple": items} if isinstance(node, tuple) else items
    raise InputError(
        f"A {type(node).__name__} cannot be saved in a model file. Make it a dataclass."
    )


class _NewerError(Exception):
    pass


def _class(tag: str, tags: Tags) -> Any:
    if tag in tags.classes:
        return tags.classes[tag]
    if tag.startswith(OWN):
        raise UnknownClassError(tag.removeprefix(OWN)[:60])
    raise _NewerError(listed([tag]))


def _record(kind: Any, values: dict[str, Any]) -> Any:
    """A field that the file lacks was added since, and takes its default."""
    if not dataclasses.is_dataclass(kind):
        return kind(**values)
    # Constructors take constrained values and draw weights, so fields are set directly.
    record: Any = object.__new__(kind)  # type: ignore[arg-type]
    for field in dataclasses.fields(kind):
        if field.name in values:
            value = values[field.name]
        elif field.default_factory is not dataclasses.MISSING:
            value = field.default_factory()
        elif (value := field.default) is dataclasses.MISSING:
            raise LookupError(f"it lacks {field.name!r}")
        object.__setattr__(record, field.name, value)
    return record


def rebuilt(node: Any, arrays: Arrays, tags: Tags) -> Any:
    def child(item: Any) -> Any:
        return rebuilt(item, arrays, tags)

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
        case {"class": tag}:
            return _class(tag, tags)
        case {"type": tag, "fields": fields}:
            names = tags.fields_of(kind := _class(tag, tags))
            if unknown := fields.keys() - names.keys():
                raise _NewerError(f"{listed(sorted(unknown))} in {listed([tag])}")
            return _record(kind, {names[key]: child(value) for key, value in fields.items()})
    return node


def _digest(description: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(tree: Any, path: str | Path, tags: Tags, version: int = 1) -> None:
    arrays: Arrays = {}
    description = json.dumps(described(tree, arrays, tags), separators=(",", ":"))
    size = len(description)
    limits.refuse_past(limits.MODEL_DESCRIPTION_BYTES, size, "Bytes of names", "Ignore long text.")
    # One entry: safetensors orders several at random, and equal models should be equal files.
    header = json.dumps([version, _digest(description, arrays)]) + "\n" + description
    with atomic.replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, {"polytome": header}))


def _contents(path: str | Path, newest: int) -> tuple[int, Any, Arrays]:
    with safetensors.safe_open(path, "np") as file:
        header = (file.metadata() or {}).get("polytome")
        if header is None:
            raise InputError(f"{path} is a safetensors file, but not a Polytome model.")
        stamp, _, description = header.partition("\n")
        version, digest = json.loads(stamp)
        if version > newest:
            raise InputError(
                f"{path} has format {version}, which is newer than this Polytome's {newest}. "
                "Upgrade Polytome to open it."
            )
        what = f"Bytes of names in {path}"
        limits.refuse_past(limits.MODEL_DESCRIPTION_BYTES, len(description), what, "Refit it.")
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if version < 1 or _digest(description, arrays) != digest:
        raise InputError(f"{path} is damaged: its checksum is wrong. Copy it again, or refit.")
    return version, json.loads(description), arrays


def read(path: str | Path, tags: Tags, migrations: Sequence[Migration] = ()) -> Any:
    """Only classes in `tags` are ever made. `migrations` lead from format 1 to today's."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        version, description, arrays = _contents(path, len(migrations) + 1)
        for migrate in migrations[version - 1 :]:
            description = migrate(description, arrays, tags)
        return rebuilt(description, arrays, tags)
    except UnknownClassError as error:
        raise UnknownClassError(
            f"{path} holds a {str(error)!r}, which is not part of Polytome. If that class is "
            "yours, pass it: polytome.load(path, classes=[...]). For a deep kernel, list a network "
            "with the same sizes and activations as its own."
        ) from None
    except _NewerError as error:
        raise InputError(
            f"{path} holds {error}, which this version does not know. Upgrade Polytome to open it."
        ) from None
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except (
        safetensors.SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise InputError(
            f"{path} is not a Polytome model, or is cut short or damaged ({error}). "
            "Copy it again, or refit."
        ) from error
