"""The published presets from end to end."""

import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import TINY_YOLO, write_text

import flawspot
from flawspot.cli.main import main
from flawspot.errors import FlawspotError
from flawspot.images import read_image
from flawspot.runtime.detector import Detector
from flawspot.runtime.modelfile import read_model_file
from flawspot.training.weights import stored_network

PRESETS = ["yolov3", "yolov3-all", "yolov3-studs"]


@pytest.fixture(scope="module")
def two_panels(few_panels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    for file in [few_panels / "classes.txt", *few_panels.glob("*/panel_00[34].*")]:
        shutil.copy(file, folder)
    return folder


@pytest.mark.parametrize("preset", PRESETS)
def test_at_full_width_three_runtimes_agree(preset, two_panels, tmp_path):
    # Two steps have no time to warm up, and at the full rate would only saturate the scores.
    out, settings = tmp_path / "m", {"size": 96, "batch": 2, "learning_rate": 1e-6}
    flawspot.train(two_panels, out=out, preset=preset, steps=2, settings=settings)
    model, (file, _) = flawspot.load_model(out), read_model_file(out)
    network, session = stored_network(file, 3, out).eval(), onnxruntime.InferenceSession(file.graph)
    assert sum(weight.numel() for weight in network.parameters()) > 61e6

    @torch.no_grad()
    def in_pytorch(image):
        predictions = network(torch.from_numpy(image[None]))
        return predictions.boxes[0].numpy(), predictions.scores[0].numpy()

    def in_onnx_runtime(image):
        return [output[0] for output in session.run(None, {"image": image[None]})]

    pixels, manifest = read_image(two_panels / "panel_003.jpg"), model.manifest
    # A cut in the widest gap among the top scores, so that rounding cannot move one across it.
    top = model.detect(pixels, 0).scores[2:12]
    gap = np.argmax(top[:-1] - top[1:])
    expected = model.detect(pixels, cut := float(top[gap] + top[gap + 1]) / 2)
    assert len(expected) >= 3
    assert top[gap] > 1.002 * top[gap + 1]
    for backend in (in_pytorch, in_onnx_runtime):
        detector = Detector(backend, model.classes, manifest.preprocessing, manifest.nms_iou)
        found = detector(pixels, cut)
        np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-3)
        apart = np.abs(found.boxes[:, None] - expected.boxes).max(axis=2)
        assert apart.min(axis=0).max() < 0.5
    out.unlink()


@pytest.mark.parametrize("preset", PRESETS)
def test_at_reduced_width_it_learns_a_handful_of_real_images(preset, shared_data, tmp_path):
    steel = shared_data / "neu-det" / "train"
    for name in (
        "patches_1",
        "patches_2",
        "scratches_1",
        "scratches_2",
        "inclusion_1",
        "crazing_1",
    ):
        file = min(steel.glob(f"IMAGES/{name}*.jpg"))
        shutil.copy(file, tmp_path)
        shutil.copy(steel / "ANNOTATIONS" / f"{file.stem}.xml", tmp_path)
    plain = {"flip": False, "trim": 0, "shift": 0, "exposure": 1}
    settings = {"width": 0.125, "depth": 0.1, "size": 96, "batch": 6, "learning_rate": 2e-3} | plain
    flawspot.train(tmp_path, out=tmp_path / "m", preset=preset, steps=300, settings=settings)
    assert flawspot.eval(tmp_path / "m", tmp_path).ap50 >= 0.9


def test_switches_combine_from_a_file_and_the_command_line(few_panels, tmp_path, capsys):
    config = write_text(tmp_path / "c.toml", 'cbam = true\nbox_loss = "giou"\nfourth_scale = false')
    switches = TINY_YOLO | {
        "fourth_scale": "true",
        "anchor_method": "kmeans++",
        "vary_size": "true",
    }
    options = [word for pair in switches.items() for word in ("--set", "{}={}".format(*pair))]
    words = ["train", few_panels, "--out", tmp_path / "m", "--preset", "yolov3", "--epochs", "1"]
    assert main([*map(str, words), "--config", str(config), *options]) == 0
    manifest = flawspot.load_model(tmp_path / "m").manifest
    record = manifest.training
    assert (manifest.network.cbam, manifest.network.strides) == (True, (4, 8, 16, 32))
    assert (record.settings["box_loss"], record.settings["anchor_method"]) == ("giou", "kmeans++")
    assert record.checkpoints[-1].step == -(-len(record.trained_on) // 2)
    assert "too short to learn" in capsys.readouterr().err


def test_a_published_model_keeps_a_test_split_continues_and_judges(panels, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    flawspot.train(panels / "data", out=first, preset="yolov3-all", steps=1, settings=TINY_YOLO)
    scored = flawspot.eval(first, panels / "data").scored
    assert (scored.split, scored.trained_on, scored.chose_weights) == ("test", 0, 0)
    assert 8 <= scored.images <= 12

    flawspot.train(panels / "data", out=second, init=first, steps=1)
    assert flawspot.eval(second, panels / "data").scored == scored

    data = shutil.copytree(panels / "data", tmp_path / "data")
    write_text(data / "classes.txt", "crack\ndent\nstud")
    flawspot.train(data, out=second, init=first, steps=1)
    before, after = (flawspot.load_model(path).manifest for path in (first, second))
    assert (after.classes[-1], after.network) == ("crack", before.network)
    assert after.training.settings == before.training.settings
    for options, cause in (
        ({"preset": "fast"}, "kind"),
        ({"preset": "yolov3"}, "fourth_scale"),
        ({"settings": {"cbam": False}}, "cbam"),
    ):
        with pytest.raises(FlawspotError, match=cause):
            flawspot.train(data, out=second, init=first, **options)


@pytest.mark.parametrize(
    ("preset", "settings", "cause"),
    [
        ("yolov3", {"cbm": True}, "did you mean cbam"),
        ("fast", {"cbam": True}, "unknown key for the preset fast"),
        ("yolov3", {"size": 100}, "size: .*multiple of 32"),
        ("yolov3", {"focal_gamma": 0.5}, "focal_gamma must be"),
    ],
)
def test_wrong_switches_are_refused(preset, settings, cause, few_panels, tmp_path):
    with pytest.raises(FlawspotError, match=cause):
        flawspot.train(few_panels, out=tmp_path / "m", preset=preset, settings=settings)
