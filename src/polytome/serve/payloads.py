"""Request bodies to the prediction function's arrays."""

import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from fastapi import HTTPException
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from polytome.data.images import ImageFormat, Upload, read_image
from polytome.data.schema import Schema
from polytome.data.table import Table
from polytome.errors import InputError, LimitError
from polytome.limits import CELL_CHARACTERS, refuse_past

ROWS = 10_000
IMAGES = 64


@dataclass(frozen=True)
class Payload:
    arrays: tuple[np.ndarray, ...]
    items: Table | list[Upload]
    unreadable: dict[int, str] = field(default_factory=dict)


def _series(values: list[Any], name: str) -> pl.Series:
    if all(
        value is None or type(value) is float or (type(value) is int and abs(value) < 2**53)
        for value in values
    ):
        return pl.Series(values, dtype=pl.Float64)
    for number, value in enumerate(values, 1):
        if isinstance(value, list | dict) or len(str(value)) > CELL_CHARACTERS:
            raise InputError(
                f"rows, row {number}, column {name!r}: give a number, short text or null."
            )
    text = [
        None if value is None else str(value).encode(errors="backslashreplace").decode()
        for value in values
    ]
    return pl.Series(text, dtype=pl.String)


def table_payload(body: bytes, schema: Schema) -> Payload:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}") from None
    rows = document.get("rows") if isinstance(document, dict) else None
    if not isinstance(rows, list):
        raise InputError('rows: the body must be {"rows": [{column: value}, ...]}.')
    refuse_past(ROWS, len(rows), "rows", "Send fewer at a time.")
    cells: dict[str, list[Any]] = {column.name: [] for column in schema.columns}
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise InputError(f"rows, row {number}: give an object, {{column: value}}.")
        # Each row is matched by itself, so that a misspelt name is never taken for a blank.
        names = (
            {} if cells.keys() <= row.keys() else schema.locate_names(row, f"rows, row {number}")
        )
        for name, values in cells.items():
            values.append(row[names.get(name, name)])
    columns = {name: _series(values, name) for name, values in cells.items()}
    table = Table(columns, np.arange(1, len(rows) + 1), "rows")
    read = schema.read_located(table, {name: name for name in columns})
    return Payload((read.numbers, read.codes), table)


async def uploads_in(body: bytes, headers: Headers) -> list[Upload]:
    kind = headers.get("content-type", "").lower()
    if kind.startswith(("image/", "application/octet-stream")):
        return [Upload("image", body)]
    if not kind.startswith("multipart/form-data"):
        raise HTTPException(
            415, "files: this model reads images. Upload them as multipart/form-data."
        )

    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    try:
        form = await MultiPartParser(headers, stream(), max_files=IMAGES, max_fields=IMAGES).parse()
    except (MultiPartException, ValueError, LookupError) as error:
        reason = getattr(error, "message", error)
        raise (LimitError if "Too many" in str(reason) else InputError)(
            f"files: {reason}"
        ) from None
    files = [part for _, part in form.multi_items() if isinstance(part, UploadFile)]
    uploads = [Upload(file.filename or "", await file.read()) for file in files]
    await form.close()
    if not uploads:
        raise InputError("files: the form holds no file.")
    return uploads


def image_payload(uploads: list[Upload], form: ImageFormat) -> Payload:
    pixels, unreadable = np.zeros((len(uploads), form.size, form.size, 3), np.uint8), {}
    for position, upload in enumerate(uploads):
        try:
            pixels[position] = read_image(upload, form)
        except InputError as error:
            if isinstance(error, LimitError):
                raise
            unreadable[position] = str(error)
    if len(unreadable) == len(uploads):
        raise InputError(f"files: {unreadable[0]}")
    return Payload((pixels,), uploads, unreadable)
