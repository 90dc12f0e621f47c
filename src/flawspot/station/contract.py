"""What the station and its links to cameras, folders, the PLC and MQTT know of each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from flawspot.images import Pixels
from flawspot.inspection.verdict import Inspection


@dataclass(frozen=True)
class Part:
    """A request for one verdict."""

    capture: Callable[[], bytes | Pixels]  # its FlawspotError is recorded as an ERROR verdict
    origin: str  # the link that asks, such as "http" or "plc"
    name: str = "image"
    recipe: str | None = None
    serial: str | None = None
    deadline: float | None = None  # a reading of `time.monotonic`; a later verdict is ERROR
    once: str | None = None  # stored with the record in one transaction, for `has_judged`
    master: bool = False  # the known-bad part of a shift-start check, kept out of the yield


class Outcome(NamedTuple):
    id: int | None  # None: nothing could be recorded, and so the verdict is ERROR
    inspection: Inspection
    studs: Sequence[str] = ()  # the names of all the recipe's studs, in its order


class Line(Protocol):
    """The station, as its links see it. Any thread may call."""

    def judge(self, part: Part) -> Outcome:
        """Returns once the record would survive a power cut. A failure is an ERROR verdict."""

    def can_judge(self) -> bool: ...

    def recipe_names(self) -> Sequence[str]:
        """In the order in which they were given."""

    def has_judged(self, once: str) -> bool:
        """Stays true after the record itself has passed its retention."""

    def overrule_late(self, id: int, message: str) -> None:
        """Turn a record into ERROR, because its verdict did not reach the line in time."""

    def records_after(self, id: int, most: int) -> list[dict[str, Any]]:
        """Oldest first, each as `GET /records/{id}` gives it."""

    def bookmark(self, name: str) -> int:
        """The last record that a link has dealt with, or 0. It survives a restart."""

    def set_bookmark(self, name: str, id: int) -> None: ...


class LinkState(NamedTuple):
    ok: bool
    message: str


class Link(Protocol):
    """Runs on threads of its own between `start` and `stop`."""

    @property
    def name(self) -> str: ...

    @property
    def needed_to_judge(self) -> bool:
        """Whether `/health` fails while this link is down."""

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def state(self) -> LinkState: ...
