"""A station's TOML file. The tables for its links are in `links/settings.py`."""

import os
import re
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, ValidationError, field_validator

from flawspot.errors import FlawspotError, describe_invalid
from flawspot.files import PathLike, read_toml
from flawspot.labelling.guard import is_loopback
from flawspot.labelling.serving import LOOPBACK
from flawspot.runtime.backends import Device
from flawspot.station.links.settings import Address, LinkSettings, Name, Table
from flawspot.station.records.pictures import IMAGES

_DEFAULT_RECORDS = "flawspot-records"
TOKEN_VARIABLE = "FLAWSPOT_TOKEN"

Days = Annotated[float, Field(gt=0, le=36500)]


class HttpSettings(Table):
    host: Address = LOOPBACK  # this PC's address to listen on
    port: int = Field(default=8600, ge=0, le=65535)
    token: SecretStr | None = None
    most_megabytes: float = Field(default=64, gt=0, le=1000)  # in one request
    queue: int = Field(default=32, ge=1, le=10000)  # parts that may be under way at once


class RecordSettings(Table):
    """Nothing is deleted unless one of the `keep_` keys asks for it."""

    folder: Name | None = None
    ok_images: bool = True
    frames: Literal["png", "jpeg"] = "png"  # how a camera's pictures are stored
    keep_days: Days | None = None
    keep_images_days: Days | None = None
    keep_ok_images_days: Days | None = None


class ShiftSettings(Table):
    starts: list[time] = Field(default=[time(0)], min_length=1)  # local time
    master: Literal["optional", "remind", "require"] = "optional"
    master_shows: dict[Name, list[Name]] = Field(default={})  # the causes, by recipe

    @field_validator("starts", mode="before")
    @classmethod
    def _are_times(cls, starts: object) -> object:
        def parse(start: object) -> time:
            if not (found := re.fullmatch(r"([01]?\d|2[0-3]):(00|15|30|45)(:00)?", str(start))):
                raise ValueError(f'{start} is not a time on a quarter of an hour, such as "06:00"')
            return time(int(found[1]), int(found[2]))

        return [parse(start) for start in starts] if isinstance(starts, list) else starts

    def began(self, now: float) -> float:
        """When the shift that is running at `now` began. Both are Unix times."""
        today = datetime.fromtimestamp(now).date()
        days = (today, today - timedelta(days=1))
        starts = (datetime.combine(day, start).timestamp() for day in days for start in self.starts)
        return max(start for start in starts if start <= now)


class StationSettings(LinkSettings):
    name: Name = "flawspot"
    device: Device = "cpu"
    http: HttpSettings = HttpSettings()
    records: RecordSettings = RecordSettings()
    shifts: ShiftSettings = ShiftSettings()


def read_settings(path: Path | None) -> StationSettings:
    try:
        return StationSettings.model_validate(read_toml(path) if path else {})
    except ValidationError as error:
        raise FlawspotError(f"{path}: {describe_invalid(error)}") from error


def records_folder(settings: StationSettings, base: Path, given: PathLike | None) -> Path:
    """`base` is the folder of the settings' file."""
    own = settings.records.folder
    folder = Path(given or (base / own if own else _DEFAULT_RECORDS)).resolve()
    for name, watched in settings.folders.items():
        path = (base / watched.path).resolve()
        if folder.is_relative_to(path) or path.is_relative_to(folder / IMAGES):
            raise FlawspotError(
                f"{folder}: folders.{name} watches it, so the station would judge its own "
                "pictures for ever; choose another with --records"
            )
    return folder


def http_token(http: HttpSettings, path: Path | None) -> str | None:
    token, source = os.environ.get(TOKEN_VARIABLE), TOKEN_VARIABLE
    if http.token is not None:
        token, source = http.token.get_secret_value(), f"{path}: http.token"
    if token is not None and not re.fullmatch(r"[!-~]{16,}", token):
        raise FlawspotError(f"{source}: needs 16 or more ASCII characters, and no spaces")
    if token is None and not is_loopback(http.host):
        raise FlawspotError(
            f"{path}: http.host: listening on {http.host} needs a token; "
            f"set http.token, or {TOKEN_VARIABLE} in the environment"
        )
    return token
