"""Recipes with layouts, image checks and rules, on generated panels."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import detections, noise
from PIL import Image

import flawspot
from flawspot.boxes import centres, intersections
from flawspot.errors import RecipeError
from flawspot.evaluation.stress import backlit, blurred, dimmed
from flawspot.images import read_image
from flawspot.inspection.defects import defect_doubts
from flawspot.inspection.frame import Frame
from flawspot.inspection.ghosts import above_ghosts, least_in_place
from flawspot.inspection.health import frame_fault, learn_image_rules
from flawspot.inspection.pose import Pose
from flawspot.inspection.recipe import Examination
from flawspot.runtime.geometry import Preprocessing
from flawspot.synthetic.panels import CLASSES, make_panel

LIGHTS = [lambda p, _: p, lambda p, random: dimmed(p, random, 0.45), backlit]


def panel(seed, defects=0, missing=0):
    return make_panel(np.random.default_rng(seed), defects, missing)


def without_defects(result):
    return [reason for reason in result.reasons if reason.kind != "defect"]


@pytest.mark.parametrize("light", LIGHTS)
def test_the_missing_stud_is_named_and_placed_in_any_light(layout_path, light):
    recipe, random = flawspot.load_recipe(layout_path), np.random.default_rng(0)
    known = np.array([stud.at for stud in recipe.rules.studs])
    assert len(known) == 7
    for seed in range(8):
        whole, short = panel(seed), panel(seed, missing=1)
        (box,) = whole.boxes[~intersections(whole.boxes, short.boxes).any(axis=1)]
        name = recipe.rules.studs[np.hypot(*(known - centres(box)).T).argmin()].name
        assert not without_defects(recipe.inspect(light(whole.pixels, random)))
        (reason,) = without_defects(recipe.inspect(light(short.pixels, random)))
        assert (reason.kind, reason.name, reason.label) == ("missing", name, "stud")
        np.testing.assert_allclose(reason.box, box, atol=6)


def test_one_recipe_finds_defects_and_a_panel_without_any_stud(layout_path):
    result = flawspot.load_recipe(layout_path).inspect(panel(1, defects=3, missing=7).pixels)
    kinds = [reason.kind for reason in result.reasons]
    assert (result.verdict, kinds.count("missing")) == ("NG", 7)
    assert "defect" in kinds
    assert result.to_json()["reasons"][0].keys() >= {"kind", "name", "label", "box", "message"}


def test_an_odd_good_image_is_reported_and_changes_nothing(model_path, panels, tmp_path, caplog):
    good = shutil.copytree(panels / "good", tmp_path / "good")
    Image.fromarray(panel(3, missing=2).pixels).save(short := good / "a_short.png")
    Image.fromarray(blurred(panel(4).pixels, None, 4)).save(soft := good / "a_soft.png")
    taught = flawspot.teach(model_path, good, out=tmp_path / "r.toml", expect="stud")
    assert {short, soft} <= set(taught.rejected)
    assert len(taught.studs) == 7
    assert "is missing at" in caplog.text
    assert read_image(taught.map).shape == (800, 1200, 3)


def test_a_model_that_sees_erased_studs_is_asked_for_more(layout_path):
    recipe = flawspot.load_recipe(layout_path)
    pixels, rules = panel(0).pixels, recipe.rules.expect
    assert above_ghosts(pixels, recipe.model, recipe.layout, rules)["stud"].erased < 0.3
    always = recipe.model.detect(pixels)
    recipe.model.detect = lambda *_: always
    assert above_ghosts(pixels, recipe.model, recipe.layout, rules)["stud"].in_place > 0.85


@pytest.mark.parametrize(
    ("mark", "asked", "floor"), [(0.5, 0.65, 0.5), (0.9, 0.68, 0.68), (0.0, 0.4, 0.1)]
)
def test_a_weld_mark_that_looks_like_a_stud_raises_the_bar(layout_path, caplog, mark, asked, floor):
    recipe, pixels = flawspot.load_recipe(layout_path), panel(0).pixels
    rules = {"stud": recipe.rules.expect["stud"].model_copy(update={"in_place": 0.3})}
    found = recipe.model.detect(pixels)
    whole = np.full(len(found), 0.8)
    whole[found.labels.index("stud")] = 0.03  # such as the bare place of an optional one
    scores = iter([whole, *[0, mark] * 3])  # then erased, and marked, for each third
    recipe.model.detect = lambda *_: replace(found, scores=found.scores * 0 + next(scores))
    caplog.clear()
    rule = above_ghosts(pixels, recipe.model, recipe.layout, rules)["stud"]
    assert (rule.in_place, least_in_place(rule)) == (asked, floor)
    assert ("may pass" in caplog.text) == (mark > asked)


def unfit_frames():
    good, random = panel(0).pixels, np.random.default_rng(0)
    card = random.normal(130, 3, good.shape).astype(np.uint8)
    other = cv2.resize(noise(0, 40, 30), (480, 320), interpolation=cv2.INTER_NEAREST)
    return {
        "dark": good // 8,
        "blown out": cv2.convertScaleAbs(good, alpha=3),
        "blurred": blurred(good, random, 3),
        "half blurred": np.hstack([blurred(good, random, 5)[:, :240], good[:, 240:]]),
        "shaken": cv2.blur(good, (13, 1)),
        "half under a card": np.hstack([card[:, :240], good[:, 240:]]),
        "half in shadow": np.vstack([good[:160], good[160:] * 0]),
        "half under another part": np.hstack([good[:, :240], other[:, 240:]]),
        "smaller": good[:, :-2],
        "empty": card,
        "another part": other,
        "a close-up": cv2.resize(good[40:200, 40:280], (480, 320)),
    }


@pytest.mark.parametrize("name", unfit_frames())
def test_an_unfit_frame_is_error_with_or_without_a_layout(name, recipe_path, layout_path):
    for path in (recipe_path, layout_path):
        assert flawspot.load_recipe(path).inspect(unfit_frames()[name]).verdict == "ERROR"


def test_parts_without_one_look_are_checked_by_their_texture():
    def board(seed, blur=0.01):
        pixels = cv2.resize(noise(seed, 20, 20)[..., 0], (400, 400), interpolation=cv2.INTER_CUBIC)
        return blurred(np.where(pixels > 128, 255, 0).astype(np.uint8), None, blur)

    def frame(pixels):
        return Frame(pixels, Preprocessing(scale=1, multiple=16, crop=64, tile=512))

    rules = learn_image_rules([frame(board(seed)) for seed in range(10)], with_tones=True)
    assert not any(frame_fault(frame(board(seed)), rules) for seed in range(10, 40))
    bare_corner = board(1)
    bare_corner[:200, :200] = 255
    assert frame(bare_corner).local_sharpness > rules.least_local_sharpness
    covered = np.hstack([board(1)[:, :200], noise(0, 200, 400)[..., 0] // 8 + 100])
    for unfit in (board(1, blur=4), covered, cv2.resize(panel(0).pixels, (400, 400))):
        assert frame_fault(frame(unfit), rules)


FOUND = detections(
    [(1, 0.9, (10, 10, 30, 30)), (1, 0.8, (100, 10, 108, 18)), (1, 0.02, (200, 200, 205, 205))],
    CLASSES,
)
DENT = "[defects.dent]\n"


@pytest.mark.parametrize(
    ("replacements", "end", "scores"),
    [
        ([], "", [0.9, 0.8]),
        ([(DENT, DENT + "least_size = 10\n")], "", [0.9]),
        ([(DENT, DENT + "least_size_mm = 1\n"), ("# mm_per", "mm_per")], "", [0.9]),
        ([(DENT, DENT + "allowed = 1\n")], "", [0.9, 0.8]),
        ([(DENT, DENT + "allowed = 2\n")], "", []),
        ([], "[[regions]]\nbox = [0, 0, 40, 40]\nignore = true", [0.8]),
        ([], "[[regions]]\nbox = [0, 0, 25, 40]\nignore = true", [0.9, 0.8]),
        ([], '[[regions]]\nbox = [0, 0, 40, 40]\nignore = true\nclasses = ["scratch"]', [0.9, 0.8]),
        (
            [(DENT, DENT + "allowed = 5\n")],
            "[[regions]]\nbox = [203, 203, 300, 300]\nthreshold = 0.01",
            [0.02],
        ),
    ],
)
def test_sizes_counts_and_regions(recipe_path, edited, replacements, end, scores):
    recipe = flawspot.load_recipe(edited(recipe_path, *replacements, end=end))
    pose, moved = Pose.rigid(0j, 100, 50 + 20j), FOUND.with_boxes(FOUND.boxes + (50, 20) * 2)
    reasons = Examination(list(defect_doubts(moved, recipe.rules, pose))).reasons(recipe.checks)
    assert [reason.score for reason in reasons] == pytest.approx(scores)


@pytest.mark.parametrize(
    ("replacement", "end", "cause"),
    [
        (('"S02"', '"S01"'), "", "2 are named 'S01'"),
        (('label = "stud"', 'label = "nut"'), "", "'nut' must be both"),
        (("tolerance", "tolerence"), "", "tolerence: unknown key"),
        (('look = """', 'look = """x'), "", "learnt.look is damaged"),
        ((DENT, DENT + "least_size_mm = 1\n"), "", "needs mm_per_pixel"),
        (("", ""), "[[regions]]\nbox = [0, 0, 9, 9]", "either ignore = true or a threshold"),
        (("", ""), '[[regions]]\nbox = [0, 0, 9, 9]\nignore = true\nclasses = ["Dent"]', "'Dent'"),
    ],
)
def test_a_wrong_edit_is_refused(layout_path, edited, replacement, end, cause):
    with pytest.raises(RecipeError, match=f"edited.toml: .*{cause}"):
        flawspot.load_recipe(edited(layout_path, replacement, end=end))
