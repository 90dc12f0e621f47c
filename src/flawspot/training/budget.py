"""The length of a run, in wall time, steps or epochs, and when in it to validate."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from flawspot.errors import FlawspotError

_VALIDATE_AT = (0.3, 0.55, 0.75, 0.9)  # shares of the run; the end is always validated too
_VALIDATION_SHARE = 0.06  # of the time: for one validation, and for all before the last
EXIT_SECONDS = 2.5  # Python takes a while to unload PyTorch
_EXPORT_SECONDS = 2.0  # a guess, until a validation has been timed


@dataclass(frozen=True)
class Length:
    """A run ends at whichever of these comes first."""

    minutes: float | None = None
    steps: int | None = None
    epochs: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("minutes", self.minutes), ("epochs", self.epochs)):
            if value is not None and not 0 < value < math.inf:
                raise FlawspotError(f"--{name} must be a number above 0, not {value}")
        if self.steps is not None and self.steps < 1:
            raise FlawspotError(f"--steps must be 1 or more, not {self.steps}")

    def __bool__(self) -> bool:
        return bool(self.minutes or self.steps or self.epochs)

    def most_steps(self, steps_an_epoch: float) -> float:
        by_epochs = math.ceil(self.epochs * steps_an_epoch) if self.epochs else math.inf
        return min(self.steps or math.inf, by_epochs)


@dataclass(frozen=True)
class Standing:
    """How much of a budget is spent."""

    progress: float = 0
    seconds: float = 0
    validations_due: tuple[float, ...] = _VALIDATE_AT


class Budget:
    """`started` is when the command began, on the clock of `time.monotonic`."""

    def __init__(
        self,
        length: Length,
        started: float,
        steps_an_epoch: float = 1,
        validate_at: Sequence[float] | None = None,
    ) -> None:
        self._started = self._first_step = started
        self._steps = length.most_steps(steps_an_epoch)
        self._seconds = length.minutes * 60 if length.minutes else math.inf
        self.validation_allowance = self._seconds * _VALIDATION_SHARE
        self._validation_seconds = _EXPORT_SECONDS
        self._validation_seconds += self.validation_allowance if length.minutes else 0
        self._step_seconds = self._spent_validating = 0.0
        self._due = list(_VALIDATE_AT if validate_at is None else validate_at)
        self._before, self._steps_before = Standing(), 0

    def standing(self, step: int) -> Standing:
        return Standing(self.progress(step) if step else 0, self.total_seconds(), tuple(self._due))

    def resume(self, standing: Standing, step: int) -> None:
        """What is left of the schedule keeps its pace, and so takes less than the whole time."""
        self._before, self._steps_before = standing, step
        self._due = list(standing.validations_due)

    def total_seconds(self) -> float:
        return self._before.seconds + self.elapsed()

    def has_time_for(self, seconds: float) -> bool:
        return time.monotonic() + seconds < self._last_step()

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def expect(self, step_seconds: float, saving_seconds: float) -> float:
        """Keep time for a large network's last step and its saving. Gives the steps that fit."""
        self._step_seconds = step_seconds
        self._validation_seconds += saving_seconds
        room = self._last_step() + step_seconds - time.monotonic()
        return min(max(room, 0) / step_seconds, self._steps)

    def begin_steps(self) -> None:
        self._first_step = time.monotonic()
        if self._last_step() <= self._first_step:
            raise FlawspotError(
                f"--minutes {self._seconds / 60:g} leaves no time to train: starting and reading "
                f"the images took {self.elapsed():.0f} s, and one step and saving need about "
                f"{self._reserve():.0f} s more"
            )

    def progress(self, step: int) -> float:
        """From 0 to 1, by the clock or by steps, whichever is further."""
        span = self._last_step() - self._first_step
        by_clock = (time.monotonic() - self._first_step) / span if span > 0 else 1
        return min(max(self._before.progress + by_clock, step / self._steps), 1)

    def seconds_left(self, step: int) -> float:
        pace = (time.monotonic() - self._first_step) / max(step - self._steps_before, 1)
        by_clock = self._seconds * max(1 - self._before.progress, 1e-9) - self.elapsed()
        return max(min(by_clock, pace * (self._steps - step)), 0)

    def validation_due(self, progress: float) -> bool:
        if not self._due or progress < self._due[0]:
            return False
        self._due = [mark for mark in self._due if mark > progress]
        if not self.has_time_for(2 * self._validation_seconds):
            return False
        total = self._spent_validating + self._validation_seconds
        return not self._spent_validating or total <= self.validation_allowance

    def stepped(self, seconds: float) -> None:
        """The slowest of the recent steps is what the last one may take."""
        self._step_seconds = max(seconds, 0.95 * self._step_seconds)

    def validated(self, seconds: float) -> None:
        self._validation_seconds = seconds
        self._spent_validating += seconds

    def _reserve(self) -> float:
        return self._step_seconds + 1.5 * self._validation_seconds + EXIT_SECONDS

    def _last_step(self) -> float:
        """When the last step must have begun, for it, the last validation and saving to fit."""
        return self._started + self._seconds - self._reserve()
