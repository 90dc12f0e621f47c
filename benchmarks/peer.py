"""Trains and exports one of Ultralytics' models. It runs in the peers' own environment.

    python peer.py train|export|score JOB_AS_JSON

Everything is written to the current folder.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import torch
from ultralytics import YOLO

# For a short run on a processor: a step for each small batch, AdamW, a short warm-up, mild
# augmentation, images in memory, and no time spent on validation.
SHORT_RUN = {
    "batch": 8,
    "nbs": 8,
    "optimizer": "AdamW",
    "lr0": 0.002,
    "momentum": 0.9,
    "warmup_epochs": 0.5,
    "warmup_bias_lr": 0.0,
    "mosaic": 0.0,
    "scale": 0.2,
    "cache": "ram",
    "amp": False,
    "deterministic": False,
    "val": False,
    "plots": False,
}
ON_A_GPU = {"batch": 32, "nbs": 32, "amp": True}


def train(job):
    """The minutes count only its training loop, and not start-up, reading or saving."""
    model = YOLO(job["start"])
    # Left to itself, it trains on one core fewer than there are.
    model.add_callback(
        "on_train_start", lambda _: torch.set_num_threads(len(os.sched_getaffinity(0)))
    )
    where = {"project": Path.cwd(), "name": "run", "exist_ok": True, "device": job["device"]}
    how = SHORT_RUN | (ON_A_GPU if job["device"] == "cuda" else {})
    model.train(data=job["data"], imgsz=job["size"], time=job["minutes"] / 60, **how, **where)
    shutil.copy(model.trainer.last, "trained.pt")


def export(job):
    options = {"format": job["format"], "imgsz": job["size"]}
    if job["int8"]:
        options |= {"quantize": 8, "data": job["data"]}
    Path(YOLO("trained.pt").export(**options)).rename(job["out"])


def score(job):
    """Writes COCO results, so that one evaluator scores every side."""
    model, rows = YOLO(job["model"], task="detect"), []
    for image in job["images"]:
        (found,) = model.predict(
            image, imgsz=job["size"], conf=0.001, device=job["device"], verbose=False
        )
        for x1, y1, x2, y2, confidence, class_id in found.boxes.data.tolist():
            names = {"image_id": Path(image).name, "category_id": model.names[int(class_id)]}
            rows.append({**names, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": confidence})
    Path(job["out"]).write_text(json.dumps(rows))


if __name__ == "__main__":
    {"train": train, "export": export, "score": score}[sys.argv[1]](json.loads(sys.argv[2]))
