"""A recipe with its model, ready to judge parts."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flawspot.detections import Detections
from flawspot.errors import ImageError, ModelError, PoseError, RecipeError
from flawspot.files import PathLike
from flawspot.images import ImageSource, Pixels, name_of
from flawspot.inspection.defects import defect_doubts, ignored
from flawspot.inspection.exposure import relit
from flawspot.inspection.frame import Frame
from flawspot.inspection.health import frame_fault, likeness_fault
from flawspot.inspection.layout import Layout
from flawspot.inspection.look import Look, Sighting
from flawspot.inspection.pose import Pose
from flawspot.inspection.recipefile import read_recipe_file
from flawspot.inspection.rules import Rules
from flawspot.inspection.studs import stud_doubts
from flawspot.inspection.verdict import Check, Doubt, Inspection, Kind, Reason
from flawspot.runtime.backends import Device
from flawspot.runtime.model import Model, load_model

Status = Literal["uncalibrated", "unproven", "proven"]

_SAME_ARITHMETIC = 0.002  # above the noise of floats, and below one value rounded the other way


class Examination(NamedTuple):
    """All that a verdict rests on, before any threshold is applied."""

    doubts: list[Doubt]
    pose: Pose | None = None

    def reasons(self, thresholds: dict[Check, float]) -> tuple[Reason, ...]:
        return tuple(doubt.reason for doubt in self.doubts if doubt.stands(thresholds))


class Recipe:
    """Made by `load_recipe`. Several threads may share one."""

    def __init__(self, rules: Rules, model: Model) -> None:
        self.rules = rules
        self.model = model
        self.thresholds = {name: rule.threshold for name, rule in rules.defects.items()}
        self.checks = {Check("defects", k, "threshold"): v for k, v in self.thresholds.items()}
        for label, rule in rules.expect.items():
            self.checks[Check("expect", label, "in_place")] = rule.in_place
            self.checks[Check("expect", label, "extra")] = rule.extra
        self.layout, self._look = None, None
        sure = {label: rule.threshold for label, rule in rules.expect.items()}
        if rules.pose and rules.studs:
            self.layout = Layout(rules.studs, rules.pose, sure)
        if rules.pose and rules.learnt.look:
            self._look = Look.from_text(rules.learnt.look, rules.pose)

        self._least_scores = dict.fromkeys(rules.ignore, 1.0) | sure
        lower = [(check.label, threshold) for check, threshold in self.checks.items()]
        lower += [
            (c, r.threshold or 1) for r in rules.regions for c in self.thresholds if r.covers(c)
        ]
        for label, threshold in lower:
            self._least_scores[label] = min(self._least_scores.get(label, 1), threshold)
        self._surely_there = max(
            (max(r.threshold, r.in_place) for r in rules.expect.values()), default=1
        )
        self._check_arithmetic()

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, (self.rules, self.model)

    def _check_arithmetic(self) -> None:
        """Thresholds were set on one machine's scores, and hold only where the scores are those."""
        if self.rules.calibration and (then := self.rules.calibration.arithmetic):
            now = self.model.arithmetic() or []
            if len(now) != len(then) or math.dist(now, then) > _SAME_ARITHMETIC:
                raise RecipeError(
                    f"{self.model.path}: this machine rounds int8 differently from the one that "
                    "calibrated the recipe, so verdicts could differ; run `calibrate` on this "
                    "machine, or move the recipe to a model that is not int8"
                )

    @cached_property
    def status(self) -> Status:
        """`unproven`: calibrated, on too few parts. An edit that can change a verdict undoes it."""
        record = self.rules.calibration
        if not record or record.rules != self.rules.digest():
            return "uncalibrated"
        return "proven" if record.proven else "unproven"

    def inspect(self, image: ImageSource, name: str | None = None) -> Inspection:
        """Judge one part. An image that cannot be judged gives ERROR and raises nothing."""
        name = name or name_of(image)
        try:
            examination = self.examine(self.model.read(image), name)
        except ImageError as error:
            return Inspection(name, (Reason("image", str(error)),))
        return Inspection(name, examination.reasons(self.checks), examination.pose)

    def examine(self, pixels: Pixels, name: str, faintest: float | None = None) -> Examination:
        """With `faintest`, the doubts hold for any thresholds from that score up."""

        def unjudged(kind: Kind, cause: object) -> Examination:
            return Examination([Doubt(Reason(kind, f"{name}: {cause}"))])

        rules, frame = self.rules, Frame(pixels, self.model.manifest.preprocessing)
        if fault := frame_fault(frame, rules.image):
            return unjudged("image", fault)
        sighting = Sighting(self._look, frame) if self._look else None
        least = {
            c: min(s, faintest or 1) if c not in rules.ignore else s
            for c, s in self._least_scores.items()
        }
        try:
            found = self.model.detect(relit(pixels, frame, rules.image, sighting), least)
        except ModelError as error:
            return unjudged("image", error)

        lost, pose, doubts = None, None, list[Doubt]()
        try:
            pose, doubts = self.match_studs(
                found, frame.size, sighting, 1 if faintest else self._surely_there
            )
        except PoseError as error:
            lost = error
        if sighting:
            pose = pose or sighting.best_pose[0]
            if fault := likeness_fault(*sighting.compare(pose), rules.image):
                return unjudged("image", fault)
        if lost:
            return unjudged("pose", lost)
        return Examination([*doubts, *defect_doubts(found, rules, pose)], pose)

    def match_studs(
        self,
        found: Detections,
        size: tuple[int, int],
        sighting: Sighting | None = None,
        surely_there: float = 1,
    ) -> tuple[Pose | None, list[Doubt]]:
        if not self.layout:
            return None, []
        placed = self.layout.match(found, sighting)
        excused = ignored(placed.found, self.rules, placed.pose)
        doubts = stud_doubts(self.layout, placed, self.rules.expect, size, excused, surely_there)
        return placed.pose, list(doubts)


def load_recipe(path: PathLike, *, device: Device = "cpu", threads: int = 1) -> Recipe:
    """Open a recipe and its model. A model that has changed since teaching is refused.

    `device` and `threads` are those of `load_model`.
    """
    path = Path(path)
    rules = read_recipe_file(path)
    return recipe_for(path, rules, model_of(path, rules, device, threads))


def model_of(path: Path, rules: Rules, device: Device = "cpu", threads: int = 1) -> Model:
    try:
        model = load_model(path.parent / rules.model.path, device=device, threads=threads)
    except ModelError as error:
        raise RecipeError(f"{path}: its model cannot be opened: {error}") from error
    if model.sha256 != rules.model.sha256:
        raise RecipeError(
            f"{path}: its model {model.path} has changed since teaching; "
            "move the recipe to it with `calibrate --model`, or teach again"
        )
    return model


def recipe_for(path: Path, rules: Rules, model: Model) -> Recipe:
    _check_classes(path, [*rules.defects, *rules.expect, *set(rules.ignore)], model.classes)
    try:
        return Recipe(rules, model)
    except ValueError as error:
        raise RecipeError(f"{path}: learnt.look is damaged ({error}); teach again") from error


def _check_classes(path: Path, named: Sequence[str], classes: Sequence[str]) -> None:
    for name in named:
        if name not in classes:
            raise RecipeError(f"{path}: the model has no class '{name}', only {', '.join(classes)}")
    for name in classes:  # a rule deleted by accident must not switch a check off
        if named.count(name) != 1:
            raise RecipeError(
                f"{path}: class '{name}' must be either under defects, under expect or in ignore"
            )
