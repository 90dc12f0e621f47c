"""From a part to its recorded verdict. A part that was not judged and recorded is never OK."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import simplejpeg

from flawspot.errors import FlawspotError, ImageError
from flawspot.images import Pixels, as_rgb, read_image, read_values
from flawspot.labelling.photos import encode, suffix_of
from flawspot.station.case import Case
from flawspot.station.causes import cause_of, unjudged
from flawspot.station.contract import Outcome, Part
from flawspot.station.drift import Drift
from flawspot.station.masters import Masters
from flawspot.station.metrics import Metrics
from flawspot.station.recipes import Live, Recipes
from flawspot.station.records.history import History
from flawspot.station.records.record import Row, record_json
from flawspot.station.records.store import Store
from flawspot.station.settings import StationSettings
from flawspot.wording import as_text

log = logging.getLogger(__name__)

_LATE = "too late"
_QUIET_SECONDS = 60  # between two log lines for one cause of ERROR
_STUCK_SECONDS = 60
_LEAST_PROBE = 1 << 16  # bytes


class Judge:
    """The `Line` that links call."""

    def __init__(self, settings: StationSettings, recipes: Recipes, store: Store) -> None:
        self.settings = settings
        self.recipes = recipes
        self.store = store
        self.history = History(store.folder)
        self.masters = Masters(settings.shifts, self.recipe_names(), store, self.history)
        self.drift = Drift(store, self.history)
        self.metrics = Metrics()
        self.latest: dict[str, Any] | None = None  # since the start, and also if unrecorded
        self.storage_fault: str | None = None
        self._room_needed = _LEAST_PROBE
        self._logged: dict[str, float] = {}
        self._under_way: dict[Case, float] = {}  # since when, once each had its picture

    def judge(self, part: Part) -> Outcome:
        return self.judge_fully(part)[0]

    def judge_fully(self, part: Part) -> tuple[Outcome, dict[str, Any]]:
        """Also gives the record, as `GET /records/{id}` would."""
        case = Case(part, (armed := self.masters.take_armed()) or part.master)
        with case.step("no picture", "capture"):
            case.source = part.capture()
        self._under_way[case] = time.monotonic()
        try:
            return self._settle(case)
        finally:
            del self._under_way[case]
            if armed and case.found not in ("OK", "NG"):  # or a second try would count as a part
                self.masters.armed = True

    def show_refusal(self, origin: str, message: str) -> None:
        """A part was turned away unseen, so the last part's verdict must leave the page."""
        case = Case(Part(bytes, origin), master=False)
        case.fail("refused", message)
        self._show(case, None, case.row())

    def _settle(self, case: Case) -> tuple[Outcome, dict[str, Any]]:
        with case.step("no recipe"):
            case.live = self.recipes.choose(case.part.recipe)
        if "no picture" not in map(cause_of, case.reasons):
            with case.step("unreadable image", "decode"):
                self._decode(case)
        if case.live and case.pixels is not None:
            self._inspect(case, case.live, case.pixels)
        if late := case.is_late:
            case.fail(_LATE, "the verdict was not ready by its deadline")
        id, row = self._record(case)
        if id and not late and case.is_late:
            self.overrule_late(id, case.fail(_LATE, "recording took it past its deadline").message)
            row = case.row()

        live, inspection = case.live, case.inspection
        if id and live and case.master and inspection.verdict == "NG":
            with self._noting_faults():
                self.masters.passed(live.name, id)
        self._count(case, record := self._show(case, id, row))
        return Outcome(id, inspection, live.studs if live else ()), record

    def _show(self, case: Case, id: int | None, row: Row) -> dict[str, Any]:
        versions = {
            "digest": case.live and case.live.digest,
            "model_sha256": case.live and case.live.recipe.model.sha256,
        }
        self.latest = record = record_json(
            {**row._asdict(), **versions, "id": id, "reviewed": None}
        )
        return record

    def _decode(self, case: Case) -> None:
        read = case.live.recipe.model.read if case.live else read_image
        try:
            if not isinstance(case.source, bytes) and self.settings.records.frames == "jpeg":
                # What is judged is what is kept, so that a replay sees the same.
                case.source = bytes(simplejpeg.encode_jpeg(as_rgb(read(case.source)), quality=95))
            case.pixels = read(case.source)
        except ImageError as error:
            raise ImageError(f"{case.part.name}: {str(error).removeprefix('image: ')}") from error

    def _inspect(self, case: Case, live: Live, pixels: Pixels) -> None:
        with case.step("internal fault", "inspect"):
            found = live.recipe.inspect(pixels, as_text(case.part.name))
            case.reasons += found.reasons
            case.found, case.pose = found.verdict, found.pose
            if not case.master:
                if hold := self.masters.hold(live.name):
                    case.fail("held", hold)
            elif miss := self.masters.miss(live.name, found):
                case.fail("master passed", miss)
                with self._noting_faults():
                    self.masters.failed(live.name, miss)

    def _record(self, case: Case) -> tuple[int | None, Row]:
        known = len(case.reasons)
        with case.step("not recorded", "store"), self._storing(case):
            self._store_image(case)
        case.timings["total"] = round(1000 * (time.perf_counter() - case.started), 2)
        # A file that will be offered again is better judged again than recorded without its image.
        if len(case.reasons) == known or case.part.once is None:
            with case.step("not recorded"), self._storing(case):
                return self.store.add(row := case.row(), case.part.once), row
        if case.image:
            self.store.pictures.remove(case.image.file)
            case.image = None
        return None, case.row()

    def _store_image(self, case: Case) -> None:
        if not (case.reasons or self.settings.records.ok_images):
            return
        readable = case.pixels is not None
        if readable and not isinstance(case.source, bytes):
            case.source = encode(read_values(case.source), ".png")
        if isinstance(case.source, bytes) and case.source:
            suffix = suffix_of(case.source) if readable else ".bin"
            case.image = self.store.pictures.save(case.source, suffix, case.arrived)

    @contextmanager
    def _storing(self, case: Case) -> Iterator[None]:
        try:
            yield
        except FlawspotError as error:
            self._room_needed = max(len(case.source), _LEAST_PROBE)
            raise FlawspotError(self._note_fault(error)) from error

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        """For a write whose failure can let no part pass."""
        try:
            yield
        except FlawspotError as error:
            self._note_fault(error)

    def _note_fault(self, error: FlawspotError) -> str:
        self.storage_fault = fault = as_text(f"records cannot be written: {error}")
        return fault

    def _count(self, case: Case, record: dict[str, Any]) -> None:
        metrics, recipe = self.metrics, record["recipe"] or ""
        metrics.seconds.observe(time.perf_counter() - case.started)
        if record["id"] is None:
            metrics.unrecorded.inc()
        if not case.master:
            metrics.parts.labels(recipe, record["verdict"]).inc()
            for cause in record["causes"]:
                metrics.causes.labels(recipe, cause).inc()
            if case.live and case.pixels is not None:
                self.drift.offer(case.live, case.pixels, case.found == "OK")
        if record["verdict"] == "ERROR":
            reason, now = case.reasons[-1], time.monotonic()
            if now >= self._logged.get(cause_of(reason), now):
                self._logged[cause_of(reason)] = now + _QUIET_SECONDS
                with suppress(OSError):  # standard error may lie on the full disk too
                    log.warning("ERROR from %s: %s", case.part.origin, reason.message)

    def check_storage(self) -> None:
        """Ends a storage fault once a record would fit again."""
        if self.storage_fault:
            with suppress(FlawspotError):
                self.masters.record_holds()
                self.store.probe(self._room_needed)
                self.storage_fault = None

    def longest_wait(self) -> float:
        """Seconds, of the parts that are under way."""
        now = time.monotonic()
        return now - min(self._under_way.copy().values(), default=now)

    def fault(self) -> str | None:
        """Why no part can pass now."""
        if self.longest_wait() > _STUCK_SECONDS:
            return "a part has waited over a minute for its verdict; the disk or the model hangs"
        return self.storage_fault

    def can_judge(self) -> bool:
        return self.fault() is None

    def recipe_names(self) -> Sequence[str]:
        return list(self.recipes.live)

    def has_judged(self, once: str) -> bool:
        return self.history.has_judged(once)

    def overrule_late(self, id: int, message: str) -> None:
        with self._noting_faults():
            self.store.turn_to_error(id, unjudged(_LATE, message))
            if self.latest and self.latest["id"] == id:
                self.latest = record_json(self.history.row(id))

    def records_after(self, id: int, most: int) -> list[dict[str, Any]]:
        return self.history.records_after(id, most)

    def bookmark(self, name: str) -> int:
        return self.history.bookmark(name)

    def set_bookmark(self, name: str, id: int) -> None:
        with self._noting_faults():
            self.store.set_bookmark(name, id)
