"""A photo's identity, and its pixels in a form that every browser shows."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import cv2

from flawspot.images import Pixels, Values, read_image

# A key is the photo's name and a digest of its bytes. So labels follow a photo that is moved, and
# never pass to another photo of the same name.
KEY = re.compile(r"[\w-]+-[0-9a-f]{16}")
_LONGEST_STEM = 48  # characters; up to 4 bytes each, in a file name of at most 255
_SUFFIXES = {b"\xff\xd8": ".jpg", b"\x89P": ".png", b"BM": ".bmp", b"RI": ".webp"}


@dataclass(frozen=True, eq=False)
class Photo:
    key: str
    encoded: bytes  # the file as it is, EXIF data included
    pixels: Pixels  # upright

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def suffix(self) -> str:
        """By content, since the readers pass over a file that is not named like a picture."""
        return suffix_of(self.encoded)


def to_bmp(pixels: Pixels) -> bytes:
    """Lossless, so faint defects survive, and with no orientation for a browser to apply."""
    return encode(pixels, ".bmp")


def encode(pixels: Values, suffix: str) -> bytes:
    ordered = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, ordered)[1].tobytes()


def suffix_of(encoded: bytes) -> str:
    """For a file that `read_image` has read. TIFF starts in either of two ways."""
    return _SUFFIXES.get(encoded[:2], ".tif")


def key_stem(path: Path) -> str:
    """Safe on every file system. In lower case, since Windows tells no difference."""
    stem = unicodedata.normalize("NFC", path.stem).lower()
    return re.sub(r"[^\w-]+", "_", stem)[:_LONGEST_STEM]


def key_of(path: Path, encoded: bytes) -> str:
    return f"{key_stem(path)}-{hashlib.sha256(encoded).hexdigest()[:16]}"


def decode(path: Path, key: str, encoded: bytes) -> Photo:
    return Photo(key, encoded, read_image(encoded, name=str(path)))
