"""One training step after another, with a running average of the weights."""

import copy
from collections.abc import Sequence

import numpy as np
import torch

from flawspot.training.assignment import Labels, assign, overlap
from flawspot.training.config import TrainConfig
from flawspot.training.crops import Crop, CropSampler
from flawspot.training.hardware import keep_delicate_layers_in_f32, uses_bf16
from flawspot.training.losses import detection_loss
from flawspot.training.networks.folding import folded
from flawspot.training.networks.head import Predictions
from flawspot.training.networks.network import Network
from flawspot.training.optimiser import build_optimisers, rate_factor

_FALSE_ALARM_SCORE = 0.2
_AVERAGED_SHARE = 0.05  # the average looks back over about this share of the steps so far


class Trainer:
    """Trains a working copy of `network`, and keeps `network` itself as the copy's average."""

    def __init__(
        self,
        network: Network,
        sampler: CropSampler,
        config: TrainConfig,
        device: torch.device,
        freeze_stem: bool,
    ) -> None:
        self.network = network.to(device).eval()
        self.steps = 0
        self._sampler, self._config, self._device = sampler, config, device
        self._working = copy.deepcopy(network).train()
        if freeze_stem:  # the largest feature maps, and edges are the same on any part
            self._working.backbone.stem = folded(self._working.backbone.stem)
        self._working.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        self._bf16 = uses_bf16(config.precision, device)
        if self._bf16:
            keep_delicate_layers_in_f32(self._working)
        self._optimisers = build_optimisers(
            self._working, config.optimiser, config.learning_rate, config.weight_decay
        )
        averages = network.state_dict()
        self._averaged = [
            (averages[name], value)
            for name, value in self._working.state_dict().items()
            if value.is_floating_point() and not (freeze_stem and name.startswith("backbone.stem"))
        ]

    def step(self, progress: float) -> float:
        """Learn from one batch and return its loss. `progress` runs from 0 to 1."""
        crops = self._sampler.batch(progress)
        images = torch.from_numpy(np.stack([crop.pixels for crop in crops])).to(self._device)
        labels = self._collate(crops)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16):
            predictions = self._working(images)
        targets = assign(predictions, labels, self._working.head.strides[0], progress)
        loss = detection_loss(predictions, targets, self._config.box_weight)
        self._working.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self._working.parameters(), 10.0, foreach=True)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self._config.learning_rate * rate_factor(progress)
            optimiser.step()
        self.steps += 1
        share = 1 / (1 + _AVERAGED_SHARE * self.steps)
        for average, value in self._averaged:
            average.lerp_(value, share)
        self._note_false_alarms(crops, predictions, labels)
        return loss.item()

    def _collate(self, crops: Sequence[Crop]) -> Labels:
        columns = (
            np.repeat(np.arange(len(crops)), [len(crop.boxes) for crop in crops]),
            np.concatenate([crop.boxes for crop in crops], dtype=np.float32),
            np.concatenate([crop.class_ids for crop in crops]),
            np.concatenate([crop.ignored for crop in crops]),
        )
        return Labels(*(torch.from_numpy(column).to(self._device) for column in columns))

    @torch.no_grad()
    def _note_false_alarms(
        self, crops: Sequence[Crop], predictions: Predictions, labels: Labels
    ) -> None:
        """Have the sampler come back to each crop's strongest box that touches no label."""
        fit, _ = overlap(predictions.boxes[labels.image], labels.boxes[:, None])
        scores = predictions.logits.amax(dim=2).sigmoid()
        touching = torch.zeros_like(scores).index_add_(0, labels.image, fit) > 0
        strongest, cells = scores.masked_fill(touching, 0).max(dim=1)
        points = predictions.points[cells].cpu().numpy()
        for crop, score, point in zip(crops, strongest.tolist(), points, strict=True):
            if score > _FALSE_ALARM_SCORE:
                self._sampler.revisit(crop, point, score)
