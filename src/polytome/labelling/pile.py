"""The items that are to be labelled, each with a key that outlasts the run."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from polytome import limits
from polytome.data import cells
from polytome.data.chosen import ITEM, PICKED, chosen_photos, with_marks
from polytome.data.files import read_batches
from polytome.data.fingerprints import text_digests
from polytome.data.folders import DOUBTFUL_FOLDERS, find_images
from polytome.data.frames import PHOTO_COLUMN
from polytome.data.images import Images
from polytome.data.options import ReadOptions
from polytome.data.paths import are_images
from polytome.data.table import Table
from polytome.errors import InputError, counted, note
from polytome.inputs.column import Column, Reading
from polytome.inputs.recognition import is_row_id

USUAL_LABEL = "label"
_GIVEN, _CHOSEN = "polytome_given", "polytome_chosen"


@dataclass(frozen=True)
class Pile:
    cells: pl.DataFrame
    """As text. Photos' paths start from `folder`."""
    keys: list[str]
    given: list[str]
    """The labels that came with the items, or blanks."""
    chosen: np.ndarray
    label: str
    """The name of the labels' column."""
    photo_columns: tuple[str, ...]
    folder: Path
    """That of the labels' file."""
    title: str
    options: ReadOptions
    decimal_comma: bool = False
    numbering: tuple[str, ...] = ()
    """The columns that only number the rows."""

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def only_photos(self) -> bool:
        return self.cells.columns == list(self.photo_columns) == [PHOTO_COLUMN]

    def path(self, cell: str | None) -> Path:
        return Path(os.path.normpath(self.folder / (cell or "")))

    def table(self, rows: np.ndarray) -> Table:
        some = self.cells[rows]
        photos = {name: Images([*map(self.path, some[name])]) for name in self.photo_columns}
        style = self.options, True, self.decimal_comma
        return Table(
            some.to_dict(), rows + 1, self.title, *style, photos=photos, numbering=self.numbering
        )

    def with_items(self, more: pl.DataFrame, keys: Sequence[str]) -> Pile:
        """Items that were labelled from another pile still teach, and stay in the file."""
        return dataclasses.replace(
            self,
            cells=pl.concat([self.cells, more], how="diagonal"),
            keys=[*self.keys, *keys],
            given=self.given + [""] * len(keys),
            chosen=np.append(self.chosen, np.ones(len(keys), bool)),
        )


def _from(folder: Path, path: object) -> str | None:
    if not isinstance(path, Path):
        return None
    if (path := path.parent.resolve() / path.name).anchor != folder.anchor:
        return str(path)
    return os.path.relpath(path, folder).replace(os.sep, "/")


def _refuse_many(count: int) -> None:
    limits.refuse_past(limits.PILE_ITEMS, count, "Items to label", "Give a random sample of them.")


def _is_text(name: str) -> bool:
    return name == name.encode(errors="replace").decode()


def _photo_frame(data: Path, folder: Path, from_folders: bool) -> pl.DataFrame:
    found = find_images(data)
    _refuse_many(len(found))
    paths = [path for path in found if _is_text(str(path))]
    if odd := len(found) - len(paths):
        note(f"Left out {counted(odd, 'photo')} with a name that is not UTF-8. Rename each.")
    if not paths:
        raise InputError(f"{data} holds no images.")

    def given(path: Path) -> str:
        first, *rest = path.relative_to(data).parts or [""]
        return first if rest and first not in DOUBTFUL_FOLDERS.values() else ""

    # Once for each folder, as resolving 50,000 paths takes seconds.
    starts = {parent: _from(folder, parent / "_") for parent in {path.parent for path in paths}}
    names = [f"{(starts[path.parent] or '')[:-1]}{path.name}" for path in paths]
    labels = cells.as_text(
        pl.Series([given(path) if from_folders else "" for path in paths], dtype=pl.String)
    )
    return pl.DataFrame(
        {PHOTO_COLUMN: names, ITEM: names, _GIVEN: labels, _CHOSEN: chosen_photos(paths, [data])}
    )


def _row_frame(table: Table, label: str, folder: Path) -> pl.DataFrame:
    table = with_marks(table)
    columns = {name: cells.as_written(series) for name, series in table.columns.items()}
    for name, images in table.photos.items():
        columns[name] = cells.text_series(_from(folder, path) for path in images.items)
    given = pl.Series([""] * len(table), dtype=pl.String)
    if (found := table.match(label)) is not None:
        given = cells.as_text(series := columns.pop(found))
        given = given.set(pl.Series(cells.is_named_blank(series, table.options.missing)), "")
    if not columns:
        raise InputError(f"{table.title} has no column but {label!r}, which is for the labels.")
    frame = pl.DataFrame(columns)
    texts = frame.select(pl.concat_str(pl.all().fill_null(""), separator="\x1f")).to_series()
    keys = [f"r{digest:016x}" for digest in text_digests(texts.to_list()).tolist()]
    added = {ITEM: pl.Series(keys, dtype=pl.String), _GIVEN: given, _CHOSEN: pl.Series(~table.fair)}
    return frame.with_columns(**added)


def _tables(paths: Sequence[Path], options: ReadOptions) -> Iterator[Table]:
    count = 0
    for path in paths:
        for table in read_batches(path, options):
            _refuse_many(count := count + len(table))
            note(*table.notes)
            yield table


def read_pile(
    data: Path, folder: Path, options: ReadOptions, label: str | None, from_folders: bool = False
) -> Pile:
    """`data` is a folder of photos, a table, or the folder of `serve --save-doubtful`."""
    kept_rows = sorted(data.glob("rows-????????.csv")) if data.is_dir() else []
    photos: tuple[str, ...] = (PHOTO_COLUMN,)
    decimal_comma, numbering = False, list[str]()
    if not kept_rows and are_images([data]):
        frame, label = _photo_frame(data, folder, from_folders), USUAL_LABEL
    else:
        tables = list(_tables(kept_rows or [data], options))
        if PICKED in (names := tables[0].names)[1:]:
            label = names[names.index(PICKED) - 1]
        label = tables[0].match(label or USUAL_LABEL) or label or USUAL_LABEL
        photos = tuple(name for name, exist in tables[0].photo_columns([label]).items() if exist)
        frames = [_row_frame(table.with_photos(photos), label, folder) for table in tables]
        # Equal rows are told apart by their order.
        repeat = pl.int_range(pl.len()).over(ITEM)
        numbered = pl.when(repeat > 0).then(pl.format("{}-{}", ITEM, repeat)).otherwise(ITEM)
        frame = pl.concat(frames, how="diagonal").with_columns(numbered.alias(ITEM))
        reading = Reading(first := with_marks(tables[0]))
        numbering = [n for n in first.columns if n != label and is_row_id(Column(reading, n))]
        decimal_comma = tables[0].likely_decimal_comma or options.decimal == "comma"
        if frame.drop(ITEM, _GIVEN, _CHOSEN).columns == list(photos) == [PHOTO_COLUMN]:
            frame = frame.with_columns(pl.col(PHOTO_COLUMN).alias(ITEM)).drop_nulls(PHOTO_COLUMN)
    if not len(frame := frame.unique(ITEM, keep="first", maintain_order=True)):
        raise InputError(f"{data} has no rows to label.")
    about = frame[ITEM].to_list(), frame[_GIVEN].to_list(), frame[_CHOSEN].to_numpy(), label
    style = ReadOptions(
        decimal=options.decimal, date_order=options.date_order, missing=options.missing
    )
    return Pile(
        frame.drop(ITEM, _GIVEN, _CHOSEN),
        *about,
        photos,
        folder,
        str(data),
        style,
        decimal_comma,
        tuple(numbering),
    )
