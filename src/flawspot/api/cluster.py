"""Work on image files, shared among the workers of a Dask cluster.

The model and the images are sent, so the workers need no files and cannot mistake one for another.
"""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import dask
from distributed import Client, KilledWorker

import flawspot
from flawspot.errors import FlawspotError, ImageError
from flawspot.images import read_encoded

Outcome = TypeVar("Outcome")
Batch = list[tuple[str, bytes]]  # names and files

_MOST_IMAGES, _MOST_BYTES = 32, 4 << 20  # in a task
_MOST_BYTES_UNDER_WAY = 512 << 20
_WAIT_SECONDS = 30
_unpacking = Lock()


def on_cluster(
    work: Callable[[str, Path | bytes], Outcome], paths: Sequence[Path], address: str
) -> Iterator[Outcome]:
    """The outcomes in the order of `paths`."""
    if not address:  # Dask would start a cluster of its own
        raise FlawspotError("the address of the cluster is empty")
    quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})
    with quiet, _connect(address) as client:
        shared = client.submit(bytes, pickle.dumps(work), pure=False)  # a task outlives its worker
        most_tasks = 3 * sum(client.nthreads().values())
        waiting = deque[tuple[Any, int]]()  # futures and their bytes

        def oldest() -> list[Outcome]:
            try:
                outcomes: list[Outcome] = waiting.popleft()[0].result()
            except (KilledWorker, CancelledError, ImportError, OSError, RuntimeError) as error:
                cause = str(error).splitlines()[0] if str(error) else type(error).__name__
                raise FlawspotError(f"{address}: the cluster did not finish ({cause})") from error
            return outcomes

        for batch in _batches(paths):
            if isinstance(batch, Path):  # it cannot be read, and `work` says so in its own way
                while waiting:
                    yield from oldest()
                yield work(str(batch), batch)
                continue
            future = client.submit(_run, flawspot.__version__, shared, _Opaque(batch), pure=False)
            waiting.append((future, sum(len(encoded) for _, encoded in batch)))
            while len(waiting) > most_tasks or sum(w[1] for w in waiting) > _MOST_BYTES_UNDER_WAY:
                yield from oldest()
        while waiting:
            yield from oldest()


def _connect(address: str) -> Client:
    try:
        client = Client(address, timeout=_WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FlawspotError(f"{address}: no Dask scheduler answers there") from error
    try:
        client.wait_for_workers(1, _WAIT_SECONDS)
        for ask in (client.run_on_scheduler, client.run):  # a task would take such a worker down
            ask(metadata.version, "flawspot")
    except (TimeoutError, ImportError) as error:
        client.close()
        fault = "no workers" if isinstance(error, TimeoutError) else "a machine without flawspot"
        raise FlawspotError(f"{address}: the cluster has {fault}") from error
    return client


class _Opaque:
    """Dask searches plain lists, and would take a file's name for that of a task."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch


def _batches(paths: Sequence[Path]) -> Iterator[Batch | Path]:
    batch: Batch = []
    for path in paths:
        try:
            batch.append((str(path), read_encoded(path)))
        except ImageError:
            if batch:
                yield batch
            yield path
            batch = []
        if len(batch) >= _MOST_IMAGES or sum(len(encoded) for _, encoded in batch) > _MOST_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch


def _run(version: str, packed: bytes, images: _Opaque) -> list[Any]:
    with _unpacking:
        work = _unpack(version, packed)
    return [work(name, encoded) for name, encoded in images.batch]


@lru_cache(maxsize=2)
def _unpack(version: str, packed: bytes) -> Any:
    if version != (own := flawspot.__version__):
        raise FlawspotError(f"a worker of the cluster has flawspot {own}, and this is {version}")
    return pickle.loads(packed)
