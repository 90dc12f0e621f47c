"""The routes that search, show, review and export records."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import Field

from flawspot.errors import FlawspotError
from flawspot.labelling.photos import to_bmp
from flawspot.station.judging import Judge
from flawspot.station.records.exports import csv_chunks, export_reviewed
from flawspot.station.records.history import NoSuchRecord
from flawspot.station.records.record import record_json
from flawspot.station.records.reviews import Review, add_review, reviews_of
from flawspot.station.records.search import LAST_ID, Period, Search
from flawspot.station.web import shapes
from flawspot.station.web.previews import (
    part_picture,
    preview,
    proposal,
    stored_image,
    stored_pixels,
)

_MEDIA_TYPES = {
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".bmp": "image/bmp",
    ".tif": "image/tiff",
    ".webp": "image/webp",
    ".bin": "application/octet-stream",
}


class _Page(Search):
    before: int = Field(LAST_ID, ge=0, le=LAST_ID, description="the last id of the page before")
    limit: int = Field(50, ge=1, le=1000)


def add_record_routes(app: FastAPI, judge: Judge) -> None:
    history = judge.history

    @app.exception_handler(NoSuchRecord)
    def absent(request: Request, error: NoSuchRecord) -> Response:
        return JSONResponse({"error": str(error)}, 404)

    @app.get("/records", response_model=list[shapes.Record])
    def records(page: Annotated[_Page, Query()]) -> Response:
        """Search the records, newest first."""
        return JSONResponse([*map(record_json, history.newest(page, page.limit, page.before))])

    @app.get("/records.csv", response_class=Response)
    def records_as_csv(search: Annotated[Search, Query()]) -> Response:
        """All that match, oldest first."""
        return _download(csv_chunks(history, search), "records.csv", "text/csv")

    @app.get("/reviewed.zip", response_class=Response)
    def reviewed(search: Annotated[Search, Query()]) -> Response:
        """The reviewed parts, as data for `flawspot train`."""
        work = tempfile.TemporaryDirectory(prefix="flawspot-")
        data = Path(work.name, "reviewed")
        result = export_reviewed(history, search, data)
        if not result.parts:
            raise FlawspotError("no part that matches has been reviewed for training")
        if result.skipped:
            lines = (f"record {id}: {reason}\n" for id, reason in result.skipped)
            (data / "left-out.log").write_text("".join(lines), encoding="utf-8")
        archive = Path(shutil.make_archive(str(data), "zip", data.parent, data.name))

        def chunks() -> Iterator[bytes]:
            with work, archive.open("rb") as file:
                yield from iter(lambda: file.read(1 << 20), b"")

        return _download(chunks(), archive.name, "application/zip")

    @app.get("/records/{id}", response_model=shapes.Record)
    def record(id: int) -> Response:
        return JSONResponse(record_json(history.row(id)))

    @app.get("/records/{id}/image", response_class=Response)
    def image(id: int) -> Response:
        """The file as it was recorded."""
        encoded = stored_image(judge, row := history.row(id))
        return Response(encoded, media_type=_MEDIA_TYPES[PurePosixPath(row["image_file"]).suffix])

    @app.get("/records/{id}/picture", include_in_schema=False)
    def picture(id: int, exact: bool = False) -> Response:
        pixels = stored_pixels(judge, history.row(id))
        if exact:
            return Response(to_bmp(pixels), media_type="image/bmp")
        return Response(preview(pixels), media_type="image/jpeg")

    @app.get("/records/{id}/proposal", include_in_schema=False)
    def proposed(id: int) -> Response:
        return JSONResponse(proposal(judge, history.row(id)))

    @app.get("/records/{id}/reviews", response_model=list[shapes.PastReview])
    def reviews(id: int) -> Response:
        """Oldest first."""
        return JSONResponse(reviews_of(history, history.row(id)["id"]))

    @app.post("/records/{id}/reviews", response_model=shapes.Record)
    def review(id: int, review: Review) -> Response:
        """Confirm or overrule a verdict. The station's own stays in the record."""
        add_review(judge.store, history, id, review)
        return record(id)

    @app.get("/charts/pareto")
    def pareto(period: Annotated[Period, Query()]) -> dict[str, Any]:
        """Verdicts and causes, counted by whole quarters of an hour, without master parts."""
        return {"counts": history.counts(period), "causes": history.pareto(period)}

    @app.get("/charts/map")
    def places(search: Annotated[Search, Query()]) -> Response:
        """Where on the part the reasons of the latest 2,000 NG parts lie."""
        return JSONResponse(history.map(search))

    @app.get("/charts/part", include_in_schema=False)
    def part(recipe: str) -> Response:
        return Response(part_picture(judge, recipe), media_type="image/jpeg")

    @app.get("/events")
    def events(limit: Annotated[int, Query(ge=1, le=10000)] = 100) -> Response:
        """Starts and stops, changes of recipe, master checks and deletions, newest first."""
        return JSONResponse(history.events(limit))


def _download(chunks: Iterator[bytes], name: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(chunks, headers=headers, media_type=media_type)
