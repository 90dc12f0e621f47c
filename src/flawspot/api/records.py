"""`flawspot records`."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from flawspot.errors import FlawspotError, describe_invalid
from flawspot.files import PathLike, check_output, write_atomically
from flawspot.station.records.database import DATABASE
from flawspot.station.records.exports import Exported, csv_chunks, export_reviewed
from flawspot.station.records.history import History
from flawspot.station.records.search import Search


@dataclass(frozen=True)
class RecordsSummary:
    counts: dict[str, Any]  # OK, NG, ERROR and yield
    causes: list[dict[str, Any]]  # the commonest first
    reviewed: Exported | None

    def to_json(self) -> dict[str, Any]:
        exported = self.reviewed and {
            "parts": self.reviewed.parts,
            "skipped": [skipped._asdict() for skipped in self.reviewed.skipped],
        }
        return {**vars(self), "reviewed": exported}


def records(
    records: PathLike,
    *,
    csv: PathLike | None = None,
    reviewed: PathLike | None = None,
    of: str | None = None,
    since: str | datetime | None = None,
    until: str | datetime | None = None,
) -> RecordsSummary:
    """Sum up a station's records, or those of the recipe named `of`. The station may be running.

    `csv` is a file for all of them, and `reviewed` a folder for the reviewed ones as training data.
    """
    if "" in (csv, reviewed):  # an unset shell variable must not mean the current folder
        raise FlawspotError("the name of the file or folder to write is empty")
    history, search = History(Path(records)), period(since, until, of)
    if of not in (None, *(names := history.recipe_names())):
        raise FlawspotError(f"{records}: has no recipe named '{of}', only {', '.join(names)}")
    if csv is not None:
        check_output(Path(csv), history.folder.glob(f"{DATABASE}*"))
        write_atomically(Path(csv), csv_chunks(history, search))
    exported = None if reviewed is None else export_reviewed(history, search, Path(reviewed))
    return RecordsSummary(history.counts(search), history.pareto(search), exported)


def period(
    since: str | datetime | None, until: str | datetime | None, recipe: str | None = None
) -> Search:
    try:
        return Search.model_validate({"since": since, "until": until, "recipe": recipe})
    except ValidationError as error:
        cause = describe_invalid(error)
        raise FlawspotError(f"{cause}; give 2027-01-31 or 2027-01-31T06:00") from error
