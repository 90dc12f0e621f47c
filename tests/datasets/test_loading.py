import numpy as np
import pytest
from exports import (
    CLASSES,
    DENT,
    WRITERS,
    by_name,
    coco,
    cvat,
    labelme,
    labelstudio,
    openimages,
    voc,
    write,
    yolo,
)
from helpers import write_image, write_text
from hypothesis import given, settings
from hypothesis import strategies as st

from flawspot.datasets.dataset import count_labels
from flawspot.datasets.loading import load_dataset
from flawspot.errors import DataError

every_format = pytest.mark.parametrize("writer", WRITERS)
boxes = st.tuples(st.integers(0, 30), st.integers(0, 20), st.integers(31, 64), st.integers(21, 48))
labels = st.lists(st.tuples(st.sampled_from(CLASSES), boxes), max_size=4, unique=True)


@every_format
@settings(max_examples=10)
@given(st.dictionaries(st.sampled_from(["a", "b c", "d.v2", "é"]), labels, min_size=1))
def test_every_format_gives_back_what_was_labelled(writer, tmp_path_factory, images):
    images |= {"z": DENT}
    dataset = load_dataset(write(writer, tmp_path_factory.mktemp("data"), images))
    assert (dataset.format, dataset.problems) == (WRITERS[writer], ())
    if writer is openimages:  # it has no way to list an image without boxes
        images = {name: labels for name, labels in images.items() if labels}
    assert by_name(dataset).keys() == images.keys()
    for name, sample in by_name(dataset).items():
        assert list(sample.labels) == [label for label, _ in images[name]]
        expected = np.reshape([box for _, box in images[name]], (-1, 4))
        np.testing.assert_allclose(sample.boxes, expected, atol=1e-6)


@pytest.mark.parametrize("writer", [voc, yolo, coco, labelme, cvat, labelstudio, openimages])
def test_the_folders_own_splits_are_kept_although_names_repeat(writer, tmp_path):
    for number, split in enumerate(["train", "valid", "test"]):
        write(writer, tmp_path / split, {"a": [("dent", (number, 0, 9, 9))]})
    found = {s.split: round(s.boxes[0, 0]) for s in load_dataset(tmp_path).samples}
    assert found == {"train": 0, "val": 1, "test": 2}
    assert [s.split for s in load_dataset(tmp_path / "valid").samples] == [None]


@pytest.mark.parametrize(("writer", "good"), [(yolo, 1), (labelme, 1), (voc, 0), (coco, 0)])
def test_an_image_without_labels_follows_the_formats_convention(writer, good, tmp_path):
    write(writer, tmp_path, {"a": DENT, "marked good": []}, unlabelled=["b"])
    for choice, expected in ((None, good), ("good", 1), ("skip", 0)):
        dataset = load_dataset(tmp_path, unlabelled=choice)
        assert (dataset.unlabelled_good, dataset.unlabelled_skipped) == (expected, 1 - expected)
        assert len(dataset.samples) == 2 + expected


def test_a_folder_without_any_label_is_not_taken_for_good_parts(tmp_path):
    write(yolo, tmp_path / "train", {"a": DENT})
    write_image(tmp_path / "val" / "images" / "a.png")
    dataset = load_dataset(tmp_path)
    assert (len(dataset.samples), dataset.unlabelled_skipped) == (1, 1)


@pytest.mark.parametrize(
    ("writer", "file", "text", "cause"),
    [
        (yolo, "labels/b.txt", "0 0.5 0.5 0.2", "neither a box"),
        (yolo, "labels/b.txt", "0 .5 .5 .2 .2\n5 .5 .5 .2 .2", "line 2: class 5"),
        (yolo, "labels/b.txt", "0 32 24 10 10", "fractions"),
        (yolo, "labels/b.txt", "0 nan .5 .2 .2", "fractions"),
        (yolo, "labels/b.txt", "0 .5 .5 0 .2", "no area"),
        (voc, "Annotations/b.xml", "<annotation><object>", "cannot be read as XML"),
        (voc, "Annotations/b.xml", "<annotation><object/></annotation>", "bndbox/xmin"),
        (labelme, "b.json", '{"shapes": [', "cannot be read as JSON"),
        (labelme, "b.json", '{"shapes": [{"label": "x", "points": [[1, 1]]}]}', "single point"),
        (labelme, "b.json", '{"shapes": [], "imageWidth": 48, "imageHeight": 64}', "48 x 64"),
        (labelme, "b.json", '{"shapes": {}}', "not a list"),
        (labelme, "b.json", '{"shapes": [], "flags": {"dent": true}}', "tagged 'dent'"),
        (labelme, "b.json", '{"shapes": [{"label": "x", "points": [[1, 1], [NaN, 9]]}]}', "nan"),
        (labelme, "b.json", '{"shapes": [{"label": "x", "points": [[0, 0], [0.5, 1]]}]}', "pixels"),
        (labelme, "b.json", '{"shapes": [{"label": "\\ud800", "points": []}]}', "Unicode"),
        (voc, "Annotations/b.xml", "<annotation><xmin>1</xmin></annotation>", "not inside"),
        (yolo, "labels/b.txt", "\0" * 40, "not a number"),
        (yolo, "labels/b.txt", "0 .5 .5 .2 .2 .97", "6 numbers"),
        (labelme, "b.png", "not a picture", "not a JPEG"),
    ],
)
def test_an_image_with_unreadable_labels_never_becomes_a_good_part(
    writer, file, text, cause, tmp_path
):
    write(writer, tmp_path, {"a": DENT, "b": DENT})
    write_text(tmp_path / file, text)
    dataset = load_dataset(tmp_path, unlabelled="good")
    (problem,) = dataset.problems
    assert list(by_name(dataset)) == ["a"]
    assert (problem.file, problem.left_out) == (tmp_path / file, True)
    assert cause in problem.message


def test_two_images_for_one_label_file_are_not_guessed_between(tmp_path):
    write(yolo, tmp_path, {"a": DENT, "b": DENT})
    write_image(tmp_path / "images" / "b.jpg")
    dataset = load_dataset(tmp_path)
    assert list(by_name(dataset)) == ["a"]
    assert "b.jpg or" in dataset.problems[0].message


@pytest.mark.parametrize("stray", ["labels/train/b.txt", "images/val/b.xml", "images/val/b.json"])
def test_an_image_whose_labels_may_lie_elsewhere_is_no_good_part(stray, tmp_path):
    for seed, name in enumerate(["train/a", "val/c", "val/b"]):
        write_image(tmp_path / "images" / f"{name}.png", seed)
    for name in ("labels/train/a.txt", "labels/val/c.png.txt", stray):
        write_text(tmp_path / name, "0 .5 .5 .2 .2")
    dataset = load_dataset(tmp_path)
    assert list(by_name(dataset)) == ["a", "c"]
    assert "may hold its labels" in dataset.problems[-1].message


def test_a_namesake_in_another_folder_does_not_get_the_labels(tmp_path):
    for seed, name in enumerate(["left/2", "right/1"]):
        write_image(tmp_path / "images" / f"{name}.png", seed)
    for name in ("left/1", "left/2"):
        write_text(tmp_path / "labels" / f"{name}.txt", "0 .5 .5 .2 .2")
    assert list(by_name(load_dataset(tmp_path))) == ["2"]
    listed = [{"id": i, "file_name": f"left/{i}.png"} for i in (1, 2)]
    file = write_text(tmp_path / "c.json", {"images": listed, "annotations": [], "categories": []})
    assert list(by_name(load_dataset(file))) == ["2"]


def test_copies_and_drawings_of_bad_parts_are_no_good_parts(tmp_path):
    write(labelme, tmp_path, {"a": DENT})
    write_image(tmp_path / "a - Copy.png", seed=0)
    write_image(tmp_path / "a.marked.jpg", seed=1)
    assert list(by_name(load_dataset(tmp_path))) == ["a"]


def test_an_empty_box_beside_real_ones_is_dropped_and_named(tmp_path):
    dataset = load_dataset(write(coco, tmp_path, {"a": [("dent", (5, 5, 5, 9)), *DENT]}))
    assert dataset.samples[0].boxes.tolist() == [[10, 12, 30, 40]]
    assert "no area" in dataset.problems[0].message


def test_split_lists_from_another_computer_still_split(tmp_path):
    write(yolo, tmp_path, {"a": DENT, "b": DENT})
    write_text(tmp_path / "data.yaml", "train: D:\\x\\t.txt\nval: v.txt\ntest: gone\nnames: [dent]")
    write_text(tmp_path / "t.txt", "/content/set/images/a.png")
    write_text(tmp_path / "v.txt", "C:\\set\\images\\b.png")
    dataset = load_dataset(tmp_path)
    assert [sample.split for sample in dataset.samples] == ["train", "val"]
    assert "test split, gone, was not found" in dataset.problems[0].message
    (tmp_path / "v.txt").write_text("images/b.png", encoding="utf-16")
    with pytest.raises(DataError, match=r"v\.txt: is not UTF-8"):
        load_dataset(tmp_path)


def test_two_formats_in_one_folder_need_a_choice(tmp_path):
    write(labelme, tmp_path, {"a": DENT})
    coco(tmp_path, {"a": []})
    with pytest.raises(DataError, match=r"COCO .* and LabelMe .*--format"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, format="labelme").samples[0].labels == ("dent",)
    assert load_dataset(tmp_path / "labels.json").samples[0].labels == ()


def test_data_yaml_gives_names_as_text_and_splits_under_any_name(tmp_path):
    for folder in ("monday", "friday"):
        write_image(tmp_path / "photos" / "images" / folder / "a.png")
        write_text(tmp_path / "photos" / "labels" / folder / "a.txt", "3 .1 .1 .5 .1 .5 .5")
    text = "path: ../photos\ntrain: images/monday\nval: [images/friday]\nnames: {0: yes, 3: no}"
    dataset = load_dataset(write_text(tmp_path / "settings" / "parts.yaml", text))
    assert dataset.classes == ("yes", "no")
    assert {s.path.parent.name: s.split for s in dataset.samples} == {
        "monday": "train",
        "friday": "val",
    }
    np.testing.assert_allclose(dataset.samples[0].boxes, [[6.4, 4.8, 32, 24]])


def test_cocos_own_layout_and_a_cut_split_file(tmp_path):
    for seed, split in enumerate(("train", "val")):
        coco(tmp_path, {"a": DENT}, f"annotations/instances_{split}2017.json")
        write_image(tmp_path / f"{split}2017" / "a.png", seed)
    assert [s.split for s in load_dataset(tmp_path).samples] == ["train", "val"]
    file = tmp_path / "annotations" / "instances_val2017.json"
    assert [s.path.parent.name for s in load_dataset(file).samples] == ["val2017"]
    file.write_text(file.read_text()[:-5])
    with pytest.raises(DataError, match="instances_val2017"):
        load_dataset(tmp_path)


def test_an_image_that_two_splits_list_is_in_one_and_is_named(tmp_path):
    write_image(tmp_path / "b.png", 9)
    write(lambda *arguments: coco(*arguments, "train.json"), tmp_path, {"a": DENT})
    coco(tmp_path, {"a": DENT, "b": DENT}, "val.json")
    dataset = load_dataset(tmp_path)
    assert [sample.split for sample in dataset.samples] == ["train", "val"]
    assert "listed across splits" in dataset.problems[0].message


def test_a_folder_named_for_both_test_and_validation_validates(tmp_path):
    write(yolo, tmp_path / "x", {"a": DENT})
    write(yolo, tmp_path / "y", {"b": DENT})
    write_text(tmp_path / "data.yaml", "names: [dent]\ntest: y\ntrain: x\nval: y")
    assert [sample.split for sample in load_dataset(tmp_path).samples] == ["train", "val"]


def test_voc_image_sets_are_splits(tmp_path):
    write(voc, tmp_path, {"a": DENT, "b": DENT})
    for split, text in {"train": "a\n", "val": "b.png\n", "trainval": "a\nb\n"}.items():
        write_text(tmp_path / "ImageSets" / "Main" / f"{split}.txt", text)
    assert [s.split for s in load_dataset(tmp_path).samples] == ["train", "val"]


@pytest.mark.parametrize(
    ("name", "kind", "train", "val", "good", "boxes"),
    [
        ("neu-det", "voc", 1440, 180, 0, 3778),
        ("pcb", "coco", 900, 300, 200, 6873),
        ("pitting", "labelme", 309, 79, 154, 242),
        ("hardware", "yolo", 75, 15, 0, 3110),
    ],
)
def test_public_sets_are_read_whole(shared_data, name, kind, train, val, good, boxes):
    dataset = load_dataset(shared_data / name)
    assert (dataset.format, len(dataset.split("train")), len(dataset.split("val"))) == (
        kind,
        train,
        val,
    )
    assert sum(not sample.labels for sample in dataset.samples) == good
    assert count_labels(dataset.samples).total() == boxes


def test_the_eight_real_exports_of_the_same_labels_agree(shared_data):
    def boxes(export):
        samples = load_dataset(root / export, root / "images").samples
        rows = [(s.path.name, *row) for s in samples for row in zip(s.labels, s.boxes, strict=True)]
        rows.sort(key=lambda row: (*row[:2], *row[2][::-1].round()))
        return [row[:2] for row in rows], np.array([row[2] for row in rows])

    root = shared_data / "label-exports"
    names, expected = boxes("coco_format_v1")
    assert len(names) == 273
    exports = [path.name for path in root.iterdir() if path.name != "images"]
    assert len(exports) == 8
    for export in exports:
        # All hold the same numbers, but in VOC's format a box starts one pixel before its number.
        shift = (1, 1, 0, 0) if export in ("pascalvoc_format", "imagenet_format") else 0
        found_names, found = boxes(export)
        assert found_names == names
        np.testing.assert_allclose(found + shift, expected, atol=0.001)


@pytest.mark.parametrize("label_file", ["b (1).txt", "b.txt.txt", "B - Copy.txt", "_b.txt"])
def test_an_image_is_no_good_part_while_labels_of_nearly_its_name_lack_one(label_file, tmp_path):
    write(yolo, tmp_path, {"a": DENT, "b": DENT}, unlabelled=["c"])
    (tmp_path / "labels" / "b.txt").rename(tmp_path / "labels" / label_file)
    dataset = load_dataset(tmp_path)
    assert list(by_name(dataset)) == ["a", "c"]
    assert [problem.kind for problem in dataset.problems] == ["no-image", "ambiguous"]


def test_an_image_whose_label_file_would_be_the_class_list_is_no_good_part(tmp_path):
    dataset = load_dataset(write(yolo, tmp_path, {"a": DENT}, unlabelled=["classes"]))
    assert list(by_name(dataset)) == ["a"]
    assert "classes.txt" in dataset.problems[0].message


def test_a_second_image_with_a_labelled_ones_stem_is_no_good_part(tmp_path):
    shape = {"label": "dent", "points": [[1, 1], [9, 9]]}
    write_text(tmp_path / "a.json", {"imagePath": "a.png", "shapes": [shape]})
    write_image(tmp_path / "a.png", 1)
    write_image(tmp_path / "a.jpg", 2)
    dataset = load_dataset(tmp_path)
    assert [sample.path.name for sample in dataset.samples] == ["a.png"]
    assert "a.png has the same stem" in dataset.problems[0].message


def test_images_with_boxes_in_a_file_that_was_not_chosen_are_no_good_parts(tmp_path):
    write(coco, tmp_path, {"a": DENT}, unlabelled=["b", "c"])
    coco(tmp_path, {"b": DENT}, "other.json")
    assert list(by_name(load_dataset(tmp_path / "labels.json", unlabelled="good"))) == ["a", "c"]


def test_a_box_of_an_unlisted_coco_image_casts_doubt_on_images_without_boxes(tmp_path):
    file = write(coco, tmp_path, {"a": DENT, "b": DENT}) / "labels.json"
    file.write_text(file.read_text().replace('"image_id": 1', '"image_id": 11'))
    dataset = load_dataset(tmp_path)
    assert list(by_name(dataset)) == ["a"]
    assert "image 11, which the file does not list" in dataset.problems[0].message


@pytest.mark.parametrize("writer", [yolo, voc, coco, labelme])
def test_many_folders_may_use_the_same_names(writer, tmp_path):
    for day in range(20):
        write(writer, tmp_path / f"day {day}", {"a": [("dent", (day, 0, 30, 9))]})
    samples = load_dataset(tmp_path).samples
    found = {s.path.relative_to(tmp_path).parts[0]: s.boxes[0, 0] for s in samples}
    assert found == {f"day {day}": day for day in range(20)}
