"""Exports saved again by Windows, macOS, editors and spreadsheets, and zipped."""

import re
import shutil
import unicodedata
import zipfile

import pytest
from exports import TWO_BOXES, WRITERS, openimages, write, yolo
from helpers import run_python, write_text

import flawspot
from flawspot.datasets.loading import load_dataset
from flawspot.errors import DataError

IMAGES = {"a": TWO_BOXES, "Tür 2.v1": TWO_BOXES[:1]}
every_format = pytest.mark.parametrize("writer", WRITERS)


def result(source):
    dataset = load_dataset(source)
    assert dataset.problems == ()
    rows = [(s.fingerprint, s.labels, s.boxes.tolist()) for s in dataset.samples]
    return dataset.classes, sorted(rows)


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def edit(change, suffixes=(".txt", ".names", ".data", ".yaml", ".xml", ".json", ".csv")):
    def save(folder):
        for file in (file for file in files(folder) if file.suffix in suffixes):
            file.write_bytes(change(file.read_bytes().decode()).encode())

    return save


def rename(change):
    return lambda folder: [file.rename(change(file)) for file in files(folder)]


def litter(folder):
    for parent in {file.parent for file in files(folder)}:
        for name in (".DS_Store", "Thumbs.db", "desktop.ini", "._a.png", "._a.txt", "a.cache"):
            (parent / name).write_bytes(b"\0\5\x16\7")


def decimal_commas(folder):
    edit(lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", text), (".txt",))(folder)
    edit(lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text), (".csv",))(folder)
    edit(lambda text: re.sub(r"(?<=\d)(?=</[xy])|\.00", ",0", text), (".xml",))(folder)


WAYS = {
    "byte-order mark": edit(lambda text: f"\ufeff{text}"),
    "CRLF": edit(lambda text: text.replace("\n", "\r\n") + "\r\n"),
    "CR": edit(lambda text: text.replace("\n", "\r")),
    "tabs": edit(lambda text: re.sub(r"(?<=[\d:,=]) (?=[\d\w\[{\"])|(?<=\n)  ", "\t", text)),
    "blank lines": edit(lambda text: "\n" + text.replace("\n", " \n\n") + "\n\n"),
    "decimal commas": decimal_commas,
    "semicolons": edit(lambda text: text.replace(",", ";"), (".csv",)),
    "title row": edit(lambda text: text.replace("ImageID", "Line 2\n,,\nImage ID"), (".csv",)),
    "no-break spaces": edit(lambda text: text.replace("r ä", "r\xa0ä")),
    "upper-case extensions": rename(lambda file: file.with_suffix(file.suffix.upper())),
    "names from macOS": rename(lambda f: f.with_name(unicodedata.normalize("NFD", f.name))),
    "litter": litter,
}


@every_format
def test_an_export_saved_again_gives_the_clean_result(writer, tmp_path):
    clean = result(write(writer, tmp_path / "clean", IMAGES))
    assert len(clean[1]) == 2
    for way, save in WAYS.items():
        save(folder := shutil.copytree(tmp_path / "clean", tmp_path / way))
        assert result(folder) == clean, way


@every_format
@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_gives_the_clean_result_or_is_named(writer, encoding, tmp_path):
    clean = result(write(writer, tmp_path, IMAGES))
    for file in (file for file in files(tmp_path) if file.suffix != ".png"):
        file.write_bytes(file.read_text("utf-8").encode(encoding))
    try:
        said = [str(problem) for problem in load_dataset(tmp_path).problems]
    except DataError as error:
        said = [str(error)]
    assert all("UTF-8" in line for line in said)
    assert said or result(tmp_path) == clean


def test_a_spreadsheets_tabs_and_a_second_header_are_read(tmp_path):
    clean = result(write(openimages, tmp_path, IMAGES))
    file = tmp_path / "annotations" / "boxes.csv"
    header, first, *rest = file.read_text("utf-8").replace(",", "\t").splitlines()
    write_text(file, "\n".join([header, first, header, *rest]))
    assert result(tmp_path) == clean


def zipped(folder, archive, name=lambda path: path):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        for file in files(folder):
            members.writestr(name(file.relative_to(folder).as_posix()), file.read_bytes())
    return archive


@every_format
def test_a_zip_reads_as_its_folder_does(writer, tmp_path):
    clean = result(folder := write(writer, tmp_path / "data", IMAGES))
    assert result(zipped(folder, tmp_path / "a.zip")) == clean
    as_powershell = zipped(folder, tmp_path / "b.ZIP", lambda p: f"test/{p}".replace("/", "\\"))
    assert result(as_powershell) == clean
    assert {path.name for path in tmp_path.iterdir()} == {"data", "a.zip", "b.ZIP"}


def test_macos_names_in_a_zip_are_utf8_without_the_flag(tmp_path):
    clean = result(folder := write(openimages, tmp_path / "data", IMAGES))
    archive = zipped(folder, tmp_path / "a.zip", lambda path: path.replace("ü", "@@"))
    archive.write_bytes(archive.read_bytes().replace(b"T@@r", "Tür".encode()))
    assert result(archive) == clean


def test_problems_in_a_zip_are_named_by_their_place_in_it(tmp_path):
    write_text(write(yolo, tmp_path / "data", IMAGES) / "labels" / "a.txt", "oops")
    archive = zipped(tmp_path / "data", tmp_path / "set.zip")
    assert flawspot.check(archive).problems[0].file == archive / "labels" / "a.txt"
    write_text(tmp_path / "data" / "data.yaml", "names: [")
    with pytest.raises(DataError, match=re.escape(f"{archive / 'data.yaml'}: not valid YAML")):
        load_dataset(zipped(tmp_path / "data", archive))


def test_an_unpacked_zip_outlives_its_dataset_but_not_its_process(tmp_path):
    archive = zipped(write(yolo, tmp_path / "data", IMAGES), tmp_path / "set.zip")
    (temporary := tmp_path / "temporary").mkdir()
    code = """
import gc, os, pathlib, sys, tempfile
from flawspot.datasets import archives
from flawspot.datasets.loading import load_dataset
tempfile.tempdir = sys.argv[2]
image = load_dataset(pathlib.Path(sys.argv[1])).samples[0].path
gc.collect()
archives._remove_abandoned()
print(image.exists(), flush=True)
os._exit(0) if sys.argv[3] == "killed" else None
"""
    for ending, left in (("killed", 1), ("ends", 0)):
        assert run_python(code, archive, temporary, ending).stdout.strip() == "True"
        assert len(list(temporary.iterdir())) == left
