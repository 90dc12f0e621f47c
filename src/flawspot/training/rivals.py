"""torchvision's Faster R-CNN and SSD, which the stud paper compares itself with.

Both get the study's own Darknet and anchors sized from the labels, so that a row differs from
YOLOv3's in the way of detecting, and shrinks with it. They run in PyTorch only.
"""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.ssd import SSD
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign

from flawspot.boxes import Floats
from flawspot.errors import FlawspotError
from flawspot.evaluation.metrics import MIN_SCORE
from flawspot.files import write_atomically
from flawspot.images import Pixels
from flawspot.runtime.detector import Detector
from flawspot.runtime.manifest import YoloSpec
from flawspot.training.batch import Batch
from flawspot.training.config import YoloConfig
from flawspot.training.cost import Cost, images_at_once, measure_cost
from flawspot.training.frames import FrameSampler
from flawspot.training.hardware import choose_device
from flawspot.training.job import Job
from flawspot.training.networks.darknet import Darknet, channels_at
from flawspot.training.plan import plan_yolo
from flawspot.training.trainer import Trainer
from flawspot.training.weights import serialise

Kind = Literal["faster-rcnn", "ssd"]


class _Features(nn.Module):
    """Darknet as torchvision wants a backbone; for Faster R-CNN, under a feature pyramid."""

    def __init__(self, spec: YoloSpec, pyramid: int | None) -> None:
        super().__init__()
        self.darknet = Darknet(spec)
        self.out_channels = pyramid or self.darknet.channels
        self.pyramid = FeaturePyramidNetwork(self.darknet.channels, pyramid) if pyramid else None

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        levels = self.darknet(images.contiguous(memory_format=torch.channels_last))
        named = {str(level): features for level, features in enumerate(levels)}
        return self.pyramid(named) if self.pyramid else named


class RivalNetwork(nn.Module):
    def __init__(self, kind: Kind, spec: YoloSpec, class_count: int, config: YoloConfig) -> None:
        super().__init__()
        # The typical side of each level's three anchors.
        sides = np.sqrt(np.prod(spec.anchors, axis=1)).reshape(len(spec.strides), -1)[:, 1].tolist()
        size, outputs = config.size, class_count + 1  # 0 is the background
        if kind == "ssd":
            scales = [side / size for side in (*sides, 2 * sides[-1])]
            boxes = DefaultBoxGenerator([[2]] * len(sides), scales=scales)
            self.detector = SSD(
                _Features(spec, None), boxes, (size, size), outputs, score_thresh=MIN_SCORE
            )
            return
        channels, hidden = channels_at(8, spec.width), channels_at(32, spec.width)
        regions = channels_at(16, spec.width)  # 512 for each image at full width
        self.detector = FasterRCNN(
            _Features(spec, channels),
            min_size=size,
            max_size=size,
            rpn_anchor_generator=AnchorGenerator([(s,) for s in sides], [(0.5, 1, 2)] * len(sides)),
            rpn_pre_nms_top_n_train=4 * regions,
            rpn_post_nms_top_n_train=4 * regions,
            rpn_post_nms_top_n_test=2 * regions,
            box_roi_pool=MultiScaleRoIAlign([str(level) for level in range(len(sides))], 7, 2),
            box_head=TwoMLPHead(channels * 7 * 7, hidden),
            box_predictor=FastRCNNPredictor(hidden, outputs),
            box_batch_size_per_image=regions,
            box_score_thresh=MIN_SCORE,
        )

    def forward(self, images: Tensor, targets: list[dict[str, Tensor]] | None = None) -> Any:
        return self.detector(list(images.permute(0, 3, 1, 2).float() / 255), targets)


class _Objective:
    most_gradient = 10.0

    def __call__(self, network: nn.Module, batch: Batch) -> Tensor:
        images, labels = batch.images, batch.labels
        each = [(labels.image == index) & ~labels.ignored for index in range(len(images))]
        targets = [{"boxes": labels.boxes[m], "labels": labels.class_ids[m] + 1} for m in each]
        with torch.autocast(images.device.type, enabled=False):  # it would round their anchors
            return torch.stack(list(network(images, targets).values())).sum()


class Rival:
    def __init__(self, kind: Kind, job: Job) -> None:
        assert isinstance(job.config, YoloConfig)
        self._job, self._config = job, job.config
        torch.manual_seed(job.seed)
        self._preprocessing, spec = plan_yolo(
            job.split.train, job.config, job.seed, None, job.split.val
        )
        self._network = RivalNetwork(kind, spec, len(job.classes), job.config).eval()
        self.cost: Cost = measure_cost(self._network, job.config.size, at_full_size=True)
        self.detector = Detector(self._run, job.classes, self._preprocessing, job.config.nms_iou)

    def train(self, steps: int) -> list[float]:
        """Saves the weights, and gives each step's loss."""
        job, config, device = self._job, self._config, choose_device()
        sampler = FrameSampler(job.split.train, job.classes, self._preprocessing, config, job.seed)
        at_once = images_at_once(self.cost.outputs, device)
        trainer = Trainer(self._network, sampler, _Objective(), config, device, at_once=at_once)
        losses = []
        for step in range(steps):
            losses.append(trainer.step(step / steps))
            if not math.isfinite(losses[-1]):
                raise FlawspotError(f"training broke down at step {step}; lower learning_rate")
        write_atomically(job.out, serialise(self._network.cpu()))
        return losses

    def load(self, weights: Path) -> None:
        self._network.load_state_dict(safetensors.torch.load_file(weights))

    @torch.no_grad()
    def _run(self, image: Pixels, /) -> tuple[Floats, Floats]:
        (found,) = self._network(torch.tensor(image[None]))
        classes = nn.functional.one_hot(found["labels"] - 1, len(self._job.classes))
        return found["boxes"].numpy(), (classes * found["scores"][:, None]).numpy()
