"""Zip files, unpacked into the system's temporary folder until the process ends."""

import atexit
import io
import re
import shutil
import stat
import tempfile
import zlib
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from filelock import FileLock

from flawspot.datasets.documents import MIB, MOST_DEPTH, limit_items, naming

_MOST_MEMBERS, _MOST_DIRECTORY = 1_000_000, 256 * MIB
_MOST_RATIO, _ANY_RATIO_UP_TO = 100, 512 * MIB
_PREFIX = "flawspot-unpacked-"
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1  # a member's flags


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def unpacked(archive: Path) -> Path:
    """A folder of the archive's files. Images are read again long after their labels."""
    status = archive.stat()
    return _unpacked(archive, archive.resolve(), status.st_size, status.st_mtime_ns)


@cache
def _unpacked(archive: Path, *_version: object) -> Path:
    _remove_abandoned()
    with ExitStack() as cleanup:
        home = Path(tempfile.mkdtemp(prefix=_PREFIX))
        cleanup.callback(shutil.rmtree, home, ignore_errors=True)
        cleanup.enter_context(FileLock(home / ".lock", thread_local=False))
        unpack(archive, folder := home.resolve() / archive.name)
        atexit.register(cleanup.pop_all().close)
    return folder


def unpack(archive: Path, folder: Path) -> None:
    with naming(archive):
        try:
            folder.mkdir(exist_ok=True)
            with _Guarded(io.FileIO(archive)) as file, ZipFile(file) as members:
                _extract(members, archive.stat().st_size, folder)
        except (BadZipFile, EOFError, NotImplementedError, UnicodeError, zlib.error) as error:
            raise ValueError(f"is damaged, or not a zip file ({error})") from error
        except OSError as error:
            raise ValueError(f"cannot be unpacked ({error.strerror})") from error


class _Guarded(io.BufferedReader):
    """`zipfile` takes an archive's directory in one read, and then builds every entry of it."""

    def read(self, size: int | None = -1, /) -> bytes:
        limit_items(size or 0, "bytes of file names", _MOST_DIRECTORY)
        limit_items((content := super().read(size)).count(b"PK\1\2"), "files", _MOST_MEMBERS)
        return content


def _remove_abandoned() -> None:
    """What a killed process left. A living one took its lock before it made its folder."""
    for home in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or another user's
            if not home.is_symlink() and any(path.is_dir() for path in home.iterdir()):
                FileLock(home / ".lock").acquire(timeout=0).lock.release()
                shutil.rmtree(home)


def _extract(archive: ZipFile, size: int, folder: Path) -> None:
    files = [(member, parts) for member in archive.infolist() if (parts := _place(member))]
    # `zipfile` gives no more of a member than its stated size.
    total = sum(member.file_size for member, _ in files)
    if total > max(_MOST_RATIO * size, _ANY_RATIO_UP_TO):
        raise ValueError(
            f"would expand to {total // MIB:,} MiB, past the limit of {_MOST_RATIO} times its "
            "size; if you trust it, unpack it yourself"
        )
    if total > shutil.disk_usage(folder).free:
        raise ValueError(
            f"needs {total // MIB:,} MiB in {tempfile.gettempdir()}, which has less free; "
            "unpack it elsewhere"
        )
    for member, parts in files:
        path = folder.joinpath(*parts)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as packed, path.open("xb") as file:
                shutil.copyfileobj(packed, file)
        except FileExistsError:
            raise ValueError(f"holds {'/'.join(parts)} twice") from None


def _place(member: ZipInfo) -> list[str]:
    """A file's path within the archive, and nothing for a folder."""
    name = member.filename.replace("\\", "/")  # as PowerShell writes it
    if not member.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):  # macOS writes UTF-8 without setting the flag
            name = name.encode("cp437").decode()
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.endswith("/"):
        return []
    if re.match("/|[A-Za-z]:/", name) or any(not p.strip(". ") or Path(p).anchor for p in parts):
        raise ValueError(f"{name} would be written outside the archive's folder")
    if len(parts) > MOST_DEPTH:
        raise ValueError(f"its folders' nesting is past the limit of {MOST_DEPTH} levels")
    if stat.S_ISLNK(member.external_attr >> 16):
        raise ValueError(f"{name} is a link, which could lead outside the archive")
    if member.flag_bits & _ENCRYPTED:
        raise ValueError("needs a password; unpack it yourself")
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # others expand in memory, unbounded
        raise ValueError("is compressed by a method other than Deflate; unpack it yourself")
    return parts
