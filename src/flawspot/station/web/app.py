"""The routes that judge parts and run the station."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from importlib.metadata import version
from typing import Any
from urllib.parse import parse_qsl

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from flawspot.errors import describe_invalid
from flawspot.labelling.labels import Strict
from flawspot.labelling.webapp import page_app
from flawspot.station.condition import Condition
from flawspot.station.contract import Part
from flawspot.station.judging import Judge
from flawspot.station.records.reviews import Person
from flawspot.station.web import shapes
from flawspot.station.web.previews import trial
from flawspot.station.web.records import add_record_routes

_SECONDS_TO_SEND = 30  # a client that stalls must not keep its place in the queue
_IMAGE_BODY = {
    "requestBody": {
        "required": True,
        "description": "A JPEG, PNG, BMP, TIFF or WebP file as it is, not a form",
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class _Asked(Strict):
    recipe: str | None = Field(None, max_length=255, description="needed if there are several")
    serial: str | None = Field(None, max_length=255)
    master: bool = Field(False, description="the known-bad part of a shift-start check")


class _Signed(Strict):
    by: Person


class _MasterNext(Strict):
    next: bool


class _Queue:
    """Counts a request from before its body is read, so it bounds memory too."""

    def __init__(self, judge: Judge, workers: Executor) -> None:
        self._most, self._metrics = judge.settings.http.queue, judge.metrics
        self._workers = workers
        self._length = 0
        judge.metrics.queued.set_function(lambda: self._length)

    async def answer(self, request: Request, work: Callable[[bytes], object]) -> Response:
        if self._length >= self._most:
            self._metrics.refused.inc()
            message = f"{self._most} parts are waiting already, so this one was not judged"
            raise HTTPException(503, message, {"Retry-After": "1"})
        self._length += 1
        try:
            async with asyncio.timeout(_SECONDS_TO_SEND):
                body = await request.body()
            return JSONResponse(await asyncio.wrap_future(self._workers.submit(work, body)))
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the image did not arrive whole") from None
        finally:
            self._length -= 1


def _read_query(query: bytes) -> _Asked:
    """FastAPI's own parsing is slower, and would alter a serial number that is not UTF-8."""
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
        if len(values := dict(pairs)) < len(pairs):
            raise HTTPException(422, "a key of the query is given twice")
        return _Asked.model_validate(values)
    except UnicodeDecodeError as error:
        raise HTTPException(422, "the query is not UTF-8") from error
    except ValidationError as error:
        raise HTTPException(422, describe_invalid(error)) from error


def make_app(judge: Judge, condition: Condition, workers: Executor, token: str | None) -> FastAPI:
    most_bytes = round(judge.settings.http.most_megabytes * 1e6)
    app = page_app(
        __package__,
        most_bytes,
        token,
        title="flawspot station",
        version=version("flawspot"),
        responses=shapes.refusals({"4XX": "The request was refused"}),
    )
    queue = _Queue(judge, workers)
    bounded = shapes.refusals({413: "The body is too large", 503: "The queue is full"})

    asked_for = [
        {"name": name, "in": "query", "schema": schema}
        for name, schema in _Asked.model_json_schema()["properties"].items()
    ]

    @app.post(
        "/inspect",
        response_model=shapes.Record,
        responses=bounded,
        openapi_extra={**_IMAGE_BODY, "parameters": asked_for},
    )
    async def inspect(request: Request) -> Response:
        """Judge and record one part. Status 200 carries any verdict; only `OK` passes."""

        def work(body: bytes) -> dict[str, Any]:
            return judge.judge_fully(Part(lambda: body, "http", **vars(asked)))[1]

        try:
            asked = _read_query(request.scope["query_string"])
            return await queue.answer(request, work)
        except HTTPException as error:
            judge.show_refusal("http", error.detail)
            raise

    @app.post("/try", responses=bounded, openapi_extra=_IMAGE_BODY)
    async def try_image(request: Request, recipe: str | None = None) -> Response:
        """Show what a recipe finds in a picture. Nothing is recorded, so there is no verdict."""
        live = judge.recipes.choose(recipe)
        return await queue.answer(request, lambda body: trial(live.recipe, body))

    unhealthy = {"model": shapes.Health, "description": "It cannot"}

    @app.get("/health", response_model=shapes.Health, responses={503: unhealthy})
    def health() -> Response:
        """Whether the station can judge parts."""
        return JSONResponse(state := condition.health(), 200 if state["ok"] else 503)

    @app.get("/status")
    def status() -> Response:
        """The health, the latest part and the shift's yield."""
        return JSONResponse(condition.status())

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(condition.metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.post("/recipes/{name}/reload")
    def reload(name: str, signed: _Signed) -> dict[str, str]:
        """Read a recipe's file again, for the next part. A broken one leaves the old running."""
        live = judge.recipes.reload(name, signed.by)
        condition.edited = judge.recipes.edited()
        return {"name": live.name, "digest": live.digest}

    @app.post("/recipes/{name}/release")
    def release(name: str, signed: _Signed) -> dict[str, str]:
        """Let a held recipe pass parts again without a master check."""
        judge.masters.release(judge.recipes.choose(name).name, signed.by)
        return {"name": name}

    @app.put("/master")
    def master(change: _MasterNext) -> _MasterNext:
        """Say whether the next part, from any source, is the known-bad master."""
        judge.masters.armed = change.next
        return change

    add_record_routes(app, judge)
    return app
