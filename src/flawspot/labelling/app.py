"""The labelling page's HTTP routes."""

import threading
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from flawspot.labelling.labels import ClassName, Labels, Strict
from flawspot.labelling.store import Conflict
from flawspot.labelling.webapp import page_app
from flawspot.labelling.worklist import Worklist
from flawspot.wording import as_text

_MOST_BYTES = 2_000_000  # some 30,000 boxes


class _Save(Strict):
    key: str
    revision: str
    labels: Labels


class _NewClass(Strict):
    name: ClassName


def make_app(worklist: Worklist, finished: threading.Event) -> FastAPI:
    """The page's Finish button sets `finished`."""
    app = page_app(__package__, _MOST_BYTES, openapi_url=None)

    @app.exception_handler(Conflict)
    def conflict(request: Request, error: Conflict) -> Response:
        return JSONResponse({"error": as_text(error)}, 409)

    @app.get("/api/overview")
    def overview() -> Response:
        return JSONResponse(worklist.overview())

    @app.post("/api/classes")
    def add_class(new: _NewClass) -> dict[str, Any]:
        return {"name": new.name, "classes": worklist.add_class(new.name)}

    @app.get("/api/images/{id}")
    def open_image(id: str) -> dict[str, Any]:
        return worklist.open(id)

    @app.get("/api/images/{id}/picture")
    def picture(id: str, key: str) -> Response:
        return Response(worklist.picture(id, key), media_type="image/bmp")

    @app.put("/api/images/{id}")
    def save(id: str, change: _Save) -> dict[str, str]:
        return {"revision": worklist.save(id, change.key, change.revision, change.labels)}

    @app.post("/api/finish")
    def finish() -> dict[str, str]:
        finished.set()
        return {}

    return app
