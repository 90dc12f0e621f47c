"""Noticing the pictures that arrive in a folder, and when each is whole.

It asks the file system again and again, since network shares send no reliable notices.
"""

import hashlib
import os
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from flawspot.decoding.formats import MOST_BYTES
from flawspot.errors import FlawspotError, ImageError
from flawspot.images import has_image_name, read_values
from flawspot.station.links.settings import FolderSettings

_SHARE_FOR_RECHECKS = 0.02  # of the time, spent on seeing whether old files were overwritten


class Stamp(NamedTuple):
    size: int
    changed: int  # nanoseconds


@dataclass(eq=False)
class Arrival:
    name: str  # below the folder
    stamp: Stamp
    still_since: float = 0
    next_read: float = 0

    @property
    def shown(self) -> str:
        return os.fsencode(self.name).decode(errors="replace")


class Arrivals:
    """One thread at a time may use it."""

    def __init__(
        self, name: str, folder: Path, settings: FolderSettings, has_judged: Callable[[str], bool]
    ) -> None:
        self.waiting: dict[str, Arrival] = {}
        self._name, self._folder, self._settings = name, folder, settings
        self._has_judged = has_judged
        self._past: dict[str, Stamp | None] = {}  # None: not a picture
        self._next_recheck = 0.0

    def key(self, name: str, stamp: Stamp) -> str:
        """Differs for a file that is overwritten, and stays when the folder is moved."""
        identity = ascii((self._name, name, *stamp))
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    def look(self, thoroughly: bool = False) -> list[Arrival]:
        """Brings `waiting` up to date, and returns what is new in it."""
        names = self._list()
        for known in (self._past, self.waiting):
            for gone in known.keys() - names:
                del known[gone]
        began = time.monotonic()
        recheck = thoroughly or began >= self._next_recheck
        found = [self._examine(name) for name in (names if recheck else names - self._past.keys())]
        if recheck:
            self._next_recheck = began + (time.monotonic() - began) / _SHARE_FOR_RECHECKS
        return [arrival for arrival in found if arrival]

    def oldest_first(self) -> list[Arrival]:
        return sorted(self.waiting.values(), key=lambda one: (one.stamp.changed, one.name))

    def read(self, arrival: Arrival) -> bytes | None:
        """The file's content, or None while it may yet change or become whole.

        After the timeout a damaged file is given as it is, so that its record shows it.
        """
        now, settle = time.monotonic(), self._settings.settle
        if self.waiting.get(arrival.name) is not arrival or now < arrival.next_read:
            return None
        if arrival.stamp.size > MOST_BYTES:
            raise FlawspotError(f"{arrival.shown}: is larger than {MOST_BYTES >> 20:,} MiB")
        given_up = now >= arrival.still_since + self._settings.timeout
        arrival.next_read = now + settle
        try:
            with (self._folder / arrival.name).open("rb") as file:
                content = file.read(arrival.stamp.size)
            if self._stamp(arrival.name) != arrival.stamp:
                return None
            if not given_up:
                read_values(content)
        except (ImageError, FileNotFoundError):
            return None
        except OSError as error:  # as on Windows, while the writer holds the file
            if given_up:
                raise FlawspotError(f"{arrival.shown}: {error.strerror}") from error
            return None
        return content

    def finish(self, arrival: Arrival) -> None:
        del self.waiting[arrival.name]
        self._past[arrival.name] = arrival.stamp

    def delete(self, arrival: Arrival) -> None:
        if self._stamp(arrival.name) == arrival.stamp:  # else it is the next part already
            (self._folder / arrival.name).unlink(missing_ok=True)

    def _list(self) -> set[str]:
        """As plain strings, which is several times faster than `files.walk` on a full folder."""
        names: set[str] = set()
        below = [""]
        while below:
            prefix = below.pop()
            try:
                with os.scandir(self._folder / prefix) as entries:
                    for entry in entries:
                        if entry.name.startswith("."):
                            continue
                        if entry.is_dir(follow_symlinks=False):
                            below.append(f"{prefix}{entry.name}/")
                        else:
                            names.add(prefix + entry.name)
            except OSError as error:
                if not (prefix and isinstance(error, FileNotFoundError)):
                    raise FlawspotError(f"{self._folder / prefix}: {error.strerror}") from error
        return names

    def _examine(self, name: str) -> Arrival | None:
        if name not in self._past and not has_image_name(Path(name)):
            self._past[name] = None
        if self._past.get(name, True) is None:
            return None
        stamp, known = self._stamp(name), self.waiting.get(name)
        if not stamp or stamp == (known.stamp if known else self._past.get(name)):
            return None
        if self._has_judged(self.key(name, stamp)):
            self.waiting.pop(name, None)
            self._past[name] = stamp
            return None
        arrival, now = known or Arrival(name, stamp), time.monotonic()
        arrival.stamp, arrival.still_since = stamp, now
        arrival.next_read = now + self._settings.settle
        self.waiting[name] = arrival
        self._past.pop(name, None)
        return None if known else arrival

    def _stamp(self, name: str) -> Stamp | None:
        try:
            status = os.stat(f"{self._folder}/{name}")  # noqa: PTH116
        except FileNotFoundError:
            return None
        except OSError:
            return Stamp(0, 0)  # reading it will say what is wrong
        return Stamp(status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
