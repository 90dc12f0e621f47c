"""Each tool's shapes and layouts."""

import json
import math
from contextlib import suppress

import cv2
import exports
import numpy as np
import pytest
from exports import DENT, TWO_BOXES, by_name, darknet, region, write, yolo
from helpers import write_image, write_text
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from flawspot.datasets.formats.shapes import around_centre, around_ellipse, around_turned
from flawspot.datasets.loading import load_dataset
from flawspot.errors import DataError

TURNED, POLYGON, LINE, MASK = [18, 12, 22, 32], [1.5, 2, 9, 8.5], [4, 8, 41, 10], [3, 4, 7, 7]
QUARTER = [16, 12, 32, 24]
STUDIO = [[4, 12, 16, 28], QUARTER, [0, 0, 32, 24], [16, 18, 48, 30], MASK]


def read_one(folder, name, text):
    write_image(folder / "a.png")
    write_text(folder / name, text)
    return load_dataset(folder)


@pytest.mark.parametrize(
    ("name", "text", "boxes"),
    [
        ("a.xml", exports.VOC_SHAPES, [[25, 10, 35, 30], TURNED]),
        ("all.xml", exports.CVAT_SHAPES, [TURNED, [26, 10, 34, 30], POLYGON, LINE, MASK]),
        ("all.json", exports.COCO_SHAPES, [POLYGON, TURNED, MASK]),
        ("a.json", exports.LABELME_SHAPES, [[15, 15, 25, 25], LINE, POLYGON]),
        ("all.json", exports.STUDIO_SHAPES, STUDIO),
        ("all.json", exports.STUDIO_MIN, [QUARTER]),
    ],
    ids=["voc", "cvat", "coco", "labelme", "labelstudio", "json-min"],
)
def test_every_shape_becomes_the_box_around_it(name, text, boxes, tmp_path):
    dataset = read_one(tmp_path, name, text)
    assert (dataset.problems, dataset.classes) == ((), ("dent",))
    assert dataset.samples[0].boxes.tolist() == boxes


lengths = st.floats(1, 200)


@given(lengths, lengths, lengths, lengths, st.floats(-360, 360))
def test_turned_shapes_agree_with_opencv_and_with_their_outline(x, y, width, height, degrees):
    corners = cv2.boxPoints(((x, y), (width, height), degrees))
    expected = [*corners.min(axis=0), *corners.max(axis=0)]
    assert around_turned(around_centre(x, y, width, height), degrees) == pytest.approx(
        expected, abs=0.01
    )
    left, top = corners[1]  # the corner that was the top left
    about_corner = around_turned((left, top, left + width, top + height), degrees, (left, top))
    assert about_corner == pytest.approx(expected, abs=0.01)
    steps = np.linspace(0, 2 * math.pi, 2000)
    rim = (width * np.cos(steps) + 1j * height * np.sin(steps)) * np.exp(1j * math.radians(degrees))
    outline = np.c_[x + rim.real, y + rim.imag]
    expected = [*outline.min(axis=0), *outline.max(axis=0)]
    assert around_ellipse(x, y, width, height, degrees) == pytest.approx(expected, abs=0.01)


def test_cvat_tracks_end_where_they_are_outside(tmp_path):
    write_text(tmp_path / "annotations.xml", exports.CVAT_TRACKS)
    for frame in range(3):
        write_image(tmp_path / "images" / f"frame_{frame:06}.PNG", frame)
    dataset = load_dataset(tmp_path)
    assert [s.boxes.tolist() for s in dataset.samples] == [[[1, 2, 9, 8]], [[2, 2, 10, 8]]]
    assert dataset.unlabelled_skipped == 1


def test_a_cvat_projects_subsets_are_splits_and_may_share_names(tmp_path):
    text = ""
    for number, subset in enumerate(["Train", "Validation", "Test"]):
        write_image(tmp_path / "images" / subset / "a.png", number)
        box = f'<box label="dent" xtl="{number}" ytl="0" xbr="9" ybr="9"/>'
        text += f'<image name="a.png" subset="{subset}">{box}</image>'
    file = write_text(tmp_path / "annotations.xml", f"<annotations>{text}</annotations>")
    found = {sample.split: sample.boxes[0, 0] for sample in load_dataset(file).samples}
    assert found == {"train": 0, "val": 1, "test": 2}


def cvat_image(content):
    return "all.xml", f'<annotations><image name="a.png">{content}</image></annotations>'


def studio_task(*annotations, **data):
    return "all.json", [{"data": {"image": "a.png", **data}, "annotations": annotations}]


def rectangle(x=1):
    return region("rectanglelabels", {"x": x, "y": 1, "width": 9, "height": 9, "labels": ["dent"]})


def csv_row(row):
    return "all.csv", f"ImageID,LabelName,XMin,XMax,YMin,YMax\n{row}"


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (cvat_image('<tag label="scratch"/>'), "tagged 'scratch' but has no box"),
        (cvat_image('<skeleton label="dent"/>'), "<skeleton> is not a shape"),
        (cvat_image('<points label="dent" points="3,4"/>'), "single point"),
        (cvat_image('<box label="dent" xtl="1,234"/>'), "decimals or thousands"),
        (("a.xml", "<annotation><segmented>1</segmented></annotation>"), "`segmented` but"),
        (studio_task({"result": [{"value": {"choices": ["bad"]}}]}), "tagged 'bad'"),
        (studio_task({"result": [rectangle()]}, {"result": []}), "annotations that differ"),
        (studio_task({"result": [rectangle(400)]}), "percentages from 0 to 100, not pixels"),
        (studio_task({"result": [region("", {"x": 1, "y": 1, "labels": ["a"]})]}), "is a point"),
        (studio_task({"result": [region("", {"rle": [0], "labels": ["a"]})]}), "cut short"),
        (studio_task({"result": []}, back="b.png"), "several images"),
        (csv_row("a,dent,10,30,12,40"), "line 2: coordinates must be fractions"),
        (csv_row("a,dent,0,1,0,1,0,1,1"), "decimal comma needs quotes"),
        (csv_row("a,dent,0.1,0.5"), "'ymin' is missing"),
    ],
)
def test_what_cannot_be_made_a_box_costs_its_image_and_is_named(file, cause, tmp_path):
    read_one(tmp_path, *file)
    dataset = load_dataset(tmp_path, unlabelled="good")
    assert dataset.samples == ()
    assert cause in dataset.problems[0].message


@pytest.mark.parametrize(
    ("file", "boxes"),
    [
        (cvat_image('<tag label="OK"/>'), [0]),
        (studio_task({"result": []}), [0]),
        (studio_task(), []),
        (studio_task({"result": [rectangle()]}, image="/data/1/a.png", name="a.png"), [1]),
        (studio_task({"result": [rectangle()]}, image="/uploaded/?filepath=1%2Fa.png"), [1]),
        (studio_task({"result": [], "was_cancelled": True}), []),
        (studio_task({"result": []}, {"result": [rectangle()], "ground_truth": True}), [1]),
    ],
)
def test_only_finished_work_makes_a_good_part(file, boxes, tmp_path):
    assert [len(sample.labels) for sample in read_one(tmp_path, *file).samples] == boxes


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",dent,0,1,0,1", "ImageID is empty"),
        ('a,"dent\nb,x,0,1,0,1', "quote"),
        ("2.02401E+13,dent,0,1,0,1", "has rounded an ImageID"),
    ],
)
def test_a_row_that_could_be_any_images_stops_the_reading(row, cause, tmp_path):
    with pytest.raises(DataError, match=rf"all\.csv: .*{cause}"):
        read_one(tmp_path, *csv_row(row))


def test_open_images_boxes_without_their_header_stop_the_reading(tmp_path):
    write_text(tmp_path / "test-annotations-bbox.csv", "b,dent,0,1,0,1")
    with pytest.raises(DataError, match=r"bbox\.csv: .*header"):
        read_one(tmp_path, *csv_row("a,dent,0,1,0,1"))


def test_open_images_names_may_come_from_fiftyones_list(tmp_path):
    write_text(tmp_path / "metadata" / "classes.csv", "/m/01,dent")
    assert read_one(tmp_path, *csv_row("a,/m/01,0,1,0,1")).classes == ("dent",)


@pytest.mark.parametrize("row", ["0 0,1 0,1 0.2 0.2", "0,.1,.1,.2,.2", "0, 0.1, 0.1, 0.2, 0.2,"])
def test_commas_beside_decimal_points_never_make_a_box_a_polygon(row, tmp_path):
    assert read_one(tmp_path, "a.txt", row).samples[0].boxes.tolist() == [[0, 0, 12.8, 9.6]]


def test_open_images_groups_are_crowds_and_its_files_are_splits(tmp_path):
    for seed, (name, split) in enumerate((("a.v2", "train"), ("b", "validation"))):
        write_image(tmp_path / "images" / f"{name}.jpg", seed)
        text = f"ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n{name},dent,0,.5,0,1,{seed}"
        write_text(tmp_path / "annotations" / f"{split}-annotations-bbox.csv", text)
    samples = load_dataset(tmp_path).samples
    assert [(s.split, *s.crowd) for s in samples] == [("train", False), ("val", True)]


@pytest.mark.parametrize("main", [".", "obj.data", "train.txt"])
def test_darknets_lists_are_splits(main, tmp_path):
    write(darknet, tmp_path, {"a": DENT, "b": DENT, "c": DENT})
    write_text(tmp_path / "obj.data", "train = data/train.txt\nvalid=C:\\x\\test.txt\nnames = gone")
    write_text(tmp_path / "train.txt", "build/darknet/data/obj/a.png\ndata/obj/gone.png")
    write_text(tmp_path / "test.txt", "C:\\x\\obj_train_data\\b.png\nc.png\na.png")
    dataset = load_dataset(tmp_path / main)
    assert [(s.split, *s.labels) for s in dataset.samples] == [
        ("train", "dent"),
        *[("val", "dent")] * 2,
    ]
    assert [problem.message for problem in dataset.problems] == [
        "lists 1 image not found: data/obj/gone.png",
        "lists 1 image already in another split: a.png",
    ]


def test_bare_lists_split_images_that_lie_elsewhere(tmp_path):
    darknet(tmp_path / "labels", {"a": DENT, "b": DENT})
    (tmp_path / "labels" / "obj.data").unlink()
    for seed, (split, name) in enumerate((("train", "a"), ("valid", "b"))):
        write_text(tmp_path / "labels" / f"{split}.txt", f"/gone/{name}.png")
        write_image(tmp_path / "photos" / f"{name}.png", seed)
    dataset = load_dataset(tmp_path / "labels", tmp_path / "photos")
    assert [sample.split for sample in dataset.samples] == ["train", "val"]


def test_a_label_file_without_its_image_is_named_in_any_folder(tmp_path):
    write(darknet, tmp_path, {"a": DENT, "b": DENT})
    write_text(tmp_path / "obj_train_data" / "notes.txt", "Labelled on Monday.")
    (tmp_path / "obj_train_data" / "b.png").unlink()
    lost = [problem for problem in load_dataset(tmp_path).problems if problem.left_out]
    assert [(p.file.name, p.message) for p in lost] == [("b.txt", "its image b was not found")]


def test_roboflows_layout_with_boxes_polygons_and_turned_boxes(tmp_path):
    text = "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['dent', 'pit']"
    write_text(tmp_path / "data.yaml", text)
    write_text(tmp_path / "README.roboflow.txt", "1 2 3")
    rows = "0 .25 .25 .5 .5\n1 .5 0 1 .5 .5 1 0 .5\n1 0 0 .5 0 .25 .25"
    for seed, split in enumerate(("train", "valid")):
        write_image(tmp_path / split / "images" / "a_jpg.rf.0f.jpg", seed)
        write_text(tmp_path / split / "labels" / "a_jpg.rf.0f.txt", rows)
    dataset = load_dataset(tmp_path)
    assert (dataset.problems, [s.split for s in dataset.samples]) == ((), ["train", "val"])
    assert dataset.samples[1].boxes.tolist() == [[0, 0, 32, 24], [0, 0, 64, 48], [0, 0, 32, 12]]


def test_a_copied_folder_is_read_and_not_the_original_that_it_names(tmp_path):
    for name, labels in (("original", DENT), ("copy", TWO_BOXES)):
        write(exports.ultralytics, tmp_path / name, {"a": labels})
    file = tmp_path / "copy" / "data.yaml"
    text = file.read_text("utf-8").replace("../sets/old", (tmp_path / "original").as_posix())
    write_text(file, text)
    assert [len(sample.labels) for sample in load_dataset(file.parent).samples] == [2]


@pytest.mark.parametrize(
    ("names", "ids", "expected"),
    [
        ("a\n\nb\n", "01", ["a", "b"]),
        ("\na\nb", "01", ["a", "b"]),
        ("a\n\nb\n", "02", ["a", "b"]),
        ("a\n\nb\nc", "02", "may or may not count"),
        (None, "07", ["0", "7"]),
    ],
)
def test_gaps_in_class_numbers_never_shift_a_name(names, ids, expected, tmp_path):
    if names:
        write_text(tmp_path / "classes.txt", names)
    rows = "".join(f"{number} .5 .5 .2 .2\n" for number in ids)
    if isinstance(expected, str):
        with pytest.raises(DataError, match=expected):
            read_one(tmp_path, "a.txt", rows)
    else:
        assert list(read_one(tmp_path, "a.txt", rows).samples[0].labels) == expected


def test_labelimgs_class_lists_may_grow_but_not_disagree(tmp_path):
    for day in ("monday", "tuesday"):
        write(yolo, tmp_path / day, {day: DENT})
    write_text(tmp_path / "monday" / "classes.txt", "dent")
    assert load_dataset(tmp_path).classes == tuple(exports.CLASSES)
    write_text(tmp_path / "monday" / "classes.txt", "pit")
    with pytest.raises(DataError, match="class 0 is 'dent', but 'pit' in"):
        load_dataset(tmp_path)


def test_another_programs_broken_yaml_does_not_stop_the_reading(tmp_path):
    write_text(write(yolo, tmp_path, {"a": DENT}) / "camera.yml", "a: [")
    dataset = load_dataset(tmp_path)
    assert (list(by_name(dataset)), dataset.problems[0].file.name) == (["a"], "camera.yml")


def turned_photo(folder, orientation, suffix=".jpg"):
    """It is stored 64 x 48, and has a white spot at (50, 4) to (60, 12)."""
    photo = Image.new("L", (64, 48))
    photo.paste(255, (50, 4, 60, 12))
    photo.getexif()[ExifTags.Base.Orientation] = orientation
    photo.save(folder / f"a{suffix}", exif=photo.getexif())
    return list(ImageOps.exif_transpose(photo).getbbox())


def coco_box(folder, box, size, info=None, **more):
    image = {"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}
    item = {"image_id": 1, "category_id": 1, "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]]}
    lists = {"images": [image], "annotations": [item | more]}
    write_text(folder / "c.json", {"info": info, "categories": [{"id": 1, "name": "a"}], **lists})
    return load_dataset(folder)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_drawn_on_the_upright_photo_stay_on_their_object(orientation, tmp_path):
    spot = turned_photo(tmp_path, orientation)
    dataset = coco_box(tmp_path, spot, (48, 64) if orientation > 4 else (64, 48))
    assert (dataset.samples[0].boxes.tolist(), dataset.problems) == ([spot], ())


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(5, 9))
def test_labels_drawn_on_the_stored_photo_turn_with_it(orientation, suffix, tmp_path):
    spot = turned_photo(tmp_path, orientation, suffix)
    dataset = coco_box(tmp_path, [50, 4, 60, 12], (64, 48))
    assert dataset.samples[0].boxes.tolist() == [spot]
    assert "without its EXIF rotation" in dataset.problems[0].message


def test_tools_that_state_the_stored_size_but_draw_upright_are_recognised(tmp_path):
    spot, studio = turned_photo(tmp_path, 6), {"contributor": "Label Studio"}
    assert coco_box(tmp_path, spot, (64, 48)).samples[0].boxes.tolist() == [spot]  # fits only so
    spot = turned_photo(tmp_path, 8)
    assert coco_box(tmp_path, spot, (64, 48), studio).samples[0].boxes.tolist() == [spot]
    dataset = coco_box(tmp_path, spot, (64, 48), studio, segmentation=[spot])
    assert (dataset.samples, "export JSON" in dataset.problems[0].message) == ((), True)


@pytest.mark.parametrize("writer", [exports.coco, exports.labelme, exports.labelstudio])
@settings(max_examples=40)
@given(st.data())
def test_any_value_in_any_place_gives_boxes_or_a_message(writer, tmp_path_factory, data):
    folder = write(writer, tmp_path_factory.mktemp("data"), {"a": TWO_BOXES})
    parent = root = [json.loads((file := next(folder.glob("*.json"))).read_text())]
    key = 0
    while isinstance(child := parent[key], list | dict) and data.draw(st.integers(0, 5)):
        parent, key = (
            child,
            data.draw(
                st.sampled_from(list(child) if isinstance(child, dict) else range(len(child)))
            ),
        )
    parent[key] = data.draw(st.sampled_from([None, "", "x", -1, 10**400, math.nan, {}, [[]], True]))
    write_text(file, json.dumps(root[0]))
    with suppress(DataError):
        assert all(sample.labels for sample in load_dataset(folder).samples)  # and no good part
