"""Running a graph. Every graph keeps one contract, so a back end knows nothing of presets."""

import io
import os
import threading
from contextlib import nullcontext
from queue import SimpleQueue
from typing import Any, Literal, Protocol

from flawspot.boxes import Floats
from flawspot.errors import FlawspotError, ModelError, not_run
from flawspot.images import Pixels
from flawspot.runtime.cuda import CudaBackend

Device = Literal["cpu", "cuda"]

# A graph compiled for one size is faster, but each costs time and memory. A line has few sizes.
_FIXED_SIZES = 3
_MOST_INT8_SIZES = 8  # always fixed: a graph for any size rounds differently, which moves scores
_MOST_PIXELS_FOR_ONE_CORE = 640 * 640  # a larger input keeps every core busy by itself
_CONTROL_FLOW = {"If", "Loop", "TensorIterator"}
# OpenVINO's binding deadlocks if two threads hand it their first array at the same moment.
_first_run, _has_run = threading.Lock(), threading.Event()


class Backend(Protocol):
    def __call__(self, image: Pixels, /) -> tuple[Floats, Floats]:
        """(H, W, 3) RGB in; (N, 4) boxes in its pixels and (N, classes) scores out."""


def open_backend(graph: bytes, device: Device, threads: int) -> Backend:
    if device == "cuda":
        _read(graph)
        return CudaBackend(graph)
    if device != "cpu":
        raise FlawspotError(f"the device must be cpu or cuda, not '{device}'")
    return OpenVinoBackend(graph, threads)


class OpenVinoBackend:
    """Floats have 32 bits, so that a verdict does not depend on the processor's features.

    Small images from up to `threads` callers run side by side, each on its share of the cores.
    """

    def __init__(self, graph: bytes, threads: int = 1) -> None:
        self._core, self._reader, self._graph = _read(graph)
        self._threads = threads
        self._is_int8 = b"QuantizeLinear" in graph
        # The requests that are free, by the image's shape and their number. None serves any shape.
        self._free: dict[tuple[tuple[int, ...] | None, int], SimpleQueue[Any]] = {}
        self._compiling = threading.Lock()

    def __call__(self, image: Pixels, /) -> tuple[Floats, Floats]:
        try:
            request = (free := self._requests(image.shape)).get()
            try:
                with nullcontext() if _has_run.is_set() else _first_run:
                    outputs = request.infer(image[None], share_inputs=True)
                    _has_run.set()
            finally:
                free.put(request)
        except RuntimeError as error:
            raise not_run(error) from error
        return outputs[0][0], outputs[1][0]

    def _requests(self, shape: tuple[int, ...]) -> SimpleQueue[Any]:
        streams = self._threads if shape[0] * shape[1] <= _MOST_PIXELS_FOR_ONE_CORE else 1
        with self._compiling:
            has_room = (shape, streams) in self._free or len(self._free) < _FIXED_SIZES
            fixed = shape if has_room or self._is_int8 else None
            if (fixed, streams) not in self._free:
                if len(self._free) >= _MOST_INT8_SIZES and self._is_int8:
                    del self._free[next(iter(self._free))]
                graph = self._graph.clone()
                if fixed:
                    graph.reshape([1, *fixed])
                settings: dict[str, object] = {"INFERENCE_PRECISION_HINT": "f32"}
                if streams > 1:
                    settings |= {"NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False}
                compiled = self._core.compile_model(graph, "CPU", settings)
                self._free[fixed, streams] = SimpleQueue()
                for _ in range(streams):
                    self._free[fixed, streams].put(compiled.create_infer_request())
            return self._free[fixed, streams]


def _read(graph: bytes) -> tuple[Any, Any, Any]:
    """OpenVINO's core, its reader, and the checked graph, which must not outlive the reader."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # read when openvino is imported
    import openvino
    from openvino.frontend import FrontEndManager

    # Left to choose, OpenVINO would try its readers of other formats on a stranger's file.
    core, reader = openvino.Core(), FrontEndManager().load_by_framework("onnx")
    try:
        model = reader.convert(reader.load(io.BytesIO(graph)))
    except Exception as error:  # its readers' errors share no other base
        raise ModelError("its graph is not valid ONNX") from error
    if _CONTROL_FLOW & {node.get_type_name() for node in model.get_ops()}:
        raise ModelError("its graph has loops or branches, which no flawspot model does")
    if (len(model.inputs), len(model.outputs)) != (1, 2):
        raise ModelError("its graph does not take an image and give boxes and scores")
    return core, reader, model
