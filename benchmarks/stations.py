"""A station in a process of its own, and a client for it, as the station's benchmarks need."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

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
def station(recipe: Path, records: Path) -> Iterator[tuple[subprocess.Popen[str], int]]:
    """Gives the process and its port."""
    command = [sys.executable, "-m", "flawspot", "serve", recipe, "--port", "0"]
    with subprocess.Popen(
        [*command, "--records", records], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            said = ""
            while not (found := re.search(r"http://127.0.0.1:(\d+)", said)):
                said += (line := process.stderr.readline())
                if not line:
                    raise RuntimeError(f"the station did not start:\n{said}")
            yield process, int(found[1])
        finally:
            process.terminate()


def read_images(images: list[str]) -> list[bytes]:
    return [file.path.read_bytes() for file in find_images(images)]
