"""The search for a faster model: distil, prune, round to 8 bits, and measure each result."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from flawspot.errors import FlawspotError
from flawspot.evaluation.matching import score_image
from flawspot.evaluation.metrics import MIN_SCORE, Metrics, measure
from flawspot.files import write_atomically
from flawspot.images import Pixels
from flawspot.runtime.manifest import FastSpec, Manifest
from flawspot.runtime.model import Model, load_model
from flawspot.runtime.modelfile import read_model_file
from flawspot.training.budget import Length
from flawspot.training.job import Job
from flawspot.training.presets import load_config
from flawspot.training.run import Run

log = logging.getLogger(__name__)

_KEEP, _KEEP_MILDLY = 2 / 3, 0.85  # of the channels
_TRAINING_SHARES = (0.5, 0.65)  # of the time that is left, for each round; int8 has the rest
# To build, export and time a candidate: these seconds, and the original on so many images.
_SETTING_UP_SECONDS, _SETTING_UP_IMAGES = 5, 50
_STUDENT_MILLISECONDS = 20  # a guess, until one has been timed
_LEAST_GAIN = 1.05  # less is within the noise of the timing
_TIMED_IMAGES, _TIMED_ROUNDS, _TIMED_SECONDS = 8, 7, 0.15
_ROUNDING = {"optimiser": "adamw", "learning_rate": 5e-5, "weight_decay": 0, "precision": "f32"}
_OF_THE_DATA = ("flip", "transpose", "zoom", "lighting", "turn", "poor_light", "rearrange")


@dataclass(frozen=True)
class Trial:
    name: str
    ap50: float
    ap: float
    milliseconds: float  # for an image, on this machine
    times_as_fast: float  # as the original, timed in turns with it
    within_limit: bool
    worst_class_loss: float = 0  # of AP50


class _Made(NamedTuple):
    path: Path
    trial: Trial

    def then(self, step: str) -> str:
        return f"{self.trial.name}, {step}".removeprefix("original, ")


class Search:
    """`job` has the data, the original as its teacher, and `out`, where the best so far is kept."""

    def __init__(self, job: Job, most_loss: float, deadline: float, folder: Path) -> None:
        assert job.teacher
        began = time.monotonic()
        self._job, self._deadline, self._files = job, deadline, (folder / str(n) for n in count())
        self._model = model = load_model(job.teacher[0])
        val = job.split.val
        self._images = [model.read(s.path) for s in val[:: math.ceil(len(val) / _TIMED_IMAGES)]]
        scored = [score_image(s, model.detect(s.path, MIN_SCORE), job.classes) for s in val]
        self._scoring = time.monotonic() - began
        metrics = measure(scored, job.classes, np.array(model.manifest.thresholds))
        (milliseconds,), ap50 = _milliseconds([model], self._images), metrics.ap50 or 0
        self.original = Trial("original", ap50, metrics.ap or 0, milliseconds, 1, True)
        self._least_ap50, self._classes = ap50 - most_loss, metrics.classes
        self.trials: list[Trial] = []
        self.best: Trial | None = None

    def run(self) -> None:
        original = _Made(self._model.path, self.original)
        published = not isinstance(self._model.manifest.network, FastSpec)
        rounded = None if published else self._rounded(original)  # quick, and often enough
        good, last = original, None  # the smallest in floats within the limit, and the last tried
        for share in _TRAINING_SHARES:
            if not (last := self._smaller(good, last, share)):
                break
            good = last if last.trial.within_limit else good
        if good != original or published:
            rounded = self._rounded(good)
        if rounded and not rounded.trial.within_limit and not (published and good == original):
            self._rounded(good, share=1)

    def _smaller(self, good: _Made, last: _Made | None, share: float) -> _Made | None:
        manifest = self._model.manifest
        is_fast = manifest.training.preset == "fast"
        if not last and not is_fast:
            return self._try("student", self._job, _STUDENT_MILLISECONDS, share)
        missed = last and not last.trial.within_limit
        if last and missed and not isinstance(manifest.network, FastSpec):
            name, job = last.then("trained longer"), self._from(last.path)
            return self._try(name, job, last.trial.milliseconds, share)
        keep = _KEEP_MILDLY if missed and is_fast else _KEEP
        name, job = good.then(f"pruned to {keep:.0%}"), self._from(good.path, keep=keep)
        return self._try(name, job, good.trial.milliseconds, share)

    def _rounded(self, start: _Made, share: float = 0) -> _Made | None:
        name = start.then("int8, fine-tuned" if share else "int8")
        return self._try(name, self._from(start.path, int8=True), start.trial.milliseconds, share)

    def _from(self, path: Path, keep: float = 1, int8: bool = False) -> Job:
        assert self._job.teacher
        start = self._job.teacher if path == self._model.path else (path, read_model_file(path)[0])
        manifest = start[1].manifest
        preset = manifest.training.preset
        if isinstance(manifest.network, FastSpec):
            sizes = {"scale": manifest.preprocessing.scale, "crop": manifest.preprocessing.crop}
            sizes |= manifest.network.model_dump(exclude={"channels"})
            own = sizes | {"nms_iou": manifest.nms_iou, "freeze_stem": False}
            own["second_look"] = bool(manifest.training.settings.get("second_look"))
            rounding = _ROUNDING if int8 else {}
            config = load_config(preset, None, own | rounding, settings_of_the_data(manifest))
        else:
            config = load_config(preset, None, manifest.training.settings)
        return replace(self._job, preset=preset, config=config, init=start, keep=keep, int8=int8)

    def _try(self, name: str, job: Job, milliseconds: float, share: float) -> _Made | None:
        """Train for a share of the time that is left, if any. None: it did not fit, or failed.

        `milliseconds` is about what the candidate will take for an image.
        """
        saved = max(self.original.milliseconds - milliseconds, 0) / 1000
        scoring = max(self._scoring - saved * len(job.split.val), 0)
        extra = _SETTING_UP_SECONDS + _SETTING_UP_IMAGES * self.original.milliseconds / 1000
        left = self._deadline - time.monotonic() - extra
        if left < 1.5 * scoring or (share and share * left < 3 * (scoring + _SETTING_UP_SECONDS)):
            log.info("No time is left for: %s.", name)
            return None
        log.info("Trying: %s.", name)
        job = replace(job, out=next(self._files))
        try:
            run = Run(job, Length(minutes=share * left / 60 or None), time.monotonic(), ())
            run.budget.validation_allowance = math.inf  # all are scored on the same images
            run.budget.validated(scoring)
            metrics = (run.train(on_trial=True) if share else run.validate()).metrics
        except FlawspotError as error:
            log.warning("That candidate is left out: %s", error)
            return None
        return self._judged(name, job.out, metrics)

    def _judged(self, name: str, path: Path, metrics: Metrics) -> _Made:
        before, after = _milliseconds([self._model, load_model(path)], self._images)
        ap50, gain = metrics.ap50 or 0, before / after
        worst = max(
            (row.ap50 or 0) - (metrics.classes[c].ap50 or 0) for c, row in self._classes.items()
        )
        within, milliseconds = ap50 >= self._least_ap50, self.original.milliseconds / gain
        self.trials.append(
            trial := Trial(name, ap50, metrics.ap or 0, milliseconds, gain, within, max(worst, 0))
        )
        if within and gain > (self.best.times_as_fast if self.best else _LEAST_GAIN):
            write_atomically(self._job.out, path.read_bytes())
            self.best = trial
        return _Made(path, trial)


def settings_of_the_data(manifest: Manifest) -> dict[str, object]:
    """Those of a model's settings that say what may be done to its images."""
    settings = manifest.training.settings
    return {key: settings[key] for key in _OF_THE_DATA if key in settings}


def _milliseconds(models: Sequence[Model], images: Sequence[Pixels]) -> list[float]:
    """For an image. The models take turns, so that other work on the machine slows all alike."""
    times: list[list[float]] = [[] for _ in models]
    for turn in range(_TIMED_ROUNDS):
        for model, own in zip(models, times, strict=True):
            began, image = time.perf_counter(), images[turn % len(images)]
            model.detect(image)  # may compile
            calls: list[float] = []
            while not calls or time.perf_counter() < began + _TIMED_SECONDS:
                start = time.perf_counter()
                model.detect(image)
                calls.append(time.perf_counter() - start)
            own.append(1000 * median(calls))
    return [median(own) for own in times]
