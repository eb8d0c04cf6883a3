"""Items as they came: named columns of cells or photos, before any is given a type."""

import collections
import dataclasses
import functools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from polytome import limits
from polytome.data.cells import concatenated
from polytome.data.images import Images
from polytome.data.options import ReadOptions
from polytome.data.photo_cells import named_like_photos, paths_in
from polytome.errors import InputError, listed


@dataclass(frozen=True)
class Table:
    columns: dict[str, pl.Series]
    rows: np.ndarray
    """Each row's number in its file, counting from 1 below the header."""
    title: str = "X"
    """What a message calls the table."""
    options: ReadOptions = dataclasses.field(default_factory=ReadOptions)
    named: bool = True
    """False for an array, whose columns have positions only."""
    likely_decimal_comma: bool = False
    glimpse: dict[str, pl.Series] = dataclasses.field(default_factory=dict)
    """Some of a file's rows, the same for every part of it, which show the file's own styles."""
    photos: dict[str, Images] = dataclasses.field(default_factory=dict)
    """Columns whose values are image files or pixels. One of paths is in `columns` too."""
    files: np.ndarray | None = None
    """Each item's name, if it is a file of its own and not a row."""
    groups: np.ndarray | None = None
    """Items that are stored together, as in a class's subfolder, and so are related."""
    label_column: str | None = None
    """If the data itself says which it is, as class folders do."""
    notes: tuple[str, ...] = ()
    """What the user should hear about how it was read."""
    sparse_width: int = 0
    """If its one column holds the rows of a sparse matrix, how many columns that has."""
    folders: np.ndarray | None = None
    """For each row, the folder of its file, from which the paths of its photos start."""
    chosen: np.ndarray | None = None
    """Whether a model chose each item, as for being doubtful, and chance did not."""
    numbering: tuple[str, ...] = ()
    """Columns that only numbered the rows of a larger table, which these few no longer show."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return [*{**self.columns, **self.photos}]

    @property
    def item_names(self) -> tuple[str, np.ndarray]:
        """What identifies an item in an output, and each item's value of it."""
        return ("row", self.rows) if self.files is None else ("file", self.files)

    @property
    def fair(self) -> np.ndarray:
        """Which items may set thresholds and estimates."""
        return np.ones(len(self), bool) if self.chosen is None else ~self.chosen

    @property
    def first_photos(self) -> np.ndarray:
        """What a page shows of each item, or None for an item that has no photo."""
        if not self.photos:
            return np.full(len(self), None, object)
        return np.fromiter(next(iter(self.photos.values())).items, object)

    def also_chosen(self, chosen: np.ndarray) -> Self:
        return dataclasses.replace(self, chosen=chosen | ~self.fair)

    def take(self, some: np.ndarray | slice) -> Self:
        if not isinstance(some, slice):
            some = np.arange(len(self))[some]
        return dataclasses.replace(
            self,
            columns={name: column[some] for name, column in self.columns.items()},
            photos={name: images.take(some) for name, images in self.photos.items()},
            rows=self.rows[some],
            files=None if self.files is None else self.files[some],
            groups=None if self.groups is None else self.groups[some],
            folders=None if self.folders is None else self.folders[some],
            chosen=None if self.chosen is None else self.chosen[some],
        )

    def parts(self, size: int) -> Iterator[Self]:
        """At least one, even if there are no rows."""
        if len(self) <= size:
            return iter([self])
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def without(self, names: Collection[str]) -> Self:
        columns = {name: column for name, column in self.columns.items() if name not in names}
        photos = {name: images for name, images in self.photos.items() if name not in names}
        return dataclasses.replace(self, columns=columns, photos=photos)

    def with_missing(self, words: Iterable[str]) -> Self:
        """With further words that stand for a blank."""
        missing = tuple(dict.fromkeys((*self.options.missing, *words)))
        if missing == self.options.missing:
            return self
        return dataclasses.replace(self, options=dataclasses.replace(self.options, missing=missing))

    def images(self, name: str) -> Images:
        if name in self.photos:
            return self.photos[name]
        place = functools.partial(self.place, name)
        return Images(paths_in(self.columns[name], self.folders, place))

    def with_photos(self, names: Iterable[str]) -> Self:
        """With these columns' cells taken as the paths of photos."""
        if not (photos := {name: self.images(name) for name in names if name not in self.photos}):
            return self
        return dataclasses.replace(self, photos=self.photos | photos)

    def photo_columns(self, besides: Collection[str] = ()) -> dict[str, bool]:
        """Those whose cells are named like photos, each with whether most of the files exist."""
        found = {}
        for name, series in self.columns.items():
            if name not in besides and len(rows := named_like_photos(series)):
                paths = self.without(set(self.names) - {name}).take(rows).images(name).items
                found[name] = 2 * sum(map(os.path.isfile, paths)) >= len(rows)  # type: ignore[arg-type]
        return found

    def in_memory(self) -> Self:
        """With files' bytes in place of their paths, for a machine that cannot see them."""
        photos = {name: images.in_memory() for name, images in self.photos.items()}
        return dataclasses.replace(self, photos=photos)

    def match(self, name: str) -> str | None:
        if name in self.columns:
            return name
        return match_names([name], self.names, self.title).get(name)

    def find(self, name: str | int) -> str:
        """The column that a user means by a name or a position."""
        if not isinstance(name, str) and 0 <= name < len(self.names):
            return self.names[name]
        if (found := self.match(str(name))) is None:
            raise InputError(
                f"{self.title} has no column {name!r}. Its columns are {listed(self.names, 20)}."
            )
        return found

    def cells(self, name: str | int) -> pl.Series:
        if (found := self.find(name)) not in self.columns:
            raise InputError(f"{found!r} holds photos, and a column of cells is needed here.")
        return self.columns[found]

    def place(self, name: str, position: int) -> str:
        return f"{self.title}, row {self.rows[position]}, column {name!r}"


def _folded(name: str) -> str:
    return (
        re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name))
        .strip()
        .removeprefix("'")
        .casefold()
    )


def match_names(
    wanted: Sequence[str], offered: Collection[str], title: str, reserved: Collection[str] = ()
) -> dict[str, str]:
    """Exact names first, then the only unclaimed one that differs just in case or spacing."""
    found = {name: name for name in wanted if name in offered}
    if len(found) < len(wanted):
        claimed, spare = {*found, *reserved}, collections.defaultdict(list)
        for name in offered:
            if name not in claimed:
                spare[_folded(name)].append(name)
        for name in wanted:
            alike = [] if name in found else spare.pop(_folded(name), [])
            if len(alike) > 1:
                raise InputError(f"{title}: {name!r} could mean {listed(alike)}. Rename one.")
            found.update(dict.fromkeys([name], alike[0]) if alike else {})
    return found


def checked_names(names: Sequence[str], title: str) -> list[str]:
    limits.refuse_past(limits.COLUMNS, len(names), f"Columns in {title}", "Select fewer.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{title} has more than one column named {listed(repeated)}. Rename them.")
    return list(names)


def joined(tables: Sequence[Table]) -> Table:
    """Rows of several tables, whose columns are matched by name."""
    first = tables[0]
    if len(tables) == 1:
        return first
    notes = [note for table in tables for note in table.notes]
    for table in tables:
        found = set(match_names(first.names, table.columns, table.title).values())
        if extra := [name for name in table.columns if name not in found]:
            notes.append(f"Left out {listed(extra)}, which the first of the files lacks.")
    columns = {}
    for name in first.columns:
        columns[name] = concatenated([table.columns[table.find(name)] for table in tables])
    photos = {
        name: Images.joined([t.images(t.find(name)) for t in tables]) for name in first.photos
    }
    folders = [np.full(len(t), None) if t.folders is None else t.folders for t in tables]
    return dataclasses.replace(
        first,
        photos=photos,
        folders=None if first.folders is None else np.concatenate(folders),
        numbering=tuple(name for table in tables for name in table.numbering),
        chosen=~np.concatenate([table.fair for table in tables]),
        columns=columns,
        rows=np.concatenate([table.rows for table in tables]),
        notes=tuple(dict.fromkeys(notes)),
    )


def as_one(tables: Iterable[Table], title: str) -> Iterator[Table]:
    """Batches from several files, with their rows numbered straight through."""
    done = 0
    for table in tables:
        yield dataclasses.replace(table, rows=np.arange(len(table)) + done + 1, title=title)
        done += len(table)
