"""What spoils a model but shows only in the data as a whole: leaks, and ill-kept classes."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from flawspot.datasets.dataset import Dataset, Problem, Sample, count_labels
from flawspot.datasets.lookalikes import near_duplicates
from flawspot.datasets.names import folded, part_name
from flawspot.wording import count

_FEWEST_BOXES = 5  # of a class, in the images that may train
_QUICK_LOOKS = 20


def survey(dataset: Dataset, thorough: bool) -> list[Problem]:
    """Unless `thorough`, it looks at enough near-duplicates to warn of them, but not at all."""
    lookalikes = _lookalikes(dataset, None if thorough else _QUICK_LOOKS)
    return [*_spellings(dataset), *_rare(dataset), *_copies(dataset), *lookalikes]


def _side(sample: Sample) -> str:
    return sample.split or "train"


def _spellings(dataset: Dataset) -> Iterator[Problem]:
    counts, groups = count_labels(dataset.samples), defaultdict(list)
    for name, _ in counts.most_common():
        groups[re.sub(r"[\s_-]", "", folded(name))].append(name)
    example = {label: sample.path for sample in dataset.samples for label in sample.labels}
    for names in (names for names in groups.values() if len(names) > 1):
        listed = " and ".join(f"'{name}' ({count(counts[name], 'box')})" for name in names)
        message = (
            f"the classes {listed} differ only in upper and lower case or in spacing, and are "
            f"learnt as different classes; if they are one, rename it, as in {example[names[-1]]}"
        )
        yield Problem(dataset.source, message, "class", images=tuple(example[n] for n in names))


def _rare(dataset: Dataset) -> Iterator[Problem]:
    trainable = [sample for sample in dataset.samples if _side(sample) == "train"]
    learnt = count_labels(trainable or dataset.samples)
    example = {label: sample.path for sample in dataset.samples for label in sample.labels}
    for name, image in example.items():
        if learnt[name] < _FEWEST_BOXES:
            message = (
                f"the class '{name}' is too rare to learn: "
                f"it has {count(learnt[name], 'box')} to train on"
            )
            yield Problem(dataset.source, message, "class", images=(image,))


def _copies(dataset: Dataset) -> Iterator[Problem]:
    first: dict[str, Sample] = {}
    for sample in dataset.samples:
        if (original := first.setdefault(sample.fingerprint, sample)) is not sample:
            message = f"is a duplicate: the same picture as {original.path}"
            if _side(sample) != _side(original):
                message += f", across the {_side(original)} and {_side(sample)} splits"
            if not _same_labels(sample, original):
                message += ", with other boxes"
            yield Problem(sample.path, message, "duplicate", images=(sample.path, original.path))


def _same_labels(a: Sample, b: Sample) -> bool:
    return sorted(a.labels) == sorted(b.labels) and np.allclose(
        np.sort(a.boxes, axis=0), np.sort(b.boxes, axis=0), atol=1
    )


def _lookalikes(dataset: Dataset, most_looks: int | None) -> Iterator[Problem]:
    earlier = [sample for sample in dataset.samples if _side(sample) == "train"]
    for split in ("val", "test"):
        known = {sample.fingerprint for sample in earlier}
        held_out = [sample for sample in dataset.split(split) if sample.fingerprint not in known]
        for sample, other in near_duplicates(held_out, earlier, most_looks):
            message = (
                f"is a near-duplicate of {other.path}, across the {_side(other)} and {split} "
                "splits, which flatters the scores"
            )
            yield Problem(sample.path, message, "duplicate", images=(sample.path, other.path))
        earlier += held_out


def divided_parts(dataset: Dataset, pattern: re.Pattern[str]) -> Iterator[Problem]:
    """Physical parts with photos in more than one split."""
    sides: dict[object, dict[str, Sample]] = defaultdict(dict)
    for sample in dataset.samples:
        sides[part_name(sample.path, pattern)].setdefault(_side(sample), sample)
    for first, *others in (by_side.values() for by_side in sides.values()):
        for sample in others:
            message = (
                f"shows the same part as {first.path}, "
                f"across the {_side(first)} and {_side(sample)} splits"
            )
            yield Problem(sample.path, message, "split", images=(sample.path, first.path))
