"""A training job, and the network, sampler and objective that its preset makes of it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import torch

from flawspot.datasets.splits import TrainingSplit
from flawspot.evaluation.thresholds import ANY_SCORES, QUALITY_SCORES, ScoreRange
from flawspot.runtime.geometry import Preprocessing
from flawspot.runtime.manifest import FastSpec, Manifest, NetworkSpec, YoloSpec
from flawspot.runtime.modelfile import ModelFile
from flawspot.training.batch import images_of
from flawspot.training.checkpoint import SavedRun
from flawspot.training.config import FastConfig, TrainConfig, YoloConfig
from flawspot.training.crops import CropSampler
from flawspot.training.darknet_weights import yolo_from_file
from flawspot.training.fast_loss import FastObjective
from flawspot.training.frames import FrameSampler
from flawspot.training.networks.network import Network
from flawspot.training.networks.pruning import prune, thinned
from flawspot.training.networks.quantising import quantised
from flawspot.training.plan import plan, plan_yolo
from flawspot.training.teacher import Teacher
from flawspot.training.trainer import Objective, Sampler
from flawspot.training.weights import pretrained_network, stored_network
from flawspot.training.yolo_loss import YoloObjective

log = logging.getLogger(__name__)

# Half of two layers that cost much for what they add.
_SLIM = {"backbone.stem.0": 16, "backbone.stages.1.5.pw_exp.conv": 192}
# These show which channels matter, and the range of their values.
_EXAMPLE_BATCHES, _EXAMPLE_PIXELS = 6, 450_000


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
    # For `compress`.
    teacher: tuple[Path, ModelFile] | None = None
    keep: float = 1  # the share of `init`'s channels
    int8: bool = False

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
    if job.int8:
        parts = parts._replace(network=quantised(parts.network, _examples(parts.sampler)))
    if job.resumed:
        return parts._replace(pretrained=job.resumed.facts.pretrained)
    return parts._replace(pretrained=job.earlier.training.pretrained) if job.earlier else parts


def _fast(job: Job, config: FastConfig) -> Parts:
    preprocessing, spec = plan(job.split.train, config, job.earlier, job.split.val)
    if job.teacher and (levels := job.teacher[1].manifest.preprocessing.levels):
        preprocessing = preprocessing.model_copy(update={"levels": levels})  # both see one crop
    sampler = CropSampler(job.split.train, job.classes, preprocessing, config, job.seed)
    if job.resumed:
        network = Network(spec := job.resumed.facts.network, len(job.classes))
    elif job.init:
        network = stored_network(job.init[1], len(job.classes), job.init[0])
        if job.keep < 1:
            spec = _pruned(network, spec, thinned(network, job.keep), sampler)
    else:
        assert isinstance(spec, FastSpec)
        if job.from_scratch:
            network = Network(spec, len(job.classes))
        else:
            network = pretrained_network(spec, len(job.classes), job.backbone_weights)
        if config.slim:
            spec = _pruned(network, spec, _SLIM, sampler)
    log.info(
        "Images are scaled by %g and learnt in crops of %d px, with strides %s.",
        preprocessing.scale,
        preprocessing.crop,
        ", ".join(map(str, spec.strides)),
    )
    teacher = _teacher(job, *job.teacher, preprocessing, spec) if job.teacher else None
    objective = FastObjective(sampler, spec.strides[0], config.box_weight, teacher)
    pretrained = not job.from_scratch
    return Parts(preprocessing, spec, network, pretrained, sampler, objective, QUALITY_SCORES)


def _examples(sampler: Sampler) -> Iterator[torch.Tensor]:
    for _ in range(_EXAMPLE_BATCHES):
        images = images_of(sampler.batch(0))
        yield images[: max(_EXAMPLE_PIXELS // images.shape[1] ** 2, 2)]


def _pruned(
    network: Network, spec: NetworkSpec, channels: dict[str, int], sampler: Sampler
) -> NetworkSpec:
    assert isinstance(spec, FastSpec)
    channels = prune(network, channels, _examples(sampler))
    return spec.model_copy(update={"channels": spec.channels | channels})


def _teacher(
    job: Job, path: Path, model: ModelFile, own: Preprocessing, spec: NetworkSpec
) -> Teacher:
    theirs = model.manifest.preprocessing
    width, height = (
        median_low(getattr(s, k) for s in job.split.train) for k in ("width", "height")
    )
    width, height = (
        max(round(own.crop * big / small / theirs.multiple), 2) * theirs.multiple
        for big, small in zip(
            theirs.input_size(width, height), own.input_size(width, height), strict=True
        )
    )
    return Teacher(stored_network(model, len(job.classes), path), (width, height), spec.strides)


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
