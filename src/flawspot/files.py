"""Finding input files, and writing output files whole or not at all."""

import os
import secrets
import time
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from flawspot.errors import FlawspotError

PathLike = str | os.PathLike[str]


def walk(folder: Path) -> Iterator[Path]:
    """Every file below `folder` in a fixed order, without hidden ones. Links are followed once."""

    def fail(error: OSError) -> None:  # a folder skipped in silence would be parts not inspected
        raise FlawspotError(f"{error.filename}: {error.strerror}")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n != "__MACOSX")
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def read_toml(path: Path, error_type: type[FlawspotError] = FlawspotError) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise error_type(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise error_type(f"{path}: not valid TOML in UTF-8: {error}") from error


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Fail now, not after minutes of work, if `path` cannot or should not be written."""
    if path.is_dir():
        raise FlawspotError(f"{path}: is a folder; give the name of a file to write")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise FlawspotError(f"{path}: is also an input of this command; choose another name")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise FlawspotError(f"{path}: cannot be written, since {folder} is not a writable folder")


def write_atomically(path: Path, content: bytes, *, sync: bool = True) -> None:
    """A crash leaves the old file or the new one. With `sync`, so does a power cut."""
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(content)
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
            _rename(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FlawspotError(f"{path}: cannot be written ({error.strerror})") from error


def _rename(draft: Path, path: Path) -> None:
    """Windows refuses while another program, such as a virus scanner, has either file open."""
    for wait in (0.05, 0.2, 0.75):
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(wait)
    draft.replace(path)
