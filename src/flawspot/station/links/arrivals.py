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
from flawspot.station.records.database import DATABASE

_SHARE_FOR_RECHECKS = 0.02  # of the time, spent on seeing whether old files were overwritten
_SAMPLE = 4096  # bytes from a file's middle; all of every file would make a restart slow
_SELF_CHECKING = (b"\xff\xd8", b"\x89PNG")  # JPEG and PNG do not decode with a part left out
_LEAST_BLANK_END, _LEAST_BLANK = 64, 1 << 16  # bytes; a header's padding is shorter than the second


class Stamp(NamedTuple):
    size: int
    written: int  # nanoseconds
    touched: int  # also moves for a writer that sets the time itself, as a copy does


@dataclass(eq=False)
class Arrival:
    name: str  # below the folder
    stamp: Stamp
    came: int  # the look that first saw it under any name, or 0 if it was judged under another
    still_since: float = 0
    next_read: float = 0
    key: str = ""  # once it has been read; it stays the same when the folder is moved

    @property
    def shown(self) -> str:
        return os.fsencode(self.name).decode(errors="replace")


class Arrivals:
    """One thread at a time may use it."""

    def __init__(
        self, name: str, folder: Path, settings: FolderSettings, has_judged: Callable[[str], bool]
    ) -> None:
        self.waiting: dict[str, Arrival] = {}
        self.looks = 0
        self._name, self._folder, self._settings = name, folder, settings
        self._has_judged = has_judged
        self._past: dict[str, Stamp | None] = {}  # None: not a picture
        self._next_recheck = 0.0

    def look(self, thoroughly: bool = False) -> None:
        """Brings `waiting` up to date."""
        names = self._list()
        self.looks += 1
        gone: dict[tuple[int, int], int] = {}  # `came` by size and time, which a renaming keeps
        for name in self._past.keys() - names:
            if stamp := self._past.pop(name):
                gone[stamp[:2]] = 0
        for name in self.waiting.keys() - names:
            arrival = self.waiting.pop(name)
            gone[arrival.stamp[:2]] = arrival.came
        began = time.monotonic()
        recheck = thoroughly or began >= self._next_recheck
        for name in names if recheck else names - self._past.keys():
            self._examine(name, gone)
        if recheck:
            self._next_recheck = began + (time.monotonic() - began) / _SHARE_FOR_RECHECKS

    def oldest_first(self) -> list[Arrival]:
        return sorted(self.waiting.values(), key=lambda one: (one.stamp.written, one.name))

    def read(self, arrival: Arrival) -> bytes | None:
        """The file's content, or None if it has been judged, or may yet change or become whole.

        After the timeout a damaged file is given as it is, so that its record shows it.
        """
        now = time.monotonic()
        if self.waiting.get(arrival.name) is not arrival or now < arrival.next_read:
            return None
        given_up = now >= arrival.still_since + self._settings.timeout
        arrival.next_read = now + self._settings.settle
        try:
            content = self._unjudged_content(arrival)
            if content is None or self._stamp(arrival.name) != arrival.stamp:
                return None
            height = len(read_values(content))
        except FileNotFoundError:
            return None
        except ImageError:
            return content if given_up else None
        except OSError as error:  # as on Windows, while the writer holds the file
            if given_up and self._is_new(arrival, b""):
                raise FlawspotError(f"{arrival.shown}: {error.strerror}") from error
            return None
        if self._settings.pure_black or not _has_blank(content, height):
            return content
        if given_up:
            raise FlawspotError(
                f"{arrival.shown}: part of it is all zeros, as if it was never finished; if the "
                "pictures do have rows of pure black, save them as PNG or set pure_black = true"
            )
        return None

    def finish(self, arrival: Arrival) -> None:
        del self.waiting[arrival.name]
        self._past[arrival.name] = arrival.stamp

    def delete(self, arrival: Arrival) -> None:
        if self._stamp(arrival.name) == arrival.stamp:  # else it is the next part already
            (self._folder / arrival.name).unlink(missing_ok=True)

    def _unjudged_content(self, arrival: Arrival) -> bytes | None:
        size = arrival.stamp.size
        with (self._folder / arrival.name).open("rb") as file:
            file.seek(size // 2)
            if not self._is_new(arrival, file.read(_SAMPLE)):
                return None
            if size > MOST_BYTES:
                raise FlawspotError(f"{arrival.shown}: is larger than {MOST_BYTES >> 20:,} MiB")
            file.seek(0)
            return file.read(size)

    def _is_new(self, arrival: Arrival, sample: bytes) -> bool:
        """Name, size and time alone recur: BMP files are of one size, and clocks may be coarse."""
        identity = ascii((self._name, arrival.name, *arrival.stamp[:2])).encode()
        arrival.key = hashlib.sha256(identity + sample).hexdigest()[:32]
        if judged := self._has_judged(arrival.key):
            self.finish(arrival)
        return not judged

    def _list(self) -> set[str]:
        """As plain strings, which is several times faster than `files.walk` on a full folder."""
        names: set[str] = set()
        below = [""]
        while below:
            prefix = below.pop()
            try:
                with os.scandir(self._folder / prefix) as listing:
                    entries = {entry.name: entry for entry in listing if entry.name[0] != "."}
                if DATABASE in entries:  # each picture in there would be judged and stored anew
                    if not prefix:
                        raise FlawspotError(f"{self._folder}: holds records; watch another folder")
                    continue
                for name, entry in entries.items():
                    if entry.is_dir(follow_symlinks=False):
                        below.append(f"{prefix}{name}/")
                    else:
                        names.add(prefix + name)
            except OSError as error:
                if not (prefix and isinstance(error, FileNotFoundError)):
                    raise FlawspotError(f"{self._folder / prefix}: {error.strerror}") from error
        return names

    def _examine(self, name: str, gone: dict[tuple[int, int], int]) -> None:
        if name not in self._past and not has_image_name(Path(name)):
            self._past[name] = None
        if self._past.get(name, True) is None:
            return
        stamp, known = self._stamp(name), self.waiting.get(name)
        if not stamp or stamp == (known.stamp if known else self._past.get(name)):
            return
        came, now = known.came if known else gone.get(stamp[:2], self.looks), time.monotonic()
        self.waiting[name] = Arrival(name, stamp, came, now, now + self._settings.settle)
        self._past.pop(name, None)

    def _stamp(self, name: str) -> Stamp | None:
        try:
            status = os.stat(f"{self._folder}/{name}")  # noqa: PTH116
        except FileNotFoundError:
            return None
        except OSError:
            return Stamp(0, 0, 0)  # reading it will say what is wrong
        stamp = Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return stamp if stat.S_ISREG(status.st_mode) else None


def _has_blank(content: bytes, height: int) -> bool:
    """Space that a writer has reserved and not yet filled reads as zeros, and decodes as black."""
    row = max(len(content) // height, _LEAST_BLANK_END)
    return not content.startswith(_SELF_CHECKING) and (
        content.endswith(bytes(row)) or bytes(_LEAST_BLANK) in content
    )
