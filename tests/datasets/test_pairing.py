"""Labels reach their own image, or else that image is not taken for a good part."""

import pytest
from helpers import write_image, write_text

from flawspot.datasets.loading import load_dataset


def read(folder, *files):
    """The boxes of each image that is read, and the files that are named as lost."""
    write_text(folder / "classes.txt", "dent")
    for seed, name in enumerate(files):
        if name.endswith(".txt"):
            write_text(folder / name, "0 .5 .5 .2 .2")
        else:
            write_image(folder / name, seed)
    dataset = load_dataset(folder)
    boxes = {s.path.relative_to(folder).as_posix(): len(s.labels) for s in dataset.samples}
    return boxes, {problem.file.name for problem in dataset.problems if problem.left_out}


@pytest.mark.parametrize(
    ("image", "labels"),
    [
        ("écran", "%C3%A9cran"),
        ("0c1f9ab2-écran", "0c1f9ab2-%C3%A9cran"),
        ("my part", "0c1f9ab2__my%20part"),
        ("b", "0c1f9ab2__lot%5Cb"),
        ("b", "20745678-b"),
    ],
)
def test_label_studios_names_find_their_images(image, labels, tmp_path):
    image = f"images/{image}.png"
    assert read(tmp_path, image, f"labels/{labels}.txt") == ({image: 1}, set())


def test_a_date_is_no_upload_prefix(tmp_path):
    assert read(tmp_path, "a.png", "a.txt", "b.png", "20240131-b.txt")[0]["b.png"] == 0


def test_an_original_is_no_good_part_beside_labels_that_roboflow_renamed(tmp_path):
    boxes, lost = read(tmp_path, "a.png", "a.txt", "b.png", "b_png.rf.0f3a.txt")
    assert (boxes, "b.png" in lost) == ({"a.png": 1}, True)


def test_labels_of_a_deleted_image_do_not_move_to_another_cameras(tmp_path):
    left = ["left/images/1.png", "left/labels/1.txt", "left/labels/2.txt"]
    boxes, lost = read(tmp_path, *left, "right/images/2.png")
    assert (boxes, "2.txt" in lost) == ({"left/images/1.png": 1}, True)


def test_one_folder_of_labels_cannot_tell_namesakes_apart(tmp_path):
    images = ["photos/a.png", "photos/old/a.png", "photos/old/b.png"]
    boxes, lost = read(tmp_path, *images, "saved/a.txt", "saved/b.txt")
    assert (boxes, lost) == ({"photos/a.png": 1, "photos/old/b.png": 1}, {"a.png"})


def test_ultralytics_predictions_are_no_labels(tmp_path):
    run = [f"runs/detect/predict/{name}" for name in ("a.png", "missed.png", "labels/a.txt")]
    assert read(tmp_path, "images/a.png", "labels/a.txt", *run) == ({"images/a.png": 1}, set())
    assert read(tmp_path / "runs" / "detect" / "predict")[0] == {"a.png": 1, "missed.png": 0}
