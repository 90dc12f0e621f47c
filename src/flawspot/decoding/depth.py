"""Camera data of 10 to 16 bits. Its file says only "16", whatever part of that range it uses."""

import cv2
import numpy as np
from numpy.typing import NDArray

Levels = tuple[int, int]  # the 16-bit values that become black and white

_DEPTHS = (8, 10, 12, 14, 16)
_NARROW = 1 / 8  # of the depth's range
_MOST_OUTSIDE = 0.25  # of a picture


def levels_for(lowest: int, highest: int) -> Levels:
    """For pictures whose values span this. A narrow band, as of a thermal camera, is spread."""
    span, white = highest - lowest, _white(highest)
    if span >= _NARROW * white:
        return 0, white
    room = max(span // 2, 128)
    return max(lowest - room, 0), min(highest + room, white)


def to_8_bits(values: NDArray[np.uint16], levels: Levels | None) -> NDArray[np.uint8]:
    """Without `levels`, by the least depth that holds this picture."""
    highest = int(values.max())
    black, white = levels or (0, _white(highest))
    if black or highest > white:
        sample = values[::4, ::4]
        if ((sample < black) | (sample > white)).mean() > _MOST_OUTSIDE:
            raise ValueError(
                f"its values run from {values.min()} to {highest}, and the model was trained on "
                f"{black} to {white}; check the camera's pixel format and exposure"
            )
        values = values.clip(black, white)
    gain = 256 / (white - black + 1)
    offset = -black * gain - 0.498  # OpenCV rounds to the nearest, and a shift rounds down
    return np.asarray(cv2.convertScaleAbs(values, alpha=gain, beta=offset), np.uint8)


def _white(highest: int) -> int:
    return next((1 << bits) - 1 for bits in _DEPTHS if highest < 2**bits)
