"""Parsing label files within limits. Each function raises a `ValueError` that gives the cause."""

import json
import stat
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder

import yaml
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from flawspot.errors import DataError

MIB = 1 << 20
MOST_JSON, MOST_XML, MOST_CSV = 512 * MIB, 256 * MIB, 256 * MIB
MOST_LIST, MOST_TEXT, MOST_YAML = 64 * MIB, 8 * MIB, MIB // 4
_MOST_ITEMS = 10_000_000  # an item of three bytes takes a hundred in memory
_MOST_VALUES = 100_000_000
MOST_DEPTH = 100
_MOST_ALIASES = 32
_MOST_TAG = 16 * MIB  # Expat before 2.6 scans an unfinished tag again for each MiB that follows
_NOT_UTF8 = "is not UTF-8 text; save it again as UTF-8"


@contextmanager
def naming(file: Path) -> Iterator[None]:
    """For a file without which nothing can be read."""
    try:
        yield
    except ValueError as error:
        raise DataError(f"{file}: {error}") from error


def read_bytes(file: Path, most: int) -> bytes:
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):  # a pipe would never end
            raise ValueError("is not an ordinary file")
        if status.st_size > most:
            raise ValueError(f"is larger than the limit of {most / MIB:g} MiB for such a file")
        return file.read_bytes()
    except OSError as error:
        raise ValueError(error.strerror) from error


def read_text(file: Path, most: int) -> str:
    try:
        text = read_bytes(file, most).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(_NOT_UTF8) from error
    limit_items(max(text.count("\n"), text.count("\r")), "lines")
    return text


def read_lines(file: Path, most: int) -> list[str]:
    return read_text(file, most).splitlines()


def read_start(file: Path) -> str:
    """Enough of a file to tell what it is. One that cannot be opened has no start."""
    try:
        if not file.is_file():
            return ""
        with file.open("rb") as stream:  # without its zeros, UTF-16 is recognised, and so named
            return stream.read(4096).replace(b"\0", b"").decode("utf-8-sig", "ignore").lstrip()
    except OSError:
        return ""


def limit_items(items: int, noun: str, most: int = _MOST_ITEMS) -> None:
    if items > most:
        raise ValueError(f"holds more than the limit of {most:,} {noun}")


def read_json(file: Path, **options: Any) -> Any:
    content = read_bytes(file, MOST_JSON)
    limit_items(content.count(b"[") + content.count(b"{"), "lists and objects")
    limit_items(content.count(b","), "values", _MOST_VALUES)
    try:
        return json.loads(content, **options)
    except UnicodeDecodeError as error:
        raise ValueError(_NOT_UTF8) from error
    except RecursionError:
        raise ValueError("its nesting is past the limit for JSON") from None
    except MemoryError:
        raise ValueError("is too large for this computer's memory") from None
    except ValueError as error:
        raise ValueError(f"cannot be read as JSON: {error}") from error


def parse_xml(content: bytes) -> Element:
    """Tags come back in lower case and without their namespace."""
    limit_items(content.count(b"<"), "tags")
    content = content.removeprefix(BOM_UTF8).lstrip()
    parser: Any = DefusedXMLParser(target=_Tree())
    parser.parser.AttlistDeclHandler = _refuse_declaration  # a default is copied to every tag
    try:
        for start in range(0, len(content), MIB):
            if start - parser.parser.CurrentByteIndex > _MOST_TAG:
                raise ValueError(f"a tag is longer than the limit of {_MOST_TAG // MIB} MiB")
            parser.feed(content[start : start + MIB])
        root: Element = parser.close()
    except DefusedXmlException as error:
        raise ValueError("declares XML entities or defaults, which are not allowed") from error
    except (ParseError, LookupError, ValueError) as error:
        # Notepad can change the encoding, and leaves the declaration as it was.
        hint = "; save it again as UTF-8" * ("\ufffd" in content.decode(errors="replace"))
        raise ValueError(f"cannot be read as XML: {error}{hint}") from error
    return root


class _Tree:
    def __init__(self) -> None:
        self._builder, self._depth = TreeBuilder(), 0
        self.data, self.close = self._builder.data, self._builder.close

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        _limit_depth(self._depth)
        self._builder.start(tag.rpartition("}")[2].lower(), attributes)

    def end(self, tag: str) -> None:
        self._depth -= 1
        self._builder.end(tag)


def _refuse_declaration(*_: object) -> NoReturn:
    raise DefusedXmlException


def _limit_depth(depth: int) -> None:
    if depth > MOST_DEPTH:
        raise ValueError(f"its nesting is past the limit of {MOST_DEPTH} levels")


def read_yaml(file: Path) -> Any:
    """Every value stays text: a class may be called `no`, `off` or `01`."""
    text = read_text(file, MOST_YAML).expandtabs(2)  # YAML forbids the tabs that Notepad types
    depth = aliases = 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            _limit_depth(depth)
            if (aliases := aliases + isinstance(event, yaml.AliasEvent)) > _MOST_ALIASES:
                raise ValueError(f"has more than the limit of {_MOST_ALIASES} YAML aliases")
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML: {' '.join(str(error).split())}") from error
