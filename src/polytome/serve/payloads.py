"""Request bodies to tables of items."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import AsyncGenerator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from fastapi import HTTPException
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from polytome.data.cells import series_of, text_series
from polytome.data.images import Images, Upload
from polytome.data.table import Table, match_names
from polytome.errors import InputError, LimitError, listed
from polytome.inputs.remarks import Remarks
from polytome.inputs.schema import Schema
from polytome.limits import CELL_CHARACTERS, PAST, refuse_past

ROWS = 10_000
IMAGES = 64
_MOST_EXTRA_FIELDS = 50


def _series(values: list[Any], name: str) -> pl.Series:
    for number, value in enumerate(values, 1):
        if isinstance(value, list | dict) or (
            isinstance(value, str) and len(value) > CELL_CHARACTERS
        ):
            raise InputError(
                f"rows, row {number}, column {name!r}: give a number, short text or null."
            )
    return series_of(values)


def _other_fields(rows: list[dict[str, Any]], schema: Schema) -> dict[str, pl.Series]:
    """The training table's unused columns, and what else was sent, such as a sample's id."""

    def text(value: Any) -> str | None:
        whole = value if value is None or isinstance(value, str) else json.dumps(value)
        return whole and whole[:CELL_CHARACTERS]

    used = {each.name for each in schema.columns}
    sent = dict.fromkeys(name for row in rows for name in row if name not in used)
    others = match_names(schema.all_names, sent, "rows")
    extra = sorted(sent.keys() - set(others.values()))[:_MOST_EXTRA_FIELDS]
    names = {
        name: others.get(name, name) for name in (*schema.all_names, *extra) if name not in used
    }
    return {
        text_series([name])[0]: text_series(text(row.get(own)) for row in rows)
        for name, own in names.items()
    }


def table_of_rows(body: bytes, schema: Schema, every_field: bool) -> Table:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}") from None
    rows = document.get("rows") if isinstance(document, dict) else None
    if not isinstance(rows, list):
        raise InputError('rows: the body must be {"rows": [{column: value}, ...]}.')
    refuse_past(ROWS, len(rows), "rows", "Send fewer at a time.")
    return _table(rows, schema, every_field, "rows")


def _table(rows: list[Any], schema: Schema, every_field: bool, title: str) -> Table:
    cells: dict[str, list[Any]] = {column.name: [] for column in schema.columns}
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise InputError(f"rows, row {number}: give an object, {{column: value}}.")
        # Each row is matched by itself, so that a misspelt name is never taken for a blank.
        names = (
            {} if cells.keys() <= row.keys() else schema.locate_names(row, f"{title}, row {number}")
        )
        for name, values in cells.items():
            values.append(row[names.get(name, name)])
    columns = {name: _series(values, name) for name, values in cells.items()}
    columns |= _other_fields(rows, schema) if every_field else {}
    return Table(columns, np.arange(1, len(rows) + 1), title)


class Form(NamedTuple):
    uploads: list[tuple[str, Upload]]
    texts: list[tuple[str, str]]
    """Each with its field's name."""


async def form_in(body: bytes, headers: Headers, schema: Schema) -> Form:
    kind = headers.get("content-type", "").lower()
    if kind.startswith(("image/", "application/octet-stream")):
        return Form([("files", Upload("image", body))], [])
    # A path in a row would make the service read its own machine's files.
    if not kind.startswith("multipart/form-data"):
        raise HTTPException(
            415, "files: this model reads images. Upload them as multipart/form-data."
        )

    async def stream() -> AsyncGenerator[bytes]:
        yield body

    most = {"max_files": IMAGES, "max_fields": IMAGES * len(schema.all_names)}
    try:
        form = await MultiPartParser(headers, stream(), **most).parse()
    except (MultiPartException, ValueError, LookupError) as error:
        reason = getattr(error, "message", error)
        raise (LimitError if "Too many" in str(reason) else InputError)(
            f"files: {reason}"
        ) from None
    found = Form([], [])
    for name, part in form.multi_items():
        if isinstance(part, UploadFile):
            found.uploads.append((name, Upload(part.filename or "", await part.read())))
        else:
            found.texts.append((name, part))
    await form.close()
    if not found.uploads:
        raise InputError("files: the form holds no file.")
    return found


def table_of_form(form: Form, schema: Schema, every_field: bool) -> Table:
    """Each field comes once for each item, in order. A lone photo's field may have any name."""
    (first, *others), uploads, texts = schema.file_names, defaultdict(list), defaultdict(list)
    for name, upload in form.uploads:
        uploads[name if others else first].append(upload)
    for name, text in form.texts if len(schema.columns) > 1 else ():
        texts[name].append(text)
    if len(counts := {*map(len, uploads.values()), *map(len, texts.values())}) > 1:
        raise InputError(
            f"The form's fields come {min(counts)} to {max(counts)} times. Give each once for "
            "every item, in the same order, even if it is blank."
        )
    if absent := [name for name in schema.file_names if name not in uploads]:
        raise InputError(f"The form lacks a file for {listed(absent)}. Upload one under each name.")
    photos = {name: Images(uploads[name]) for name in schema.file_names}
    names = np.array([upload.name for upload in uploads[first]], object)
    rows = [dict.fromkeys(photos) | {n: texts[n][i] for n in texts} for i in range(len(names))]
    table = _table(rows, schema, every_field and len(schema.columns) > 1, "the form")
    table = dataclasses.replace(table.without(photos), photos=photos)
    return dataclasses.replace(table, files=names) if len(schema.columns) == 1 else table


def check_readable(table: Table, remarks: Remarks) -> None:
    """A broken file among good ones fails alone, but not one that is too large."""
    for reason in remarks.unreadable.values():
        if PAST in reason:
            raise LimitError(reason)
    if remarks.unreadable and len(remarks.unreadable) == len(table):
        fields = ", ".join(table.photos) if len(table.names) > 1 else "files"
        raise InputError(f"{fields}: {remarks.unreadable[0]}")
