"""The routes."""

import asyncio
import dataclasses
import json
import time
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from polytome.data.options import ReadOptions
from polytome.data.table import Table
from polytome.decisions.thresholds import ACCEPT
from polytome.errors import InputError, LimitError, for_command_line
from polytome.inputs.remarks import Remarks
from polytome.inputs.schema import Schema, Values
from polytome.model.description import describe
from polytome.model.fitted import Model, as_model
from polytome.model.predictions import Predictions
from polytome.runtime.threads import core_count
from polytome.serve import guard, payloads
from polytome.serve.batching import Batcher
from polytome.serve.doubtful import DoubtfulStore
from polytome.serve.monitoring import Monitor
from polytome.version import __version__

_SMALL_BODY_BYTES = 4096
"""Handing less than this to a thread costs more than doing the work."""
_ROWS = {
    "application/json": {
        "schema": {
            "type": "object",
            "required": ["rows"],
            "properties": {
                "rows": {
                    "type": "array",
                    "maxItems": payloads.ROWS,
                    "items": {"type": "object"},
                }
            },
        }
    }
}
_UNCERTAINTY = {
    "name": "uncertainty",
    "in": "query",
    "description": "Add the fields `aleatoric` and `epistemic`.",
    "schema": {"type": "boolean", "default": False},
}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": '{"predictions": [...]}, with the fields of `polytome predict`.'},
    401: {"description": "The token is missing or wrong."},
    413: {"description": "Too many bytes, rows, images or pixels."},
    422: {"description": "Bad input. `detail` names the field."},
    503: {"description": "Overloaded. Try again shortly."},
}


def _form(schema: Schema) -> dict[str, Any]:
    def field(is_file: bool) -> dict[str, Any]:
        item = {"type": "string"} | ({"format": "binary"} if is_file else {})
        return {"type": "array", "maxItems": payloads.IMAGES, "items": item}

    fields = {each.name: field(each.is_file) for each in schema.columns}
    fields = fields if len(fields) > 1 else {"files": field(True)}
    form = {"type": "object", "required": list(fields), "properties": fields}
    return {"multipart/form-data": {"schema": form}}


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(value, separators=(",", ":")), status, headers, "application/json")


class _Service:
    def __init__(self, model: Model, store: DoubtfulStore | None, options: ReadOptions):
        self._model, self._store, self._options = model, store, options
        for size in model.runner.batch_sizes:
            model.runner(model.schema.blank_values(size))
        self._batcher, self._admission = Batcher(model.runner), guard.Admission()
        # A small file can hold a large image, and each request decodes several at once.
        self._threads = asyncio.Semaphore(1 if model.schema.reads_files else min(core_count(), 4))
        self.monitor = Monitor(model.classes)

    async def _work(self, small: bool, function: Callable[..., Any], *arguments: Any) -> Any:
        if small:
            return function(*arguments)
        async with self._threads:
            return await run_in_threadpool(function, *arguments)

    def _read(self, table: Table) -> tuple[Values, Remarks]:
        values, remarks = self._model.schema.read(
            table,
            self._model.schema.locate_names(table.names, table.title),
        )
        payloads.check_readable(table, remarks)
        return values, remarks

    async def predict(self, request: Request) -> Response:
        schema, shares = self._model.schema, None
        if (asked := request.query_params.get("uncertainty", "false")) not in ("true", "false"):
            raise InputError(f"uncertainty must be true or false, not {asked[:60]!r}.")
        async with self._admission.body_of(request) as body:
            keeps = self._store is not None
            small = not schema.reads_files and len(body) < _SMALL_BODY_BYTES
            if schema.reads_files:
                form = await payloads.form_in(body, request.headers, schema)
                table = payloads.table_of_form(form, schema, keeps)
            else:
                table = await self._work(small, payloads.table_of_rows, body, schema, keeps)
            table = dataclasses.replace(table, options=self._options)
            values, remarks = await self._work(small, self._read, table)
            if asked == "true":
                shares = await self._work(False, self._model.epistemic_shares, values)
            scores = await self._batcher(values)
            predictions = Predictions(self._model, table, scores, remarks, epistemic_shares=shares)
            self.monitor.saw(predictions.answers, predictions.readable)
            if self._store is not None and (predictions.answers.decision != ACCEPT).any():
                await self._work(False, self._store.keep, predictions)
            return await self._work(small, lambda: _json({"predictions": predictions.records()}))


def create_app(
    model: Any,
    token: str | None = None,
    doubtful: Path | None = None,
    doubtful_bytes: int = 500_000_000,
    *,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: Any = None,
) -> FastAPI:
    """An ASGI app, with every batch size compiled before it is returned.

    The keywords are for callers whose text is written otherwise than the training data was.
    """
    model = as_model(model)
    options = ReadOptions.checked(missing, decimal=decimal, date_order=date_order)
    store = None if doubtful is None else DoubtfulStore(doubtful, doubtful_bytes, model)
    service, facts = _Service(model, store, options), describe(model)
    page = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    app = FastAPI(title="Polytome", version=__version__, redoc_url=None)
    body = {"required": True, "content": _form(model.schema) if model.schema.reads_files else _ROWS}
    security: dict[str, Any] = {"security": [{"token": []}]} if token else {}

    described = {"requestBody": body, "parameters": [_UNCERTAINTY]} | security

    @app.post("/predict", responses=_RESPONSES, openapi_extra=described)
    async def predict(request: Request) -> Response:
        """Each item's class, confidence and decision."""
        start = time.perf_counter()
        try:
            guard.authorise(request, token)
            response = await service.predict(request)
        except InputError as error:
            status = 413 if isinstance(error, LimitError) else 422
            response = _json({"detail": for_command_line(str(error))}, status)
        except HTTPException as error:
            response = _json({"detail": error.detail}, error.status_code, error.headers)
        service.monitor.answered(response.status_code, time.perf_counter() - start)
        return response

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers only once the model is warm."""
        return {"status": "ok"}

    @app.get("/model", openapi_extra=security)
    async def about(request: Request) -> Response:
        """The classes, inputs and policy, as `polytome inspect --json` gives them."""
        guard.authorise(request, token)
        return _json(facts)

    @app.get("/metrics", openapi_extra=security)
    async def metrics(request: Request) -> Response:
        """For Prometheus. A rise in the shares of unsure and unknown items shows drift."""
        guard.authorise(request, token)
        text = prometheus.generate_latest(service.monitor.registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return guard.own_page(page)

    app.openapi()["components"] = {
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}
    }
    return app
