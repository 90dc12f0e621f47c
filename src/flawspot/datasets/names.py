"""Comparing file names that have been through other systems, tools and hands."""

import re
import unicodedata
from pathlib import Path
from urllib.parse import unquote

from flawspot.errors import DataError, FlawspotError

# Label Studio puts eight hexadecimal digits before an upload's name. A date is not that.
_UPLOAD_PREFIX = re.compile(r"^(?!20[0-4]\d[01]\d[0-3]\d)[0-9a-f]{8}(-|__)")
_ADDED = re.compile(
    r"(\.(txt|xml|json|jpe?g|png|bmp|tiff?|webp)|\(\d+\)|(- )?\bcopy( \d+)?"
    r"|_[a-z]{3,4}\.rf\.[0-9a-f]+)$"  # the last is Roboflow's
)


def folded(name: str) -> str:
    """Windows ignores case, and macOS may store `é` as two characters."""
    return unicodedata.normalize("NFC", name).casefold()


def before_upload(name: str) -> str | None:
    """A name that Label Studio has changed, to compare with `as_uploaded`."""
    plain = _out_of_address(name)
    return as_uploaded(plain) if plain != folded(name) else None


def _out_of_address(name: str) -> str:
    """Label Studio names its files after the end of an address, as in `0c1f9ab2__lot%5Ca%20b`."""
    last = re.split(r"[/\\]|\?d=", unquote(name))[-1]
    return _UPLOAD_PREFIX.sub("", folded(last))


def as_uploaded(name: str) -> str:
    """Label Studio turns spaces to underscores, and drops other signs."""
    return re.sub(r"[^-\w.]", "", folded(name).strip().replace(" ", "_"))


def loosely(name: str) -> str:
    """Equal for names that may mean the same photo: enough to doubt, but not to pair."""
    name = _out_of_address(name)
    for _ in range(3):  # as in `a (1).txt.txt`
        name = _ADDED.sub("", name.rstrip())
    words = re.findall(r"\d+|[^\W\d_]", unicodedata.normalize("NFKD", name))
    return " ".join(word.lstrip("0") for word in words) or name


def part_pattern(part: str | None) -> re.Pattern[str] | None:
    try:
        return re.compile(part) if part else None
    except (re.error, OverflowError) as error:
        raise FlawspotError(f"--part '{part}' is no regular expression: {error}") from error


def part_name(path: Path, pattern: re.Pattern[str]) -> object:
    """What the photos of one physical part share: the pattern's groups, or else its match."""
    if not (match := pattern.search(path.name)):
        raise DataError(f"{path}: --part '{pattern.pattern}' finds nothing in its name")
    return match.groups() or match[0]
