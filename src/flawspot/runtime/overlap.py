"""Several image files at a time, so that decoding one overlaps with the network on another."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Protocol, TypeVar

import cv2

from flawspot.decoding.formats import Opened
from flawspot.errors import ImageError
from flawspot.images import Values, open_image, read_values

THREADS = min(cv2.getNumberOfCPUs(), 8)  # past this, Python's own share of the work is the limit
_MOST_PIXELS = 48_000_000  # under way at once, unless one image alone has more
# A thread decodes several small images before it runs the first, since the network and Python
# push each other out of the processor's caches.
_BUNDLE_IMAGES, _BUNDLE_PIXELS = 16, 1_000_000
_BUNDLES_A_THREAD = 4  # under way


class _HasPath(Protocol):
    @property
    def path(self) -> Path: ...


Item = TypeVar("Item", bound=_HasPath)
Result = TypeVar("Result")
Bundle = deque[tuple[Item, Opened | None]]


def overlapped(
    work: Callable[[Item, Values | Path], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Results and errors in order, with memory that does not grow.

    `work` gets each item with its decoded image. Where that failed it gets the path, and reading
    that says what is wrong.
    """

    def run(bundle: Bundle[Item], results: list[Result]) -> None:
        for image in [_decoded(*bundle.popleft()) for _ in range(len(bundle))]:
            if not ended.is_set():
                results.append(work(*image))

    def oldest() -> Iterator[Result]:
        future, results, _ = waiting.popleft()
        error = future.exception()
        yield from results  # those before an error too
        if error:
            raise error

    waiting = deque[tuple[Future[None], list[Result], int]]()  # the last is the pixels
    pool, ended = ThreadPoolExecutor(THREADS), Event()
    try:
        for bundle, pixels in _bundles(items):
            while waiting and (
                len(waiting) >= _BUNDLES_A_THREAD * THREADS
                or pixels + sum(w[2] for w in waiting) > _MOST_PIXELS
            ):
                yield from oldest()
            results: list[Result] = []
            waiting.append((pool.submit(run, bundle, results), results, pixels))
        while waiting:
            yield from oldest()
    finally:
        ended.set()
        pool.shutdown(cancel_futures=True)


def _bundles(items: Sequence[Item]) -> Iterator[tuple[Bundle[Item], int]]:
    """Each with its pixels. They shrink towards the end, so that no thread is left idle."""
    bundle: Bundle[Item] = deque()
    pixels = 0
    for number, item in enumerate(items, 1):
        bundle.append((item, file := _opened(item.path)))
        pixels += _weight(file) if file else 0
        share = (len(items) - number) // (2 * THREADS)
        if len(bundle) >= min(_BUNDLE_IMAGES, share) or pixels >= _BUNDLE_PIXELS:
            yield bundle, pixels
            bundle, pixels = deque(), 0


def _weight(file: Opened) -> int:
    """In pixels. Padding, or the unpacked text of a header, may take more room than they do."""
    notes = sum(len(note) for note in file.header.info.values() if isinstance(note, str | bytes))
    return max(file.header.width * file.header.height, (len(file.encoded) + notes) // 4)


def _opened(path: Path) -> Opened | None:
    with suppress(ImageError, OSError):
        if path.is_file():  # a pipe can be read only once
            return open_image(path)
    return None


def _decoded(item: Item, file: Opened | None) -> tuple[Item, Values | Path]:
    with suppress(ImageError):
        if file:
            return item, read_values(file)
    return item, item.path
