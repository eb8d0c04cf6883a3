"""The routes."""

import asyncio
import json
import secrets
import time
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

import polytome
from polytome.data.images import readable_mask
from polytome.data.schema import Schema
from polytome.decisions.policy import ACCEPT
from polytome.errors import InputError, LimitError
from polytome.estimators.base import BaseClassifier
from polytome.estimators.description import describe
from polytome.estimators.records import prediction_records
from polytome.runtime import core_count
from polytome.serve import guard, payloads
from polytome.serve.batching import Batcher
from polytome.serve.doubtful import DoubtfulStore
from polytome.serve.monitoring import Monitor

_SMALL_BODY_BYTES = 4096
"""Handing less than this to a thread costs more than doing the work."""
_CONTENT = {
    True: {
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
    },
    False: {
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "required": ["files"],
                "properties": {
                    "files": {
                        "type": "array",
                        "maxItems": payloads.IMAGES,
                        "items": {"type": "string", "format": "binary"},
                    }
                },
            }
        }
    },
}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": '{"predictions": [...]}, with the fields of `polytome predict`.'},
    401: {"description": "The token is missing or wrong."},
    413: {"description": "Too many bytes, rows, images or pixels."},
    422: {"description": "Bad input. `detail` names the field."},
    503: {"description": "Overloaded. Try again shortly."},
}


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(value, separators=(",", ":")), status, headers, "application/json")


class _Service:
    def __init__(self, model: BaseClassifier, store: DoubtfulStore | None):
        self._fitted, self._store = model.fitted_, store
        for size in self._fitted.runner.batch_sizes:
            self._fitted.runner(self._fitted.blank_arrays(size))
        self._batcher, self._admission = Batcher(self._fitted.runner), guard.Admission()
        # Bounds the memory of decoding, as a small file can hold a large image.
        self._threads = asyncio.Semaphore(min(core_count(), 4))
        self.monitor = Monitor(self._fitted.classes)

    async def _work(self, small: bool, function: Callable[..., Any], *arguments: Any) -> Any:
        if small:
            return function(*arguments)
        async with self._threads:
            return await run_in_threadpool(function, *arguments)

    async def predict(self, request: Request) -> Response:
        schema = self._fitted.schema
        async with self._admission.body_of(request) as body:
            small = isinstance(schema, Schema) and len(body) < _SMALL_BODY_BYTES
            if isinstance(schema, Schema):
                payload = await self._work(small, payloads.table_payload, body, schema)
                names = [{"row": row} for row in payload.items.rows.tolist()]
            else:
                uploads = await payloads.uploads_in(body, request.headers)
                payload = await self._work(small, payloads.image_payload, uploads, schema)
                names = [{"file": upload.name} for upload in uploads]
            outputs = await self._batcher(payload.arrays)
            readable = readable_mask(len(names), payload.unreadable)
            self.monitor.saw(outputs, readable)
            if self._store is not None and (outputs.decision != ACCEPT).any():
                await self._work(False, self._store.keep, payload.items, outputs.decision, readable)

            def answer() -> Response:
                return _json(
                    {
                        "predictions": prediction_records(
                            names, outputs, self._fitted.classes, readable
                        )
                    }
                )

            return await self._work(small, answer)


def create_app(
    model: BaseClassifier,
    token: str | None = None,
    doubtful: Path | None = None,
    doubtful_bytes: int = 500_000_000,
) -> FastAPI:
    """An ASGI app, with every batch size compiled before it is returned."""
    label = model.fitted_.target or "label"
    store = None if doubtful is None else DoubtfulStore(doubtful, doubtful_bytes, label)
    service, facts = _Service(model, store), describe(model)
    page = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    app = FastAPI(title="Polytome", version=polytome.__version__, redoc_url=None)
    body = {"required": True, "content": _CONTENT[isinstance(model.fitted_.schema, Schema)]}
    security: dict[str, Any] = {"security": [{"token": []}]} if token else {}

    @app.post("/predict", responses=_RESPONSES, openapi_extra={"requestBody": body} | security)
    async def predict(request: Request) -> Response:
        """Each item's class, confidence and decision."""
        start = time.perf_counter()
        try:
            guard.authorise(request, token)
            response = await service.predict(request)
        except InputError as error:
            response = _json({"detail": str(error)}, 413 if isinstance(error, LimitError) else 422)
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
        nonce = secrets.token_urlsafe()
        policy = (
            f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; "
            "img-src blob: data:; connect-src 'self'; form-action 'none'; frame-ancestors 'none'"
        )
        return HTMLResponse(
            page.replace("NONCE", nonce), headers={"Content-Security-Policy": policy}
        )

    app.openapi()["components"] = {
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}
    }
    return app
