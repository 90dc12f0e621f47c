"""JPEG files, and the damage to them that a decoder passes over in silence."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image

_MOST_SCANS = 100  # encoders write about ten, and each costs a pass over the whole picture
_ZEROS = bytes(32)
_WIDE_BAND = 10  # coefficients. In a narrower band, a plain ramp of light can repeat one value
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # the others have no segment
_HUFFMAN_TABLES, _ARITHMETIC_TABLES, _SCAN, _END = 0xC4, 0xCC, 0xDA, 0xD9
_PROGRESSIVE = (0xC2, 0xCA)
_MOST_SPARE_BYTES = 8  # between two segments; more may be one that was wiped
# EXIF orientation: (swap the axes, then step through rows, step through columns)
TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class _Scan(NamedTuple):
    start: int
    stop: int
    finished: int  # coefficients that get their last bit here, summed over the channels
    zeros_are_noise: bool


def decode_jpeg(encoded: bytes, header: Image.Image) -> NDArray[np.uint8]:
    pixels = decode_strictly(encoded, len(header.getbands()))
    if turn := TURNS.get(header.getexif().get(ExifTags.Base.Orientation, 1)):
        swap, rows, columns = turn
        pixels = (pixels.swapaxes(0, 1) if swap else pixels)[::rows, ::columns]
    return pixels


def decode_strictly(encoded: bytes, channels: int) -> NDArray[np.uint8]:
    try:
        _check_scans(encoded, channels)
        colours = "GRAY" if channels == 1 else "RGB"
        return np.asarray(simplejpeg.decode_jpeg(_tidied(encoded), colours, strict=True))
    except ValueError as error:
        raise ValueError(f"damaged or incomplete JPEG file ({error})") from error


def _tidied(encoded: bytes) -> bytes:
    """Without the harmless quirks of some cameras' headers, which a strict decoder refuses."""
    segments, last_end, progressive = [encoded[:2]], 2, False
    for kind, start, end in _segments(encoded):
        if start - last_end > _MOST_SPARE_BYTES:
            break
        segment, last_end = encoded[start:end], end
        progressive |= kind in _PROGRESSIVE
        if kind == _SCAN:
            head = b"".join([*segments, segment if progressive else segment[:-3] + b"\0\x3f\0"])
            return encoded if encoded.startswith(head) else head + encoded[end:]
        is_jfif = segment[4:9] == b"JFIF\0"
        segments.append(segment[:9] + b"\1" + segment[10:] if is_jfif else segment)  # its version
    return encoded


def _segments(encoded: bytes) -> Iterator[tuple[int, int, int]]:
    """The kind, start and end of each, up to and with the end marker."""
    end = 0
    while marker := _MARKER.search(encoded, end):
        kind, (start, at) = marker[0][1], marker.span()
        yield kind, start, (end := at + int.from_bytes(encoded[at : at + 2]))
        if kind == _END:
            return


def _check_scans(encoded: bytes, channels: int) -> None:
    """Zeros are valid codes, and a file that ends between two scans is valid too."""
    finished = 0
    for number, scan in enumerate(_scans(encoded), 1):
        if number > _MOST_SCANS:
            raise ValueError(f"it has more than the limit of {_MOST_SCANS} scans")
        if scan.zeros_are_noise and encoded.find(_ZEROS, scan.start, scan.stop) >= 0:
            raise ValueError("a stretch of it is zeroed")
        finished += scan.finished
    if finished < 64 * channels:
        raise ValueError("its last scans are missing")


def _scans(encoded: bytes) -> Iterator[_Scan]:
    # What the all-zero code of each table of coefficients means. Video frames leave the standard
    # tables out, whose symbols these are.
    shortest, progressive = {0: b"\x01", 1: b"\x00"}, False
    places = chain(_segments(encoded), [(_END, len(encoded), 0)])
    for (kind, start, end), (_, stop, _) in pairwise(places):
        body = encoded[start + 4 : end]
        progressive |= kind in _PROGRESSIVE
        if kind == _ARITHMETIC_TABLES:
            shortest = {}
        while kind == _HUFFMAN_TABLES and body:
            if body[0] >> 4:
                shortest[body[0] & 15] = body[17:18]
            body = body[17 + sum(body[1:17]) :]
        if kind == _SCAN and len(body) >= 6:
            first, last, bits = body[-3:] if progressive else (0, 63, 0)
            # Flat areas can be long runs of zeros too, but only where zero ends a block.
            endless = any(int.from_bytes(shortest.get(t & 15, b"")) & 15 for t in body[2:-3:2])
            yield _Scan(
                start=end,
                stop=stop,
                finished=0 if bits & 15 else body[0] * (last - first + 1),
                zeros_are_noise=endless and last - first >= _WIDE_BAND and not bits >> 4,
            )
