"""What the preset `fast` learns from: its loss, and the false alarms that it comes back to."""

import torch
from torch import Tensor, nn

from flawspot.training.assignment import assign, overlap
from flawspot.training.batch import Batch
from flawspot.training.crops import CropSampler
from flawspot.training.losses import detection_loss
from flawspot.training.networks.head import Predictions
from flawspot.training.teacher import Teacher

_FALSE_ALARM_SCORE = 0.2


class FastObjective:
    most_gradient = 10.0

    def __init__(
        self, sampler: CropSampler, finest_stride: int, box_weight: float, teacher: Teacher | None
    ) -> None:
        self._sampler, self._finest_stride, self._box_weight = sampler, finest_stride, box_weight
        self._teacher = teacher

    def __call__(self, network: nn.Module, batch: Batch) -> Tensor:
        def mean(total: Tensor, weight: Tensor) -> Tensor:
            """By the weight of the whole batch, of which this process has a share."""
            share = len(batch.crops) / self._sampler.batch_size
            return total / (share * batch.team.total(weight).clamp(min=1))

        predictions = network(batch.images)
        with torch.autocast(batch.images.device.type, enabled=False):
            if batch.progress:  # at 0, steps are only timed, as often as the clock allows
                self._note_false_alarms(batch, predictions)
            targets = assign(predictions, batch.labels, self._finest_stride, batch.progress)
            loss = mean(
                detection_loss(predictions, targets, self._box_weight), targets.weights.sum()
            )
            if self._teacher:
                taught = self._teacher.loss(batch.images, predictions, self._box_weight)
                loss = loss + mean(*taught)
            return loss

    @torch.no_grad()
    def _note_false_alarms(self, batch: Batch, predictions: Predictions) -> None:
        """Have the sampler come back to each crop's strongest box that touches no label."""
        labels = batch.labels
        fit, _ = overlap(predictions.boxes[labels.image], labels.boxes[:, None])
        scores = predictions.logits.amax(dim=2).sigmoid()
        touching = torch.zeros_like(scores).index_add_(0, labels.image, fit) > 0
        strongest, cells = scores.masked_fill(touching, 0).max(dim=1)
        points = predictions.points[cells].cpu().numpy()
        alarms = [
            (*crop.origin(point), score)
            for crop, score, point in zip(batch.crops, strongest.tolist(), points, strict=True)
            if score > _FALSE_ALARM_SCORE
        ]
        for alarm in batch.team.joined(alarms):
            self._sampler.revisit(*alarm)
