"""Decoding strictly: a damaged file is an error, never a partly grey picture."""

import io
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from flawspot.decoding.jpeg import decode_jpeg, decode_strictly

FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
MOST_BYTES = 1 << 30
_MOST_PIXELS, _LONGEST_SIDE = 178_000_000, 1_000_000
_TOO_LARGE = (
    f"the picture is past the limit of {_MOST_PIXELS // 10**6} megapixels, "
    f"or {_LONGEST_SIDE:,} pixels on a side"
)


class Opened(NamedTuple):
    """A file whose size is within the limits. It can be decoded once."""

    encoded: bytes
    header: Image.Image


def parse(encoded: bytes) -> Opened:
    if not encoded:
        raise ValueError("the file is empty")
    try:
        header = Image.open(io.BytesIO(encoded), formats=FORMATS)
    except UnidentifiedImageError:
        raise ValueError("not a JPEG, PNG, BMP, TIFF or WebP image, or a damaged one") from None
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None
    if header.width * header.height > _MOST_PIXELS or max(header.size) > _LONGEST_SIDE:
        raise ValueError(_TOO_LARGE)
    return Opened(encoded, header)


def decode(file: Opened) -> NDArray[np.generic]:
    """Grey or RGB, upright, with as many bits as the file has."""
    encoded, header = file
    if header.format in ("JPEG", "MPO"):
        return decode_jpeg(encoded, header)
    if getattr(header, "is_animated", False):
        raise ValueError("the file holds several pictures; save each in a file of its own")
    if isinstance(header, TiffImageFile) and not _is_deep_colour(header):
        _check_jpeg_strips(encoded, header)
        try:
            return from_pillow(header)  # OpenCV fills in a damaged one
        except OSError as error:
            raise ValueError(f"damaged or incomplete TIFF file ({error})") from error
    if header.format == "WEBP":
        _check_lossy_webp(encoded, header.width * header.height)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR  # OpenCV applies the orientation itself
    pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
    if pixels is None:
        raise ValueError(f"damaged or incomplete {header.format} file")
    if pixels.ndim == 3:
        cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)
    return pixels


def from_pillow(image: Image.Image) -> NDArray[np.generic]:
    image = ImageOps.exif_transpose(image)
    if image.mode not in ("L", "RGB") and image.mode[0] not in "IF":  # converting those would clip
        image = image.convert("RGB")
    pixels = np.asarray(image)
    return pixels.astype(np.uint16) if image.mode.startswith("I;16") else pixels


def _check_jpeg_strips(encoded: bytes, header: TiffImageFile) -> None:
    """libtiff only warns of damage in them."""
    tags, names = header.tag_v2, ExifTags.Base
    if header.info.get("compression") != "jpeg":
        return
    tables = tags.get(names.JPEGTables, b"\xff\xd8\xff\xd9")[:-2]
    starts = tags.get(names.StripOffsets) or tags.get(names.TileOffsets, ())
    lengths = tags.get(names.StripByteCounts) or tags.get(names.TileByteCounts, ())
    if sum(lengths) > len(encoded):
        raise ValueError("damaged or incomplete TIFF file")
    for start, length in zip(starts, lengths, strict=True):
        strip = tables + encoded[start + 2 : start + length]
        piece = Image.open(io.BytesIO(strip), formats=["JPEG"])
        if piece.width * piece.height > 2 * length * 8 * 64:  # a block takes a bit at the least
            raise ValueError("damaged or incomplete TIFF file")
        decode_strictly(strip, len(piece.getbands()))


def _check_lossy_webp(encoded: bytes, pixels: int) -> None:
    """Any bytes decode. A flat picture has runs of zeros too, but under a tenth of this long."""
    if (start := encoded.find(b"VP8 ")) >= 0:
        stop = start + 8 + int.from_bytes(encoded[start + 4 : start + 8], "little")
        if encoded.find(bytes(64 + pixels // 1000), start, stop) >= 0:
            raise ValueError("damaged WebP file (a stretch of it is zeroed)")


def _is_deep_colour(header: TiffImageFile) -> bool:
    """Pillow would keep only the high byte of each value."""
    if max(header.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))) <= 8 or header.mode[0] in "IF":
        return False
    if header.tag_v2.get(ExifTags.Base.PlanarConfiguration, 1) != 1:  # OpenCV would misread it
        raise ValueError("its 16-bit colours are in separate planes; save them interleaved")
    return True
