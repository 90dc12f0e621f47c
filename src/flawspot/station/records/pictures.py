"""The image files, in a folder for each hour of UTC."""

import os
import secrets
import threading
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from flawspot.errors import ImageError
from flawspot.images import read_encoded
from flawspot.station.records.database import described

IMAGES = "images"


class StoredImage(NamedTuple):
    file: str  # below the records folder, with forward slashes
    crc: int


class Pictures:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._ready: Path | None = None
        self._lock = threading.Lock()

    def save(self, encoded: bytes, suffix: str, time: float) -> StoredImage:
        """Returns once the file would survive a power cut."""
        stamp = datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d/%H/%H%M%S")
        file = f"{IMAGES}/{stamp}-{secrets.token_hex(6)}{suffix}"
        path = self._folder / file
        with described(path):
            try:
                self._prepare(path.parent)
                with path.open("xb") as stream:
                    stream.write(encoded)
                    stream.flush()
                    os.fsync(stream.fileno())
                sync_folder(path.parent)
            except OSError:
                self.remove(file)
                raise
        return StoredImage(file, zlib.crc32(encoded))

    def remove(self, file: str) -> None:
        with suppress(OSError):
            (self._folder / file).unlink()

    def _prepare(self, hour: Path) -> None:
        with self._lock:
            if hour != self._ready or not hour.is_dir():
                # One level at a time: a records folder that is gone must not come back empty.
                for folder in (hour.parents[1], hour.parent, hour):
                    folder.mkdir(exist_ok=True)
                    sync_folder(folder.parent)
                self._ready = hour


def load_picture(folder: Path, file: str | None, crc: int | None) -> bytes:
    if file is None:
        raise ImageError("its image was not kept")
    encoded = read_encoded(folder / file)
    if zlib.crc32(encoded) != crc:
        raise ImageError(f"{folder / file}: has changed since it was recorded")
    return encoded


def sync_folder(folder: Path) -> None:
    """Makes the names in it last. Windows has no such call; NTFS logs a name with its file."""
    if os.name != "nt":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
