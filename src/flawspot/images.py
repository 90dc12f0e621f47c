"""Images from files, bytes, Pillow or NumPy, as the pixels that everything else speaks."""

import hashlib
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, UnidentifiedImageError

from flawspot.decoding.depth import Levels, to_8_bits
from flawspot.decoding.formats import FORMATS, MOST_BYTES, Opened, decode, from_pillow, parse
from flawspot.errors import ImageError
from flawspot.files import read_bytes

Pixels = NDArray[np.uint8]  # (H, W) grey or (H, W, 3) RGB
Values = Pixels | NDArray[np.uint16]  # as the camera gave them
ImageSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | Values

# The second row cannot be read. It is listed so that such a photo is an error, not passed over.
_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"}
    | {".avif", ".dng", ".gif", ".heic", ".heif", ".jp2", ".jxl", ".pgm", ".ppm", ".raw"}
)
DRAWN = ".marked.jpg"  # ends the names of flawspot's own drawings
# Pillow's readers are plain Python, and fail in all these ways on a damaged header.
_FAILURES = (OSError, ValueError, SyntaxError, TypeError, LookupError, ArithmeticError, EOFError)


def read_image(
    source: ImageSource, levels: Levels | None = None, name: str | None = None
) -> Pixels:
    """8-bit grey or RGB pixels, upright. For a model, pass its `levels` or use `Model.read`.

    An error calls the image `name`.
    """
    with _naming(name or name_of(source)):
        if (values := _checked(_load(source))).dtype == np.uint8:
            return np.asarray(values, np.uint8)
        return to_8_bits(np.asarray(values, np.uint16), levels)


def read_values(source: ImageSource | Opened) -> Values:
    """Like `read_image`, but 16-bit values stay as they are."""
    with _naming(name_of(source)):
        return _checked(_load(source))


def open_image(path: Path) -> Opened:
    """The first half of `read_values`, which tells the image's size."""
    with _naming(str(path)):
        return parse(read_encoded(path))


def read_encoded(path: Path) -> bytes:
    return read_bytes(path, MOST_BYTES, ImageError)


def has_image_name(path: Path) -> bool:
    """Whether a file found in a folder is named like a photo."""
    return path.suffix.lower() in _SUFFIXES and not path.name.endswith(DRAWN)


def has_image_content(path: Path) -> bool:
    try:
        Image.open(path, formats=FORMATS).close()
    except UnidentifiedImageError:
        return False
    except (OSError, ValueError, Image.DecompressionBombError):
        pass  # it may be one, and reading it will say what is wrong
    return True


def name_of(source: ImageSource | Opened) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "image"


def as_rgb(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)) if pixels.ndim == 2 else pixels


def as_grey(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))


def fingerprint(pixels: Pixels) -> str:
    """Equal for equal pictures, whatever their files' names, formats and metadata."""
    digest = hashlib.sha256(repr(pixels.shape[:2]).encode())
    digest.update(np.ascontiguousarray(as_rgb(pixels)).data)
    return digest.hexdigest()[:16]


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (*_FAILURES, struct.error, cv2.error, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip()
        raise ImageError(f"{name}: {cause}") from error


def _load(source: ImageSource | Opened) -> NDArray[np.generic]:
    if isinstance(source, np.ndarray):
        return source
    if isinstance(source, Opened):
        return decode(source)
    if isinstance(source, Image.Image):
        encoded = _unread_file(source)
        return decode(parse(encoded)) if encoded else from_pillow(source)
    if isinstance(source, str | os.PathLike):
        return decode(parse(read_encoded(Path(source))))
    if isinstance(source, bytes | bytearray | memoryview):
        return decode(parse(bytes(source)))
    raise ValueError(f"expected a path, bytes, PIL image or array, not {type(source).__name__}")


def _unread_file(image: Image.Image) -> bytes | None:
    """What `Image.open` was given. Pillow would fill in a cut JPEG, and cut 16-bit colour to 8."""
    if not (isinstance(image, ImageFile.ImageFile) and image.fp and image.tile):
        return None
    if image.format not in FORMATS or image.decoderconfig or getattr(image, "is_animated", False):
        return None  # the caller chose a draft or a page, or it is not ours to decode
    image.fp.seek(0)
    return image.fp.read()


def _checked(values: NDArray[np.generic]) -> Values:
    if values.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"pixels must be uint8 or uint16, and these are {values.dtype}")
    if values.ndim == 3 and values.shape[2] in (1, 3, 4):
        values = values[..., 0] if values.shape[2] == 1 else values[..., :3]
    elif values.ndim != 2:
        raise ValueError(f"expected height x width or height x width x 3, not {values.shape}")
    if not values.size:
        raise ValueError("the picture has no pixels")
    return cast(Values, np.ascontiguousarray(values))
