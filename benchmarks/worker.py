"""Times one detector on request. Each side runs in a process and an environment of its own.

It prints a JSON line about itself, then a JSON line of timings for each line that it reads.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2

Detect = Callable[[Any], int]  # a decoded image to the number of boxes


def flawspot_side(job: dict[str, Any]) -> tuple[Detect, str]:
    import flawspot

    model = flawspot.load_model(job["model"])
    return lambda image: len(model.detect(image).boxes), f"flawspot {version('flawspot')}"


def peer_side(job: dict[str, Any]) -> tuple[Detect, str]:
    import openvino
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    if job["weights"]:
        network = YOLO(job["weights"])
    else:  # untrained, it finds nothing and so has no boxes to sort: this favours the peer
        network = YOLO("yolo11n.yaml")
        network.model = DetectionModel("yolo11n.yaml", nc=job["classes"], verbose=False)
        network.save("yolo11n-untrained.pt")
        network = YOLO("yolo11n-untrained.pt")
    exported = network.export(format="openvino", imgsz=job["size"])

    # OpenVINO would choose bf16 where it can, and flawspot runs in f32.
    compile_model = openvino.Core.compile_model

    def compile_in_f32(core: Any, model: Any, device_name: Any = None, config: Any = None) -> Any:
        settings = {**(config or {}), "INFERENCE_PRECISION_HINT": "f32"}
        return compile_model(core, model, "CPU", settings)

    openvino.Core.compile_model = compile_in_f32
    model = YOLO(exported, task="detect")

    def detect(image: Any) -> int:
        return len(model.predict(image, imgsz=job["size"], device="cpu", verbose=False)[0].boxes)

    return detect, f"Ultralytics {version('ultralytics')} YOLO11n at {job['size']} px"


def main() -> None:
    job = json.loads(sys.argv[1])
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints stays out of the replies
    ours = job["side"] == "flawspot"
    detect, name = (flawspot_side if ours else peer_side)(job)
    order = cv2.IMREAD_COLOR_RGB if ours else cv2.IMREAD_COLOR
    images = [cv2.imread(str(Path(path)), order) for path in job["images"]]
    boxes = sum(map(detect, images)) / len(images)  # this warms up, too
    about = {"name": name, "openvino": version("openvino"), "boxes": boxes}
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
