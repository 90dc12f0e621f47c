"""Running a graph. Every graph keeps one contract, so a back end knows nothing of presets."""

import io
import os
import threading
from typing import Any, Protocol

from flawspot.boxes import Floats
from flawspot.errors import ModelError
from flawspot.images import Pixels

# A graph compiled for one size is faster, but each costs time and memory. A line has few sizes.
_FIXED_SIZES = 3
_CONTROL_FLOW = {"If", "Loop", "TensorIterator"}


class Backend(Protocol):
    def __call__(self, image: Pixels, /) -> tuple[Floats, Floats]:
        """(H, W, 3) RGB in; (N, 4) boxes in its pixels and (N, classes) scores out."""


class OpenVinoBackend:
    """Runs in 32-bit floats, so that a verdict does not depend on the processor's features."""

    def __init__(self, graph: bytes) -> None:
        os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # read when openvino is imported
        import openvino
        from openvino.frontend import FrontEndManager

        self._core = openvino.Core()
        # Left to choose, OpenVINO would try its readers of other formats on a stranger's file.
        self._reader = FrontEndManager().load_by_framework("onnx")
        try:
            self._graph = self._reader.convert(self._reader.load(io.BytesIO(graph)))
        except Exception as error:  # its readers' errors share no other base
            raise ModelError("its graph is not valid ONNX") from error
        if _CONTROL_FLOW & {node.get_type_name() for node in self._graph.get_ops()}:
            raise ModelError("its graph has loops or branches, which no flawspot model does")
        if (len(self._graph.inputs), len(self._graph.outputs)) != (1, 2):
            raise ModelError("its graph does not take an image and give boxes and scores")
        self._requests: dict[tuple[int, ...] | None, Any] = {}  # None serves any size
        self._lock = threading.Lock()  # one inference already uses every core

    def __call__(self, image: Pixels, /) -> tuple[Floats, Floats]:
        with self._lock:
            try:
                outputs = self._request(image.shape).infer(image[None], share_inputs=True)
            except RuntimeError as error:
                cause = str(error).strip().splitlines()[-1]
                raise ModelError(f"its graph could not be run ({cause})") from error
            return outputs[0][0], outputs[1][0]

    def _request(self, shape: tuple[int, ...]) -> Any:
        key = shape if shape in self._requests or len(self._requests) < _FIXED_SIZES else None
        if key not in self._requests:
            graph = self._graph.clone()
            if key:
                graph.reshape([1, *key])
            settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
            compiled = self._core.compile_model(graph, "CPU", settings)
            self._requests[key] = compiled.create_infer_request()
        return self._requests[key]
