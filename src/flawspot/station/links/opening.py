"""Making the links that a station's settings ask for."""

from pathlib import Path

from flawspot.errors import FlawspotError
from flawspot.station.contract import Line, Link
from flawspot.station.links.camera import Camera, Playback
from flawspot.station.links.folder import Folder
from flawspot.station.links.handshake import Handshake
from flawspot.station.links.mqtt import Mqtt
from flawspot.station.links.plc import Plc
from flawspot.station.links.settings import FolderSettings, LinkSettings
from flawspot.station.links.source import Source


def open_links(settings: LinkSettings, line: Line, base: Path) -> list[Link]:
    """Not yet started. Start them in this order, and stop them in the opposite one."""
    _check_recipes(settings, line)
    links: list[Link] = []
    sources: dict[str, Source] = {}
    for name, table in settings.sources.items():
        if isinstance(table, FolderSettings):
            sources[name] = Folder(name, table, line, base)
        elif table.every is not None or name == settings.triggered:
            sources[name] = Camera(name, table, line, base)
        else:
            links.append(Playback(name, table, line, base))
    links += sources.values()
    handshake = None
    if settings.plc and (triggered := settings.triggered):
        recipe = settings.sources[triggered].recipe
        handshake = Handshake(settings.plc, line, sources[triggered], recipe)
        links.append(Plc(settings.plc, handshake))
    if settings.mqtt:
        may_change = handshake.may_change if handshake else lambda id: False
        links.insert(0, Mqtt(settings.mqtt, line, base, may_change))
    return links


def _check_recipes(settings: LinkSettings, line: Line) -> None:
    names = line.recipe_names()
    chosen = [(name, table.recipe) for name, table in settings.sources.items()]
    chosen += [("plc", recipe) for recipe in (settings.plc.recipes if settings.plc else ())]
    for link, recipe in chosen:
        if recipe and recipe not in names:
            raise FlawspotError(f"{link}: there is no recipe '{recipe}', only {', '.join(names)}")
