"""Several image files at a time, so that decoding one overlaps with the network on another."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

import cv2

from flawspot.images import stated_pixels

THREADS = min(cv2.getNumberOfCPUs(), 8)  # past this, Python's own share of the work is the limit
_MOST_PIXELS = 48_000_000  # under way at once, unless one image alone has more
_SMALL_FILE = 1 << 16  # bytes. Reading the header of so small a photo twice costs 7% more time


class _HasPath(Protocol):
    @property
    def path(self) -> Path: ...


Item = TypeVar("Item", bound=_HasPath)
Result = TypeVar("Result")


def overlapped(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, results and errors in the same order, with memory that does not grow."""
    waiting, pixels = deque[tuple[Future[Result], int]](), 0
    pool = ThreadPoolExecutor(THREADS)
    try:
        for item in items:
            pixels += (own := stated_pixels(item.path, _SMALL_FILE))
            while waiting and (len(waiting) >= 4 * THREADS or pixels > _MOST_PIXELS):
                result, freed = waiting.popleft()
                pixels -= freed
                yield result.result()
            waiting.append((pool.submit(work, item), own))
        while waiting:
            yield waiting.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)
