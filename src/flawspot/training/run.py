"""A whole training run: steps, validations, and the best model so far always on disk."""

import logging
import math
import time
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError

from flawspot.errors import FlawspotError, ModelError
from flawspot.files import remove_drafts
from flawspot.runtime.manifest import Checkpoint, Manifest, TrainingRecord
from flawspot.runtime.modelfile import ModelFile, write_model_file
from flawspot.training.budget import Budget, Length
from flawspot.training.checkpoint import Facts, SavedRun, digest
from flawspot.training.config import FastConfig, TrainConfig
from flawspot.training.cost import images_at_once, measure_cost
from flawspot.training.crops import CropSampler
from flawspot.training.forecast import forecast
from flawspot.training.frames import LARGEST_SIZE
from flawspot.training.hardware import choose_device, gpu_bytes, keep_freed_memory, uses_bf16
from flawspot.training.job import Job, Parts, assemble
from flawspot.training.progress import loss_curve, minutes_and_seconds, progress_bar
from flawspot.training.team import ALONE, Team
from flawspot.training.trainer import Trainer
from flawspot.training.validation import Candidate, Validator
from flawspot.wording import count

log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 10.0  # or longer, so that writing them takes at most 2% of the time
_SAVING_SECONDS = 2.5e-7  # for each parameter, to export, compile and write; a cautious guess


def follow(team: Team) -> Any:
    """Take the steps that the leader's `Run` calls for, and return what it says after them."""
    keep_freed_memory()
    trainer = _trainer(team, *team.hear())
    trainer.start_together()
    while isinstance(progress := team.hear(), int | float):
        trainer.step(progress)
    return progress


def _trainer(
    team: Team,
    parts: Parts,
    config: TrainConfig,
    freeze_stem: bool,
    at_once: int | None,
    steady: bool,
) -> Trainer:
    device = choose_device()
    if device.type == "cuda" and isinstance(parts.sampler, CropSampler):
        parts.sampler.paint_on(device, gpu_bytes(device) // 4)
    return Trainer(
        parts.network,
        parts.sampler,
        parts.objective,
        config,
        device,
        freeze_stem,
        at_once,
        steady,
        team,
    )


class Run:
    def __init__(
        self,
        job: Job,
        length: Length,
        started: float,
        validate_at: Sequence[float] | None = None,
        team: Team = ALONE,
    ) -> None:
        keep_freed_memory()
        self._job, self._length, self._team = job, length, team
        self._parts = parts = assemble(job)
        self.budget = Budget(length, started, parts.sampler.steps_an_epoch, validate_at)
        self.cost = measure_cost(parts.network, parts.preprocessing.crop)
        config, device = job.config, choose_device()
        if isinstance(config, FastConfig):
            freeze_stem, at_once = parts.pretrained and config.freeze_stem, None
        else:
            largest = self.cost.outputs * (LARGEST_SIZE**2 if config.vary_size else 1)
            freeze_stem, at_once = False, images_at_once(largest, device)
        steady = isinstance(config, FastConfig) and not job.int8
        team.tell(setup := (parts, config, freeze_stem, at_once, steady))
        self.trainer = _trainer(team, *setup)
        self.validator = Validator(job, parts)
        self._best: Candidate | None = None
        self.losses: list[float] = []
        self._validations: list[Checkpoint] = []
        self._data = digest(job.split, job.classes)
        self._saved_at, self._saving_seconds = -math.inf, 0.0
        place = "the GPU" if device.type == "cuda" else count(torch.get_num_threads(), "core")
        log.info(
            "%.3g million parameters, on %s in %s%s.",
            self.cost.parameters / 1e6,
            place if team.size == 1 else f"{team.size} processes, this one with {place},",
            "bf16" if uses_bf16(config.precision, device) else "f32",
            f", each batch in {self.trainer.parts} parts" if self.trainer.parts > 1 else "",
        )

    def train(self, on_trial: bool = False) -> Candidate:
        """Train to the end of the budget, and return the model that was saved.

        A model `on_trial` is for the caller to judge: only its end counts, and Ctrl-C drops it.
        """
        job, seconds = self._job, self.trainer.time_a_step()
        steps = self.budget.expect(seconds, self.cost.parameters * _SAVING_SECONDS)
        if not on_trial:
            forecast(steps, seconds, job.config, self._parts.pretrained or bool(job.earlier))
        try:
            if job.resumed:
                self._resume(job.resumed)
            self._keep_checkpoint()
            comparable = job.earlier and job.earlier.classes == job.classes and job.split.val
            if comparable and not self.trainer.steps and not on_trial:
                self.validate()  # so that continuing never saves a worse model than it was given
            self.trainer.start_together()
            self.budget.begin_steps()
            self._take_steps()
            best = self.validate()
        except KeyboardInterrupt:
            if self.trainer.steps and not on_trial:
                log.warning("Interrupted. Saving the best model so far; Ctrl-C again skips that.")
                self.validate()
                log.warning("The best model so far is in %s. --resume goes on.", job.out)
            raise
        self._remove_checkpoint()
        return best

    def _take_steps(self) -> None:
        budget, trainer = self.budget, self.trainer
        with progress_bar() as show:
            while (progress := budget.progress(trainer.steps)) < 1:
                if budget.validation_due(progress):
                    self.validate()
                self._keep_checkpoint()
                began = time.monotonic()
                self._team.tell(progress)
                loss = trainer.step(progress)
                budget.stepped(time.monotonic() - began)
                if not math.isfinite(loss):
                    if trainer.steps:
                        self.validate()  # the averaged weights have not taken this step
                    raise self._diverged()
                self.losses.append(loss)
                show(
                    progress, budget.seconds_left(trainer.steps), float(np.mean(self.losses[-20:]))
                )

    def _checkpoint_is_due(self) -> bool:
        wait = max(_CHECKPOINT_SECONDS, 50 * self._saving_seconds)
        waited = time.monotonic() - self._saved_at
        return waited >= wait and self.budget.has_time_for(2 * self._saving_seconds)

    def _keep_checkpoint(self) -> None:
        began = time.monotonic()
        job, steps, best = self._job, self.trainer.steps, self._best
        if not (job.checkpoint and self._checkpoint_is_due()):
            return
        facts = Facts(
            data=self._data,
            preset=job.preset,
            settings=job.config.model_dump(mode="json"),
            seed=job.seed,
            length=self._length,
            earlier=job.earlier,
            network=self._parts.spec,
            pretrained=self._parts.pretrained,
            steps=steps,
            standing=self.budget.standing(steps),
            sampler=self._parts.sampler.state(),
            validations=tuple(self._validations),
            validation_images=len(self.validator.samples),
            best_step=best.step if best else None,
        )
        own = {
            "losses": np.array(self.losses),
            "best": np.frombuffer(best.weights if best else b"", np.uint8),
        }
        SavedRun(job.checkpoint, facts, self.trainer.state() | own).write()
        self._saved_at = time.monotonic()
        self._saving_seconds = self._saved_at - began

    def _resume(self, saved: SavedRun) -> None:
        facts, arrays = saved.facts, saved.arrays
        try:
            if facts.best_step is not None:
                self._parts.network.load_state_dict(
                    safetensors.torch.load(arrays["best"].tobytes())
                )
                self._best = self.validator(facts.best_step, math.inf)
            self._parts.sampler.restore(facts.sampler)
            self.losses, self._validations = arrays["losses"].tolist(), list(facts.validations)
            self.trainer.restore(arrays, facts.steps)
        except (SafetensorError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise FlawspotError(f"{saved.path}: does not fit its own network") from error
        self.budget.resume(facts.standing, facts.steps)
        log.info("Going on from step %d, at %.0f%%.", facts.steps, 100 * facts.standing.progress)

    def _remove_checkpoint(self) -> None:
        if self._job.checkpoint:
            self._job.checkpoint.unlink(missing_ok=True)
            remove_drafts(self._job.checkpoint)
            remove_drafts(self._job.out)

    def validate(self) -> Candidate:
        """Score the network as it is now, and save the best so far."""
        began, step = time.monotonic(), self.trainer.steps
        try:
            new = self.validator(step, self.budget.validation_allowance)
        except ModelError as error:
            raise self._diverged() from error
        given = next((v.ap50 + v.ap for v in self._validations if not v.step), 0)
        if not self._best or not self._best.beats(new, given) or not self._job.split.val:
            self._best = new
        ap50, ap = new.metrics.ap50 or 0, new.metrics.ap or 0
        seconds = round(self.budget.total_seconds(), 1)
        self._validations.append(Checkpoint(step=step, seconds=seconds, ap50=ap50, ap=ap))
        best = self._best
        write_model_file(self._job.out, ModelFile(self._manifest(best), best.graph, best.weights))
        self.budget.validated(time.monotonic() - began)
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
        self._remove_checkpoint()  # it would lead to the same step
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
        tested = {sample.fingerprint for sample in job.split.test}
        if earlier := job.earlier or (job.teacher[1].manifest if job.teacher else None):
            trained.update(earlier.training.trained_on)
            validated.update(earlier.training.validated_on)
        return Manifest(
            written_by=f"flawspot {version('flawspot')}",
            classes=job.classes,
            thresholds=tuple(round(float(threshold), 4) for threshold in best.thresholds),
            nms_iou=job.config.nms_iou,
            preprocessing=self._parts.preprocessing,
            network=self._parts.spec,
            precision="int8" if job.int8 else "f32",
            training=TrainingRecord(
                data=job.data_name,
                preset=job.preset,
                seed=job.seed,
                settings=job.config.model_dump(mode="json"),
                pretrained=self._parts.pretrained,
                steps=best.step,
                trained_on=tuple(sorted(trained)),
                validated_on=tuple(sorted(validated - trained)),
                kept_for_test=tuple(sorted(tested - trained - validated)),
                losses=loss_curve(self.losses),
                checkpoints=tuple(self._validations),
            ),
        )
