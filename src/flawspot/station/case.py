"""One part on its way through the station, and what is known of it so far."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from flawspot.errors import FlawspotError
from flawspot.images import Pixels, Values
from flawspot.inspection.pose import Pose
from flawspot.inspection.verdict import Inspection, Reason, Verdict
from flawspot.station.causes import unjudged
from flawspot.station.contract import Part
from flawspot.station.recipes import Live
from flawspot.station.records.pictures import StoredImage
from flawspot.station.records.record import Row, verdict_columns
from flawspot.wording import as_text

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Case:
    part: Part
    master: bool
    arrived: float = field(default_factory=time.time)
    started: float = field(default_factory=time.perf_counter)
    timings: dict[str, float] = field(default_factory=dict)
    reasons: list[Reason] = field(default_factory=list)
    live: Live | None = None
    source: bytes | Values = b""
    pixels: Pixels | None = None
    found: Verdict | None = None
    pose: Pose | None = None
    image: StoredImage | None = None

    @property
    def inspection(self) -> Inspection:
        return Inspection(as_text(self.part.name), tuple(self.reasons), self.pose)

    @property
    def is_late(self) -> bool:
        return self.part.deadline is not None and time.monotonic() > self.part.deadline

    def fail(self, cause: str, message: object) -> Reason:
        self.reasons.append(unjudged(cause, as_text(message)))
        return self.reasons[-1]

    @contextmanager
    def step(self, cause: str, timing: str | None = None) -> Iterator[None]:
        """Whatever goes wrong in it is an ERROR verdict."""
        started = time.perf_counter()
        try:
            yield
        except FlawspotError as error:
            self.fail(cause, error)
        except Exception as error:
            self.fail("internal fault", f"flawspot failed: {error!r}")
            log.exception("flawspot failed on %s: %r", self.part.name, error)
        if timing:
            self.timings[timing] = round(1000 * (time.perf_counter() - started), 2)

    def row(self) -> Row:
        size = None if self.pixels is None else self.pixels.shape[1::-1]
        return Row(
            time=self.arrived,
            master=self.master,
            recipe=self.live.name if self.live else None,
            version=self.live.version if self.live else None,
            serial=as_text(self.part.serial or "").replace("\0", "?") or None,  # SQL ends at NUL
            origin=self.part.origin,
            name=as_text(self.part.name),
            found=self.found,
            width=size[0] if size else None,
            height=size[1] if size else None,
            image_file=self.image.file if self.image else None,
            image_crc=self.image.crc if self.image else None,
            timings=json.dumps(self.timings),
            **verdict_columns(self.inspection, size),
        )
