"""A station in a process of its own, and a client for it, for its benchmarks. Not for Windows."""

import argparse
import json
import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flawspot.api.imagefiles import find_images


class Client:
    """Keeps its connection open, as a line's controller would."""

    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=120)

    def send(self, path: str, body: bytes | None = None) -> bytes:
        self._connection.request("GET" if body is None else "POST", path, body)
        answer = self._connection.getresponse()
        content = answer.read()
        if answer.status != 200:
            raise RuntimeError(f"{path}: {answer.status} {content!r}")
        return content

    def json(self, path: str, body: bytes | None = None) -> Any:
        return json.loads(self.send(path, body))


@contextmanager
def station(recipe: Path, records: Path) -> Iterator[tuple[BaseProcess, int]]:
    """Gives the process and its port. Forking spares each start the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["flawspot.api.serve"])
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(recipe, records, theirs))
    process.start()
    theirs.close()
    try:
        yield process, ours.recv()
    finally:
        process.terminate()
        process.join()


def _serve(recipe: Path, records: Path, parent: Connection) -> None:
    from flawspot.api.serve import start_station

    with start_station(recipe, port=0, records=records) as running:
        parent.send(urlsplit(running.url).port)
        running.wait()


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("recipe", type=Path)
    parser.add_argument("images", nargs="+")
    return parser


def read_images(images: list[str]) -> list[bytes]:
    return [file.path.read_bytes() for file in find_images(images)]
