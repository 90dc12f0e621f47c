"""What the PLC asks of a camera or a folder."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, NoReturn, Protocol

from flawspot.errors import FlawspotError
from flawspot.images import Pixels
from flawspot.station.contract import Link, Outcome, Part


class Trigger(NamedTuple):
    number: int  # the PLC's own, for this part
    recipe: str | None
    serial: str
    master: bool
    deadline: float  # a reading of `time.monotonic`
    on_armed: Callable[[], None]  # to be called once the camera may be fired

    def part(self, capture: Callable[[], bytes | Pixels]) -> Part:
        return Part(
            capture,
            "plc",
            f"part {self.number}",
            self.recipe,
            self.serial,
            self.deadline,
            master=self.master,
        )

    def refused(self, cause: str) -> Part:
        """A part that is recorded as ERROR for this cause."""

        def capture() -> NoReturn:
            raise FlawspotError(cause)

        return replace(self.part(capture), deadline=None)


class Source(Link, Protocol):
    def judge(self, trigger: Trigger) -> Outcome:
        """Has a picture judged that was taken after this call began."""
