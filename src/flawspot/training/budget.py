"""The length of a run, in wall time or steps, and when in it to validate."""

import math
import time

from flawspot.errors import FlawspotError

_VALIDATE_AT = (0.3, 0.55, 0.75, 0.9)  # shares of the run; the end is always validated too
_VALIDATION_SHARE = 0.06  # of the time: for one validation, and for all before the last
_EXIT_SECONDS = 2.5  # Python takes a while to unload PyTorch
_EXPORT_SECONDS = 2.0  # a guess, until a validation has been timed


class Budget:
    """`started` is when the command began, on the clock of `time.monotonic`."""

    def __init__(self, minutes: float | None, steps: int | None, started: float) -> None:
        if minutes is not None and not 0 < minutes < math.inf:
            raise FlawspotError(f"--minutes must be a number above 0, not {minutes}")
        if steps is not None and steps < 1:
            raise FlawspotError(f"--steps must be 1 or more, not {steps}")
        self._started = self._first_step = started
        self._steps = steps or math.inf
        self._seconds = minutes * 60 if minutes else math.inf
        self.validation_allowance = self._seconds * _VALIDATION_SHARE
        self._validation_seconds = _EXPORT_SECONDS + (self.validation_allowance if minutes else 0)
        self._spent_validating = 0.0
        self._due = list(_VALIDATE_AT)

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def begin_steps(self) -> None:
        self._first_step = time.monotonic()
        if self._last_step() <= self._first_step:
            raise FlawspotError(
                f"--minutes {self._seconds / 60:g} leaves no time to train: starting and reading "
                f"the images took {self.elapsed():.0f} s, and saving needs a few more"
            )

    def progress(self, step: int) -> float:
        """From 0 to 1, by the clock or by steps, whichever is further."""
        span = self._last_step() - self._first_step
        by_clock = (time.monotonic() - self._first_step) / span if span > 0 else 1
        return min(max(by_clock, step / self._steps), 1)

    def seconds_left(self, step: int) -> float:
        by_steps = (time.monotonic() - self._first_step) * (self._steps - step) / max(step, 1)
        return max(min(self._seconds - self.elapsed(), by_steps), 0)

    def validation_due(self, progress: float) -> bool:
        if not self._due or progress < self._due[0]:
            return False
        self._due = [mark for mark in self._due if mark > progress]
        if time.monotonic() + 2 * self._validation_seconds > self._last_step():
            return False
        total = self._spent_validating + self._validation_seconds
        return not self._spent_validating or total <= self.validation_allowance

    def validated(self, seconds: float) -> None:
        self._validation_seconds = seconds
        self._spent_validating += seconds

    def _last_step(self) -> float:
        """When steps must stop, for the last validation and saving to fit."""
        reserve = 1.5 * self._validation_seconds + _EXIT_SECONDS
        return self._started + self._seconds - reserve
