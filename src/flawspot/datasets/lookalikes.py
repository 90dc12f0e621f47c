"""Near-duplicates: one photo saved again, resized or brightened, or taken again without a move."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import cv2
import numpy as np

from flawspot.boxes import Flags, Floats, Ints, intersections
from flawspot.datasets.dataset import Sample
from flawspot.images import Pixels, as_grey, read_image

_SKETCH, _CLOSE_LOOK = 32, 128  # pixels a side
_TREES, _LEAF, _LEVELS = 6, 512, 16
_BATCH, _MOST_BOXES = 4096, 1000
_ALIGNING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 1e-4)
_MOVING = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
_MARGIN = 0.03  # of a side; one picture may lack it
_LEAST_LIKENESS = 0.93  # correlation of two sketches
_MOST_DIFFERENCE = 11  # grey levels, anywhere in the close look


def sketch(pixels: Pixels) -> bytes:
    return _shrunk(pixels, _SKETCH).tobytes()


def _shrunk(pixels: Pixels, side: int) -> Pixels:
    return as_grey(np.asarray(cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)))


def near_duplicates(
    samples: Sequence[Sample], others: Sequence[Sample], most_looks: int | None = None
) -> Iterator[tuple[Sample, Sample]]:
    """Each of `samples` that is nearly one of `others`, with that one.

    A close look decodes both pictures again. With `most_looks`, only the likest pairs get one.
    """
    if not samples or not others:
        return
    everything = [*samples, *others]
    sketches = np.frombuffer(b"".join(s.sketch for s in everything), np.uint8)
    sought = np.arange(len(everything)) < len(samples)
    likest, likeness = _likest(sketches.reshape(len(everything), -1), sought)
    ranked = np.argsort(-likeness, kind="stable")[: (likeness >= _LEAST_LIKENESS).sum()]
    pairs = ((everything[index], everything[likest[index]]) for index in ranked)
    for sample, other in islice((pair for pair in pairs if _labelled_alike(*pair)), most_looks):
        if _difference(sample, other) <= _MOST_DIFFERENCE:
            yield sample, other


def _likest(sketches: Pixels, sought: Flags) -> tuple[Ints, Floats]:
    """For each sought row, the likest row that is not sought, and their correlation.

    Only rows in one leaf of a random tree are compared. Near-equal rows seldom part in all trees.
    """
    likest, likeness = np.zeros(len(sought), np.intp), np.zeros(len(sought), np.float32)
    directions = np.random.default_rng(0).standard_normal((_SKETCH**2, _TREES * _LEVELS), "f4")
    batches = np.array_split(sketches, len(sketches) // _BATCH + 1)
    heights = np.vstack([_normalised(batch) @ directions for batch in batches])
    for tree in np.split(heights, _TREES, axis=1):
        for leaf in _leaves(tree):
            rows, columns = leaf[sought[leaf]], leaf[~sought[leaf]]
            if len(rows) and len(columns):
                table = _normalised(sketches[rows]) @ _normalised(sketches[columns]).T
                better = (best := table.max(axis=1)) > likeness[rows]
                likeness[rows[better]] = best[better]
                likest[rows[better]] = columns[table.argmax(axis=1)][better]
    return likest, likeness


def _leaves(heights: Floats) -> list[Ints]:
    """Halved at the median of one column after another."""
    leaves: list[Ints] = [np.arange(len(heights))]
    for column in heights.T:
        if len(leaves[0]) > _LEAF:
            ordered = (leaf[np.argsort(column[leaf])] for leaf in leaves)
            leaves = [half for leaf in ordered for half in np.array_split(leaf, 2)]
    return leaves


def _normalised(rows: Pixels) -> Floats:
    """With a mean of 0 and a length of 1, so that brightness and contrast do not count."""
    centred = rows.astype(np.float32)
    centred -= centred.mean(axis=1, keepdims=True)
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None] + 1e-6
    return centred


def _labelled_alike(a: Sample, b: Sample) -> bool:
    """A small defect hardly shows in a shrunken picture, but it makes another part."""
    first, second = (s.boxes[:_MOST_BOXES] / ((s.width, s.height) * 2) for s in (a, b))
    if not len(first) or not len(second):
        return len(first) == len(second)
    return bool(intersections(first + np.repeat([-_MARGIN, _MARGIN], 2), second).any())


def _difference(a: Sample, b: Sample) -> float:
    """The greatest, in grey levels, once the pictures are aligned and their tones matched.

    A fixed camera makes all parts alike in a sketch, so they must agree in their details too.
    """
    side = max(min(_CLOSE_LOOK, a.width, a.height, b.width, b.height), _SKETCH)
    first, second = (
        cv2.GaussianBlur(_shrunk(read_image(s.path), side).astype(np.float32), (0, 0), 1)
        for s in (a, b)
    )
    versions, move = [second], np.eye(2, 3, dtype=np.float32)  # aligning can go astray on stripes
    with suppress(cv2.error):  # it found no way to lay one on the other
        cv2.findTransformECC(first, second, move, cv2.MOTION_AFFINE, _ALIGNING)
        versions.append(cv2.warpAffine(second, move, (side, side), flags=_MOVING))
    inner = (slice(margin := round(_MARGIN * side) + 2, -margin),) * 2
    fixed, *others = (np.asarray(each[inner], np.float32).ravel() for each in (first, *versions))
    # Either may be the one whose highlights were clipped.
    return min(min(_after_toning(fixed, each), _after_toning(each, fixed)) for each in others)


def _after_toning(values: Floats, like: Floats) -> float:
    toned = np.sort(like)[np.argsort(np.argsort(values))]
    return float(np.abs(toned - like).max())
