"""The paths that a user names, as batches of items."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from polytome.data.cells import as_text, text_series
from polytome.data.chosen import as_labelled, chosen_photos, sorted_copies
from polytome.data.files import read_batches
from polytome.data.folders import LabelledImages, find_images, find_labelled, is_image_input
from polytome.data.frames import PHOTO_COLUMN
from polytome.data.images import Images
from polytome.data.options import ReadOptions
from polytome.data.table import Table, as_one
from polytome.data.table_file import STANDARD_INPUT, TableFile
from polytome.errors import InputError, listed

_FOLDER_LABEL = "label"


def _which_are_images(paths: Sequence[Path]) -> list[bool]:
    if absent := [path for path in paths if path != STANDARD_INPUT and not path.exists()]:
        raise InputError(f"There is no file or folder at {absent[0]}.")
    return [path != STANDARD_INPUT and is_image_input(path) for path in paths]


def are_images(paths: Sequence[Path]) -> bool:
    """Tables of photos' labels may stand beside them."""
    return any(_which_are_images(paths))


def _photos(title: str, paths: Sequence[Path], names: Sequence[str], **rest: object) -> Table:
    photos, files = {PHOTO_COLUMN: Images(paths)}, np.array(names, object)
    table = Table({}, np.arange(1, len(paths) + 1), title, photos=photos, files=files)
    return dataclasses.replace(table, **rest)  # type: ignore[arg-type]


def _tables(
    paths: Sequence[Path], options: ReadOptions, opened: dict[Path, TableFile]
) -> Iterator[Table]:
    """Several files' rows are numbered straight through."""
    opened.update({path: TableFile(path) for path in dict.fromkeys(paths) if path not in opened})
    tables = (table for path in paths for table in read_batches(opened[path], options))
    return tables if len(paths) == 1 else as_one(tables, f"{listed(paths)} joined")


def _add_listed_photos(found: LabelledImages, table: Table) -> np.ndarray:
    """From a table that the labelling page wrote. Returns which of them were chosen."""
    others = [name for name in table.names if name != table.label_column]
    if table.label_column is None or others != list(table.photo_columns()) or len(others) > 1:
        raise InputError(
            f"Give either tables or folders of images, not both. {table.title} could stand beside "
            "folders only if `polytome label` had written it, for a folder of photos."
        )
    found.paths.extend(paths := table.images(others[0]).items)  # type: ignore[arg-type]
    found.names.extend(map(str, paths))
    found.labels.extend(as_text(table.cells(table.label_column)))
    found.groups.extend([""] * len(table))
    return ~table.fair


def read_labelled(
    paths: Sequence[Path],
    options: ReadOptions,
    training: bool,
    opened: dict[Path, TableFile] | None = None,
) -> Iterator[Table]:
    """Tables a batch at a time, or class folders as one batch.

    A pipe gives its bytes once. To read it again, pass the same `opened`, which keeps its copy.
    """
    roots = list(itertools.compress(paths, _which_are_images(paths)))
    files = _tables([p for p in paths if p not in roots], options, {} if opened is None else opened)
    tables = (as_labelled(table, training) for table in files)
    if not roots:
        return tables
    found = find_labelled(roots, training)
    chosen = chosen_photos(found.paths, roots)
    # All that a model sorted, with nothing left out or added, is as fair as what it was given.
    if len(paths) == 1 and chosen.all() and len(chosen) == len(sorted_copies(roots[0])):
        chosen[:] = False
    chosen = np.concatenate([chosen, *(_add_listed_photos(found, table) for table in tables)])
    table = _photos(
        ", ".join(map(str, paths)),
        found.paths,
        found.names,
        columns={_FOLDER_LABEL: text_series(found.labels)},
        label_column=_FOLDER_LABEL,
        groups=np.array(found.groups, object) if any(found.groups) else None,
        notes=tuple(found.notes),
        chosen=chosen,
    )
    return iter([table])


def read_unlabelled(path: Path, options: ReadOptions, skip: Path | None = None) -> Iterator[Table]:
    """A table a batch at a time, or every image under `path` but those in the folder `skip`."""
    if not are_images([path]):
        return _tables([path], options, {})
    images, root = find_images(path, skip), path if path.is_dir() else path.parent
    if not images:
        raise InputError(f"{path} holds no images.")
    return iter([_photos(str(path), images, [p.relative_to(root).as_posix() for p in images])])
