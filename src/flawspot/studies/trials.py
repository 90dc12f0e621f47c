"""One row of an ablation at one seed: trained, scored and kept on disk."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from flawspot.datasets.dataset import Sample
from flawspot.detections import Detection, Detections
from flawspot.errors import FlawspotError
from flawspot.evaluation.matching import ScoredImage, score_image
from flawspot.evaluation.metrics import MIN_SCORE, Metrics, measure
from flawspot.evaluation.thresholds import ANY_SCORES, choose_thresholds
from flawspot.files import write_atomically
from flawspot.images import ImageSource, read_image
from flawspot.runtime.model import load_model
from flawspot.studies.designs import Row
from flawspot.training.budget import Length
from flawspot.training.job import Job
from flawspot.training.progress import loss_curve
from flawspot.training.rivals import Rival
from flawspot.training.run import Run

Detect = Callable[[ImageSource, float], Detections]


class Outcome(BaseModel):
    parameters: int
    operations: float
    metrics: Metrics
    losses: tuple[tuple[int, float], ...]
    examples: list[list[Detection]]  # at the row's thresholds, on the study's example images


@dataclass(frozen=True)
class Trial:
    row: Row
    job: Job
    steps: int
    examples: Sequence[Sample]

    def __str__(self) -> str:
        return f"{self.row.name}, seed {self.job.seed}"

    @property
    def _record(self) -> Path:
        return self.job.out.with_suffix(".json")

    def finished(self) -> Outcome | None:
        if not (self._record.exists() and self.job.out.exists()):
            return None
        try:
            return Outcome.model_validate_json(self._record.read_bytes())
        except ValidationError as error:
            raise FlawspotError(f"{self._record}: is damaged; delete it to run it again") from error

    def run(self) -> Outcome:
        """The last weights are scored, so that no row gains from being picked on the same data."""
        split, classes = self.job.split, self.job.classes
        self._record.unlink(missing_ok=True)  # it must never describe other weights
        if self.row.rival:
            rival = Rival(self.row.rival, self.job)
            losses, cost = loss_curve(rival.train(self.steps)), rival.cost
            scored = self._score(split.val)
            thresholds = choose_thresholds(scored, len(classes), ANY_SCORES)
        else:
            run = Run(self.job, Length(steps=self.steps), time.monotonic(), validate_at=())
            last = run.train()
            losses, cost = loss_curve(run.losses), run.cost
            scored, thresholds = last.scored, last.thresholds
        scored = self._score(split.test) if split.test else scored
        shown = {i.sample.path: list(i.found.select(i.shown(thresholds))) for i in scored}
        outcome = Outcome(
            parameters=cost.parameters,
            operations=cost.operations,
            metrics=measure(scored, classes, thresholds),
            losses=losses,
            examples=[shown[sample.path] for sample in self.examples],
        )
        write_atomically(self._record, outcome.model_dump_json().encode())
        return outcome

    def detector(self) -> Detect:
        if not self.row.rival:
            return load_model(self.job.out).detect
        rival = Rival(self.row.rival, self.job)
        rival.load(self.job.out)
        levels = rival.detector.preprocessing.levels
        return lambda image, least: rival.detector(read_image(image, levels), least)

    def _score(self, samples: Sequence[Sample]) -> list[ScoredImage]:
        detect, classes = self.detector(), self.job.classes
        return [score_image(s, detect(s.path, MIN_SCORE), classes) for s in samples]
