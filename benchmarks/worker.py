"""Times one detector on request. Each runs in a process of its own, in its own environment.

It prints a JSON line about itself, then a JSON line of timings for each line that it reads.
"""

import json
import os
import sys
import time
from importlib.metadata import packages_distributions, version

import cv2


def flawspot_side(job):
    import flawspot

    model = flawspot.load_model(job["model"], device=job["device"])
    return lambda image: len(model.detect(image).boxes), ["flawspot", "openvino"]


def peer_side(job):
    import openvino
    import torch
    from ultralytics import YOLO

    compile_model = openvino.Core.compile_model

    def compile_in_f32(core, model, device_name=None, config=None):
        settings = {**(config or {}), "INFERENCE_PRECISION_HINT": "f32"}
        return compile_model(core, model, "CPU", settings)

    if job["precision"] == "f32":  # OpenVINO would choose bf16 where it can
        openvino.Core.compile_model = compile_in_f32
    packages = ["ultralytics", "openvino", *packages_distributions()["onnxruntime"], "torch"]
    if job.get("sahi"):
        return _sliced(job), [*packages, "sahi"]
    model = YOLO(job["model"], task="detect")

    options = {"imgsz": job["size"], "device": job["device"], "verbose": False}
    options |= {"quantize": 16} if job["precision"] == "f16" else {}

    def detect(image):
        return len(model.predict(image, **options)[0].boxes)

    detect(cv2.imread(job["images"][0]))
    if job["model"].endswith(".pt"):  # it has just set one core fewer than there are
        torch.set_num_threads(len(os.sched_getaffinity(0)))
    return detect, packages


def _sliced(job):
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    side = job["size"]
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", job["model"], task="detect", image_size=side, device="cpu"
    )
    # Its quickest settings that still see each small object whole.
    overlap = {"overlap_height_ratio": 0.05, "overlap_width_ratio": 0.05}
    return lambda image: len(
        get_sliced_prediction(
            image, model, side, side, perform_standard_pred=False, verbose=0, **overlap
        ).object_prediction_list
    )


def main():
    job = {"device": "cpu"} | json.loads(sys.argv[1])
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints stays out of the replies
    ours = job["model"].endswith(".flawspot")
    detect, packages = (flawspot_side if ours else peer_side)(job)
    order = cv2.IMREAD_COLOR_RGB if ours else cv2.IMREAD_COLOR
    images = [cv2.imread(path, order) for path in job["images"]]
    boxes = sum(map(detect, images)) / len(images)  # this warms up, too
    about = {"versions": [f"{name} {version(name)}" for name in packages], "boxes": boxes}
    print(json.dumps(about), file=replies, flush=True)
    for _ in sys.stdin:
        times = []
        for image in images:
            start = time.perf_counter()
            detect(image)
            times.append((time.perf_counter() - start) * 1000)
        print(json.dumps(times), file=replies, flush=True)


if __name__ == "__main__":
    main()
