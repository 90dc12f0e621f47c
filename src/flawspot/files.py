"""Finding input files, and writing output files whole or not at all."""

import os
import re
import secrets
import time
import tomllib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from flawspot.errors import FlawspotError

PathLike = str | os.PathLike[str]

_MOST_TOML_BYTES = 4 << 20
# A key of 32 parts. The parser's time and memory grow with the square of their number.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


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


def read_bytes(path: Path, most: int, error_type: type[FlawspotError]) -> bytes:
    try:
        if path.stat().st_size > most:
            raise error_type(f"{path}: is larger than the limit of {most >> 20:,} MiB")
        return path.read_bytes()
    except OSError as error:
        raise error_type(f"{path}: {error.strerror}") from error


def read_toml(path: Path, error_type: type[FlawspotError] = FlawspotError) -> dict[str, Any]:
    try:
        text = read_bytes(path, _MOST_TOML_BYTES, error_type).decode("utf-8-sig")
        if _DEEP_KEY.search(text):
            raise RecursionError
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise error_type(f"{path}: is not in UTF-8; save it again with that encoding") from error
    except RecursionError as error:
        raise error_type(f"{path}: its tables or lists are nested past the limit") from error
    except ValueError as error:
        raise error_type(f"{path}: not valid TOML: {error}{_hint(text, error)}") from error


def _hint(text: str, error: ValueError) -> str:
    """The line itself is not shown, since it may hold a password."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if re.search(r"=\s*\d+,\d", line):
        return "; write decimals with a point"
    return "; use plain quotation marks" if re.search("[\u2018-\u201e]", line) else ""


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Fail now, not after minutes of work, if `path` cannot or should not be written."""
    if path.is_dir():
        raise FlawspotError(f"{path}: is a folder; give the name of a file to write")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise FlawspotError(f"{path}: is also an input of this command; choose another name")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise FlawspotError(f"{path}: cannot be written, since {folder} is not a writable folder")


def check_report(path: Path, inputs: Iterable[Path] = ()) -> None:
    """A page replaces only a page, so that a slip cannot cost a photo or a label file."""
    check_output(path, inputs)
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if not file.read(15).lower().startswith(b"<!doctype html"):
                raise FlawspotError(f"{path}: exists and is not a report; choose another name")


def write_atomically(path: Path, content: bytes | Iterable[bytes], *, sync: bool = True) -> None:
    """A crash leaves the old file or the new one. With `sync`, so does a power cut."""
    draft = path.with_name(f"{_draft_prefix(path)}{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
            _rename(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FlawspotError(f"{path}: cannot be written ({error.strerror})") from error


def remove_drafts(path: Path) -> None:
    """Those that killed writers of `path` left behind."""
    for draft in path.parent.glob(f"{_draft_prefix(path)}*.part"):
        draft.unlink(missing_ok=True)


def _draft_prefix(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}"  # the name itself may be too long to extend


def _rename(draft: Path, path: Path) -> None:
    """Windows refuses while another program, such as a virus scanner, has either file open."""
    for wait in (0.05, 0.2, 0.75):
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(wait)
    draft.replace(path)
