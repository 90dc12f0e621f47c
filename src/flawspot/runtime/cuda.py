"""Running a graph on an NVIDIA GPU, through ONNX Runtime, in full 32-bit floats."""

import os
import sys
from contextlib import redirect_stdout

from flawspot.boxes import Floats
from flawspot.errors import FlawspotError, needs_extra, not_run
from flawspot.images import Pixels

_PROVIDER = "CUDAExecutionProvider"
_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}  # TF32 keeps only 10 bits


class CudaBackend:
    def __init__(self, graph: bytes) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        with needs_extra("cuda", "the device cuda"):
            import onnxruntime

        if _PROVIDER not in onnxruntime.get_available_providers():
            raise FlawspotError(
                "the device cuda needs onnxruntime-gpu, and this onnxruntime has no CUDA provider; "
                "uninstall it, and install flawspot's 'cuda' extra"
            )
        with redirect_stdout(sys.stderr):  # it prints its troubles
            onnxruntime.preload_dlls()  # CUDA's libraries, where pip put them
        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 3  # it would warn that the processor works out the shapes
        try:
            self._session = onnxruntime.InferenceSession(
                graph, settings, providers=[(_PROVIDER, _OPTIONS)], enable_fallback=False
            )
        except Exception as error:  # its errors share no other base
            raise not_run(error) from error
        # Where CUDA's libraries do not load, it goes on with the processor.
        if _PROVIDER not in self._session.get_providers():
            raise FlawspotError("ONNX Runtime could not use the GPU; its message above says why")

    def __call__(self, image: Pixels, /) -> tuple[Floats, Floats]:
        try:
            boxes, scores = self._session.run(None, {"image": image[None]})
        except Exception as error:
            raise not_run(error) from error
        return boxes[0], scores[0]
