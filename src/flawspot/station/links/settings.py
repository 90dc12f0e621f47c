"""The tables of a station's TOML file that describe its links. Times are in seconds."""

import re
from ipaddress import ip_address, ip_network
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

PLC_PORT = 5020  # Modbus's own, 502, needs privileges on Linux


def _as_address(host: str) -> str:
    return str(ip_address("127.0.0.1" if host == "localhost" else host))


Address = Annotated[str, AfterValidator(_as_address)]
Name = Annotated[str, Field(min_length=1)]
Port = Annotated[int, Field(ge=1, le=65535)]
Pause = Annotated[float, Field(ge=0, le=86400)]
Limit = Annotated[float, Field(gt=0, le=86400)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class FolderSettings(Table):
    path: Name
    recipe: Name | None = None
    serial: Name | None = None  # a regular expression; its group is the serial number in a name
    settle: Pause = 0.5  # a file must stay unchanged for so long
    timeout: Limit = 30  # for a file to become readable, or for an overdue one to come
    delete: bool = False  # each file, once it is recorded
    pure_black: bool = False  # rows of zeros are part of the pictures, and not unwritten space
    same_scene: bool = False  # a trigger may get the same picture as an earlier one

    @field_validator("serial")
    @classmethod
    def _has_one_group(cls, pattern: str) -> str:
        try:
            groups = re.compile(pattern).groups
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from error
        if groups != 1:
            raise ValueError("put the serial number, and nothing else, in parentheses")
        return pattern


class CameraSettings(Table):
    source: int | str  # a USB camera's number or device, an RTSP address, or a video file
    recipe: Name | None = None
    every: Pause | None = None  # take pictures by the clock
    timeout: Limit = 5  # without a new picture, the camera counts as lost
    latency: Pause | None = None  # the longest that a picture takes from the sensor to this PC
    same_scene: bool = False  # an RTSP camera may be triggered again with nothing having moved
    loop: bool = False  # a video file starts again
    size: Annotated[list[int], Field(min_length=2, max_length=2)] | None = None
    format: Annotated[str, Field(min_length=4, max_length=4)] | None = None  # such as MJPG
    properties: dict[str, float] = {}  # OpenCV's CAP_PROP_ names

    @field_validator("source", mode="before")
    @classmethod
    def _is_a_source(cls, source: object) -> object:
        if isinstance(source, str) and source.isdecimal():
            return int(source)
        if type(source) is int and source >= 0:
            return source
        if isinstance(source, str) and re.fullmatch(r"(?i)rtsps?://.+|(?!.*://).+", source):
            return source
        raise ValueError("give a USB camera's number, an rtsp:// address or a video file")

    @property
    def kind(self) -> Literal["usb", "rtsp", "video"]:
        if isinstance(self.source, int) or self.source.startswith("/dev/"):
            return "usb"
        return "rtsp" if "://" in self.source else "video"

    @model_validator(mode="after")
    def _keys_fit_the_source(self) -> Self:
        usb_keys = dict.fromkeys(("size", "format", "properties"), "usb")
        for key, kind in {"loop": "video", "same_scene": "rtsp", **usb_keys}.items():
            if getattr(self, key) and self.kind != kind:
                raise ValueError(f"{key} applies only to {kind} sources")
        return self


class PlcSettings(Table):
    host: Address = "127.0.0.1"  # this PC's address to listen on
    port: Port = PLC_PORT
    allowed: list[str] = []  # addresses or networks that may connect
    source: Name | None = None  # the camera or folder that it triggers
    recipes: list[Name] = []  # recipe 1, recipe 2 and so on
    low_byte_first: bool = False  # of the serial number's two characters in a register
    deadline: Limit = 2  # from the trigger to the verdict
    timeout: Limit = 10  # a verdict that the PLC has not read for so long is withdrawn

    @field_validator("allowed")
    @classmethod
    def _are_networks(cls, allowed: list[str]) -> list[str]:
        for network in allowed:
            if not ip_network(network).prefixlen:
                raise ValueError(f"{network} would allow everyone; list the PLC's own address")
        return allowed

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if not self.allowed and not ip_address(self.host).is_loopback:
            raise ValueError(
                f"Modbus has no passwords, so listening on {self.host} needs the PLC's address, "
                'as in allowed = ["192.168.0.10"]'
            )
        return self


class MqttSettings(Table):
    host: Name = "127.0.0.1"
    port: Port | None = None  # 1883, or 8883 with TLS
    topic: Name = "flawspot"
    version: Literal["5", "3.1.1"] = "5"
    client_id: Name | None = None
    username: Name | None = None
    password: SecretStr | None = None
    tls: bool = False
    ca_file: Name | None = None
    cert_file: Name | None = None
    key_file: Name | None = None

    @field_validator("host")
    @classmethod
    def _is_a_bare_host(cls, host: str) -> str:
        if "/" in host or host.count(":") == 1:
            raise ValueError("give the broker's name or address alone; port and tls have own keys")
        return host

    @field_validator("topic")
    @classmethod
    def _can_be_published_to(cls, topic: str) -> str:
        if re.search(r"^\$|[#+\x00-\x1f]", topic):
            raise ValueError("cannot hold # or +, or start with $")
        return topic.rstrip("/")

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        needs = {
            "password": "username",
            "ca_file": "tls",
            "cert_file": "tls",
            "key_file": "cert_file",
        }
        for key, needed in needs.items():
            if getattr(self, key) and not getattr(self, needed):
                raise ValueError(f"{key} needs {needed}")
        return self


class LinkSettings(Table):
    folders: dict[Name, FolderSettings] = {}
    cameras: dict[Name, CameraSettings] = {}
    plc: PlcSettings | None = None
    mqtt: MqttSettings | None = None

    @property
    def sources(self) -> dict[str, CameraSettings | FolderSettings]:
        return {**self.cameras, **self.folders}

    @property
    def triggered(self) -> str | None:
        """The name of the camera or folder that the PLC triggers."""
        return (self.plc.source or next(iter(self.sources))) if self.plc else None

    @model_validator(mode="after")
    def _links_fit_together(self) -> Self:
        names = [*self.cameras, *self.folders]
        for name in names:
            if names.count(name) > 1 or name in ("http", "mqtt", "plc"):
                raise ValueError(f"the name '{name}' is taken; give each camera and folder its own")
        if self.plc and not names:
            raise ValueError("plc: needs a [cameras.NAME] or [folders.NAME] table to trigger")
        if self.plc and self.plc.source not in names and (self.plc.source or len(names) > 1):
            raise ValueError(f"plc.source: must be one of {', '.join(names)}")
        for name, camera in self.cameras.items():
            if camera.every is None and name != self.triggered and camera.kind != "video":
                raise ValueError(f"cameras.{name}: nothing triggers it; set every, or add [plc]")
        return self
