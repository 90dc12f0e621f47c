"""`eval` on another detector's COCO results."""

import numpy as np
import pytest
from helpers import write_image, write_text
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import flawspot
from flawspot.errors import FlawspotError


@pytest.fixture
def coco(tmp_path):
    """Two splits whose ids overlap, with stems that look like other images' ids."""
    random, results = np.random.default_rng(0), []
    for offset, split in enumerate(("train", "val")):
        images, boxes = [], []
        for number in range(1, 9):
            write_image(tmp_path / "data" / split / f"{9 - number}.png", 20 * offset + number)
            images.append({"id": number, "file_name": f"{9 - number}.png"})
            for category in (3, 7, 7):
                box = [*random.uniform(0, 20, 2), *random.uniform(10, 25, 2)]
                item = {"image_id": number, "category_id": category, "bbox": box}
                boxes.append(item | {"id": len(boxes) + 1, "area": box[2] * box[3], "iscrowd": 0})
                moved = (box + random.normal(0, 1.5, 4)).tolist()
                results += [item | {"bbox": moved, "score": random.normal()}] * (split == "val")
        categories = [{"id": 7, "name": "dent"}, {"id": 3, "name": "<b>pit"}]
        document = {"images": images, "annotations": boxes, "categories": categories, "info": {}}
        write_text(tmp_path / "data" / split / "labels.json", document)
    return tmp_path / "data", write_text(tmp_path / "results.json", results)


def test_scores_are_those_of_pycocotools(coco, tmp_path):
    data, results = coco
    truth = COCO(data / "val" / "labels.json")
    oracle = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()
    scored = flawspot.eval(results, data, report=tmp_path / "r.html")
    assert 0.2 < scored.ap < 0.9
    assert (scored.ap, scored.ap50) == pytest.approx(oracle.stats[:2])
    assert scored.to_json()["trained_on"] is None
    assert "&lt;b&gt;pit" in (tmp_path / "r.html").read_text()


def test_ids_that_fit_two_held_out_splits_need_a_choice(coco):
    data, results = coco
    (data / "train").rename(data / "test")
    with pytest.raises(FlawspotError, match="fit the val split too"):
        flawspot.eval(results, data)
    assert flawspot.eval(results, data, split="val").ap > 0.2


@pytest.fixture
def yolo(tmp_path):
    write_text(tmp_path / "data" / "classes.txt", "dent\npit\nburr")
    for seed, name in enumerate(("a", "007")):
        write_image(tmp_path / "data" / f"{name}.png", seed)
        write_text(tmp_path / "data" / f"{name}.txt", f"{2 * seed} 0.25 0.25 0.5 0.5")
    return tmp_path / "data"


def results_file(folder, *rows):
    items = [
        {"image_id": image, "category_id": category, "bbox": [0, 0, 32, 24], "score": 0.9}
        for image, category in rows
    ]
    return write_text(folder / "r.json", items)


@pytest.mark.parametrize(
    "rows", [[("a", 0), (7, 2)], [("a.png", 1), ("007", 3)], [("a", "dent"), (7, "burr")]]
)
def test_other_data_goes_by_names_and_places(yolo, tmp_path, rows):
    assert flawspot.eval(results_file(tmp_path, *rows), yolo).ap == pytest.approx(1)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("a", 1)], "from 0 or from 1"),
        ([("b", 0)], "image b is not among"),
        ([("a", "crack")], "category crack"),
        ([("a", None)], "not a COCO results file"),
    ],
)
def test_doubtful_results_are_refused(yolo, tmp_path, rows, cause):
    with pytest.raises(FlawspotError, match=f"r.json: .*{cause}"):
        flawspot.eval(results_file(tmp_path, *rows), yolo)


@pytest.mark.parametrize("score", [1e308, float("nan")])
def test_a_score_that_would_spoil_the_arithmetic_is_refused(yolo, tmp_path, score):
    row = {"image_id": "a", "category_id": 0, "bbox": [0, 0, 9, 9], "score": score}
    with pytest.raises(FlawspotError, match=r"not a COCO results file: 0\.score"):
        flawspot.eval(write_text(tmp_path / "r.json", [row]), yolo)


def test_no_results_score_nothing(yolo, tmp_path):
    assert flawspot.eval(results_file(tmp_path), yolo).ap50 == 0
