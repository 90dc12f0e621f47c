"""Each limit on images, models and recipes, passed at full size under a cap of 2 GiB. Linux only.

    python benchmarks/file_limits.py

A case passes if the command names the limit in 10 seconds, with no traceback. Last, a picture of
150 megapixels, which is within the limits, must give its result.
"""

import io
import struct
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import simplejpeg
from capped import refusal, run_flawspot, sized
from figures import Figure, report
from PIL import Image

from flawspot.images import read_image

STORED = Path(__file__).resolve().parents[1] / "tests" / "stored" / "model-2"
MODEL, PHOTO = STORED / "panel.flawspot", STORED / "good_01.jpg"


def png_of(width, height):
    def make(file):
        Image.new("RGB", (8, 8)).save(small := io.BytesIO(), "PNG")
        content = bytearray(small.getvalue())
        content[16:24] = struct.pack(">II", width, height)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        file.write_bytes(content)

    return make


def many_scans(file):
    Image.new("L", (8000, 8000)).save(plain := io.BytesIO(), "JPEG", progressive=True)
    content = plain.getvalue()[:-2]
    file.write_bytes(content + content[content.rindex(b"\xff\xda") :] * 20_000 + b"\xff\xd9")


def model_with(member, piece, times, method=zipfile.ZIP_DEFLATED):
    def make(file):
        with zipfile.ZipFile(MODEL) as old, zipfile.ZipFile(file, "w", method, True, 1) as new:
            for name in old.namelist():
                with new.open(name, "w", force_zip64=True) as target:
                    target.writelines([piece] * times if name == member else [old.read(name)])

    return make


def text(content):
    return lambda file: file.write_text(content())


CASES = {  # the kind of file, its maker, and words of the refusal
    "image of 3 GiB": ("image", sized("", 3072), "limit of 1,024 MiB"),
    "179 megapixels": ("image", png_of(13_380, 13_380), "178 megapixels"),
    "4 gigapixels": ("image", png_of(65_000, 65_000), "178 megapixels"),
    "one row of 170 million pixels": ("image", png_of(170_000_000, 1), "on a side"),
    "JPEG of 20,000 scans": ("image", many_scans, "100 scans"),
    "model of 3 GiB": ("model", sized("", 3072), "limit of 1,024 MiB"),
    "graph that unpacks to 3 GiB": (
        "model",
        model_with("graph.onnx", bytes(1 << 20), 3072),
        "limit",
    ),
    "manifest of 300 MiB": (
        "model",
        model_with("manifest.json", b"[]," * 350_000, 300, zipfile.ZIP_STORED),
        "limit",
    ),
    "manifest nesting": (
        "model",
        model_with("manifest.json", b"[", 100_000, zipfile.ZIP_STORED),
        "damaged",
    ),
    "recipe of 3 GiB": ("recipe", sized("", 3072), "limit of 4 MiB"),
    "recipe, nested lists": ("recipe", text(lambda: "a = " + "[" * 4_000_000), "nested"),
    "recipe, nested keys": ("recipe", text(lambda: "a." * 2_000_000 + "a = 1"), "nested"),
}


def attempt(kind, make, words):
    with tempfile.TemporaryDirectory() as folder:
        make(file := Path(folder, "file"))
        commands = {
            "image": ("detect", MODEL, file),
            "model": ("detect", file, PHOTO),
            "recipe": ("inspect", file, PHOTO),
        }
        run = run_flawspot(*commands[kind], cap_bytes=2 << 30)
    yield from refusal(run, run.messages, words)


def large_picture():
    with tempfile.TemporaryDirectory() as folder:
        panel = read_image(PHOTO)
        grid = (10_000 // panel.shape[0] + 1, 15_000 // panel.shape[1] + 1)
        (file := Path(folder, "a.jpg")).write_bytes(
            simplejpeg.encode_jpeg(np.tile(panel, (*grid, 1)))
        )
        run = run_flawspot("detect", MODEL, file, "--json")
    yield Figure(
        "studs found, of those there", run.output.count('"stud"') / 7 / np.prod(grid), 0.99
    )
    yield Figure("seconds", run.seconds)
    yield Figure("peak MiB", run.peak_mib, most=2048)


if __name__ == "__main__":
    cases = {name: attempt(*case) for name, case in CASES.items()}
    sys.exit(report(cases | {"150 megapixels": large_picture()}))
