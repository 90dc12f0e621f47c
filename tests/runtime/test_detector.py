from itertools import pairwise

import cv2
import numpy as np
import pytest
import torch
from helpers import detections
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from flawspot.boxes import iou
from flawspot.detections import Detections
from flawspot.runtime.detector import Detector
from flawspot.runtime.geometry import Preprocessing, resize, tiles
from flawspot.runtime.joining import join_pieces
from flawspot.runtime.merging import overlapping, suppress, vote

SETTINGS = Preprocessing(scale=1, multiple=16, crop=64, tile=256)


def blobs(image):
    """A perfect detector of white shapes, as far as its tile shows them."""
    _, _, stats, _ = cv2.connectedComponentsWithStats(image[..., 0].copy())
    boxes = np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]).astype(np.float32)
    return boxes, np.full((len(boxes), 1), 0.9, np.float32)


@given(
    st.integers(1, 400),
    st.integers(1, 400),
    st.sampled_from([64, 96, 256]),
    st.sampled_from([64, 512, 1280]),
)
def test_tiles_are_equal_aligned_and_see_beyond_what_they_answer_for(columns, rows, crop, tile):
    width, height = columns * 16, rows * 16
    cuts = tiles(width, height, Preprocessing(scale=1, multiple=16, crop=crop, tile=tile))
    for spans, length in zip(zip(*cuts, strict=True), (width, height), strict=True):
        spans = sorted(set(spans))
        assert (spans[0].start, spans[-1].stop) == (0, length)
        assert (spans[0].first, spans[-1].last) == (-np.inf, np.inf)
        assert len({span.stop - span.start for span in spans}) == 1
        assert all(span.start % 16 == span.stop % 16 == 0 for span in spans)
        for left, right in pairwise(spans):
            assert right.start + crop / 2 <= left.last == right.first <= left.stop - crop / 2


@given(st.integers(0, 10_000))
def test_objects_come_back_once_and_whole_wherever_the_seams_fall(seed):
    random = np.random.default_rng(seed)
    image, truth = np.zeros((640, 800), np.uint8), []
    for _ in range(120):
        x, y = random.integers(0, (750, 590))
        w, h = random.integers(2, 48, 2)
        if not image[max(y - 1, 0) : y + h + 1, max(x - 1, 0) : x + w + 1].any():
            image[y : y + h, x : x + w] = 255
            truth.append([x, y, x + w, y + h])
    found = Detector(blobs, ("dent",), SETTINGS, 0.4)(image, 0.5)
    assert sorted(found.boxes.round().tolist()) == sorted(truth)


@pytest.mark.parametrize(
    "ends", [((90, 60), (90, 3900)), ((60, 40), (3900, 420)), ((1200, 30), (1600, 430))]
)
def test_a_scratch_across_tiles_comes_back_once_and_whole(model, ends):
    shape = (4000, 480) if ends[1][1] > 480 else (480, 4000)
    groove = cv2.line(np.zeros(shape, np.uint8), *ends, 255, 1, cv2.LINE_AA).astype(float)
    steel = np.random.default_rng(0).normal(135, 2, groove.shape)
    steel += 0.35 * (groove - 0.5 * np.roll(groove, (1, 1), (0, 1)))
    assert len(tiles(4000, 480, model.manifest.preprocessing)) > 2
    found = model.detect(cv2.GaussianBlur(steel, (0, 0), 0.55).astype(np.uint8))
    assert found.labels == ["scratch"]
    np.testing.assert_allclose(found.boxes[0], np.ravel(ends), atol=32)


def test_a_row_of_touching_objects_is_not_joined():
    row = [(0, 0.9, (30 * i, 0, 30 * i + 36, 36)) for i in range(10)]
    near = [(0, 0.6, np.add(box, 2)) for _, _, box in row]
    between = [(0, 0.5, np.add(box, (shift, 0) * 2)) for _, _, box in row for shift in (10, 20)]
    assert len(join_pieces(detections(row), detections(row + near), 64)) == 10
    joined = join_pieces(detections(row), detections(row + between), 64)
    assert joined.boxes.tolist() == [[0, 0, 306, 36]]


def test_faint_links_continue_a_long_object_but_do_not_start_one():
    def joined(strong_until):
        chain = [
            (0, 0.5 if x < strong_until or x == 300 else 0.12, (x, 0, x + 40, 10))
            for x in range(0, 301, 10)
        ]
        pieces = [link for link in chain[::3] if link[1] > 0.2]
        return join_pieces(detections(pieces), detections(chain), 64).boxes.tolist()

    assert joined(130) == [[0, 0, 340, 10]]
    assert joined(10) == [[0, 0, 40, 10], [300, 0, 340, 10]]


def test_only_strong_and_close_candidates_of_the_same_class_vote():
    winner = (0, 0.8, (0, 0, 20, 20))
    others = [
        (0, 0.4, (0, 0, 25, 20)),
        (0, 0.3, (0, 0, 20, 25)),
        (1, 0.8, (2, 2, 20, 20)),
        (0, 0.7, (0, 0, 60, 20)),
    ]
    voted = vote(detections([winner], "ab"), detections([winner, *others], "ab"))
    np.testing.assert_allclose(voted.boxes, [[0, 0, 21, 20]], atol=1e-4)


@given(st.integers(0, 10_000))
def test_overlaps_found_in_blocks_are_all_the_overlaps(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 500, (500, 2))
    boxes = np.hstack([corners, corners + random.uniform(1, 90, (500, 2))])
    found = detections([(random.integers(2), 0.5, box) for box in boxes], "ab")
    same = found.class_ids[:, None] == found.class_ids
    expected = np.argwhere((iou(found.boxes, found.boxes) > 0.2) & same)
    assert sorted(np.transpose(overlapping(found, found, 0.2)).tolist()) == expected.tolist()


def test_a_threshold_only_filters(model, panels):
    for path in (panels / "bad").iterdir():
        many, few = model.detect(path, 0.005), model.detect(path, 0.4)
        np.testing.assert_allclose(few.boxes, many.boxes[many.scores >= 0.4], atol=1e-3)


@pytest.mark.parametrize("column", range(40, 48))
def test_shrinking_does_not_skip_a_thin_line(column):
    image = np.zeros((256, 256), np.uint8)
    image[:, column] = 255
    assert resize(image, (32, 32)).max() > 25


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([60, 600, 6000]))
def test_thousands_of_candidates_are_suppressed_as_torchvision_does(seed, field):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, field, (3000, 2))
    boxes = np.hstack([corners, corners + random.lognormal(3, 0.7, (3000, 2))])
    scores, class_ids = (random.permutation(3000) + 1) / 4096, random.integers(0, 2, 3000)
    kept = suppress(Detections(boxes, scores, class_ids, ("a", "b")), 0.4)
    expected = batched_nms(*map(torch.from_numpy, (boxes, scores, class_ids)), 0.4)
    np.testing.assert_array_equal(kept.scores, scores[expected])
