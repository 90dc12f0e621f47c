"""A whole network: 8-bit images in, boxes and class logits out."""

import torch
from torch import Tensor, nn

from flawspot.runtime.manifest import NetworkSpec
from flawspot.training.networks.backbones import Backbone
from flawspot.training.networks.head import DistanceHead, Predictions
from flawspot.training.networks.neck import TopDownNeck


class Network(nn.Module):
    mean: Tensor
    gain: Tensor

    def __init__(
        self, spec: NetworkSpec, class_count: int, pretrained: dict[str, Tensor] | None = None
    ) -> None:
        super().__init__()
        self.backbone = Backbone(spec.backbone, spec.strides, pretrained)
        self.neck = TopDownNeck(self.backbone.channels, spec.width)
        self.head = DistanceHead(spec.width, spec.strides, class_count)
        # ImageNet's statistics, for pixels from 0 to 255.
        self.register_buffer("mean", torch.tensor([123.675, 116.28, 103.53]).view(1, 3, 1, 1))
        self.register_buffer("gain", 1 / torch.tensor([58.395, 57.12, 57.375]).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> Predictions:
        """`images` is (B, H, W, 3), RGB, uint8."""
        normalised = (images.permute(0, 3, 1, 2).float() - self.mean) * self.gain
        predictions: Predictions = self.head(self.neck(self.backbone(normalised)))
        return predictions
