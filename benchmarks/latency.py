"""Decoded image in, boxes out: flawspot beside Ultralytics YOLO11n, both on OpenVINO in f32.

    python benchmarks/latency.py MODEL IMAGES --peer-size 224

The peer is installed on first use into benchmarks/.peer. Exits with 1 if the target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import venv
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import flawspot
from flawspot.api.imagefiles import find_images

HERE = Path(__file__).resolve().parent
TARGET = 2.0  # times as fast as the peer


def peer_python() -> Path:
    home = HERE / ".peer"
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (home / "ready").exists():
        venv.create(home, with_pip=True)
        # Ultralytics is AGPL: it goes only here, with the same OpenVINO as flawspot's.
        # Its export calls torch.jit.trace, which PyTorch 2.16 no longer has.
        packages = ["ultralytics", "torch<2.15", f"openvino=={version('openvino')}"]
        subprocess.run([python, "-m", "pip", "install", *packages], check=True)
        (home / "ready").touch()
    return python


def start(python: Path | str, job: dict[str, Any]) -> subprocess.Popen[str]:
    work = HERE / ".work"
    work.mkdir(exist_ok=True)
    quiet = {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_VERBOSE": "false",
        "YOLO_CONFIG_DIR": str(work),
        "OPENVINO_TELEMETRY_OPTOUT": "1",
    }
    return subprocess.Popen(
        [python, HERE / "worker.py", json.dumps(job)],
        cwd=work,
        env=os.environ | quiet,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def reply(worker: subprocess.Popen[str], ask: bool = True) -> Any:
    assert worker.stdin
    assert worker.stdout
    if ask:
        time.sleep(0.2)  # the other side's threads stop spinning
        print(file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or sys.exit("a worker failed; see above"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--peer-size", type=int, required=True, help="the peer's input, in pixels")
    parser.add_argument("--peer-weights", type=Path, help="a trained YOLO11n (default: untrained)")
    parser.add_argument("--peer-python", type=Path, help="an environment that has Ultralytics")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()

    files = find_images(options.images)
    job = {
        "model": str(options.model.resolve()),
        "images": [str(file.path.resolve()) for file in files[:: max(len(files) // 40, 1)]],
        "classes": len(flawspot.load_model(options.model).classes),
        "size": options.peer_size,
        "weights": options.peer_weights and str(options.peer_weights.resolve()),
    }
    pythons = {"flawspot": sys.executable, "peer": options.peer_python or peer_python()}
    with ExitStack() as stack:
        workers = [stack.enter_context(start(p, job | {"side": s})) for s, p in pythons.items()]
        sides = [reply(worker, ask=False) for worker in workers]
        rounds = [[median(reply(worker)) for worker in workers] for _ in range(options.rounds)]

    print(f"{os.cpu_count()} cores, {len(job['images'])} images, {options.rounds} rounds in turn\n")
    print("| Detector | OpenVINO | Boxes an image | Median ms | Range of rounds |")
    print("|---|---|---|---|---|")
    for side, times in zip(sides, zip(*rounds, strict=True), strict=True):
        print(
            f"| {side['name']} | {side['openvino']} | {side['boxes']:.1f} "
            f"| {median(times):.2f} | {min(times):.2f} to {max(times):.2f} |"
        )
    ratio = median(peer / ours for ours, peer in rounds)
    print(f"\nflawspot is {ratio:.2f} times as fast. The target is {TARGET:g}.")
    return 0 if ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
