"""Each limit on labels and archives, passed at full size under a cap of 2 GiB. Linux only.

    python benchmarks/label_limits.py

A case passes if the command names the limit in 10 seconds, with no traceback.
"""

import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from capped import refusal, run_flawspot, sized
from figures import Figure, report
from PIL import Image

MIB = 1 << 20
CSV = "ImageID,LabelName,XMin,XMax,YMin,YMax\n"
LAUGHS = '<!ENTITY e0 "x">' + "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(12))
ALIASES = "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))
Make = Callable[[Path], object]


def repeated(start: str, piece: str = "", times: int = 0) -> Make:
    return lambda file: file.write_text(start + piece * times)


def zip_of_zeros(file: Path) -> None:
    archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("a.bmp", "w", force_zip64=True) as member:
        for _ in range(3 << 10):
            member.write(bytes(MIB))


def zip_of(names: Callable[[], Iterator[str]]) -> Make:
    def make(file: Path) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for name in names():
                archive.writestr(name, "")

    return make


CASES: dict[str, tuple[str, Make, str]] = {  # a file's name, its maker, and words of the refusal
    "JSON of 3 GiB": ("all.json", sized("{", 3072), "limit of 512 MiB"),
    "XML of 3 GiB": ("all.xml", sized("<annotations>", 3072), "limit of 256 MiB"),
    "CSV of 3 GiB": ("all.csv", sized(CSV, 3072), "limit of 256 MiB"),
    "YOLO text of 3 GiB": ("a.txt", sized("0 .5 .5 .5 .5\n", 3072), "limit of 8 MiB"),
    "image list of 3 GiB": ("train.txt", sized("a.png\n", 3072), "limit of 64 MiB"),
    "class list of 3 GiB": ("classes.txt", sized("dent\n", 3072), "limit of 0.25 MiB"),
    "YAML of 3 GiB": ("data.yaml", sized("names: [", 3072), "limit of 0.25 MiB"),
    "JSON, 150 million lists": ("all.json", repeated("[", "[],", 150_000_000), "10,000,000"),
    "JSON, 120 million numbers": ("all.json", repeated("[", "0.1,", 120_000_000), "limit"),
    "XML, 60 million tags": ("all.xml", repeated("<a>", "<a/>", 60_000_000), "10,000,000"),
    "XML, a tag of 250 MiB": ("all.xml", repeated('<a b="', "x", 250 * MIB), "limit of 16 MiB"),
    "CSV, 200 million lines": ("all.csv", repeated(CSV, "\n", 200_000_000), "10,000,000"),
    "CSV, 200 million cells": ("all.csv", repeated(CSV, ",", 200_000_000), "limit"),
    "JSON nesting": ("all.json", repeated("", "[", 5_000_000), "nesting"),
    "XML nesting": ("all.xml", repeated("", "<a>", 5_000_000), "nesting"),
    "YAML nesting": ("data.yaml", repeated("names: ", "[", 200_000), "nesting"),
    "XML entities": ("all.xml", repeated(f"<!DOCTYPE a [{LAUGHS}]><a>&e12;</a>"), "entities"),
    "YAML aliases": ("data.yaml", repeated(f"{ALIASES}names: *a12"), "aliases"),
    "zip of 3 GiB of zeros": ("a.zip", zip_of_zeros, "100 times"),
    "zip of 1.1 million files": ("a.zip", zip_of(lambda: map(str, range(1_100_000))), "1,000,000"),
    "zip nesting": ("a.zip", zip_of(lambda: iter(["a/" * 30_000 + "a"])), "nesting"),
    "zip that leaves its folder": ("a.zip", zip_of(lambda: iter(["../a"])), "outside"),
    "results of 3 GiB": ("results.json", sized("[", 3072), "limit of 512 MiB"),
    "results nesting": ("results.json", repeated("", "[", 5_000_000), "nesting"),
}


def attempt(name: str, make: Make, words: str) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        Image.new("L", (8, 8)).save(folder / "a.png")
        if name.endswith(".txt"):
            (folder / "a.txt").write_text("0 .5 .5 .5 .5")
        make(file := folder / name)
        command = ["eval", file] if name == "results.json" else ["check"]
        run = run_flawspot(*command, file if name == "a.zip" else folder, cap_bytes=2 << 30)
    yield from refusal(run, run.output + run.messages, words)
    yield Figure("peak MiB", run.peak_mib, most=2048)


if __name__ == "__main__":
    sys.exit(report({name: attempt(*case) for name, case in CASES.items()}))
