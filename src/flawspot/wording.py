"""Small pieces of the sentences that commands and reports share."""

from collections.abc import Sequence


def as_text(value: object) -> str:
    """A file name need not be valid Unicode, and JSON must be."""
    return str(value).encode(errors="replace").decode()


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith(("s", "x")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def some(names: Sequence[object], most: int = 3) -> str:
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def duration(seconds: float) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("second", 1))
    return count(round(seconds / size), name)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
