import zipfile
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from helpers import edited_manifest, edited_model, noise
from PIL import Image

import flawspot
from flawspot.boxes import iou
from flawspot.errors import FlawspotError, ModelError
from flawspot.images import read_image
from flawspot.synthetic.panels import HEIGHT, WIDTH, make_panel


def test_the_file_holds_no_pickle(model_path):
    with zipfile.ZipFile(model_path) as archive:
        assert archive.namelist() == ["manifest.json", "graph.onnx", "weights.safetensors"]
        assert b"BatchNormalization" not in archive.read("graph.onnx")


def test_every_kind_of_image_gives_the_same_detections(model, panels):
    path = panels / "bad" / "bad_01.jpg"
    expected = model.detect(path)
    assert expected.labels.count("stud") == 7
    pixels = read_image(path)
    for image in (
        str(path),
        path.read_bytes(),
        pixels,
        Image.fromarray(pixels),
        np.asfortranarray(pixels),
    ):
        assert model.detect(image).to_json() == expected.to_json()
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    assert model.detect(grey).to_json() == model.detect(np.dstack([grey] * 3)).to_json()


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (33, 17), (201, 199), (9000, 300), (64, 64)])
def test_any_size_gives_boxes_inside_the_image(model, size):
    found = model.detect(noise(0, *size), min_score=0)
    assert len(found)
    assert (found.boxes >= 0).all()
    assert (found.boxes <= size * 2).all()
    assert (np.diff(found.scores) <= 0).all()


def test_a_large_image_gives_each_stud_once(model):
    random = np.random.default_rng(5)
    grid = [[make_panel(random, 0) for _ in range(7)] for _ in range(8)]
    pixels = np.vstack([np.hstack([panel.pixels for panel in row]) for row in grid])
    truth = np.vstack(
        [
            p.boxes + (x * WIDTH, y * HEIGHT) * 2
            for y, row in enumerate(grid)
            for x, p in enumerate(row)
        ]
    )
    scaled = model.manifest.preprocessing.input_size(*pixels.shape[1::-1])
    assert min(scaled) > model.manifest.preprocessing.tile
    found = model.detect(pixels)
    overlaps = iou(truth, found.boxes[np.array(found.labels) == "stud"])
    assert ((overlaps > 0).sum(axis=1) == 1).all()
    assert overlaps.max(axis=1).min() > 0.5


def test_threads_may_load_and_share_models(model, panels):
    images = [read_image(path) for path in sorted((panels / "bad").iterdir())]
    images += [image[:200] for image in images]
    expected = [model.detect(image) for image in images]
    with ThreadPoolExecutor(6) as pool:
        models = list(pool.map(flawspot.load_model, [model.path] * 3))
        results = list(pool.map(lambda i: models[i % 2].detect(images[i // 5]), range(60)))
    for i, found in enumerate(results):
        np.testing.assert_allclose(found.boxes, expected[i // 5].boxes, atol=0.01)


def test_min_score_replaces_the_thresholds(model, panels):
    path = panels / "bad" / "bad_01.jpg"
    assert len(model.detect(path, 0.005)) > len(model.detect(path)) > len(model.detect(path, 1))
    assert "stud" not in model.detect(path, {"stud": 1}).labels
    for wrong in (float("nan"), 25, {"bolt": 0.5}):
        with pytest.raises(FlawspotError):
            model.detect(path, wrong)


def test_a_file_that_is_no_model_is_named_with_the_cause(model_path, tmp_path):
    content = model_path.read_bytes()
    (tmp_path / "cut").write_bytes(content[: len(content) // 2])
    (tmp_path / "flipped").write_bytes(content[:90_000] + b"!" * 8 + content[90_008:])
    edited_manifest(model_path, tmp_path / "newer", format_version=99, something="new")
    edited_manifest(model_path, tmp_path / "nan", thresholds=[float("nan")] * 3)
    edited_model(model_path, tmp_path / "graph", "graph.onnx", lambda _: b"garbage")
    causes = {
        "absent": "No such file",
        "cut": "damaged",
        "flipped": "damaged",
        "newer": "upgrade flawspot",
        "nan": "thresholds",
        "graph": "not valid ONNX",
    }
    for name, cause in causes.items():
        with pytest.raises(ModelError, match=f"{name}: .*{cause}"):
            flawspot.load_model(tmp_path / name)
