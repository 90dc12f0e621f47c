"""From a PyTorch network to the ONNX graph that every back end runs."""

import copy
import io
import warnings

import torch
from torch import Tensor, nn

from flawspot.training.networks.folding import folded
from flawspot.training.networks.network import Network


class InferenceGraph(nn.Module):
    """The contract of all graphs: an 8-bit image in, boxes and class scores out."""

    def __init__(self, network: Network, fold: bool, twice: bool = False) -> None:
        super().__init__()
        self.network = (folded(network) if fold else copy.deepcopy(network)).cpu()
        self.twice = twice

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        if self.twice:
            return self.network.look_twice(image)
        predictions = self.network(image)
        return predictions.boxes, predictions.scores


def to_onnx(network: Network, fold: bool = True, twice: bool = False) -> bytes:
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but quick enough to run at every validation.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            InferenceGraph(network, fold, twice).eval(),
            (torch.zeros(1, 64, 96, 3, dtype=torch.uint8),),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            do_constant_folding=fold,  # the exporter would fold batch norms by itself
            input_names=["image"],
            output_names=["boxes", "scores"],
            dynamic_axes={
                "image": {1: "height", 2: "width"},
                "boxes": {1: "cells"},
                "scores": {1: "cells"},
            },
        )
    return graph.getvalue()
