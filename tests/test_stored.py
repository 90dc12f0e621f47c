"""Files that earlier commits wrote, from generated panels. They are never written again."""

import json
from pathlib import Path

import pytest

import flawspot

STORED = sorted((Path(__file__).parent / "stored").iterdir())


def same(found, expected):
    assert len(found) == len(expected)
    for new, old in zip(found, expected, strict=True):
        assert [new.get(k) for k in ("kind", "name", "label")] == [
            old.get(k) for k in ("kind", "name", "label")
        ]
        assert new["box"] == pytest.approx(old["box"], abs=0.3)
        assert new["score"] == pytest.approx(old["score"], abs=0.003)


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_stored_model_and_recipe_give_the_results_they_gave(folder):
    expected = json.loads((folder / "expected.json").read_text())
    recipe = flawspot.load_recipe(folder / "panel.toml")
    assert recipe.status == expected["status"] == "proven"
    assert [part["verdict"] for part in expected["parts"].values()] == ["NG", "OK", "NG"]
    for name, part in expected["parts"].items():
        same(recipe.model.detect(folder / name).to_json(), part["detections"])
        same(recipe.inspect(folder / name).to_json()["reasons"], part["reasons"])


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_stored_model_can_be_trained_further(folder, few_panels, tmp_path):
    result = flawspot.train(few_panels, out=tmp_path / "m", init=folder / "panel.flawspot", steps=1)
    assert result.metrics.classes["stud"].ap50 > 0.9
