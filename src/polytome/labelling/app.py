"""The page's routes."""

import contextlib
import dataclasses
import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import filelock
import numpy as np
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from pydantic import BaseModel, ValidationError

from polytome.data.images import ImageFormat, as_jpeg, read_image
from polytome.data.levels import SIXTEEN_BITS
from polytome.data.options import ReadOptions
from polytome.errors import InputError, for_command_line, note, option
from polytome.estimators.columns import as_names
from polytome.inputs.photo import photo_levels
from polytome.inputs.recognition import ROW_ID
from polytome.labelling import views
from polytome.labelling.label_file import label_column
from polytome.labelling.labels import Answer, Labels
from polytome.labelling.pile import read_pile
from polytome.labelling.refitting import Refit
from polytome.labelling.session import Session
from polytome.labelling.trainer import Trainer
from polytome.model.file import read_model
from polytome.model.fitted import as_model
from polytome.runtime import atomic
from polytome.serve import guard

_THUMBNAIL, _CLOSE_UP = 320, 1280


class _Change(BaseModel):
    """Each route reads its own fields."""

    answers: list[Answer] = []
    checked: bool = False
    name: str = ""
    to: str = ""


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value), status, {"Cache-Control": "no-store"}, "application/json")


def _sole_writer(path: Path) -> filelock.BaseFileLock:
    path = path.resolve()
    lock = filelock.FileLock(path.with_name(f".{path.name[-200:]}.lock"), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another `polytome label` is writing {path}. Use its page, or stop it first."
        ) from None
    return lock


def open_session(
    data: Path, output: Path, how: Refit, target: str | None = None, from_folders: bool = False
) -> Session:
    model = None if how.model is None else as_model(read_model(how.model))
    label = target or label_column(output) or (model.target if model else None)
    pile = read_pile(data, output.absolute().parent.resolve(), how.options, label, from_folders)
    one = pile.table(np.zeros(1, int))
    text = [one.find(name) for name in as_names(how.parameters.get("text"))]
    if model is not None:
        model.schema.check_source(pile.only_photos, data)
        model.schema.locate(one)
        ids = (one.match(name) for name, why in model.schema.left_out if why == ROW_ID)
        pile = dataclasses.replace(pile, numbering=tuple(filter(None, ids)))
        if not how.training:
            note(
                "A model that this page saves will learn from its own labels alone. To add the "
                f"earlier model's data, name it with {option('training')}."
            )
    labels = Labels(output, pile, [] if model is None else model.classes.astype(str).tolist())
    refit = dataclasses.replace(how, options=pile.options)
    return Session(labels, Trainer(refit, output), model, text)


def _add_routes(app: FastAPI, session: Session, token: str | None) -> None:
    labels, admission = session.labels, guard.Admission()

    async def allowed(request: Request) -> None:
        guard.authorise(request, token)

    async def change_in(request: Request) -> _Change:
        async with admission.body_of(request) as body:
            try:
                return _Change.model_validate_json(body or b"{}")
            except ValidationError as error:
                raise HTTPException(422, "The page sent a change that makes no sense.") from error

    def route(method: str, path: str) -> Callable[[Any], Any]:
        return app.api_route(path, methods=[method], dependencies=[Depends(allowed)])

    @contextlib.contextmanager
    def changing() -> Iterator[None]:
        with session.lock:
            yield
        session.wake()

    Change = Annotated[_Change, Depends(change_in)]

    @route("GET", "/state")
    def state() -> Response:
        with session.lock:
            labels.refresh()
        return _json(views.state(session))

    @route("GET", "/items")
    def items(
        view: Literal["groups", "next", "random", "suspects", "labelled"] = "next",
        only: str = "",
        start: Annotated[int, Query(ge=0)] = 0,
    ) -> Response:
        return _json(views.page(session, view, only, start))

    @route("GET", "/photo")
    def photo(key: str, view: int = 0, large: bool = False) -> Response:
        pile, describer = labels.pile, session.describer
        if key not in labels.rows or view not in range(len(pile.photo_columns)):
            raise HTTPException(404, "There is no such photo.")
        levels = SIXTEEN_BITS if describer is None else photo_levels(describer.schema.columns)
        form = ImageFormat(_CLOSE_UP if large else _THUMBNAIL, "contain", levels)
        pixels = read_image(pile.path(pile.cells[pile.photo_columns[view]][labels.rows[key]]), form)
        headers = {"Cross-Origin-Resource-Policy": "same-origin"}
        return Response(as_jpeg(pixels), 200, headers, "image/jpeg")

    @route("POST", "/answers")
    def answer(change: Change) -> Response:
        with changing():
            step, clashes = labels.answer(change.answers, change.checked)
        return _json({"step": step, "clashes": clashes})

    @route("POST", "/classes")
    def add_class(change: Change) -> Response:
        with changing():
            return _json({"name": labels.add_class(change.name)})

    @route("POST", "/rename")
    def rename(change: Change) -> Response:
        with changing():
            session.check_renaming(change.name)
            return _json({"step": labels.rename(change.name, change.to)})

    @route("POST", "/undo")
    def undo(change: Change) -> Response:
        with changing():
            labels.undo(change.name)
        return _json({})

    @route("POST", "/save")
    def save() -> Response:
        with changing():
            session.trainer.ask_to_save(labels.records)
        return _json({})


def create_app(
    data: str | Path,
    labels: str | Path,
    model: str | Path | None = None,
    token: str | None = None,
    *,
    training: Sequence[str | Path] = (),
    target: str | None = None,
    from_folders: bool = False,
    **settings: Any,
) -> FastAPI:
    """The labelling page, as an ASGI app. `labels` is the CSV that it keeps.

    `settings` are the options of `polytome.read`, and the parameters of the classifier.
    """
    data, output, earlier = Path(data), Path(labels), None if model is None else Path(model)
    others = [Path(path) for path in training]
    if atomic.is_stream(output):
        raise InputError("The labels need a file, which is read again at the next run.")
    atomic.check_outputs([output], [data, *others, *filter(None, [earlier])])
    reading = {name: settings.pop(name, None) for name in ReadOptions.__annotations__}
    how = Refit(earlier, others, ReadOptions.checked(**reading), settings)
    how.check()
    with contextlib.ExitStack() as opened:
        opened.callback(_sole_writer(output).release)
        session = open_session(data, output, how, target, from_folders)
        opened.callback(session.close)
        closing = opened.pop_all()

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing:
            session.start()
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    files = resources.files(__package__)
    page, style, script = (
        files.joinpath(f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    page = page.replace("/* STYLE */", style).replace("/* SCRIPT */", script)
    app.get("/")(lambda: guard.own_page(page))
    _add_routes(app, session, token)

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> Response:
        return _json({"detail": for_command_line(str(error))}, 422)

    @app.exception_handler(OSError)
    def fail(_: Request, error: OSError) -> Response:
        said = f"Cannot write {output}: {error.strerror}. This change is not saved, so try again."
        return _json({"detail": said}, 507)

    return app
