import pytest

from flawspot.errors import FlawspotError
from flawspot.training import budget as module
from flawspot.training.budget import Budget, Length


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(module, "time", fake := Clock())
    return fake


@pytest.mark.parametrize(("minutes", "validation"), [(0.3, 2), (1, 4), (5, 1), (5, 18), (20, 10)])
def test_a_run_uses_its_time_and_ends_within_it(clock, minutes, validation):
    budget = Budget(Length(minutes), started=0)
    clock.now, steps, validations = 6, 0, 0
    budget.begin_steps()
    while (progress := budget.progress(steps)) < 1:
        if budget.validation_due(progress):
            clock.now += validation
            budget.validated(validation)
            validations += 1
        clock.now += 0.2
        steps += 1
    end = clock.now + validation
    assert minutes * 60 - validation - 4 < end < minutes * 60 - 1
    assert validations >= (minutes >= 1)


def test_a_budget_that_is_spent_before_the_first_step_is_an_error(clock):
    budget = Budget(Length(0.1), started=0)
    clock.now = 5
    with pytest.raises(FlawspotError, match="no time to train"):
        budget.begin_steps()


def test_a_resumed_run_takes_the_time_that_was_left(clock):
    first = Budget(Length(10), started=0)
    first.begin_steps()
    clock.now = 400
    second = Budget(Length(10), started=400)
    second.resume(first.standing(50), 50)
    second.begin_steps()
    assert second.progress(50) == pytest.approx(first.progress(50))
    clock.now = 500
    assert second.progress(60) == pytest.approx(first.progress(60))
    assert second.total_seconds() == 500


def test_steps_alone_do_not_depend_on_the_clock(clock):
    budget = Budget(Length(steps=200), started=0)
    budget.begin_steps()
    clock.now = 10_000
    assert (budget.progress(50), budget.seconds_left(50)) == (0.25, 30_000)
