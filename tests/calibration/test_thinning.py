from hypothesis import given
from hypothesis import strategies as st

from flawspot.calibration.parts import thinned
from flawspot.inspection.recipe import Examination
from flawspot.inspection.verdict import Check, Doubt, Reason

CHECKS = [Check("defects", "dent", "threshold"), Check("expect", "stud", "in_place")]
scores = st.integers(0, 1000).map(lambda thousandths: thousandths / 1000)
thresholds = st.fixed_dictionaries(dict.fromkeys(CHECKS, scores))


def examination(pairs):
    return Examination(
        [Doubt(Reason("defect", str(n), str(p[0])), *p) for n, p in enumerate(pairs)]
    )


@given(
    st.lists(st.tuples(st.sampled_from([*CHECKS, None]), scores), min_size=30),
    thresholds,
    thresholds,
)
def test_thinning_changes_no_reason_now_and_no_failed_check_later(pairs, now, later):
    whole = examination(pairs)
    thin = thinned(whole, now)
    assert thin.reasons(now) == whole.reasons(now)
    assert {r.label for r in thin.reasons(later)} == {r.label for r in whole.reasons(later)}


def test_of_many_faint_doubts_only_the_worst_few_are_kept():
    whole = examination([(CHECKS[0], n / 10_000) for n in range(500)])
    assert thinned(whole, {CHECKS[0]: 0.5}).doubts == whole.doubts[-5:]
