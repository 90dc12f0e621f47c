"""Files past a limit are refused by name. benchmarks/label_limits.py times them at full size."""

import os
import stat
import zipfile

import pytest
from exports import DENT, by_name, write, yolo
from helpers import write_image, write_text

from flawspot.datasets import archives, documents
from flawspot.datasets.loading import load_dataset
from flawspot.errors import DataError
from flawspot.evaluation.results import read_results

LAUGHS = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
ALIASES = "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(15))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", f'<!DOCTYPE a [<!ENTITY e0 "x">{LAUGHS}]><annotation>&e9;</annotation>', "entit"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "a.png">]><annotation>&e;</annotation>', "entit"),
        ("a.xml", '<!DOCTYPE a [<!ATTLIST a b CDATA "x">]><annotation/>', "defaults"),
        ("a.xml", "<annotation>" * 101, "nesting is past the limit of 100"),
        ("a.json", "[" * 1_000_000, "nesting is past the limit"),
        ("data.yaml", "names: " + "[" * 200, "nesting is past the limit of 100"),
        ("data.yaml", f"{ALIASES}names: [*a15, *a15, *a15]", "limit of 32 YAML aliases"),
        ("data.yaml", f"{ALIASES}names: [a]\npath: *a15", "`path` is not a path"),
        ("data.yaml", f"{ALIASES}names: [a]\nval: *a15", "`val` is not a path"),
        ("data.yaml", "names: &a [*a]", "recursive"),
        ("data.yaml", f"names: [{'x' * 256}]", "limit of 255 characters"),
    ],
    ids=range(11),
)
def test_nesting_entities_and_aliases(name, text, cause, tmp_path):
    write_image(tmp_path / "a.png")
    with pytest.raises(DataError, match=f"{name}: .*{cause}"):
        load_dataset(write_text(tmp_path / name, text).parent)


@pytest.mark.parametrize(
    ("name", "start", "most"),
    [
        ("all.json", "", documents.MOST_JSON),
        ("all.xml", "", documents.MOST_XML),
        ("all.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\n", documents.MOST_CSV),
        ("data.yaml", "", documents.MOST_YAML),
    ],
)
def test_file_size(name, start, most, tmp_path):
    write_image(tmp_path / "a.png")
    os.truncate(write_text(tmp_path / name, start), most + 1)
    with pytest.raises(DataError, match=f"{name}: .*larger than the limit"):
        load_dataset(tmp_path)


def test_one_huge_label_file_costs_only_its_image(tmp_path):
    write(yolo, tmp_path, {"a": DENT, "b": DENT})
    os.truncate(tmp_path / "labels" / "b.txt", documents.MOST_TEXT + 1)
    dataset = load_dataset(tmp_path)
    assert (list(by_name(dataset)), "limit of 8 MiB" in dataset.problems[0].message) == (
        ["a"],
        True,
    )


def test_numbers_of_items_and_the_length_of_a_tag():
    with pytest.raises(ValueError, match="limit of 10,000,000 tags"):
        documents.parse_xml(b"<" * 10_000_001)
    with pytest.raises(ValueError, match="a tag is longer"):
        documents.parse_xml(b'<a b="' + b"x" * (18 << 20))


@pytest.mark.parametrize(
    ("text", "size", "cause"),
    [
        ("[" * 1_000_000, None, "nesting"),
        ("[" * 10_000_001, None, "10,000,000 lists"),
        ("[]", documents.MOST_JSON + 1, "limit of 512 MiB"),
    ],
    ids=range(3),
)
def test_results_files_have_the_same_limits(text, size, cause, tmp_path):
    os.truncate(file := write_text(tmp_path / "results.json", text), size or len(text))
    with pytest.raises(DataError, match=rf"results\.json: .*{cause}"):
        read_results(file)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(write(yolo, tmp_path, {"a": DENT}, unlabelled=["b"]) / "labels" / "b.txt")
    assert "not an ordinary file" in load_dataset(tmp_path).problems[0].message


def link():
    member = zipfile.ZipInfo("images")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("names", "method", "cause"),
    [
        (["../a.txt"], 0, "outside the archive"),
        (["a\\..\\..\\a.txt"], 0, "outside the archive"),
        (["{tmp}/a.txt"], 0, "outside the archive"),
        (["C:\\a.txt"], 0, "outside the archive"),
        ([link()], 0, "is a link"),
        (["a/" * 100 + "a.txt"], 0, "limit of 100 levels"),
        (["a/b.txt", "a\\b.txt"], 0, "a/b.txt twice"),
        (["a.txt"], zipfile.ZIP_BZIP2, "other than Deflate"),
    ],
)
def test_a_zip_writes_nothing_outside_its_folder(names, method, cause, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "a.zip", "w", method) as members:
        for name in names:
            members.writestr(name.format(tmp=tmp_path) if isinstance(name, str) else name, "x")
    with pytest.raises(DataError, match=rf"a\.zip: .*{cause}"):
        archives.unpack(archive, tmp_path / "unpacked")
    assert {path.name for path in tmp_path.iterdir()} == {"a.zip", "unpacked"}


@pytest.mark.parametrize(("stated", "cause"), [(1 << 30, "100 times its size"), (9, "damaged")])
def test_a_zip_expands_no_further_than_it_says_and_may(stated, cause, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("a.txt", bytes(1 << 20))
        members.infolist()[0].file_size = stated
    with pytest.raises(DataError, match=cause):
        archives.unpack(archive, tmp_path / "unpacked")
    assert sum(path.stat().st_size for path in (tmp_path / "unpacked").iterdir()) <= 9


def test_a_cut_zip_is_named(tmp_path):
    with pytest.raises(DataError, match=r"a\.zip: is damaged, or not a zip"):
        load_dataset(write_text(tmp_path / "a.zip", "PK\3\4"))


def test_paths_in_a_zips_files_do_not_lead_out_of_it(tmp_path):
    private = write(yolo, tmp_path / "private", {"secret": DENT})
    with zipfile.ZipFile(archive := tmp_path / "a.zip", "w") as members:
        members.write(private / "images" / "secret.png", "images/a.png")
        members.write(private / "labels" / "secret.txt", "labels/a.txt")
        text = f"train: {private / 'images'}\nval: val.txt\nnames: {private / 'classes.txt'}"
        members.writestr("obj.data", text.replace(": ", "="))
        members.writestr("val.txt", str(private / "images" / "secret.png"))
    dataset = load_dataset(archive)
    assert (list(by_name(dataset)), dataset.classes) == (["a"], ("0",))
