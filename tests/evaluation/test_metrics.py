import numpy as np
import pytest
from helpers import detections, sample
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import flawspot
from flawspot.datasets.loading import load_dataset
from flawspot.evaluation.matching import score_image
from flawspot.evaluation.metrics import MIN_SCORE, Rate, measure
from flawspot.evaluation.mistakes import confusion, false_alarms, misses
from flawspot.evaluation.thresholds import choose_thresholds

CLASSES = ("a", "b", "c")


def pycocotools(samples, found, classes):
    def row(image, class_id, box):
        x1, y1, x2, y2 = map(float, box)
        return {"image_id": image, "category_id": int(class_id), "bbox": [x1, y1, x2 - x1, y2 - y1]}

    labels = [
        row(i, classes.index(label), box) | {"iscrowd": int(crowd), "area": 1}
        for i, s in enumerate(samples)
        for label, box, crowd in zip(s.labels, s.boxes, s.crowd, strict=True)
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(len(samples))],
        "categories": [{"id": i} for i in range(len(classes))],
        "annotations": [label | {"id": i + 1} for i, label in enumerate(labels)],
    }
    truth.createIndex()
    results = [
        row(i, classes.index(label), box) | {"score": score}
        for i, each in enumerate(found)
        for label, score, box in each
    ]
    oracle = COCOeval(truth, truth.loadRes(results), "bbox")
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()
    return oracle


def assert_agrees(metrics, oracle, thresholds):
    assert (metrics.ap, metrics.ap50) == pytest.approx(tuple(oracle.stats[:2]), abs=1e-9)
    for class_id, row in enumerate(metrics.classes.values()):
        curves = oracle.eval["precision"][:, :, class_id, 0, -1]
        if row.ap is None:
            assert (curves == -1).all()
            continue
        assert (row.ap50, row.ap) == pytest.approx((curves[0].mean(), curves.mean()), abs=1e-9)
        everywhere = oracle.params.areaRng[0]
        images = [
            e
            for e in oracle.evalImgs
            if e and (e["category_id"], e["aRng"]) == (class_id, everywhere)
        ]
        hits = [
            match > 0
            for e in images
            for match, score, ignored in zip(
                e["dtMatches"][0], e["dtScores"], e["dtIgnore"][0], strict=True
            )
            if score >= thresholds[class_id] and not ignored
        ]
        precision = sum(hits) / max(len(hits), 1)
        recall = sum(hits) / sum((e["gtIgnore"] == 0).sum() for e in images)
        f1 = 2 * precision * recall / (precision + recall or 1)
        assert (row.precision, row.recall, row.f1) == pytest.approx((precision, recall, f1))


@given(st.integers(0, 10_000))
def test_metrics_equal_pycocotools_on_random_scenes(seed):
    """With crowds, tied scores and overlaps, good parts, and over 100 detections an image."""
    random = np.random.default_rng(seed)
    samples, found = [], []
    for image in range(6):
        count = random.integers(0, 7) + (image == 0)
        corners = random.integers(0, 12, (count, 2)) * 4
        boxes = np.hstack([corners, corners + random.integers(3, 9, (count, 2)) * 4])
        ids = random.integers(0, 2, count)
        crowd = [bool(image and random.random() < 0.15) for _ in boxes]
        samples.append(sample(boxes, [CLASSES[i] for i in ids], crowd=crowd))
        rows = [
            (
                class_id if random.random() < 0.8 else 2,
                random.integers(2, 20) / 20,
                box + random.integers(-4, 5, 4),
            )
            for class_id, box in zip(ids, boxes, strict=True)
            for _ in range(random.integers(0, 4))
        ]
        rows += [(0, 0.15, (1, 1, 20, 20))] * random.choice([1, 120])
        found.append(detections(rows, CLASSES))
    thresholds = np.array([0.3, 0.5, 0.4], np.float32)
    scored = [score_image(s, each, CLASSES) for s, each in zip(samples, found, strict=True)]
    assert_agrees(
        measure(scored, CLASSES, thresholds), pycocotools(samples, found, CLASSES), thresholds
    )


def test_eval_equals_pycocotools_on_a_trained_model(model, few_panels):
    samples = load_dataset(few_panels).samples
    found = [model.detect(s.path, MIN_SCORE) for s in samples]
    oracle = pycocotools(samples, found, model.classes)
    assert_agrees(flawspot.eval(model.path, few_panels), oracle, model.manifest.thresholds)


def test_mistakes_are_counted_and_ranked():
    boxes = [(0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10), (60, 0, 70, 10)]
    found = [(0, 0.9, boxes[0]), (1, 0.8, boxes[1]), (0, 0.2, boxes[2])]
    scored = [
        score_image(sample(boxes, "aaab"), detections(found, "ab"), "ab"),
        score_image(sample(), detections([(1, 0.95, boxes[0])], "ab"), "ab"),
        score_image(sample(), detections([(1, 0.1, boxes[0])], "ab"), "ab"),
    ]
    thresholds = np.array([0.5, 0.5])
    assert confusion(scored, thresholds).tolist() == [[1, 1, 1], [0, 0, 1], [0, 1, 0]]
    assert [miss.box[0] for miss in misses(scored, thresholds)] == [60, 40, 20]
    assert [alarm.score for alarm in false_alarms(scored, thresholds)] == pytest.approx([0.95, 0.8])
    metrics = measure(scored, "ab", thresholds)
    assert (metrics.good_flagged, metrics.bad_passed) == (Rate(1, 2), Rate(0, 1))


def threshold_for(hit_scores, false_scores):
    box = (0, 0, 10, 10)
    scenes = [(sample([box]), score) for score in hit_scores]
    scenes += [(sample(), score) for score in false_scores]
    scored = [score_image(s, detections([(0, score, box)]), ["dent"]) for s, score in scenes]
    return choose_thresholds(scored, 1)[0]


def test_a_threshold_favours_catching_defects():
    # Ten more defects come with twenty false alarms: F1 would give them up.
    assert threshold_for([0.9] * 20 + [0.2] * 10, [0.21] * 20) <= 0.2


def test_a_threshold_lies_in_the_gap():
    assert 0.2 < threshold_for([0.45] * 30, [0.1] * 30) < 0.35


def test_good_parts_are_spared_but_never_at_the_cost_of_a_bad_one():
    assert 0.6 < threshold_for([0.9] * 60, [0.605] * 30) < 0.65
    assert threshold_for([0.9] * 59 + [0.62], [0.605] * 30) <= 0.5
    assert threshold_for([0.9] * 59 + [0.55], [0.605] * 30) <= 0.5


def test_good_parts_are_not_spared_at_the_cost_of_many_defects_or_of_a_rare_class():
    def thresholds(second_class, parts_with_it):
        boxes = [(0, 0, 10, 10), (20, 0, 30, 10)]
        rows = [(0, 0.9, boxes[0]), ("ab".index(second_class), 0.55, boxes[1])]
        scenes = [(sample(boxes, ["a", second_class]), rows)] * parts_with_it
        scenes += [(sample(boxes[:1], "a"), rows[:1])] * 60
        scenes += [(sample(), [(0, 0.605, boxes[0])])] * 30
        return choose_thresholds([score_image(s, detections(r, "ab"), "ab") for s, r in scenes], 2)

    assert thresholds("a", 20)[0] <= 0.5
    common, rare = thresholds("b", 2)
    assert common > 0.6 > 0.55 > rare
