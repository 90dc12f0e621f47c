import os
import shutil
import signal
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.torch
import timm
from helpers import FLAWSPOT, looks_twice, write_text

import flawspot
from flawspot.errors import FlawspotError
from flawspot.images import fingerprint, read_image
from flawspot.runtime.modelfile import read_model_file
from flawspot.training import budget, validation


def weights(path):
    return safetensors.torch.load(read_model_file(path)[0].weights)


def test_it_learns_the_generated_panels(model_path, few_panels):
    result = flawspot.eval(model_path, few_panels)
    assert (result.scored.trained_on, result.scored.chose_weights) == (0, 0)
    assert result.ap50 > 0.85


def test_the_saved_model_is_as_good_as_any_and_scores_as_training_said(training, model, panels):
    result = flawspot.eval(model.path, panels / "data")
    assert (result.scored.split, result.scored.trained_on) == ("held-out", 0)
    assert result.scored.images == result.scored.chose_weights == training.scored_images
    assert (result.ap50, result.ap) == pytest.approx((training.metrics.ap50, training.metrics.ap))
    checkpoints = model.manifest.training.checkpoints
    assert len(checkpoints) > 2
    chance = sum(row.labels for row in result.classes.values()) ** -0.5
    assert result.ap50 + result.ap >= max(c.ap50 + c.ap for c in checkpoints) - chance


def test_eval_says_when_it_scores_training_pictures_even_renamed(
    model_path, panels, tmp_path, caplog
):
    data = shutil.copytree(panels / "data", tmp_path / "data")
    for file in list(data.glob("*/panel_*")):
        file.rename(file.with_name(f"new_{file.name}"))
    scored = flawspot.eval(model_path, data, split="all").scored
    assert (scored.images, scored.trained_on + scored.chose_weights) == (100, 100)
    assert f"was trained on {scored.trained_on} of them" in caplog.text


def test_init_adds_classes_and_keeps_what_was_learnt(model, few_panels, tmp_path):
    data = shutil.copytree(few_panels, tmp_path / "data")
    write_text(data / "classes.txt", "crack\ndent\nstud")
    result = flawspot.train(data, out=tmp_path / "m", init=model.path, steps=3)
    continued = flawspot.load_model(result.model)
    assert continued.classes == ("scratch", "dent", "stud", "crack")
    assert result.metrics.classes["stud"].ap50 > 0.9
    assert set(continued.manifest.training.trained_on) > set(model.manifest.training.trained_on)


def test_init_never_saves_a_worse_model(model_path, few_panels, tmp_path):
    config = write_text(tmp_path / "wild.toml", "learning_rate = 0.05")
    result = flawspot.train(few_panels, out=tmp_path / "m", init=model_path, steps=4, config=config)
    assert result.metrics.ap50 > 0.8
    assert flawspot.load_model(result.model).manifest.training.steps == 0


def test_init_never_slips_below_its_start_by_way_of_a_better_model(
    few_panels, tmp_path, monkeypatch
):
    model_path = Path(__file__).parents[1] / "stored" / "model-2" / "panel.flawspot"
    measure, scores = validation.measure, iter([0.90, 0.95, 0.89])
    monkeypatch.setattr(budget, "_VALIDATE_AT", (0.5,))
    monkeypatch.setattr(
        validation, "measure", lambda *a: replace(measure(*a), ap50=next(scores), ap=0.5)
    )
    result = flawspot.train(few_panels, out=tmp_path / "m", init=model_path, steps=2)
    assert result.metrics.ap50 == 0.95


def deep_copy(panels, folder, gain_of):
    data = shutil.copytree(panels, folder)
    for number, photo in enumerate(sorted(data.glob("images/*"))):
        values = read_image(photo).astype(np.uint16) * gain_of(number)
        cv2.imwrite(photo.with_suffix(".png"), values[..., ::-1])
        photo.unlink()
    return data


def test_12_bit_data_trains_as_its_8_bit_copy_and_fixes_the_scale(few_panels, tmp_path):
    data = deep_copy(few_panels, tmp_path / "deep", lambda _: 16)
    for source, out in ((few_panels, "plain"), (data, "m")):
        flawspot.train(source, out=tmp_path / out, steps=2, from_scratch=True)
    assert (
        read_model_file(tmp_path / "m")[0].weights == read_model_file(tmp_path / "plain")[0].weights
    )
    dim = read_image(few_panels / "images" / "panel_000.jpg") // 8
    model = flawspot.load_model(tmp_path / "m")
    np.testing.assert_array_equal(model.read(dim.astype(np.uint16) * 16), dim)
    assert flawspot.eval(model.path, data, split="all").scored.trained_on == 12


def test_two_pixel_formats_in_one_folder_are_refused(few_panels, tmp_path):
    data = deep_copy(few_panels, tmp_path / "deep", lambda number: 16 if number % 2 else 256)
    with pytest.raises(FlawspotError, match="one pixel format"):
        flawspot.train(data, out=tmp_path / "m", steps=1, from_scratch=True)


def test_photos_of_one_part_stay_on_one_side(panels, tmp_path):
    flawspot.train(panels / "data", out=tmp_path / "m", steps=1, from_scratch=True, part=r"_\d\d")
    held_out = flawspot.load_model(tmp_path / "m").manifest.training.validated_on
    photos = (panels / "data" / "images").iterdir()
    tens = Counter(p.stem[:-1] for p in photos if fingerprint(read_image(p)) in held_out)
    assert set(tens.values()) == {10}


def test_a_local_backbone_is_used_and_its_stem_stays_frozen(few_panels, tmp_path):
    source = timm.create_model("mobilenetv4_conv_small").state_dict()
    safetensors.torch.save_file(source, tmp_path / "backbone")
    flawspot.train(few_panels, out=tmp_path / "m", backbone_weights=tmp_path / "backbone", steps=1)
    saved = weights(tmp_path / "m")
    kept, given = saved["backbone.stem.0.weight"].flatten(1), source["conv_stem.weight"].flatten(1)
    assert len(kept) == 16
    assert (kept[:, None] == given).all(dim=2).any(dim=1).all()
    change = (
        (saved["backbone.stages.0.0.conv.weight"] - source["blocks.1.0.conv.weight"]).abs().max()
    )
    assert 0 < change < 0.01


def test_without_the_hub_it_stops_and_offers_a_way_on(few_panels, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")}
    command = [*FLAWSPOT, "train", few_panels, "--out", tmp_path / "m"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "--backbone-weights, or train with --from-scratch" in done.stderr.splitlines()[-1]
    assert not (tmp_path / "m").exists()


def test_a_seed_repeats_a_run_and_bf16_is_another_run(few_panels, tmp_path):
    def train(precision):
        config = write_text(tmp_path / "c.toml", f'precision = "{precision}"\nbatch = 2\ncrop = 64')
        out = tmp_path / "m"
        flawspot.train(few_panels, out=out, steps=2, from_scratch=True, config=config)
        return read_model_file(out)[0].weights

    assert train("f32") == train("f32") != train("bf16")


def test_one_photo_trains_and_says_that_nothing_was_held_out(few_panels, tmp_path):
    for name in ("classes.txt", "images/panel_001.jpg", "labels/panel_001.txt"):
        shutil.copy(few_panels / name, tmp_path)
    result = flawspot.train(tmp_path, out=tmp_path / "m", steps=1, from_scratch=True)
    assert not result.held_out


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one child")
def test_ctrl_c_leaves_a_model(few_panels, tmp_path):
    out = tmp_path / "m"
    command = [*FLAWSPOT, "train", few_panels, "--out", out, "--from-scratch", "--steps", "80"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell may ignore it
    ) as process:
        next(line for line in process.stderr if "AP50" in line)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 130
    assert "Traceback" not in rest
    assert 0 < flawspot.load_model(out).manifest.training.checkpoints[-1].step < 80


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"minutes": 0}, "above 0"),
        ({"minutes": float("nan")}, "above 0"),
        ({"preset": "quick"}, "no preset 'quick'"),
        ({"config": "lerning_rate = 1"}, "c.toml: lerning_rate: unknown key"),
        ({"config": "strides = [8, 32]"}, "twice the one before"),
        ({"init": "m", "from_scratch": True}, "only one of"),
    ],
)
def test_wrong_settings_are_refused(options, cause, few_panels, tmp_path):
    if "config" in options:
        options = {"config": write_text(tmp_path / "c.toml", options["config"])}
    with pytest.raises(FlawspotError, match=cause):
        flawspot.train(few_panels, out=tmp_path / "m", **options)


@pytest.mark.parametrize(
    ("settings", "twice"), [({}, True), ({"flip": False}, False), ({"second_look": False}, False)]
)
def test_accurate_looks_at_the_mirror_image_unless_sides_matter(
    few_panels, tmp_path, settings, twice
):
    out, small = tmp_path / "m", {"scale": 0.4, "width": 16, "batch": 4} | settings
    flawspot.train(
        few_panels, out=out, preset="accurate", steps=2, settings=small, from_scratch=True
    )
    flawspot.train(few_panels, out=tmp_path / "next", init=out, steps=1)
    assert looks_twice(out) == looks_twice(tmp_path / "next") == twice
