"""A question about records, and the SQL that answers it without reading them all."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from flawspot.inspection.verdict import Verdict
from flawspot.station.records.database import BLOCK

LAST_ID = 2**63 - 1

Moment = Annotated[datetime, Field(description="ISO 8601; without a zone, the station's own")]

_SERIAL = "LIKE :serial ESCAPE '\\'"
_BLOCK_TESTS = {
    "since": "latest >= :since",
    "until": "earliest < :until",
    "recipe": "instr(recipes, json_quote(:recipe))",
    "serial": f"serials {_SERIAL}",
}
_RECORD_TESTS = {
    "verdict": "verdict = :verdict",
    "cause": "instr(causes, :cause)",
    "master": "master = :master",
    "since": "time >= :since",
    "until": "time < :until",
    "recipe": "recipe = :recipe",
    "serial": f"serial {_SERIAL}",
}
_REVIEW_TESTS = {
    "open": "reviewed IS NULL",
    "done": "reviewed IS NOT NULL",
    "overruled": "reviewed != verdict",
    "escape": "reviewed = 'NG' AND verdict = 'OK'",
}


class Period(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Moment | None = None
    until: Moment | None = None
    recipe: str | None = None

    @property
    def times(self) -> tuple[float, float]:
        return _unix(self.since, 0), _unix(self.until, 1e12)


class Search(Period):
    serial: str | None = Field(default=None, max_length=1000, description="any part of it")
    verdict: Verdict | None = None
    cause: str | None = Field(default=None, description="as the Pareto chart names it")
    review: Literal["open", "done", "overruled", "escape"] | None = None
    master: bool | None = None

    def select(
        self, columns: str, order: str, most: int, after: int = 0, before: int = LAST_ID
    ) -> tuple[str, dict[str, Any]]:
        """A query and its values. `order` is ASC or DESC, and `most` is -1 for all."""
        values = {key: value for key, value in self if value not in (None, "")}
        in_block = [test for key, test in _BLOCK_TESTS.items() if key in values]
        index, in_index = self._index()
        tests = [in_index, *(test for key, test in _RECORD_TESTS.items() if key in values)]
        tests += [_REVIEW_TESTS[self.review]] if self.review else []
        sql = f"""SELECT {columns} FROM blocks CROSS JOIN records {index}
            WHERE first > :after - {BLOCK} AND first < :before
            AND (earliest IS NULL OR {" AND ".join(in_block) or 1})
            AND id BETWEEN max(first, :after + 1) AND min(first + {BLOCK}, :before) - 1
            AND {" AND ".join(tests)} ORDER BY first {order}, id {order} LIMIT {most}"""
        escaped = (self.serial or "").translate({ord(c): f"\\{c}" for c in "\\%_"})
        values["since"], values["until"] = self.times
        values.update(cause=json.dumps(self.cause), serial=f"%{escaped}%")
        return sql, {**values, "after": after, "before": before}

    def _index(self) -> tuple[str, str]:
        """The smallest that holds every match, and the condition that defines it."""
        if self.review and self.review != "open":
            return "INDEXED BY reviewed", "reviewed IS NOT NULL"
        if self.master:
            return "INDEXED BY masters", "master"
        if self.cause or self.verdict in ("NG", "ERROR"):
            return "INDEXED BY rejects", "verdict != 'OK'"
        return "NOT INDEXED", "1"


def _unix(moment: datetime | None, otherwise: float) -> float:
    if moment is None:
        return otherwise
    with suppress(OSError, OverflowError, ValueError):  # local time fails in the far years
        return moment.timestamp()
    return 0 if moment.year < 2000 else 1e12
