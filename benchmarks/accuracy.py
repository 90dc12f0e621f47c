"""Trains on public data with default settings, and holds the saved models against the targets.

    python benchmarks/accuracy.py DATA_ROOT [SET...]

Runs the real commands, one at a time. Needs Linux or macOS, for each command's peak memory.
Exits with 1 if a target is missed. The models stay in benchmarks/.work.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from figures import WORK, Figure, report

import flawspot
from flawspot.boxes import sides
from flawspot.datasets.loading import load_dataset
from flawspot.evaluation.matching import score_image

# Minutes on a processor with bf16, AP50 and AP. Without bf16 the minutes are doubled.
TARGETS = {
    "neu-det": (5, 0.72, 0.34),
    "pcb": (10, 0.96, 0.70),
    "pitting": (5, 0.83, 0.52),
    "hardware": (10, None, None),
}
ACCURATE_TARGETS = {"neu-det": (30, 0.80, 0.44), "pcb": (30, 0.985, 0.78)}
_HAS_BF16 = "import torch; print(bool(torch.cpu.get_capabilities().get('avx512_bf16')))"


def run(*words: object) -> tuple[str, float, float]:
    """A flawspot command's output, its seconds, and its peak memory in MiB."""
    start = time.monotonic()
    command = [sys.executable, "-m", "flawspot", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return output, time.monotonic() - start, usage.ru_maxrss / unit


def small_washers(model: Path, data: Path) -> Iterator[Figure]:
    """Recall at the model's own thresholds and IoU 0.5, where the longer side is under 16 px."""
    loaded, found = flawspot.load_model(model), []
    for sample in load_dataset(data).split("val"):
        hits = score_image(sample, loaded.detect(sample.path), loaded.classes).matches[0]
        small = (sides(sample.boxes).max(axis=1) < 16) & (np.array(sample.labels) == "Washer")
        found += [label in hits for label in np.flatnonzero(small)]
    yield Figure(f"recall on {len(found)} washers under 16 px", float(np.mean(found)), 0.7)


def measure(name: str, data: Path, preset: str, minutes: float | None) -> Iterator[Figure]:
    _, ap50, ap = (TARGETS if preset == "fast" else ACCURATE_TARGETS)[name]
    model = WORK / f"{name}-{preset}.flawspot"
    if minutes:
        _, seconds, memory = run(
            "train", data, "--out", model, "--minutes", minutes, "--preset", preset
        )
        yield Figure("training, seconds", seconds, most=minutes * 60)
        yield Figure("training, peak MiB", memory, most=4096)
    scores = json.loads(run("eval", model, data, "--json")[0])
    yield Figure("AP50", scores["ap50"], ap50)
    yield Figure("AP", scores["ap"], ap)
    yield Figure("detection, peak MiB", run("detect", model, *data.glob("val*"))[2], most=500)
    if name == "hardware":
        yield from small_washers(model, data)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", type=Path, help=f"the folder that holds {', '.join(TARGETS)}")
    parser.add_argument("sets", nargs="*", help="(default: all that have a target)")
    parser.add_argument("--preset", choices=("fast", "accurate"), default="fast")
    parser.add_argument("--minutes", type=float, help="train for this long instead")
    parser.add_argument("--reuse", action="store_true", help="score the last run's models")
    options = parser.parse_args()
    # Asked in another process: a child's peak memory starts from its parent's.
    has_bf16 = subprocess.check_output([sys.executable, "-c", _HAS_BF16], text=True) == "True\n"

    targets = TARGETS if options.preset == "fast" else ACCURATE_TARGETS

    def minutes(name: str) -> float | None:
        return None if options.reuse else options.minutes or targets[name][0] * (2 - has_bf16)

    return report(
        {
            name: measure(name, options.root / name, options.preset, minutes(name))
            for name in options.sets or targets
        }
    )


if __name__ == "__main__":
    sys.exit(main())
