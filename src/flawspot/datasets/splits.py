"""Which images train a model, and which judge it."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import dataclass, field

from flawspot.datasets.dataset import Dataset, Sample, count_labels
from flawspot.datasets.names import part_name, part_pattern
from flawspot.errors import DataError

_LEAST_TO_SPLIT = 10  # different pictures with labels; with fewer, none can be spared


@dataclass(frozen=True)
class TrainingSplit:
    train: list[Sample]
    val: list[Sample]  # empty when there are too few images
    own: bool  # the data's own split, not a seeded one
    copies_dropped: int  # training images left out, as their picture or part is held out
    test: list[Sample] = field(default_factory=list)  # the data's own, or a seeded share


class _Groups:
    """What must stay on one side: a picture's copies and, with a pattern, a part's photos.

    A group goes by its least fingerprint, so that renaming files does not move it.
    """

    def __init__(self, samples: Iterable[Sample], pattern: re.Pattern[str] | None) -> None:
        self._joined: dict[str, str] = {}
        first: dict[object, str] = {}
        for sample in samples if pattern else ():
            assert pattern
            other = first.setdefault(part_name(sample.path, pattern), sample.fingerprint)
            least, most = sorted([self.of(other), self.of(sample.fingerprint)])
            if least != most:
                self._joined[most] = least

    def of(self, fingerprint: str) -> str:
        group = fingerprint
        while group in self._joined:
            group = self._joined[group]
        if group != fingerprint:
            self._joined[fingerprint] = group
        return group

    def of_all(self, samples: Iterable[Sample | str]) -> set[str]:
        return {self.of(s if isinstance(s, str) else s.fingerprint) for s in samples}

    def within(self, samples: Iterable[Sample], groups: Set[str]) -> list[Sample]:
        return [sample for sample in samples if self.of(sample.fingerprint) in groups]

    def outside(self, samples: Iterable[Sample], groups: Set[str]) -> list[Sample]:
        return [sample for sample in samples if self.of(sample.fingerprint) not in groups]


def split_for_training(
    dataset: Dataset,
    seed: int,
    already_trained: Collection[str] = (),
    shares: tuple[float, float] = (0.2, 0),
    earlier: tuple[Set[str], Set[str]] = (frozenset(), frozenset()),
    part: str | None = None,
) -> TrainingSplit:
    """No picture ends on both sides, and none in `already_trained` is used for validation.

    `shares` are for validation and test. `earlier` has a continued model's pictures for each.
    `part` is a regular expression that finds a physical part in a file's name. The same then
    holds for parts as for pictures.
    """
    groups = _Groups(dataset.samples, part_pattern(part))
    trained = groups.of_all(already_trained)
    train, val, dropped = _own_sides(dataset, groups, trained, part)
    test = dataset.split("test")
    if any(sample.labels for sample in val):
        return TrainingSplit(train, val, True, dropped, test)

    validated, kept = (groups.of_all(side) - trained for side in earlier)
    test_share, there = 0 if test else shares[1], groups.of_all(train)
    strata = _strata(train, groups, trained | validated | kept, seed)
    chosen = _share_of(strata, shares[0] + test_share)
    tested = _share_of(strata, test_share)  # the first of `chosen`
    if there - validated - kept:
        chosen, tested = chosen | there & (validated | kept), tested | there & kept
    with_labels = groups.of_all(sample for sample in train if sample.labels)
    chosen = chosen if chosen & with_labels else set()
    tested = tested if (chosen - tested) & with_labels else set()
    return TrainingSplit(
        groups.outside(train, chosen | tested),
        groups.within(train, chosen - tested) + (val if chosen else []),
        False,
        dropped,
        test or groups.within(train, tested),
    )


def _own_sides(
    dataset: Dataset, groups: _Groups, trained: Set[str], part: str | None
) -> tuple[list[Sample], list[Sample], int]:
    """The data's training and validation images without their leaks, and how many that cost."""
    pool = dataset.split("train") + dataset.split(None)
    tested = groups.of_all(dataset.split("test"))
    val = groups.outside(dataset.split("val"), trained | tested if part else trained)
    train = groups.outside(pool, groups.of_all(val) | tested)
    if 2 * len(train) < len(pool):  # the other splits are mostly copies, so they hold nothing out
        pool = pool + dataset.split("val") if part else pool
        train, val = groups.outside(pool, tested) if part else pool, []
        if 2 * len(train) < len(pool):
            raise DataError(
                f"{dataset.source}: by --part '{part}', most training images show parts that are "
                "in the test split too; move each part's photos into one split"
            )
    if not train:
        train, val = dataset.split("val"), []
    return train, val, max(len(pool) - len(train), 0)


def _strata(
    samples: Sequence[Sample], groups: _Groups, settled: Set[str], seed: int
) -> dict[str, list[str]]:
    """Groups in a seeded order, under their rarest class. Good parts go together, under ''."""
    counts, free = count_labels(samples), groups.outside(samples, settled)
    if len({sample.fingerprint for sample in free if sample.labels}) < _LEAST_TO_SPLIT:
        return {}
    labels_of: dict[str, set[str]] = defaultdict(set)
    for sample in free:
        labels_of[groups.of(sample.fingerprint)].update(sample.labels)
    strata = defaultdict(list)
    for group in sorted(labels_of, key=lambda g: hashlib.sha256(f"{seed} {g}".encode()).digest()):
        rarest = min(labels_of[group], key=lambda label: (counts[label], label), default="")
        strata[rarest].append(group)
    return strata


def _share_of(strata: dict[str, list[str]], share: float) -> set[str]:
    taken = {label: groups[: round(share * len(groups))] for label, groups in strata.items()}
    any_labels = any(groups for label, groups in taken.items() if label)
    return {group for groups in taken.values() for group in groups} if any_labels else set()
