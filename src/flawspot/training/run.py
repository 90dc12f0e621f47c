"""A whole training run: steps, validations, and the best model so far always on disk."""

import logging
import math
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from flawspot.datasets.splits import TrainingSplit
from flawspot.errors import FlawspotError, ModelError
from flawspot.runtime.manifest import Checkpoint, Manifest, TrainingRecord
from flawspot.runtime.modelfile import ModelFile, write_model_file
from flawspot.training.budget import Budget
from flawspot.training.config import TrainConfig
from flawspot.training.crops import CropSampler
from flawspot.training.hardware import choose_device, keep_freed_memory, uses_bf16
from flawspot.training.networks.network import Network
from flawspot.training.plan import plan
from flawspot.training.progress import minutes_and_seconds, progress_bar
from flawspot.training.trainer import Trainer
from flawspot.training.validation import Candidate, Validator
from flawspot.training.weights import pretrained_network, stored_network

log = logging.getLogger(__name__)

_LOSS_POINTS = 200  # kept in the model file for its training curve


@dataclass(frozen=True)
class Job:
    data_name: str
    split: TrainingSplit
    classes: tuple[str, ...]
    out: Path
    preset: str
    config: TrainConfig
    seed: int
    from_scratch: bool
    backbone_weights: Path | None
    init: tuple[Path, ModelFile] | None


class Run:
    def __init__(self, job: Job, budget: Budget) -> None:
        self._job, self._budget = job, budget
        self._earlier = job.init[1].manifest if job.init else None
        self._preprocessing, self._spec = plan(job.split.train, job.config, self._earlier)
        self._pretrained = (
            self._earlier.training.pretrained if self._earlier else not job.from_scratch
        )
        keep_freed_memory()
        torch.manual_seed(job.seed)
        device = choose_device()
        sampler = CropSampler(
            job.split.train, job.classes, self._preprocessing, job.config, job.seed
        )
        self.trainer = Trainer(self._first_network(), sampler, job.config, device, self._pretrained)
        self.validator = Validator(
            job.split.val or job.split.train,
            bool(job.split.val),
            job.classes,
            self._preprocessing,
            job.config.nms_iou,
        )
        self._best: Candidate | None = None
        self._losses: list[float] = []
        self._checkpoints: list[Checkpoint] = []
        log.info(
            "Images are scaled by %g and learnt in crops of %d px, with strides %s; on %s in %s.",
            self._preprocessing.scale,
            self._preprocessing.crop,
            ", ".join(map(str, self._spec.strides)),
            "the GPU" if device.type == "cuda" else f"{torch.get_num_threads()} cores",
            "bf16" if uses_bf16(job.config.precision, device) else "f32",
        )

    def train(self) -> Candidate:
        """Train to the end of the budget, and return the model that was saved."""
        try:
            if self._earlier and self._earlier.classes == self._job.classes and self._job.split.val:
                self._validate()  # so that continuing never saves a worse model than it was given
            self._budget.begin_steps()
            self._take_steps()
            return self._validate()
        except KeyboardInterrupt:
            if self.trainer.steps:
                log.warning("Interrupted. Saving the best model so far; Ctrl-C again skips that.")
                self._validate()
                log.warning("The best model so far is in %s.", self._job.out)
            raise

    def _first_network(self) -> Network:
        job = self._job
        if job.init:
            return stored_network(job.init[1], len(job.classes), job.init[0])
        if job.from_scratch:
            return Network(self._spec, len(job.classes))
        return pretrained_network(self._spec, len(job.classes), job.backbone_weights)

    def _take_steps(self) -> None:
        budget, trainer = self._budget, self.trainer
        with progress_bar() as show:
            while (progress := budget.progress(trainer.steps)) < 1:
                if budget.validation_due(progress):
                    self._validate()
                loss = trainer.step(progress)
                if not math.isfinite(loss):
                    raise self._diverged()
                self._losses.append(loss)
                show(
                    progress, budget.seconds_left(trainer.steps), float(np.mean(self._losses[-20:]))
                )

    def _validate(self) -> Candidate:
        began, step = time.monotonic(), self.trainer.steps
        try:
            new = self.validator(self.trainer.network, step, self._budget.validation_allowance)
        except ModelError as error:
            raise self._diverged() from error
        if not self._best or new.quality >= self._best.quality or not self._job.split.val:
            self._best = new
        ap50, ap = new.metrics.ap50 or 0, new.metrics.ap or 0
        seconds = round(self._budget.elapsed(), 1)
        self._checkpoints.append(Checkpoint(step=step, seconds=seconds, ap50=ap50, ap=ap))
        best = self._best
        write_model_file(self._job.out, ModelFile(self._manifest(best), best.graph, best.weights))
        self._budget.validated(time.monotonic() - began)
        log.info(
            "%s  step %d: AP50 %.3f, AP %.3f%s",
            minutes_and_seconds(seconds),
            step,
            ap50,
            ap,
            "" if self._job.split.val else " on training images",
        )
        return best

    def _diverged(self) -> FlawspotError:
        kept = (
            f"{self._job.out} holds the best model before that"
            if self._best
            else "nothing was saved"
        )
        return FlawspotError(
            f"training broke down at step {self.trainer.steps}, with numbers that are not finite; "
            f"{kept}. Try a lower learning_rate"
        )

    def _manifest(self, best: Candidate) -> Manifest:
        job = self._job
        trained = {sample.fingerprint for sample in job.split.train}
        validated = {sample.fingerprint for sample in job.split.val}
        if self._earlier:
            trained.update(self._earlier.training.trained_on)
            validated.update(self._earlier.training.validated_on)
        span = math.ceil(len(self._losses) / _LOSS_POINTS) or 1
        losses = [
            (end, round(float(np.mean(self._losses[end - span : end])), 4))
            for end in range(span, len(self._losses) + 1, span)
        ]
        return Manifest(
            written_by=f"flawspot {version('flawspot')}",
            classes=job.classes,
            thresholds=tuple(round(float(threshold), 4) for threshold in best.thresholds),
            nms_iou=job.config.nms_iou,
            preprocessing=self._preprocessing,
            network=self._spec,
            training=TrainingRecord(
                data=job.data_name,
                preset=job.preset,
                seed=job.seed,
                settings=job.config.model_dump(mode="json"),
                pretrained=self._pretrained,
                steps=best.step,
                trained_on=tuple(sorted(trained)),
                validated_on=tuple(sorted(validated - trained)),
                losses=tuple(losses),
                checkpoints=tuple(self._checkpoints),
            ),
        )
