"""`flawspot export`."""

import json
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from flawspot.errors import ModelError
from flawspot.files import PathLike, check_output, write_atomically
from flawspot.runtime.modelfile import read_model_file


def export(model: PathLike, *, out: PathLike) -> Path:
    """Write the model's graph as a plain ONNX file, with all that running it takes as metadata."""
    out = Path(out)
    check_output(out, [Path(model)])
    file, _ = read_model_file(Path(model))
    try:
        graph = onnx.load_model_from_string(file.graph)
    except DecodeError as error:
        raise ModelError(f"{model}: its graph is not valid ONNX") from error
    manifest = file.manifest
    facts = {
        "classes": manifest.classes,
        "thresholds": manifest.thresholds,
        "nms_iou": manifest.nms_iou,
        **manifest.preprocessing.model_dump(),
    }
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in facts.items()})
    write_atomically(out, graph.SerializeToString())
    return out
