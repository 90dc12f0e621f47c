"""Distillation: a student learns what a trained network sees at each place of the same crop.

Networks split the work among their levels and anchors in different ways. So for each place, the
strongest of the student's cells there is held against the strongest of the teacher's.
"""

import torch
from torch import Tensor
from torch.nn import functional

from flawspot.training.losses import giou_loss
from flawspot.training.networks.folding import folded
from flawspot.training.networks.head import Predictions
from flawspot.training.networks.network import Network


class Teacher:
    def __init__(self, network: Network, size: tuple[int, int], strides: tuple[int, ...]) -> None:
        """`size` is that of a crop at the teacher's own scale. `strides` are the student's."""
        self._network, self._size, self._strides = folded(network), size, strides
        self._network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]

    def loss(
        self, images: Tensor, student: Predictions, box_weight: float
    ) -> tuple[Tensor, Tensor]:
        """Its sum over the places, and the weight to divide that by."""
        side, (width, height) = images.shape[1], self._size
        with torch.no_grad():
            pixels = images.permute(0, 3, 1, 2).float()
            if (width, height) != (side, side):
                pixels = functional.interpolate(pixels, (height, width), mode="bilinear")
            if self._network.mean.device != images.device:  # each process has a GPU of its own
                self._network.to(images.device)
            taught = self._network(pixels.permute(0, 2, 3, 1))
            places = student.points[: (side // self._strides[0]) ** 2] / side
            boxes = taught.boxes * places.new_tensor([side / width, side / height] * 2)
            cells = _cells_at(places, self._size, self._network.head.strides, boxes.shape[1])
            scores, boxes = _strongest(taught.scores, boxes, cells)
        cells = _cells_at(places, (side, side), self._strides, len(student.points))
        logits, own_boxes = _strongest(student.logits, student.boxes, cells)
        weights = scores.amax(dim=2).square()
        gaps = (logits.detach().sigmoid() - scores).abs()
        entropy = functional.binary_cross_entropy_with_logits(logits, scores, reduction="none")
        total = (entropy * gaps).sum() + box_weight * (giou_loss(own_boxes, boxes) * weights).sum()
        return total, weights.sum()


def _cells_at(
    places: Tensor, size: tuple[int, int], strides: tuple[int, ...], count: int
) -> Tensor:
    """(places, levels * anchors): which of `count` outputs cover each (x, y) from 0 to 1."""
    grids = torch.tensor([(size[0] // s, size[1] // s) for s in strides], device=places.device)
    on_level = grids.prod(dim=1)
    column, row = (places[:, None] * grids).long().unbind(2)
    cells = on_level.cumsum(0) - on_level + row * grids[:, 0] + column
    anchors = count // int(on_level.sum())
    return (cells[..., None] * anchors + torch.arange(anchors, device=places.device)).flatten(1)


def _strongest(scores: Tensor, boxes: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """At each place, each class's highest score, and the box of the highest of all."""
    covering = scores[:, cells]  # (B, places, cells there, classes)
    best = cells.expand(len(scores), -1, -1).gather(2, covering.amax(3).argmax(2, keepdim=True))
    return covering.amax(2), boxes.gather(1, best.expand(-1, -1, 4))
