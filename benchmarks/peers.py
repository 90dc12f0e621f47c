"""The peers: their environment, and their trained and exported models, which are kept for reuse."""

import json
import os
import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from figures import WORK

import flawspot

HERE = Path(__file__).resolve().parent
NAMES = {"yolo11n": "YOLO11n", "yolo26n": "YOLO26n"}
ENVIRONMENT = os.environ | {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
    "YOLO_CONFIG_DIR": str(WORK),
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "NNCF_CI": "1",  # no usage data
}


@cache
def program(name):
    """In the peers' environment, which is installed on first use."""
    home = HERE / ".peer"
    programs = home / ("Scripts" if os.name == "nt" else "bin")
    if not (home / "ready").exists():
        venv.create(home, with_pip=True)
        # Ultralytics is AGPL: it goes only here, with the same OpenVINO as flawspot's.
        # Its export calls torch.jit.trace, which PyTorch 2.16 no longer has.
        packages = ["ultralytics", "torch<2.15", f"openvino=={version('openvino')}"]
        packages += ["nncf", "onnx", "onnxslim", "sahi"]
        packages += ["onnxruntime-gpu" if shutil.which("nvidia-smi") else "onnxruntime"]
        subprocess.run([programs / "python", "-m", "pip", "install", *packages], check=True)
        (home / "ready").touch()
    return programs / name


@dataclass(frozen=True)
class Peer:
    name: str
    data: Path  # in YOLO's layout
    size: int
    minutes: float
    pretrained: Path | None  # a folder with yolo11n.pt and yolo26n.pt
    device: str = "cpu"

    @property
    def folder(self):
        start = "pretrained" if self.pretrained else "scratch"
        start += "" if self.device == "cpu" else f"-{self.device}"
        return self.data.parent / f"{self.name}-{self.size}px-{self.minutes:g}min-{start}"

    def trained(self):
        start = self.pretrained / f"{self.name}.pt" if self.pretrained else f"{self.name}.yaml"
        return self._made("trained.pt", "train", start=str(start), minutes=self.minutes)

    def exported(self, backend, int8=False, size=None):
        """`backend` is pytorch, onnx or openvino."""
        trained, size = self.trained(), size or self.size
        if backend == "pytorch":
            return trained
        out = (
            f"{size}{'-int8' if int8 else ''}{'.onnx' if backend == 'onnx' else '_openvino_model'}"
        )
        return self._made(out, "export", format=backend, int8=int8, size=size)

    def metrics(self, int8=False):
        model = self.exported("openvino" if self.device == "cpu" else "pytorch", int8)
        images = sorted(map(str, (self.data / "images" / "val").iterdir()))
        results = self._made(f"{model.name}.json", "score", model=str(model), images=images)
        return flawspot.eval(results, self.data, split="val")

    def _made(self, out, task, **job):
        if not (self.folder / out).exists():
            print(f"{self.folder.name}: {task} {out}", file=sys.stderr)
            self.folder.mkdir(parents=True, exist_ok=True)
            job = {"data": str(self.data / "data.yaml"), "size": self.size, "out": out} | job
            job["device"] = self.device
            command = [program("python"), HERE / "peer.py", task, json.dumps(job)]
            subprocess.run(command, cwd=self.folder, env=ENVIRONMENT, stdout=sys.stderr, check=True)
        return self.folder / out
