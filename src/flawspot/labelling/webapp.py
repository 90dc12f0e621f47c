"""What the labelling page's server and the station's have in common."""

from importlib.resources import files
from pathlib import PurePath
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from flawspot.errors import FlawspotError
from flawspot.labelling.guard import Guard, refusal
from flawspot.wording import as_text

# Stated here, since `mimetypes` asks the Windows registry, which may call a script plain text.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def page_app(package: str, most_bytes: int, token: str | None = None, **settings: Any) -> FastAPI:
    """Serves the `static` folder of `package` behind `Guard`, and errors as `{"error": text}`.

    It has no telemetry, and none of FastAPI's docs pages, which load from a CDN.
    """
    app = FastAPI(docs_url=None, redoc_url=None, telemetry={"auto_configure": False}, **settings)
    app.add_middleware(Guard, most_bytes=most_bytes, token=token)
    folders = (files(name) / "static" for name in (__package__, package))  # the editor is shared
    static = {file.name: file for folder in folders for file in folder.iterdir()}

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return refusal(error)

    @app.exception_handler(FlawspotError)
    def failed(request: Request, error: FlawspotError) -> Response:
        return JSONResponse({"error": as_text(error)}, 422)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        named = cause if fault["type"] == "value_error" else f"{fault['loc'][-1]}: {cause}"
        return JSONResponse({"error": as_text(named)}, 422)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return asset("index.html")

    @app.get("/static/{name}", include_in_schema=False)
    def asset(name: str) -> Response:
        if name not in static:
            raise HTTPException(404)
        return Response(static[name].read_bytes(), media_type=_MEDIA_TYPES[PurePath(name).suffix])

    return app
