import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import edited_manifest

import flawspot
from flawspot.images import read_image

MANUAL = Path(__file__).parents[2] / "docs" / "export.md"


@pytest.mark.parametrize("enlarged", [1, 3])
def test_the_documented_onnx_runtime_program_gives_the_same_detections(
    model, panels, tmp_path, enlarged
):
    preprocessing = model.manifest.preprocessing.model_dump()
    preprocessing["scale"] /= enlarged
    path = edited_manifest(model.path, tmp_path / "m", preprocessing=preprocessing)
    exported = flawspot.export(path, out=tmp_path / "panel.onnx")
    onnx.checker.check_model(exported, full_check=True)
    program = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], program)
    detect = program["load"](exported)

    model = flawspot.load_model(path)
    for file in (panels / "bad").iterdir():
        pixels = read_image(file).repeat(enlarged, axis=0).repeat(enlarged, axis=1)
        expected = model.detect(pixels)
        labels, scores, boxes = zip(*detect(pixels), strict=True)
        assert list(labels) == expected.labels
        np.testing.assert_allclose(scores, expected.scores, atol=1e-4)
        np.testing.assert_allclose(boxes, expected.boxes, atol=0.05)
