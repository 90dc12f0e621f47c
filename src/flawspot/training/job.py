"""A training job, and the network, sampler and objective that its preset makes of it."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from flawspot.datasets.splits import TrainingSplit
from flawspot.evaluation.thresholds import ANY_SCORES, QUALITY_SCORES, ScoreRange
from flawspot.runtime.geometry import Preprocessing
from flawspot.runtime.manifest import FastSpec, Manifest, NetworkSpec, YoloSpec
from flawspot.runtime.modelfile import ModelFile
from flawspot.training.checkpoint import SavedRun
from flawspot.training.config import FastConfig, TrainConfig, YoloConfig
from flawspot.training.crops import CropSampler
from flawspot.training.darknet_weights import yolo_from_file
from flawspot.training.fast_loss import FastObjective
from flawspot.training.frames import FrameSampler
from flawspot.training.networks.network import Network
from flawspot.training.plan import plan, plan_yolo
from flawspot.training.trainer import Objective, Sampler
from flawspot.training.weights import pretrained_network, stored_network
from flawspot.training.yolo_loss import YoloObjective

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    data_name: str
    split: TrainingSplit
    classes: tuple[str, ...]
    out: Path
    preset: str
    config: TrainConfig
    seed: int
    from_scratch: bool = False
    backbone_weights: Path | None = None
    init: tuple[Path, ModelFile] | None = None
    checkpoint: Path | None = None  # where to keep one
    resumed: SavedRun | None = None

    @property
    def earlier(self) -> Manifest | None:
        if self.resumed:
            return self.resumed.facts.earlier
        return self.init[1].manifest if self.init else None


class Parts(NamedTuple):
    preprocessing: Preprocessing
    spec: NetworkSpec
    network: Network
    pretrained: bool  # the backbone did not start from random weights
    sampler: Sampler
    objective: Objective
    scores: ScoreRange


def assemble(job: Job) -> Parts:
    torch.manual_seed(job.seed)
    config = job.config
    parts = _yolo(job, config) if isinstance(config, YoloConfig) else _fast(job, config)
    if job.resumed:
        return parts._replace(pretrained=job.resumed.facts.pretrained)
    return parts._replace(pretrained=job.earlier.training.pretrained) if job.earlier else parts


def _fast(job: Job, config: FastConfig) -> Parts:
    preprocessing, spec = plan(job.split.train, config, job.earlier, job.split.val)
    assert isinstance(spec, FastSpec)
    if job.init:
        network = stored_network(job.init[1], len(job.classes), job.init[0])
    elif job.from_scratch or job.resumed:
        network = Network(spec, len(job.classes))
    else:
        network = pretrained_network(spec, len(job.classes), job.backbone_weights)
    log.info(
        "Images are scaled by %g and learnt in crops of %d px, with strides %s.",
        preprocessing.scale,
        preprocessing.crop,
        ", ".join(map(str, spec.strides)),
    )
    sampler = CropSampler(job.split.train, job.classes, preprocessing, config, job.seed)
    objective = FastObjective(sampler, spec.strides[0], config.box_weight)
    pretrained = not job.from_scratch
    return Parts(preprocessing, spec, network, pretrained, sampler, objective, QUALITY_SCORES)


def _yolo(job: Job, config: YoloConfig) -> Parts:
    preprocessing, spec = plan_yolo(job.split.train, config, job.seed, job.earlier, job.split.val)
    if job.resumed and isinstance(job.resumed.facts.network, YoloSpec):
        network = Network(spec := job.resumed.facts.network, len(job.classes))
    elif job.init:
        network = stored_network(job.init[1], len(job.classes), job.init[0])
    elif job.backbone_weights:
        network, spec = yolo_from_file(spec, len(job.classes), job.backbone_weights)
    else:
        network = Network(spec, len(job.classes))
    log.info(
        "Images are stretched to %d x %d px, with strides %s and anchors %s.",
        config.size,
        config.size,
        ", ".join(map(str, spec.strides)),
        ", ".join(f"{width:.0f}x{height:.0f}" for width, height in spec.anchors),
    )
    sampler = FrameSampler(job.split.train, job.classes, preprocessing, config, job.seed)
    objective, pretrained = YoloObjective(spec, config), bool(job.backbone_weights)
    return Parts(preprocessing, spec, network, pretrained, sampler, objective, ANY_SCORES)
