"""Time and memory from small inputs to large ones, through Python and the command line.

    python benchmarks/width.py [--images 10000]

The pictures are generated, with spots of 10 px, so the model sees every pixel. Linux only.
"""

import argparse
import logging
import os
import sys
import tempfile
import time
from pathlib import Path

from capped import run_flawspot
from figures import Figure, report
from spots import spot_model, write_spotted

import flawspot

SMALL, MEDIUM, LARGE = (200, 200), (1728, 1152), (5472, 3648)  # 0.04, 2 and 20 megapixels


def folder_of(home, size, spots, images):
    """With labels. Past 50 images, they repeat."""
    folder = home / f"{size[0]}-{spots}-{images}"
    for number in range(images):
        if number < 50:
            write_spotted(folder / f"{number}.jpg", size, spots, number, labels=True)
        else:
            for suffix in ("jpg", "txt"):
                os.link(folder / f"{number % 50}.{suffix}", folder / f"{number}.{suffix}")
    return folder


def both_ways(case, command, *arguments, **options):
    """Prints a row, and gives the command line's run."""
    words = [word for key, value in options.items() for word in (f"--{key}", value)]
    run = run_flawspot(command, *arguments, *words)
    assert run.status in (0, 1), run.messages
    start = time.perf_counter()
    getattr(flawspot, command)(*arguments, **options)
    name = " ".join([command, *(word for word in words if word in ("--draw", "--report"))])
    seconds = time.perf_counter() - start
    print(
        f"| {case} | `{name}` | {seconds:.2f} | {run.seconds:.2f} | {run.peak_mib:.0f} |",
        flush=True,
    )
    return run


def figures(home, most):
    model, runs = spot_model(), {}
    print("| Input | Command | Python, s | Command line, s | Peak MiB |\n" + "|---" * 5 + "|")
    cases = [(SMALL, 3, 1), (SMALL, 3, most // 10), (SMALL, 3, most)]
    cases += [(MEDIUM, 3, 2), (LARGE, 3, 2), (LARGE, 1000, 2)]
    for size, spots, images in cases:
        case = f"{images:,} of {size[0]} x {size[1]}, {spots:,} spots each"
        parts, recipe = folder_of(home, size, spots, images), home / f"{size[0]}.toml"
        if not recipe.exists():
            good = folder_of(home, size, 0, 2)
            both_ways(f"2 of {size[0]} x {size[1]}, no spots", "teach", model, good, out=recipe)
        runs[size, spots, images] = both_ways(case, "detect", model, parts)
        if images == most:
            continue
        both_ways(case, "inspect", recipe, parts, draw=home / "drawn")
        if images > 1:
            both_ways(case, "eval", model, parts, report=home / "report.html")
            both_ways(case, "check", parts)
            both_ways(case, "calibrate", recipe, parts, out=home / "calibrated.toml")
            both_ways(case, "validate", recipe, parts)
    few, many = runs[SMALL, 3, most // 10], runs[SMALL, 3, most]
    print()
    return [
        Figure("ten times the images: times as long", many.seconds / few.seconds, most=11),
        Figure("ten times the images: MiB more", max(many.peak_mib - few.peak_mib, 0), most=20),
        Figure(
            "ten times the pixels: times as long",
            runs[LARGE, 3, 2].seconds / runs[MEDIUM, 3, 2].seconds,
            most=11,
        ),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=10_000)
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(report({"generated": figures(Path(folder), parser.parse_args().images)}))
