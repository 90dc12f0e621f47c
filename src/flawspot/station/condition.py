"""Whether the station can judge parts, and what its operator should know."""

import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from prometheus_client import generate_latest

from flawspot.errors import FlawspotError
from flawspot.station.contract import Link
from flawspot.station.judging import Judge
from flawspot.station.records.record import iso_time
from flawspot.station.records.search import Period
from flawspot.wording import as_text

_LITTLE_ROOM = 2e9  # bytes
_SLOW_SECONDS = 1  # then the page stops showing the verdict of the part before


class Condition:
    def __init__(self, judge: Judge, links: Sequence[Link]) -> None:
        self._judge = judge
        self._links = links
        self.edited: list[str] = []  # recipes whose files differ from what is running
        self.chores: dict[str, str] = {}  # why each background job last failed

    def health(self) -> dict[str, Any]:
        """A problem stops some or all parts from passing; a notice does not."""
        judge, masters = self._judge, self._judge.masters
        problems = [fault] if (fault := judge.fault()) else []
        notices = [*judge.recipes.failures.values(), *self.chores.values()]
        links, recipes = [], []
        for link in self._links:
            ok, message = link.state()
            links.append({"name": link.name, "ok": ok, "message": as_text(message)})
            if not ok:
                (problems if link.needed_to_judge else notices).append(
                    as_text(f"{link.name}: {message}")
                )
        for name, live in judge.recipes.live.items():
            if hold := masters.hold(name):
                problems.append(hold)
            elif masters.is_due(name):
                notices.append(f"{name}: this shift's master check is due")
            if name in self.edited and name not in judge.recipes.failures:
                notices.append(
                    f"{name}: its file has changed, and goes live on a reload or restart"
                )
            drift = judge.drift.notices(live)
            notices += [f"{name}: {message}" for message in drift.values()]
            recipes.append(
                {
                    "name": name,
                    "digest": live.digest,
                    "model_sha256": live.recipe.model.sha256,
                    "status": live.recipe.status,
                    "held": bool(hold),
                    "drift": list(drift),
                }
            )
        if (free := self._free_bytes()) < _LITTLE_ROOM and not judge.storage_fault:
            notices.append("the records' disk is nearly full; once it is, every part is ERROR")
        return {
            "ok": not problems,
            "problems": problems,
            "notices": notices,
            "links": links,
            "recipes": recipes,
            "disk_free_bytes": free,
        }

    def status(self) -> dict[str, Any]:
        """All that the operator's page shows."""
        judge, now = self._judge, time.time()
        began = judge.settings.shifts.began(now)
        counts = None
        with suppress(FlawspotError):  # a page is needed most when the disk fails
            counts = judge.history.counts(Period(since=datetime.fromtimestamp(began, UTC)))
        return {
            **self.health(),
            "name": judge.settings.name,
            "time": iso_time(now),
            "shift_began": iso_time(began),
            "counts": counts,
            "waiting": judge.longest_wait() > _SLOW_SECONDS,
            "latest": judge.latest,
            "master_next": judge.masters.armed,
        }

    def metrics(self) -> bytes:
        metrics, health = self._judge.metrics, self.health()
        metrics.healthy.set(health["ok"])
        metrics.free_bytes.set(health["disk_free_bytes"])
        for link in health["links"]:
            metrics.link_up.labels(link["name"]).set(link["ok"])
        for recipe in health["recipes"]:
            name = recipe["name"]
            metrics.held.labels(name).set(recipe["held"])
            for measure in ("brightness", "sharpness", "scores"):
                metrics.drift.labels(name, measure).set(measure in recipe["drift"])
            for verdict in ("OK", "NG", "ERROR"):  # a rate needs a series that starts at 0
                metrics.parts.labels(name, verdict)
        return generate_latest(metrics.registry)

    def _free_bytes(self) -> int:
        try:
            return shutil.disk_usage(self._judge.store.folder).free
        except OSError:
            return 0
