import json
import os
import shutil

import exports
import numpy as np
import pytest
from exports import DENT, TWO_BOXES, coco, labelme, write, yolo
from helpers import write_image, write_text
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

import flawspot
from flawspot.cli.main import main
from flawspot.datasets.loading import load_dataset
from flawspot.errors import FlawspotError

TARGETS = ["coco", "yolo", "voc"]


def content(folder):
    dataset = load_dataset(folder)
    assert not [problem for problem in dataset.problems if problem.left_out]
    rows = {s.fingerprint: (s.split, s.labels, s.boxes.tolist()) for s in dataset.samples}
    return dataset.classes, rows


def spans(side):
    ends = st.lists(st.integers(2000, 1000 * side), min_size=2, max_size=2, unique=True)
    return ends.map(lambda ends: [end / 1000.1 for end in sorted(ends)])


boxes = st.tuples(spans(64), spans(48)).map(lambda s: (s[0][0], s[1][0], s[0][1], s[1][1]))
names = st.sampled_from(["no", "01", "a: b #c", "../x", "=1+1", "<b>&amp;", "Kratzer ä", "划痕"])
labels = st.lists(st.tuples(names, boxes), max_size=4, unique=True)


@settings(max_examples=15)
@given(st.lists(labels, min_size=1, max_size=3), st.permutations(TARGETS))
def test_a_round_trip_through_every_format_changes_no_box(tmp_path_factory, images, targets):
    root = tmp_path_factory.mktemp("trip")
    thin = [("no", (10.2, 0, 10.5, 48))]
    source = write(labelme, root / "source", dict(zip("abcd", [thin, *images], strict=False)))
    expected = content(source)
    for target in targets:
        source = flawspot.convert(source, to=target, out=root / target).out
        assert content(source) == expected


@pytest.mark.parametrize("target", TARGETS)
def test_splits_good_parts_and_awkward_names_survive(target, tmp_path):
    data = tmp_path / "data"
    stems = ["a", "a-2", "classes", "train", " b", "a.png", "é" * 120]
    stems += [] if os.name == "nt" else ["con", "x\n<y>\\..", "\udcff"]
    for number, split in enumerate(("train", "valid", "test")):
        labelme(data / split, dict.fromkeys(stems, TWO_BOXES))
        for seed, stem in enumerate([*stems, "good"]):
            write_image(data / split / f"{stem}.bmp", 20 * number + seed)
    result = flawspot.convert(data, to=target, out=tmp_path / "out")
    assert (result.images, result.boxes) == (3 * len(stems) + 3, 6 * len(stems))
    assert content(result.out) == content(data)
    assert {path.name for path in tmp_path.iterdir()} == {"data", "out"}
    assert all(path.name.isprintable() for path in result.out.rglob("*"))


def test_a_stem_like_anothers_name_and_boxes_that_clip_alike_survive(tmp_path):
    boxes = [("dent", (-1, 0, 10, 10)), ("dent", (0, 0, 10, 10))]
    for seed, (split, stem) in enumerate((("train", "a"), ("val", "a.png"))):
        labelme(tmp_path / "data" / split, {stem: boxes})
        write_image(tmp_path / "data" / split / f"{stem}.png", seed)
    out = flawspot.convert(tmp_path / "data", to="voc", out=tmp_path / "out").out
    assert content(out) == content(tmp_path / "data")


def test_pycocotools_reads_the_coco_file(tmp_path):
    flawspot.convert(write(yolo, tmp_path / "data", {"a": DENT}), to="coco", out=tmp_path / "out")
    written = COCO(tmp_path / "out" / "_annotations.coco.json")
    (image,), (box,) = written.imgs.values(), written.anns.values()
    assert (box["bbox"], box["area"]) == ([10, 12, 20, 28], 560)
    assert written.cats[box["category_id"]]["name"] == "dent"
    original = tmp_path / "data" / "images" / "a.png"
    assert (tmp_path / "out" / image["file_name"]).read_bytes() == original.read_bytes()


@pytest.mark.parametrize("target", TARGETS)
def test_crowds_are_kept_or_accounted_for(target, tmp_path, caplog):
    write_image(tmp_path / "data" / "a.png")
    write_text(tmp_path / "data" / "all.json", exports.COCO_SHAPES)
    out = flawspot.convert(tmp_path / "data", to=target, out=tmp_path / "out").out
    np.testing.assert_equal(load_dataset(out).samples[0].crowd, [0, 0, target != "yolo"])
    assert ("1 crowd area" in caplog.text) == (target == "yolo")


def test_the_command_fails_if_it_had_to_leave_something_out(tmp_path, capsys):
    data = write(yolo, tmp_path / "data", {"a": DENT, "b": DENT})
    command = ["convert", str(data), "--to", "voc", "--json", "--out"]
    (tmp_path / "empty").mkdir()
    assert main([*command, str(tmp_path / "empty")]) == 0
    assert json.loads(capsys.readouterr().out)["boxes"] == 2
    write_text(data / "labels" / "b.txt", "oops")
    assert main([*command, str(tmp_path / "second")]) == 2
    assert "b.png is left out" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "second").rglob("*.png")] == ["a.png"]


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("data", "already holds"),
        ("data/new", "inside"),
        ("new/..", "already holds"),
        ("data/a.png/x", "inside"),
    ],
)
def test_it_never_writes_into_its_input(out, cause, tmp_path):
    data = write(coco, tmp_path / "data", {"a": DENT})
    with pytest.raises(FlawspotError, match=cause):
        flawspot.convert(data, to="yolo", out=tmp_path / out)


def test_it_does_not_write_where_a_main_files_images_are_sought(tmp_path):
    write_image(tmp_path / "images" / "a.png")
    file = write_text(tmp_path / "annotations" / "all.json", exports.COCO_SHAPES)
    with pytest.raises(FlawspotError, match="inside"):
        flawspot.convert(file, to="yolo", out=tmp_path / "new")
    assert flawspot.convert(file, to="yolo", out=tmp_path / "new", images=tmp_path / "images").boxes


def test_a_failure_leaves_nothing_behind(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    data = write(labelme, tmp_path / "data", {"a": [("a\x1bb", (1, 1, 9, 9))]})
    with pytest.raises(FlawspotError, match="VOC cannot hold the control character"):
        flawspot.convert(data, to="voc", out=tmp_path / "out")
    monkeypatch.setattr(shutil, "copyfile", full_disk)
    with pytest.raises(FlawspotError, match=r"out: cannot be written \(No space"):
        flawspot.convert(data, to="yolo", out=tmp_path / "out")
    assert list(tmp_path.iterdir()) == [data]
