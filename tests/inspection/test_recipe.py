import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import edited_manifest, edited_model, write_text
from PIL import Image

import flawspot
from flawspot.errors import FlawspotError, RecipeError
from flawspot.images import read_image
from flawspot.inspection.recipe import recipe_for
from flawspot.inspection.recipefile import read_recipe_file


def test_bad_parts_are_ng_with_their_defects_and_good_ones_ok(recipe_path, panels):
    assert [r.verdict for r in flawspot.inspect(recipe_path, panels / "good")].count("OK") >= 4
    for result in flawspot.inspect(recipe_path, panels / "bad"):
        assert result.verdict == "NG"
        assert {(r.kind, r.label) for r in result.reasons} <= {
            ("defect", "scratch"),
            ("defect", "dent"),
        }


def test_teaching_on_bad_parts_does_not_make_them_pass(model, panels, tmp_path, caplog):
    images = [panels / "bad", panels / "good"]
    taught = flawspot.teach(model.path, images, out=tmp_path / "r.toml", ignore=["stud"])
    recipe = flawspot.load_recipe(taught.recipe)
    assert recipe.thresholds == {name: model.thresholds[name] for name in ("scratch", "dent")}
    assert set(taught.rejected) >= set((panels / "bad").iterdir())
    assert f"does not pass {len(taught.rejected)} of the 12 good images" in caplog.text


def test_a_class_on_every_good_part_must_be_expected_or_ignored(model_path, panels, tmp_path):
    with pytest.raises(RecipeError, match="'stud' shows on every good image"):
        flawspot.teach(model_path, panels / "good", out=tmp_path / "r.toml")
    assert not (tmp_path / "r.toml").exists()


def test_teach_refuses_what_would_pass_everything_or_teach_nothing(model, panels, tmp_path):
    out, good = tmp_path / "r.toml", panels / "good"
    cases = [
        ((good, out, model.classes), "every part would be OK"),
        ((good, out, ["bolt"]), "no class 'bolt'"),
        ((tmp_path, out, []), "holds no images"),
        (([], out, []), "no images"),
        ((tmp_path / "absent.jpg", out, []), "no good image could be read"),
        ((good, model.path, []), "also an input"),
    ]
    for (images, target, ignore), cause in cases:
        with pytest.raises(FlawspotError, match=cause):
            flawspot.teach(model.path, images, out=target, ignore=ignore)
    assert not out.exists()


def test_a_blank_frame_among_the_good_does_not_make_blank_frames_pass(
    model_path, good_photo, tmp_path
):
    Image.new("L", (480, 320)).save(black := tmp_path / "black.png")
    images = [good_photo, black]
    taught = flawspot.teach(model_path, images, out=tmp_path / "r.toml", ignore="stud")
    assert taught.rejected == (black,)
    assert flawspot.load_recipe(taught.recipe).inspect(black).verdict == "ERROR"


def test_what_cannot_be_judged_is_error(recipe_path, panels):
    recipe = flawspot.load_recipe(recipe_path)
    content = (panels / "good" / "good_01.jpg").read_bytes()
    dark = np.random.default_rng(0).integers(0, 12, (320, 480), np.uint8)
    white = np.full_like(read_image(content), 255)
    for image in (content[:3000], b"", panels / "absent.jpg", None, dark, white):
        result = recipe.inspect(image)
        assert (result.verdict, [reason.kind for reason in result.reasons]) == ("ERROR", ["image"])


def test_a_model_that_gives_nan_never_passes_a_part(model_path, recipe_path, panels, tmp_path):
    def poison(content):
        graph = onnx.load_model_from_string(content)
        for tensor in graph.graph.initializer:
            if "head.classes" in tensor.name:
                tensor.raw_data = np.full(tensor.dims, np.nan, np.float32).tobytes()
        return graph.SerializeToString()

    broken = flawspot.load_model(edited_model(model_path, tmp_path / "m", "graph.onnx", poison))
    result = flawspot.Recipe(flawspot.load_recipe(recipe_path).rules, broken).inspect(
        panels / "good" / "good_01.jpg"
    )
    assert result.verdict == "ERROR"
    assert "not finite" in result.reasons[0].message
    with pytest.raises(FlawspotError, match="not finite"):
        flawspot.teach(broken.path, panels / "good", out=tmp_path / "r.toml")


def test_a_recipe_moves_with_its_model_and_refuses_another(model_path, recipe_path, tmp_path):
    moved = shutil.copy(recipe_path, tmp_path)
    with pytest.raises(RecipeError, match="cannot be opened"):
        flawspot.load_recipe(moved)
    shutil.copy(model_path, tmp_path)
    assert flawspot.load_recipe(moved).model.path.parent == tmp_path
    edited_manifest(model_path, tmp_path / model_path.name, nms_iou=0.9)
    with pytest.raises(RecipeError, match="has changed"):
        flawspot.load_recipe(moved)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("threshold = ", "treshold = ", "treshold: unknown key"),
        ("threshold = ", "threshold = nan #", "threshold"),
        ("threshold = ", "threshold = 25 #", "less than 1"),
        ("threshold = ", "threshold = 0,3 #", "not valid TOML"),
        ("[defects.dent]", "[defects.Dent]", "no class 'Dent'"),
        ('ignore = ["stud"]', "ignore = []", "'stud' must be either"),
        ('ignore = ["stud"]', 'ignore = ["stud", "dent"]', "'dent' must be either"),
        ("format_version = 3", "format_version = 4", "upgrade flawspot"),
    ],
)
def test_a_wrong_edit_is_refused(model_path, recipe_path, tmp_path, old, new, cause):
    shutil.copy(model_path, tmp_path)
    edited = write_text(tmp_path / "r.toml", recipe_path.read_text().replace(old, new))
    with pytest.raises(RecipeError, match=f"r.toml: .*{cause}"):
        flawspot.load_recipe(edited)


def test_an_edit_in_notepad_changes_verdicts(model_path, recipe_path, panels, tmp_path):
    shutil.copy(model_path, tmp_path)
    text = recipe_path.read_text().replace("threshold = ", "threshold = 0.999 #")
    (tmp_path / "r.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert (
        flawspot.load_recipe(tmp_path / "r.toml").inspect(panels / "bad" / "bad_01.jpg").verdict
        == "OK"
    )


def test_a_recipe_and_a_model_of_format_1_still_judge(model, panels, tmp_path):
    def as_format_1(content):
        manifest = json.loads(content) | {"format_version": 1}
        del manifest["preprocessing"]["size"], manifest["training"]["kept_for_test"]
        return json.dumps(manifest)

    old = flawspot.load_model(
        edited_model(model.path, tmp_path / "m", "manifest.json", as_format_1)
    )
    text = f"""format_version = 1
        ignore = ["stud"]
        model = {{ path = "m", sha256 = "{old.sha256}" }}
        image.least_contrast = 8.0
        defects.scratch.threshold = {model.thresholds["scratch"]}
        defects.dent.threshold = {model.thresholds["dent"]}"""
    recipe = flawspot.load_recipe(write_text(tmp_path / "r.toml", text))
    for part in (panels / "bad").iterdir():
        expected = [found for found in model.detect(part) if found.label != "stud"]
        assert [reason.detection for reason in recipe.inspect(part).reasons] == expected
    folders = {"good": panels / "good", "bad": panels / "bad"}
    flawspot.calibrate(tmp_path / "r.toml", out=tmp_path / "r.toml", **folders)
    assert flawspot.load_recipe(tmp_path / "r.toml").status == "unproven"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("number", ["0", "1e-30", "-1e7", "1e6", "1e39", "9" * 30])
def test_any_number_in_a_recipe_is_refused_or_gives_a_verdict(number, tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "model-2"
    model, text = (
        flawspot.load_model(stored / "panel.flawspot"),
        (stored / "panel.toml").read_text(),
    )
    part = model.read(stored / "missing_01.jpg")
    found, verdicts = model.detect(part, 0.05), []
    model.detect = lambda *_: found
    for old in re.finditer(r"(?<=[ \[])[\d.]+(?=[],\n ])", text[: text.index("[model]")]):
        (path := tmp_path / "r.toml").write_text(text[: old.start()] + number + text[old.end() :])
        with suppress(RecipeError):
            verdicts.append(recipe_for(path, read_recipe_file(path), model).inspect(part).verdict)
    assert verdicts
    assert "OK" not in verdicts
