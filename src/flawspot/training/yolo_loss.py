"""The published methods' loss: one anchor answers for each label, and the rest are background."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawspot.runtime.manifest import ANCHORS_A_CELL, YoloSpec
from flawspot.training.assignment import Labels, overlap
from flawspot.training.batch import Batch
from flawspot.training.config import ScoreLoss, YoloConfig
from flawspot.training.losses import focal_loss, giou_loss
from flawspot.training.networks.yolo import AnchorPredictions, decode, encode


def responsible_anchors(boxes: Tensor, spec: YoloSpec, side: int) -> Tensor:
    """For each box: the anchor whose shape fits it best, in the cell under its centre."""
    shapes = functional.pad(boxes[:, 2:] - boxes[:, :2], (2, 0))
    fit, _ = overlap(shapes[:, None], functional.pad(boxes.new_tensor(spec.anchors), (2, 0)))
    best = fit.argmax(dim=1)
    level, strides = best // ANCHORS_A_CELL, best.new_tensor(spec.strides)
    across = side // strides
    first_cell = (across**2).cumsum(0) - across**2
    cell = ((boxes[:, :2] + boxes[:, 2:]) / 2 / strides[level, None]).long()
    column, row = torch.minimum(cell, across[level, None] - 1).unbind(1)
    cells = first_cell[level] + row * across[level] + column
    return cells * ANCHORS_A_CELL + best % ANCHORS_A_CELL


class YoloObjective:
    """Each term is summed over an image, and averaged over the batch."""

    most_gradient = 1000.0  # far above a healthy step's, so that plain SGD stays plain

    def __init__(self, spec: YoloSpec, config: YoloConfig) -> None:
        self._spec, self._config = spec, config

    def __call__(self, network: nn.Module, batch: Batch) -> Tensor:
        predictions = network(batch.images)
        with torch.autocast(batch.images.device.type, enabled=False):
            return self.loss(predictions, batch.labels, batch.images.shape[1])

    def loss(self, predictions: AnchorPredictions, labels: Labels, side: int) -> Tensor:
        config, (raw, priors) = self._config, predictions
        image, boxes, class_ids = (column[~labels.ignored] for column in labels[:3])
        anchor = responsible_anchors(boxes, self._spec, side)
        # An anchor holds one box. Of two labels that want it, the first has it.
        slots, order = (image * len(priors) + anchor).sort(stable=True)
        first = order[slots.diff(prepend=slots.new_tensor([-1])) != 0]
        image, anchor, boxes, class_ids = (v[first] for v in (image, anchor, boxes, class_ids))
        chosen = raw[image, anchor]

        if config.box_loss == "giou":
            area = ((boxes[:, 2:] - boxes[:, :2]) / side).prod(dim=1)
            box = giou_loss(decode(chosen, priors[anchor]), boxes) * (2 - area)
        else:
            offsets, log_ratios = encode(boxes, priors[anchor])
            box = (chosen[:, :2].sigmoid() - offsets) ** 2 + (chosen[:, 2:4] - log_ratios) ** 2

        present = torch.zeros_like(raw[..., 4])
        present[image, anchor] = 1
        weights = config.background_weight * self._judged(predictions, labels)
        weights[image, anchor] = 1
        objectness = self._score_loss(config.objectness_loss, raw[..., 4], present) * weights
        wanted = functional.one_hot(class_ids, raw.shape[2] - 5).float()
        classes = self._score_loss(config.class_loss, chosen[:, 5:], wanted)
        return (config.box_weight * box.sum() + objectness.sum() + classes.sum()) / len(raw)

    def _score_loss(self, kind: ScoreLoss, logits: Tensor, targets: Tensor) -> Tensor:
        if kind == "cross-entropy":
            return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        alpha = self._config.focal_alpha
        of_negatives = alpha if self._config.focal_alpha_for_both else 1 - alpha
        return focal_loss(logits, targets, self._config.focal_gamma, (of_negatives, alpha))

    @torch.no_grad()
    def _judged(self, predictions: AnchorPredictions, labels: Labels) -> Tensor:
        """(B, anchors): 0 inside crowds and slivers, and where `ignore_iou` spares a prediction."""
        raw, priors = predictions
        spared = torch.zeros_like(raw[..., 4])
        points, areas = (priors[:, :2] + 0.5) * priors[:, 2:3], labels.boxes[labels.ignored, None]
        inside = ((points > areas[..., :2]) & (points < areas[..., 2:])).all(dim=2)
        spared.index_add_(0, labels.image[labels.ignored], inside.float())
        if self._config.ignore_iou < 1:
            for index, boxes in enumerate(predictions.boxes):
                fit, _ = overlap(boxes, labels.boxes[labels.image == index, None])
                spared[index] += (fit > self._config.ignore_iou).any(dim=0)
        return (spared == 0).float()
