"""Task-aligned assignment: a label goes to the cells that already score and fit it best."""

from typing import NamedTuple

import torch
from torch import Tensor

from flawspot.training.networks.head import Predictions

_CELLS_A_LABEL = 6
_SCORE_POWER = 0.5


class Labels(NamedTuple):
    """All the labels of a batch, in one list."""

    image: Tensor  # (G,) place in the batch
    boxes: Tensor  # (G, 4)
    class_ids: Tensor  # (G,)
    ignored: Tensor  # (G,) crowds and slivers: neither object nor background


class Targets(NamedTuple):
    scores: Tensor  # (B, cells, classes)
    counted: Tensor  # (B, cells), False where the score is not judged
    image: Tensor  # (P,) for each cell that was given a label: its image,
    cell: Tensor  # (P,) its place,
    boxes: Tensor  # (P, 4) the label's box,
    weights: Tensor  # (P,) and the score that it should give


def overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and union of boxes, pair by pair, with broadcasting."""
    ax1, ay1, ax2, ay2 = a.unbind(-1)
    bx1, by1, bx2, by2 = b.unbind(-1)
    width = (torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1)).clamp(min=0)
    height = (torch.minimum(ay2, by2) - torch.maximum(ay1, by1)).clamp(min=0)
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - width * height + 1e-7
    return width * height / union, union


@torch.no_grad()
def assign(
    predictions: Predictions, labels: Labels, finest_stride: int, progress: float
) -> Targets:
    """A good fit counts for more as `progress` goes from 0 to 1: early boxes say little."""
    batch, cells, _ = predictions.logits.shape
    # A thin box is widened, so that it has cells to choose from.
    centre = (labels.boxes[:, None, :2] + labels.boxes[:, None, 2:]) / 2
    half = ((labels.boxes[:, None, 2:] - labels.boxes[:, None, :2]) / 2).clamp(min=finest_stride)
    inside = ((predictions.points - centre).abs() < half).all(dim=2)  # (G, cells)

    fit, _ = overlap(predictions.boxes[labels.image], labels.boxes[:, None])
    score = predictions.logits[labels.image, :, labels.class_ids].sigmoid()
    alignment = score**_SCORE_POWER * fit ** (2 + 2 * progress) + 1e-20
    alignment *= inside & ~labels.ignored[:, None]
    top, top_cells = alignment.topk(min(_CELLS_A_LABEL, cells), dim=1)
    label, rank = top.nonzero(as_tuple=True)
    cell, alignment = top_cells[label, rank], top[label, rank]
    fit = fit[label, cell]

    # A cell that several labels want goes to the one it fits best.
    slot = labels.image[label] * cells + cell
    priority = fit.argsort(stable=True).argsort()
    won = priority == _group_max(priority, slot, batch * cells)
    label, cell, alignment, fit = label[won], cell[won], alignment[won], fit[won]

    # A label's best cell should score its best IoU, and the others in proportion.
    count = len(labels.image)
    best_fit = _group_max(fit, label, count).clamp(min=0.1)
    weights = alignment / _group_max(alignment, label, count) * best_fit
    image = labels.image[label]
    scores = torch.zeros_like(predictions.logits)
    scores[image, cell, labels.class_ids[label]] = weights
    counted = torch.ones(batch, cells, dtype=torch.bool, device=scores.device)
    sliver, covered = (inside & labels.ignored[:, None]).nonzero(as_tuple=True)
    counted[labels.image[sliver], covered] = False
    counted[image, cell] = True
    return Targets(scores, counted, image, cell, labels.boxes[label], weights)


def _group_max(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """For each value, the largest in its group. Values are not negative."""
    return values.new_zeros(count).scatter_reduce(0, groups, values, "amax")[groups]
