"""Open Images: a CSV file with a row for each box, in fractions of the picture."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from flawspot.datasets.documents import MIB, MOST_CSV, MOST_TEXT, naming, read_text
from flawspot.datasets.formats.entries import Entry, Label, Reading, class_name, fraction

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = ("imageid", "labelname", *_CORNERS)
_DELIMITERS = ",;\t|"  # a spreadsheet saves with its country's
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")  # what a spreadsheet makes of a long number
_NAMES_FILE = re.compile(r"(.*class-descriptions.*|classes)\.csv")  # the second is FiftyOne's


def is_document(start: str) -> bool:
    return _delimiter(start) is not None


def _delimiter(start: str) -> str | None:
    for line in start.splitlines():
        for delimiter in _DELIMITERS:
            if set(_COLUMNS) <= set(_header(line.split(delimiter))):
                return delimiter
    return None


def _header(row: Iterable[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell).lower() for cell in row]


def _lines(text: str) -> Iterator[str]:
    for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n|$)", text):
        if line.end() - line.start() > MIB:
            raise ValueError("a line is longer than the limit of 1 MiB")
        yield line[0]


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not blank, each with its line's number."""
    rows = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                yield rows.line_num, cells
    except csv.Error as error:
        raise ValueError(f"line {rows.line_num}: {error}") from error


def read(file: Path, start: str) -> Reading:
    rows = _rows(read_text(file, MOST_CSV), _delimiter(start) or ",")
    headers = (_header(row) for _, row in rows)  # a title may come first
    if not (header := next((h for h in headers if set(_COLUMNS) <= set(h)), None)):
        raise ValueError("has no header row")
    if twice := [name for name in _COLUMNS if header.count(name) > 1]:
        raise ValueError(f"has two columns called {twice[0]}")
    entries: dict[str, Entry] = {}
    for line, row in rows:
        cells = dict(zip(header, row, strict=False))
        if any("\n" in cell or "\r" in cell for cell in row):  # it would swallow rows
            raise ValueError(f"line {line}: a cell has several lines, or a quote is not closed")
        if not (image := cells.get("imageid")):
            raise ValueError(f"line {line}: ImageID is empty, so its box could be any image's")
        if _ROUNDED.fullmatch(image):
            raise ValueError(f"line {line}: a spreadsheet has rounded an ImageID to {image}")
        if image.lower() == "imageid":  # two files were joined
            if _header(row) != header:
                raise ValueError(f"line {line}: a second header has other columns")
            continue
        if not (entry := entries.get(image)):
            entry = entries[image] = Entry(file, image, fractions=True, listed=True)
        with entry.catching_faults(f"line {line}: "):
            if any(row[len(header) :]) or len(row) > len(header) + 1:
                raise ValueError("more cells than the header has; a decimal comma needs quotes")
            box = [fraction(cells[key]) for key in _CORNERS]
            crowd = cells.get("isgroupof", "").lower() in ("1", "1.0", "1,0", "true")
            entry.labels.append(Label(class_name(cells["labelname"]), box, crowd))
    return Reading(list(entries.values()))


def name_classes(reading: Reading, files: Iterable[Path]) -> None:
    """Replace ids such as `/m/0k4j` with their names in `class-descriptions.csv`."""
    names: dict[str, str] = {}
    for file in files:
        if _NAMES_FILE.fullmatch(file.name.lower()):
            with naming(file):
                text = read_text(file, MOST_TEXT)
                delimiter = max(_DELIMITERS, key=text.partition("\n")[0].count)
                rows = [row for _, row in _rows(text, delimiter) if len(row) > 1 and all(row[:2])]
                key = int(bool(rows) and _header(rows[0])[1] == "labelname")  # a header is optional
                names |= {class_name(row[key]).casefold(): class_name(row[1 - key]) for row in rows}
    for entry in reading.entries:
        entry.labels = [
            Label(names.get(name.casefold(), name), box, crowd) for name, box, crowd in entry.labels
        ]
