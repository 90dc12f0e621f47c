"""The loss terms: focal losses on scores, and GIoU on boxes."""

import torch
from torch import Tensor
from torch.nn import functional

from flawspot.training.assignment import Targets, overlap
from flawspot.training.networks.head import Predictions


def giou_loss(a: Tensor, b: Tensor) -> Tensor:
    iou, union = overlap(a, b)
    hull = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    return 2 - iou - union / (hull[..., 0] * hull[..., 1] + 1e-7)


def focal_loss(
    logits: Tensor, targets: Tensor, gamma: float, alphas: tuple[float, float]
) -> Tensor:
    """`targets` are 0 or 1, and `alphas` their two weights."""
    wrongness = logits * (1 - 2 * targets)
    weights = alphas[0] + (alphas[1] - alphas[0]) * targets
    return weights * wrongness.sigmoid() ** gamma * functional.softplus(wrongness)


def quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy towards a soft target, turned down where the score is already close."""
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return entropy * (logits.sigmoid() - targets).square()


def detection_loss(predictions: Predictions, targets: Targets, box_weight: float) -> Tensor:
    scores = quality_focal_loss(predictions.logits, targets.scores) * targets.counted[..., None]
    boxes = giou_loss(predictions.boxes[targets.image, targets.cell], targets.boxes)
    return scores.sum() + box_weight * (boxes * targets.weights).sum()
