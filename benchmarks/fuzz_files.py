"""Fuzz the readers of images, recipes, models and weights. It is used as fuzz.py is."""

import io
import json
import os
import struct
import warnings
import zipfile
from pathlib import Path

import atheris
import cv2
import numpy as np
from fuzz import main, target
from PIL import Image

with atheris.instrument_imports(include=["flawspot"]):
    from flawspot.images import read_image
    from flawspot.inspection.recipe import recipe_for
    from flawspot.inspection.recipefile import read_recipe_file
    from flawspot.runtime.model import load_model
    from flawspot.runtime.modelfile import read_model_file

STORED = Path(__file__).resolve().parents[1] / "tests" / "stored" / "model-2"


@target("image")
def image(folder):
    warnings.simplefilter("ignore")
    Image.MAX_IMAGE_PIXELS = 100_000  # large ones only slow the search
    pixels = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
    (exif := Image.Exif())[0x0112] = 6
    seeds = [cv2.imencode(kind, pixels * np.uint16(16))[1].tobytes() for kind in (".png", ".tif")]
    for kind in ("JPEG", "PNG", "BMP", "TIFF", "WEBP"):
        for options in ({}, {"progressive": True, "exif": exif, "compression": "jpeg"}):
            Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
            seeds.append(file.getvalue())

    def run(content):
        assert read_image(content).dtype == np.uint8

    return seeds, run


@target("recipe")
def recipe(folder):
    """Whatever opens must also give a verdict."""
    model, part = load_model(STORED / "panel.flawspot"), read_image(STORED / "missing_01.jpg")
    found = model.detect(part, 0.05)
    model.detect = lambda *_: found

    def run(content):
        (file := folder / "panel.toml").write_bytes(content)
        opened = recipe_for(file, read_recipe_file(file), model)
        json.dumps([opened.inspect(part).to_json(), opened.status], allow_nan=False)

    whole = (STORED / "panel.toml").read_text()
    short = whole[: whole.index("[learnt]")].splitlines()
    short = [line.split("#")[0] for line in short if "likeness" not in line]
    return [whole.encode(), "\n".join(short).encode()], run


def short_manifest():
    fields = read_model_file(STORED / "panel.flawspot")[0].manifest.model_dump()
    fields["training"] |= {"trained_on": [], "validated_on": [], "losses": [], "settings": {}}
    return json.dumps(fields).encode()


def model_file(manifest, graph, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        archive.writestr("manifest.json", manifest)
        archive.writestr("graph.onnx", graph)
        archive.writestr("weights.safetensors", "weights")
    return packed.getvalue()


@target("manifest", is_json=True)
def manifest(folder):
    part = read_image(STORED / "good_01.jpg")[:40, :40]
    with zipfile.ZipFile(STORED / "panel.flawspot") as stored:
        graph = stored.read("graph.onnx")

    def run(content):
        (file := folder / "m").write_bytes(model_file(content, graph))
        load_model(file).detect(part)

    return [short_manifest()], run


@target("model-zip")
def model_zip(folder):
    def run(content):
        (file := folder / "m").write_bytes(content)
        read_model_file(file)

    return [
        model_file(short_manifest(), b"graph", method) for method in (0, zipfile.ZIP_DEFLATED)
    ], run


@target("darknet-weights")
def darknet_weights(folder):
    """The first four bytes give the file's length, which alone says what network it holds."""
    from flawspot.runtime.manifest import YoloSpec
    from flawspot.training.darknet_weights import yolo_from_file

    spec = YoloSpec(strides=(8, 16, 32), width=1, depth=0.1, cbam=False, anchors=((1, 1),) * 9)

    def run(content):
        (file := folder / "w.weights").write_bytes(content[4:])
        os.truncate(file, int.from_bytes(content[:4]) % (1 << 28))
        yolo_from_file(spec, 1, file)

    lengths = (20, 162_482_580, 248_007_048)  # a header, darknet53.conv.74 and yolov3.weights
    return [n.to_bytes(4) + struct.pack("<3iqf", 0, 2, 0, 0, 1) for n in lengths], run


if __name__ == "__main__":
    main()
