"""An anchor-free head: each cell gives class scores and its distances to a box's four sides."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from flawspot.runtime.manifest import FastSpec
from flawspot.training.networks.neck import conv_block

RARE = -4.6  # the logit of 1%, where scores start
_SWAPPED = [2, 1, 0, 3]  # left for right
_MIRRORED_SAY = 0.25  # in a box: the network has learnt the labeller's margins, which have a side


class Predictions(NamedTuple):
    boxes: Tensor  # (B, cells, 4), in pixels of the input
    logits: Tensor  # (B, cells, classes)
    points: Tensor  # (cells, 2), the centre of each cell

    @property
    def scores(self) -> Tensor:
        return self.logits.sigmoid()


class DistanceHead(nn.Module):
    def __init__(self, spec: FastSpec, class_count: int) -> None:
        super().__init__()
        width, strides = spec.width, spec.strides
        self.strides = strides
        self.refine = nn.ModuleList(conv_block(width, width, 3) for _ in strides)
        if spec.slim:  # there it costs most, and small objects need no wider view
            self.refine[0] = nn.Identity()
        self.sides = nn.ModuleList(_output(width, 4, math.log(3)) for _ in strides)
        self.classes = nn.ModuleList(_output(width, class_count, RARE) for _ in strides)

    def outputs(self, levels: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """The sides and the classes of each level, not yet decoded."""
        refined = (refine(levels[level]) for level, refine in enumerate(self.refine))
        return [(self.sides[i](own), self.classes[i](own)) for i, own in enumerate(refined)]

    def forward(self, levels: list[Tensor]) -> Predictions:
        return self._decoded(self.outputs(levels))

    def from_both_sides(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Boxes and scores of one image, from the levels of it and of its mirror image."""
        outputs = self.outputs(levels)
        straight = self._decoded([(sides[:1], classes[:1]) for sides, classes in outputs])
        mirrored = self._decoded(
            [(sides[1:, _SWAPPED].flip(3), classes[1:].flip(3)) for sides, classes in outputs]
        )
        boxes = straight.boxes + _MIRRORED_SAY * (mirrored.boxes - straight.boxes)
        return boxes, (straight.scores + mirrored.scores) / 2

    def _decoded(self, outputs: list[tuple[Tensor, Tensor]]) -> Predictions:
        distances, logits, points = [], [], []
        for stride, (sides, classes) in zip(self.strides, outputs, strict=True):
            # Down to minus one stride, so that a cell can describe a tiny box beside its centre.
            reach = _by_cell(sides).clamp(max=6).exp() - 1
            distances.append(reach * stride)
            logits.append(_by_cell(classes))
            points.append((cell_corners(sides) + 0.5) * stride)
        centre, distance = torch.cat(points), torch.cat(distances, dim=1)
        low = centre - distance[..., :2]
        high = torch.maximum(centre + distance[..., 2:], low + 1)
        return Predictions(torch.cat([low, high], dim=2), torch.cat(logits, dim=1), centre)


def _output(width: int, outputs: int, bias: float) -> nn.Conv2d:
    layer = nn.Conv2d(width, outputs, 1)
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.constant_(layer.bias, bias)
    return layer


def _by_cell(output: Tensor) -> Tensor:
    """(B, K, H, W) to (B, H * W, K), in full precision."""
    return output.permute(0, 2, 3, 1).flatten(1, 2).float()


def cell_corners(features: Tensor) -> Tensor:
    """(H * W, 2) the column and row of each cell."""
    rows, columns = (torch.arange(side, device=features.device) for side in features.shape[2:])
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y], dim=2).flatten(0, 1).float()
