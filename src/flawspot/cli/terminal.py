"""Writing to the terminal. Results go to standard output, and messages to standard error."""

import json
import logging
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def say(line: str = "") -> None:
    print(_inert(line), flush=True)


def tell(line: str) -> None:
    print(_inert(line), file=sys.stderr, flush=True)


def say_json(result: dict[str, Any]) -> None:
    print(json.dumps(result), flush=True)


def say_table(rows: Sequence[Sequence[object]]) -> None:
    """The first column is set left, and the others right."""
    cells = [[str(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *values in cells:
        say("  ".join([name.ljust(first), *map(str.rjust, values, widths)]))


def show(result: Any, summary: Callable[[Any], None], json: bool, report: str | None) -> None:
    if json:
        say_json(result.to_json())
    else:
        summary(result)
    if report:
        tell(f"The report is in {report}.")


def command_line(*words: object) -> str:
    """A flawspot command, quoted so that it can be pasted into this system's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["flawspot", *map(str, words)])


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def _inert(line: str) -> str:
    """A class or file name cannot start a new line or steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], line)
