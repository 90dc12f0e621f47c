"""Records as a spreadsheet, and reviewed parts as data for training."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from flawspot.errors import ImageError
from flawspot.labelling.labels import Labels
from flawspot.labelling.photos import decode, key_of
from flawspot.labelling.store import open_store
from flawspot.station.records.history import History
from flawspot.station.records.pictures import load_picture
from flawspot.station.records.record import record_json
from flawspot.station.records.reviews import reviews_of
from flawspot.station.records.search import Search

_HEADING = (
    "id,time,serial,verdict,causes,reasons,recipe,recipe_digest,model_sha256,origin,master,"
    "image,image_file,total_ms,reviewed,reviewer,reviewed_at,note"
)
# A spreadsheet that splits at `;` or a tab does not see our quotes, so it splits at line ends too.
_FORMULA = re.compile(r'(^|\r\n?+|[;\t\n])(?=[\s"]*[=+\-@])')
_CHUNK = 1 << 16


class Skipped(NamedTuple):
    id: int
    reason: str


@dataclass
class Exported:
    parts: int = 0
    skipped: list[Skipped] = field(default_factory=list)


def csv_chunks(history: History, search: Search) -> Iterator[bytes]:
    text = io.StringIO()
    text.write("\ufeff")  # without it, Excel does not read UTF-8
    writer = csv.DictWriter(text, _HEADING.split(","), extrasaction="ignore")
    writer.writeheader()
    for record in map(record_json, history.all(search)):
        record["causes"] = " | ".join(record["causes"])
        record["reasons"] = " | ".join(reason["message"] for reason in record["reasons"])
        record["total_ms"] = record["timings_ms"].get("total")
        if record["reviewed"]:
            review = reviews_of(history, record["id"])[-1]
            record.update(
                reviewer=review["reviewer"], reviewed_at=review["time"], note=review["note"]
            )
        writer.writerow(
            {k: _FORMULA.sub(r"\1'", v) if isinstance(v, str) else v for k, v in record.items()}
        )
        if text.tell() > _CHUNK:
            yield text.getvalue().encode()
            text.seek(0)
            text.truncate()
    yield text.getvalue().encode()


def export_reviewed(history: History, search: Search, out: Path) -> Exported:
    """`out` is new, or a folder of `flawspot label`, in which no label is replaced."""
    result = Exported()
    reviewed = search.model_copy(update={"review": search.review or "done"})
    ids, values = reviewed.select("id", "ASC", -1)
    rows = history.query(
        f"""SELECT id, image_file, image_crc, boxes FROM records
        JOIN (SELECT record, boxes, max(id) AS latest FROM reviews GROUP BY record) ON record = id
        WHERE id IN ({ids}) ORDER BY latest DESC""",
        values,
    )
    with open_store(out) as data:
        for id, file, crc, boxes in rows:
            try:
                if boxes is None:
                    raise ImageError("its review keeps it out of training")
                encoded = load_picture(history.folder, file, crc)
                # By content alone, so that one picture is never there twice with other labels.
                photo = decode(Path(file), key_of(Path("reviewed"), encoded), encoded)
            except ImageError as error:
                result.skipped.append(Skipped(id, str(error)))
                continue
            labels = Labels(boxes=(boxes := json.loads(boxes)), good=not boxes)
            stored, revision = data.read(photo.key)
            if not revision:
                data.write(photo, labels, revision)
            elif not _alike(stored, labels):
                result.skipped.append(Skipped(id, f"{photo.key} has other labels there already"))
                continue
            result.parts += 1
    return result


def _alike(a: Labels, b: Labels) -> bool:
    """Apart from the rounding of a label file."""
    rounded = ([(x.label, [round(e, 2) for e in x.box]) for x in side.boxes] for side in (a, b))
    return next(rounded) == next(rounded)
