"""Small builders that several test files share."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from flawspot.datasets.dataset import Sample
from flawspot.detections import Detections
from flawspot.runtime.backends import OpenVinoBackend
from flawspot.runtime.modelfile import read_model_file

FLAWSPOT = [sys.executable, "-m", "flawspot"]
TINY_YOLO = {"width": 0.0625, "depth": 0.1, "size": 64, "batch": 2}


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def program(name):
    """Its path. Without it a test is skipped, except in CI."""
    if not (path := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on the PATH")
    return path


def looks_twice(model):
    """Whether an image and its mirror image get the same scores."""
    backend, image = OpenVinoBackend(read_model_file(model)[0].graph), noise(0, 96, 64)
    scores = [np.sort(backend(view.copy())[1], axis=0) for view in (image, image[:, ::-1])]
    return np.allclose(*scores, rtol=1e-5, atol=0)


def noise(seed, width=64, height=48):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def write_image(path, seed=0, width=64, height=48):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(seed, width, height)).save(path)
    return path


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
    return path


def sample(boxes=(), labels=None, *, name="a", size=(100, 100), crowd=None, split=None, path=None):
    return Sample(
        path=path or Path(f"{name}.png"),
        width=size[0],
        height=size[1],
        fingerprint=name,
        boxes=np.array(boxes, float).reshape(-1, 4),
        labels=tuple(labels or ["dent"] * len(boxes)),
        crowd=np.array(crowd or [False] * len(boxes), bool),
        split=split,
    )


def detections(rows, classes=("dent",)):
    """From (class id, score, box) rows."""
    rows = sorted(rows, key=lambda row: -row[1])
    return Detections(
        np.array([row[2] for row in rows], np.float32).reshape(-1, 4),
        np.array([row[1] for row in rows], np.float32),
        np.array([row[0] for row in rows], np.intp),
        tuple(classes),
    )


def edited_model(source, target, member, change):
    """A copy of a model file in which `change` has rewritten one member's bytes."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return target


def edited_manifest(source, target, **fields):
    return edited_model(
        source, target, "manifest.json", lambda old: json.dumps(json.loads(old) | fields)
    )
