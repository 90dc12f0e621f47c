import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from helpers import FLAWSPOT, TINY_YOLO, looks_twice, noise

import flawspot
from flawspot.cli.main import main
from flawspot.errors import DataError, FlawspotError, RecipeError
from flawspot.runtime.modelfile import read_model_file
from flawspot.training import compression
from flawspot.training.budget import Length


@pytest.fixture(scope="module")
def untimed():
    """Runs take a few steps, and a model's time is the size of its network, halved by int8."""

    def cost(model):
        size = len(read_model_file(model.path)[0].weights) / 1e6
        return size / (2 if model.manifest.precision == "int8" else 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compression, "Length", lambda minutes: Length(steps=3))
        patch.setattr(compression, "_milliseconds", lambda models, _: list(map(cost, models)))
        yield


@pytest.fixture(scope="module")
def compressed(model_path, few_panels, tmp_path_factory, untimed):
    out = tmp_path_factory.mktemp("compressed") / "small.flawspot"
    return flawspot.compress(model_path, few_panels, out=out, minutes=600, max_loss=0.05)


def test_it_keeps_the_fastest_within_the_limit(compressed, model, few_panels):
    least = compressed.original.ap50 - 0.05
    allowed = [trial for trial in compressed.candidates if trial.ap50 >= least]
    assert compressed.chosen == max(allowed, key=lambda trial: trial.times_as_fast)
    assert any(
        trial.name == "pruned to 67%" and trial.times_as_fast > 1.5
        for trial in compressed.candidates
    )
    small = flawspot.load_model(compressed.model)
    assert small.manifest.precision == "int8"
    assert small.manifest.preprocessing == model.manifest.preprocessing
    assert set(small.manifest.training.trained_on) > set(model.manifest.training.trained_on)
    scored = flawspot.eval(compressed.model, few_panels)
    assert (scored.ap50, scored.scored.trained_on) == (pytest.approx(compressed.chosen.ap50), 0)


def test_int8_scores_do_not_depend_on_the_sizes_seen_before(compressed, panels):
    fresh, used = (flawspot.load_model(compressed.model) for _ in range(2))
    for side in range(64, 640, 64):
        used.detect(noise(0, side))
    for photo in (panels / "bad").iterdir():
        assert used.detect(photo, 0.01).scores.tolist() == fresh.detect(photo, 0.01).scores.tolist()


def test_a_compressed_model_can_be_exported_and_trained_further(compressed, few_panels, tmp_path):
    assert b"DequantizeLinear" in flawspot.export(compressed.model, out=tmp_path / "m").read_bytes()
    result = flawspot.train(few_panels, out=tmp_path / "n", init=compressed.model, steps=1)
    assert flawspot.load_model(result.model).manifest.precision == "f32"
    assert result.metrics.classes["stud"].ap50 > 0.9


def test_a_calibrated_int8_recipe_is_refused_where_rounding_differs(
    compressed, recipe_path, model_path, panels, tmp_path
):
    out, parts = tmp_path / "r.toml", {"good": panels / "good", "bad": panels / "bad"}
    flawspot.calibrate(recipe_path, **parts, model=compressed.model, out=out)
    here = [result.to_json() for result in flawspot.inspect(out, panels / "bad")]

    # An older processor, as far as the library that computes can tell.
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX"}
    command = [*FLAWSPOT, "inspect", out, panels / "bad", "--json"]
    done = subprocess.run(command, env=older, capture_output=True, text=True, check=False)
    there = [json.loads(line)["verdict"] for line in done.stdout.splitlines()]
    refused = "rounds int8 differently" in done.stderr and (done.returncode, there) == (2, [])
    assert refused or there == [result["verdict"] for result in here]

    first = flawspot.load_recipe(out).rules.calibration.arithmetic[0]
    out.write_text(
        re.sub(r"arithmetic = \[[^,]*", f"arithmetic = [{first + 0.01}", out.read_text())
    )
    with pytest.raises(RecipeError, match="rounds int8 differently"):
        flawspot.load_recipe(out)
    flawspot.calibrate(out, **parts, model=model_path, out=out)
    assert "arithmetic" not in out.read_text()


def test_it_says_so_when_no_candidate_is_good_enough(
    model_path, few_panels, tmp_path, untimed, monkeypatch, capsys
):
    monkeypatch.setattr(compression, "_TRAINING_SHARES", ())
    monkeypatch.setattr(compression, "_LEAST_GAIN", 3)
    assert main(["compress", str(model_path), str(few_panels), "--out", str(tmp_path / "m")]) == 2
    said = capsys.readouterr()
    assert "int8" in said.out
    assert "nothing was written" in said.err
    assert not (tmp_path / "m").exists()


def test_a_published_network_teaches_a_fast_student(few_panels, tmp_path, untimed, monkeypatch):
    monkeypatch.setattr(compression, "_TRAINING_SHARES", (0.5,))
    settings = TINY_YOLO | {"width": 0.25}
    flawspot.train(
        few_panels, out=tmp_path / "big", preset="yolov3-all", steps=1, settings=settings
    )
    result = flawspot.compress(
        tmp_path / "big", few_panels, out=tmp_path / "m", minutes=600, max_loss=1, from_scratch=True
    )
    assert result.chosen.name == "student, int8"
    assert flawspot.load_model(result.model).manifest.training.preset == "fast"


@pytest.mark.parametrize(
    ("preset", "settings", "tried"),
    [
        ("accurate", {"scale": 0.4}, ["int8", "student", "pruned to 67%", "int8, fine-tuned"]),
        ("yolov3", TINY_YOLO, ["student", "student, trained longer", "int8"]),
    ],
)
def test_where_each_candidate_loses_too_much_it_tries_other_ways(
    panels, tmp_path, untimed, monkeypatch, preset, settings, tried
):
    big, measure = tmp_path / "big", compression.measure
    flawspot.train(
        panels / "data", out=big, preset=preset, steps=1, settings=settings, from_scratch=True
    )
    monkeypatch.setattr(compression, "measure", lambda *a: replace(measure(*a), ap50=1))
    result = flawspot.compress(
        big, panels / "data", out=tmp_path / "m", minutes=600, from_scratch=True
    )
    assert ([trial.name for trial in result.candidates], result.model) == (tried, None)


@pytest.mark.parametrize("twice", [False, True])
def test_int8_looks_as_often_as_its_original(few_panels, tmp_path, untimed, monkeypatch, twice):
    big, settings = tmp_path / "big", {"scale": 0.4, "width": 16, "second_look": twice}
    flawspot.train(
        few_panels, out=big, preset="accurate", steps=1, settings=settings, from_scratch=True
    )
    monkeypatch.setattr(compression, "_TRAINING_SHARES", ())
    result = flawspot.compress(big, few_panels, out=tmp_path / "m", minutes=600, max_loss=1)
    assert (result.chosen.name, looks_twice(result.model)) == ("int8", twice)


def test_without_time_it_tries_nothing(model_path, few_panels, tmp_path):
    with pytest.raises(FlawspotError, match="no candidate could be made"):
        flawspot.compress(model_path, few_panels, out=tmp_path / "m", minutes=0.05)


def test_it_needs_known_classes_and_images_that_did_not_train(model_path, few_panels, tmp_path):
    data, out = shutil.copytree(few_panels, tmp_path / "data"), tmp_path / "m"
    classes = (data / "classes.txt").read_text()
    (data / "classes.txt").write_text(classes.replace("stud", "nut"))
    with pytest.raises(DataError, match="has no class nut"):
        flawspot.compress(model_path, data, out=out)
    (data / "classes.txt").write_text(classes)
    for file in sorted(data.glob("*/panel_*"), key=lambda file: file.stem)[6:]:
        file.unlink()
    with pytest.raises(DataError, match="no validation image shows"):
        flawspot.compress(model_path, data, out=out)
    with pytest.raises(FlawspotError, match="is also an input"):
        flawspot.compress(model_path, data, out=model_path)
    with pytest.raises(FlawspotError, match="--max-loss"):
        flawspot.compress(model_path, data, out=out, max_loss=5)
