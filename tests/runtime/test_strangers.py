"""Model files that flawspot did not write."""

import zipfile

import numpy as np
import onnx
import onnx.parser
import pytest
from helpers import edited_model, noise

import flawspot
from flawspot.errors import ModelError


def with_graph(model_path, tmp_path, body):
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
    g (uint8[1, H, W, 3] image) => (float[A, B, C] boxes, float[A, B, D] scores) {{ {body} }}"""
    graph = onnx.parser.parse_model(text).SerializeToString()
    return edited_model(model_path, tmp_path / "m", "graph.onnx", lambda _: graph)


def test_a_graph_cannot_read_another_file(model_path, tmp_path, monkeypatch):
    def outside(content):
        graph = onnx.load_model_from_string(content)
        tensor = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        (tmp_path / "private").write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, "private")
        tensor.ClearField("raw_data")
        return graph.SerializeToString()

    monkeypatch.chdir(tmp_path)
    path = edited_model(model_path, tmp_path / "m", "graph.onnx", outside)
    for use in (flawspot.load_model, lambda model: flawspot.export(model, out="m.onnx")):
        with pytest.raises(ModelError, match="refers to another file"):
            use(path)


def test_a_graph_cannot_loop(model_path, tmp_path):
    body = """scores = Constant <value = float[1, 1, 3] {0, 0, 0}> ()
    start = Constant <value = float[1, 1, 4] {0, 0, 1, 1}> ()
    yes = Constant <value = bool {1}> ()
    boxes = Loop ("", yes, start) <body = b (int64 i, bool on, float[1, 1, 4] x)
        => (bool still, float[1, 1, 4] y) { still = Identity (on) y = Neg (x) }>"""
    with pytest.raises(ModelError, match="loops"):
        flawspot.load_model(with_graph(model_path, tmp_path, body))


def test_a_graph_that_scores_too_few_classes_finds_no_part_clean(model_path, tmp_path):
    body = """boxes = Constant <value = float[1, 1, 4] {0, 0, 1, 1}> ()
    scores = Constant <value = float[1, 1, 1] {0}> ()"""
    with pytest.raises(ModelError, match="each class's score"):
        flawspot.load_model(with_graph(model_path, tmp_path, body)).detect(noise(0))


def test_other_members_are_never_unpacked(model, tmp_path):
    (path := tmp_path / "in" / "m").parent.mkdir()
    path.write_bytes(model.path.read_bytes())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("../escaped", "text")
    found, expected = (flawspot.load_model(p).detect(noise(0), 0) for p in (path, model.path))
    np.testing.assert_array_equal(found.scores, expected.scores)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


@pytest.mark.parametrize(
    ("method", "cause"), [(zipfile.ZIP_DEFLATED, "limit"), (zipfile.ZIP_BZIP2, "compression")]
)
def test_a_file_that_swells_is_refused(method, cause, tmp_path):
    with zipfile.ZipFile(tmp_path / "m", "w", method) as archive:
        for name in ("manifest.json", "graph.onnx", "weights.safetensors"):
            archive.writestr(name, bytes(1 << 20))
    with pytest.raises(ModelError, match=cause):
        flawspot.load_model(tmp_path / "m")
