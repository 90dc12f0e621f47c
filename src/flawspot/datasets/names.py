"""Comparing file names that have been through other systems, tools and hands."""

import re
import unicodedata
from pathlib import Path

from flawspot.errors import DataError, FlawspotError

# Label Studio puts eight hexadecimal digits before an upload's name. A date is not that.
_UPLOAD_PREFIX = re.compile(r"^(?!(19|20)\d{6})[0-9a-f]{8}(-|__)")
_ADDED = re.compile(r"(\.(txt|xml|json|jpe?g|png|bmp|tiff?|webp)|\(\d+\)|(- )?\bcopy( \d+)?)$")


def folded(name: str) -> str:
    """Windows ignores case, and macOS may store `é` as two characters."""
    return unicodedata.normalize("NFC", name).casefold()


def before_upload(name: str) -> str | None:
    """An upload's name without its prefix, to compare with `as_uploaded`."""
    plain, prefixed = _UPLOAD_PREFIX.subn("", folded(name))
    return as_uploaded(plain) if prefixed else None


def as_uploaded(name: str) -> str:
    """Label Studio turns spaces to underscores, and drops other signs."""
    return re.sub(r"[^-\w.]", "", folded(name).strip().replace(" ", "_"))


def loosely(name: str) -> str:
    """Equal for names that may mean the same photo: enough to doubt, but not to pair."""
    name = _UPLOAD_PREFIX.sub("", folded(name))
    for _ in range(3):  # as in `a (1).txt.txt`
        name = _ADDED.sub("", name.rstrip())
    words = re.findall(r"\d+|[^\W\d_]", unicodedata.normalize("NFKD", name))
    return " ".join(word.lstrip("0") for word in words) or name


def part_pattern(part: str | None) -> re.Pattern[str] | None:
    try:
        return re.compile(part) if part else None
    except re.error as error:
        raise FlawspotError(f"--part '{part}' is no regular expression: {error}") from error


def part_name(path: Path, pattern: re.Pattern[str]) -> object:
    """What the photos of one physical part share: the pattern's groups, or else its match."""
    if not (match := pattern.search(path.name)):
        raise DataError(f"{path}: --part '{pattern.pattern}' finds nothing in its name")
    return match.groups() or match[0]
