"""Whether a camera has shown anything move since the last part's picture.

A sensor can freeze behind a running encoder. Its frames then still differ, by the encoder's noise
and perhaps a clock in the corner, and they go on showing the last part.
"""

import cv2
import numpy as np
from cv2.typing import MatLike

_CELLS = (32, 24)
_LEVELS = 3  # by which a cell's mean must change; an encoder's noise stays below
_SHARE = 0.03  # of the cells; a clock in the corner stays below


class Scene:
    def __init__(self) -> None:
        self._last_part: MatLike | None = None

    @property
    def has_changed(self) -> bool:
        return self._last_part is None

    def mark(self, frame: MatLike) -> None:
        self._last_part = _cells(frame)

    def watch(self, frame: MatLike) -> None:
        if self._last_part is not None:
            changed = cv2.absdiff(_cells(frame), self._last_part) > _LEVELS
            if np.mean(changed) >= _SHARE:
                self._last_part = None


def _cells(frame: MatLike) -> MatLike:
    eightfold = cv2.resize(frame, (8 * _CELLS[0], 8 * _CELLS[1]))  # averaging all pixels is slow
    return cv2.resize(eightfold, _CELLS, interpolation=cv2.INTER_AREA)
