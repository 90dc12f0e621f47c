"""Making the links that a station's settings ask for."""

from pathlib import Path

from flawspot.station.contract import Line, Link
from flawspot.station.links.settings import LinkSettings


def open_links(settings: LinkSettings, line: Line, base: Path) -> list[Link]:
    """Not yet started. Start them in this order, and stop them in the opposite one."""
    return []
