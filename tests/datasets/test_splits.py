from itertools import combinations
from pathlib import Path

import pytest
from helpers import sample
from hypothesis import given
from hypothesis import strategies as st

from flawspot.datasets.dataset import Dataset, count_labels
from flawspot.datasets.splits import split_for_training
from flawspot.errors import DataError

BOX = [(0, 0, 5, 5)]


def dataset(samples):
    return Dataset(Path("data"), "yolo", (), tuple(samples), (), 0)


def pictures(samples):
    return {sample.fingerprint for sample in samples}


def many(count, label="dent", **options):
    boxes, labels = (BOX, [label]) if label else ((), ())
    return [sample(boxes, labels, name=f"{label}{i}", **options) for i in range(count)]


@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from([None, "train", "val", "test"])),
        min_size=1,
        max_size=90,
    ),
    st.integers(0, 5),
)
def test_no_picture_is_on_both_sides(rows, seed):
    samples = [sample(BOX, name=str(picture), split=split) for picture, split in rows]
    split = split_for_training(dataset(samples), seed)
    assert not pictures(split.train) & pictures(split.val)
    assert all(sample.split != "test" for sample in split.train + split.val)


def test_a_seeded_split_is_stratified_and_repeats():
    samples = many(80) + many(5, "crack") + many(1, "hole") + many(20, None)
    split = split_for_training(dataset(samples), seed=1)
    assert count_labels(split.val) == {"dent": 16, "crack": 1}
    assert (len(split.train), len(split.val)) == (85, 21)
    assert pictures(split.val) == pictures(split_for_training(dataset(samples[::-1]), seed=1).val)
    assert pictures(split.val) != pictures(split_for_training(dataset(samples), seed=2).val)


def test_the_datas_own_split_is_kept_without_its_leaks():
    samples = many(20, split="train") + many(2, split="val")
    split = split_for_training(dataset(samples), 0)
    assert (len(split.train), len(split.val), split.own, split.copies_dropped) == (18, 2, True, 2)


def test_a_continued_model_is_not_validated_on_what_it_learnt_before():
    samples = many(60)
    earlier = pictures(samples[:30])
    split = split_for_training(dataset(samples), 0, earlier)
    assert len(split.val) == 6
    assert not pictures(split.val) & earlier


def test_a_handful_of_images_all_train():
    split = split_for_training(dataset(many(4)), 0)
    assert (len(split.train), split.val) == (4, [])


def test_good_parts_alone_make_no_validation_split():
    samples = [sample for name in "abcde" for sample in many(2, name)] + many(5, None)
    assert split_for_training(dataset(samples), 0).val == []


def photo(part, picture, split=None):
    return sample(BOX, name=str(picture), split=split, path=Path(f"SN{part}_{picture}.png"))


def parts(samples):
    return {sample.path.name.partition("_")[0] for sample in samples}


@given(
    st.lists(
        st.tuples(st.integers(0, 30), st.integers(0, 200), st.sampled_from([None] * 3 + ["val"])),
        min_size=1,
        max_size=90,
    ),
    st.integers(0, 5),
)
def test_no_part_and_no_picture_is_on_two_sides(rows, seed):
    samples = [photo(*row) for row in rows]
    split = split_for_training(dataset(samples), seed, shares=(0.2, 0.2), part=r"SN\d+")
    for first, second in combinations((split.train, split.val, split.test), 2):
        assert not parts(first) & parts(second)
        assert not pictures(first) & pictures(second)
    assert len(split.train + split.val + split.test) + split.copies_dropped == len(samples)


def test_a_few_parts_with_many_photos_are_split_by_part():
    samples = [photo(number % 5, number) for number in range(50)]
    split = split_for_training(dataset(samples), 0, part=r"SN(\d+)")
    assert (len(parts(split.train)), len(parts(split.val)), len(split.val)) == (4, 1, 10)
    again = split_for_training(dataset(samples), 0, {split.val[0].fingerprint}, part=r"SN(\d+)")
    assert len(again.val) == 10
    assert parts(again.val) != parts(split.val)


def test_a_split_that_was_made_photo_by_photo_is_made_again_or_refused():
    def samples(held_out):
        return dataset([photo(i % 10, i, "train" if i < 40 else held_out) for i in range(50)])

    split = split_for_training(samples("val"), 0, part=r"SN\d+")
    assert (len(split.train), len(parts(split.val)), split.own) == (40, 2, False)
    with pytest.raises(DataError, match="in the test split too"):
        split_for_training(samples("test"), 0, part=r"SN\d+")
