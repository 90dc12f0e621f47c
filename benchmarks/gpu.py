"""flawspot beside Ultralytics' YOLO11n on an NVIDIA GPU: training for the same time, and latency.

    python benchmarks/gpu.py DATA_ROOT [SET...]

Needs the extras `train` and `cuda`. What it trains stays in benchmarks/.work/speed.
Exits with 1 if a target is missed.
"""

import subprocess
import sys

import numpy as np
import timing
from figures import Figure, report
from peers import Peer
from speed import HOME, PEER_SIZES, contest_parser, cpu_facts, in_yolo_form, made

import flawspot


def contest(data, options):
    folder, minutes = HOME / data.name, options.minutes
    yolo, images = in_yolo_form(data)
    size = options.peer_size or PEER_SIZES[data.name]
    peer = Peer("yolo11n", yolo, size, minutes, options.pretrained, "cuda")
    made(own := folder / f"fast-{minutes:g}min-cuda.flawspot", "train", data, "--minutes", minutes)
    scores = {"fast": flawspot.eval(own, data, split="val"), "YOLO11n": peer.metrics()}

    jobs = {
        ("fast", "onnx", "f32"): {"model": own, "device": "cuda"},
        ("fast", "openvino, on the processor", "f32"): {"model": own},
    }
    for backend, precision in (("pytorch", "f32"), ("pytorch", "f16"), ("onnx", "f32")):
        job = {"model": peer.exported(backend), "size": size, "precision": precision}
        jobs["YOLO11n", backend, precision] = job | {"device": "cuda"}
    times = timing.detectors(jobs, images[:: max(len(images) // 30, 1)], rounds=7)
    timing.print_table(data.name, times, {key: scores[key[0]] for key in jobs})

    on_gpu, _, *theirs = times.values()
    steps = flawspot.load_model(own).manifest.training.checkpoints[-1].step
    return [
        Figure("training steps", steps),
        Figure("AP50", scores["fast"].ap50, scores["YOLO11n"].ap50),
        Figure("times as fast", min(map(on_gpu.times_as_fast_as, theirs)), 2),
        Figure(
            "largest change of a score from the processor's", disagreement(own, images), most=1e-3
        ),
    ]


def disagreement(model, images):
    models = [flawspot.load_model(model, device=device) for device in ("cpu", "cuda")]
    pairs = ([m.detect(image).scores for m in models] for image in images)
    return max(np.abs(a - b).max(initial=0) if len(a) == len(b) else 1 for a, b in pairs)


def main():
    options = contest_parser(__doc__, minutes=0.5).parse_args()
    card = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    print(f"{subprocess.check_output(card, text=True).strip()}; {cpu_facts()['model name']}.")
    print(f"The peer starts from {'pretrained' if options.pretrained else 'RANDOM'} weights.")
    return report({name: contest(options.root / name, options) for name in options.sets})


if __name__ == "__main__":
    sys.exit(main())
