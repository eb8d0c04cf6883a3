"""JSON Lines: one object to a line, whose keys name the columns."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from polytome.data import cells, grids
from polytome.data.decoding import Text
from polytome.data.options import ReadOptions
from polytome.data.table import Table, checked_names
from polytome.data.table_file import TableFile
from polytome.errors import InputError

JSON_SUFFIXES = frozenset((".jsonl", ".ndjson", ".json"))
_FORM = 'JSON is read as JSON Lines, with one whole object such as {"weight": 5} on each line.'


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            is_list = isinstance(value, list)
            yield prefix + key, json.dumps(value, ensure_ascii=False) if is_list else value


def _records(text: Text, title: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            cut = "" if line.endswith(("\n", "\r")) else " The file may be cut short."
            raise InputError(
                f"{title}, line {number} is not valid JSON ({error.msg}).{cut} {_FORM}"
            ) from error
        if not isinstance(record, dict):
            raise InputError(f"{title}, line {number} is not an object. {_FORM}")
        yield number, dict(_flat(record))


def json_batches(source: TableFile, options: ReadOptions, batch_cells: int) -> Iterator[Table]:
    text, title = Text(source, options.encoding), source.title
    # Writers omit blanks, so a key can first appear on any line.
    keys: dict[str, Any] = {}
    for _, record in _records(text, title):
        known = len(keys)
        keys |= record
        if len(keys) > known:
            names = checked_names(cells.text_series(keys).to_list(), title)
    if not keys:
        raise InputError(f"{title} is empty.")
    records = _records(text, title)
    while batch := list(itertools.islice(records, max(1, batch_cells // len(keys)))):
        columns = {
            name: grids.typed_series([record.get(key) for _, record in batch])
            for name, key in zip(names, keys, strict=True)
        }
        rows = np.array([number for number, _ in batch], np.int64)
        yield Table(columns, rows, title, options, notes=text.notes)
