"""Small pieces of the sentences that commands and reports share."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith(("s", "x")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def some(names: Sequence[object], most: int = 3) -> str:
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
