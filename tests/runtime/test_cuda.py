from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import noise

from flawspot.runtime import cuda
from flawspot.runtime.backends import open_backend
from flawspot.runtime.manifest import FastSpec, YoloSpec
from flawspot.training.export import to_onnx
from flawspot.training.networks.network import Network
from flawspot.training.networks.quantising import quantised

FAST = FastSpec(backbone="mobilenetv4_conv_small", strides=(8, 16, 32), width=16)
YOLO = YoloSpec(strides=(8, 16, 32), width=0.125, depth=0.1, cbam=True, anchors=[(20, 30)] * 9)


@pytest.mark.parametrize(
    ("spec", "kind"), [(FAST, "f32"), (YOLO, "f32"), (FAST, "int8"), (FAST, "twice")]
)
def test_each_image_gets_its_own_scores_from_any_thread_at_any_size(spec, kind, monkeypatch):
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        monkeypatch.setattr(cuda, "_PROVIDER", "CPUExecutionProvider")
    torch.manual_seed(0)
    network, examples = Network(spec, 2), torch.tensor(np.stack([noise(n, 96, 96) for n in (1, 2)]))
    with torch.no_grad():
        for _ in range(40):  # with its starting statistics, it would see the same in every image
            network(examples)
    graph = to_onnx(
        quantised(network, [examples]) if kind == "int8" else network, twice=kind == "twice"
    )
    on_cpu, on_gpu = (open_backend(graph, device, 1) for device in ("cpu", "cuda"))
    images = [noise(n, 64 + 32 * (n % 5), 96) for n in range(20)]
    with ThreadPoolExecutor(4) as pool:
        found = [scores for _, scores in pool.map(on_gpu, images)]
    for number, scores in enumerate(found):
        own, other = (abs(scores - on_cpu(images[n])[1]).mean() for n in (number, number - 5))
        assert own < other * (0.7 if kind == "int8" else 0.01)
