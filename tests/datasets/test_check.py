"""`check`, and the warnings that `train` shares with it."""

import base64
import os
import shutil
from dataclasses import replace
from typing import get_args

import cv2
import numpy as np
import pytest
from exports import DENT, coco, labelme, write, yolo
from helpers import sample, write_text
from PIL import Image, ImageEnhance

import flawspot
from flawspot.api.data import read_data, require_images
from flawspot.cli.main import main
from flawspot.cli.parser import build_parser
from flawspot.datasets import lookalikes
from flawspot.datasets.dataset import Format
from flawspot.errors import FlawspotError

FIVE = {f"p{number}": DENT for number in range(5)}


def messages(data, **options):
    return [problem.message for problem in flawspot.check(data, **options).problems]


def test_clean_data_has_no_problems(tmp_path):
    assert messages(write(coco, tmp_path, FIVE)) == []


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([("dent", (50, 10, 70, 20))], "reaches 6 px outside the picture"),
        ([*DENT, ("dent", (70, 10, 80, 20))], "1 box with no area inside the picture"),
        (DENT * 2, "1 repeated box"),
        ([("pit", (1, 1, 9, 9))], "'pit' is too rare to learn: it has 1 box"),
        ([("Dent", (1, 1, 9, 9))], "'dent' (5 boxes) and 'Dent' (1 box) differ only in"),
    ],
)
def test_faults_of_boxes_and_classes_are_named(labels, message, tmp_path):
    assert message in messages(write(labelme, tmp_path, {**FIVE, "x": labels}))[0]


@pytest.fixture
def split_panels(few_panels, tmp_path):
    """Different parts under one fixed camera."""
    shutil.copy(few_panels / "classes.txt", tmp_path)
    for kind in ("images", "labels"):
        for number, file in enumerate(sorted((few_panels / kind).iterdir())):
            (folder := tmp_path / kind / ("train", "val")[number > 11]).mkdir(0o777, True, True)
            shutil.copy(file, folder)
    return tmp_path


def duplicates(data):
    return [problem for problem in flawspot.check(data).problems if problem.kind == "duplicate"]


def test_copies_across_splits_are_found_however_they_were_saved(split_panels, caplog):
    assert duplicates(split_panels) == []
    changes = [
        lambda photo: photo,
        lambda photo: photo.resize((photo.width // 2, photo.height // 2)),
        lambda photo: ImageEnhance.Brightness(photo).enhance(1.15),
        lambda photo: photo.crop((2, 2, photo.width, photo.height)),
    ]
    images, labels = split_panels / "images", split_panels / "labels"
    for number, change in enumerate(changes):
        photo = change(Image.open(images / "train" / f"panel_00{number}.jpg"))
        photo.save(images / "val" / f"{number}.jpg", quality=60)
        shutil.copy(labels / "train" / f"panel_00{number}.txt", labels / "val" / f"{number}.txt")
    for folder, suffix in ((images, "jpg"), (labels, "txt")):
        shutil.copy(folder / "train" / f"panel_004.{suffix}", folder / "val" / f"4.{suffix}")
    found = duplicates(split_panels)
    pairs = sorted([image.stem for image in problem.images] for problem in found)
    assert pairs == [[f"{number}", f"panel_00{number}"] for number in range(5)]
    assert all("across the train and val splits" in problem.message for problem in found)
    require_images(read_data(split_panels, None, None, None))
    assert "near-duplicate" in caplog.text
    assert "Not shown: 2 more problems" in caplog.text


def test_the_search_finds_pairs_among_more_pictures_than_it_compares(monkeypatch):
    random = np.random.default_rng(0)
    scene = cv2.resize(random.normal(128, 30, (4, 4)), (32, 32))
    originals = scene + random.normal(0, 5, (4000, 32, 32))
    copies = originals[:100] + random.normal(0, 0.5, (100, 32, 32))
    train, val = (
        [replace(sample(name=str(i)), sketch=p.astype(np.uint8).tobytes()) for i, p in enumerate(s)]
        for s in (originals, copies)
    )
    monkeypatch.setattr(lookalikes, "_difference", lambda a, b: 0)
    assert sum(a.path == b.path for a, b in lookalikes.near_duplicates(val, train)) == 100


def test_a_part_in_two_splits_is_a_problem(tmp_path):
    write(yolo, tmp_path, {"SN1_top": DENT, "SN1_side": DENT, "SN2_top": DENT})
    write_text(tmp_path / "val.txt", "SN1_top.png")
    assert "same part as" in messages(tmp_path, part=r"SN\d+")[-1]
    for part, cause in (("(", "no regular expression"), ("top", "finds nothing")):
        with pytest.raises(FlawspotError, match=cause):
            flawspot.check(tmp_path, part=part)


def test_the_report_draws_the_labels_and_keeps_names_inert(tmp_path, open_page, capsys):
    name, stem = "<img src=x onerror=alert(1)>\x1b[2J", "a&b" if os.name == "nt" else '<i>"a'
    data = write(labelme, tmp_path / "data", {stem: [(name, (10, 12, 30, 40))], "b": []}, ["c"])
    write_text(data / "b.json", "{")
    Image.new("L", (64, 48)).save(data / f"{stem}.png")
    assert main(["check", str(data), "--report", str(tmp_path / "r.html")]) == 2
    assert "\x1b" not in capsys.readouterr().out
    page = open_page(tmp_path / "r.html")
    assert page.locator("#classes tr:nth-child(2) th").text_content() == name
    assert page.locator("i, img[src=x]").count() == 0
    assert "b.png is left out" in page.locator(".problem.warning").text_content()
    assert "c.png" in page.locator("figcaption").last.text_content()
    source = page.locator("img").nth(1).get_attribute("src").partition(",")[2]
    drawn = cv2.imdecode(np.frombuffer(base64.b64decode(source), np.uint8), cv2.IMREAD_GRAYSCALE)
    row = np.flatnonzero(drawn[len(drawn) * 30 // 48] > 60) * 64 / drawn.shape[1]
    assert (row.min(), row.max()) == pytest.approx((10, 30), abs=1)


def test_a_report_never_replaces_a_label_file(tmp_path):
    with pytest.raises(FlawspotError, match="choose another name"):
        flawspot.check(write(coco, tmp_path, FIVE), report=tmp_path / "labels.json")


def test_the_command_line_offers_every_format():
    for name in get_args(Format):
        assert build_parser().parse_args(["check", "data", "--format", name]).format == name
