"""Scoring a network during training, on the very graph and runtime that the line will use."""

import random
import time
from dataclasses import dataclass

import numpy as np

from flawspot.boxes import Floats
from flawspot.evaluation.matching import ScoredImage, score_image
from flawspot.evaluation.metrics import MIN_SCORE, Metrics, measure
from flawspot.evaluation.thresholds import choose_thresholds
from flawspot.images import read_image
from flawspot.runtime.backends import OpenVinoBackend
from flawspot.runtime.detector import Detector
from flawspot.training.config import FastConfig
from flawspot.training.export import to_onnx
from flawspot.training.job import Job, Parts
from flawspot.training.weights import serialise

_MOST_TRAINING_IMAGES = 50  # scored in place of validation images, where there are none


@dataclass(frozen=True)
class Candidate:
    """The network at one moment, ready to be saved."""

    graph: bytes
    weights: bytes
    thresholds: Floats
    metrics: Metrics
    step: int
    scored: list[ScoredImage]

    def beats(self, later: "Candidate", least: float) -> bool:
        """Only by more than chance: on a few labels, a half-trained network is often luckier.

        Or where `later` is below `least`, the AP50 plus AP of the model that a run was given.
        """
        labels = sum(len(image.sample.labels) for image in self.scored)
        return later._quality < least or self._quality > later._quality + labels**-0.5

    @property
    def _quality(self) -> float:
        return (self.metrics.ap50 or 0) + (self.metrics.ap or 0)


class Validator:
    def __init__(self, job: Job, parts: Parts) -> None:
        samples, held_out = job.split.val or job.split.train, bool(job.split.val)
        # Shuffled, so that any first few are a fair sample; the very first has labels.
        self.samples = random.Random(0).sample(samples, len(samples))
        first = next(i for i, sample in enumerate(self.samples) if sample.labels)
        self.samples.insert(0, self.samples.pop(first))
        if not held_out:
            del self.samples[_MOST_TRAINING_IMAGES:]
        if job.resumed:
            del self.samples[job.resumed.facts.validation_images :]
        self._held_out, self._classes = held_out, job.classes
        self._config, self._parts = job.config, parts
        self._first_time = True
        # An int8 network has lost its batch norms, so further training starts from before that.
        self._float_weights = job.init[1].weights if job.int8 and job.init else None

    def __call__(self, step: int, allowance: float) -> Candidate:
        """The first call settles how many images fit in `allowance` seconds, for all calls."""
        network, scores = self._parts.network, self._parts.scores
        twice = isinstance(config := self._config, FastConfig) and config.second_look
        graph = to_onnx(network, config.fold, twice and config.flip)
        backend = OpenVinoBackend(graph)
        detector = Detector(backend, self._classes, self._parts.preprocessing, config.nms_iou)
        scored, stop = [], None
        for sample in self.samples:
            found = detector(read_image(sample.path, detector.preprocessing.levels), MIN_SCORE)
            scored.append(score_image(sample, found, self._classes))
            stop = stop or time.monotonic() + allowance  # the first image also compiles the graph
            if self._first_time and time.monotonic() > stop:
                break
        del self.samples[len(scored) :]
        self._first_time = False
        scored.sort(key=lambda image: image.sample.path)  # equal scores then rank as in `eval`
        thresholds = choose_thresholds(scored, len(self._classes), scores)
        if not self._held_out:  # scores on training images are higher than on any new part
            thresholds = np.minimum(thresholds, scores.unmeasured or thresholds)
        metrics = measure(scored, self._classes, thresholds)
        return Candidate(
            graph, self._float_weights or serialise(network), thresholds, metrics, step, scored
        )
