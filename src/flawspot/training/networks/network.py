"""A whole network: 8-bit images in, predictions with boxes and scores out."""

import torch
from torch import Tensor, nn

from flawspot.runtime.manifest import NetworkSpec, YoloSpec
from flawspot.training.networks.backbones import Backbone
from flawspot.training.networks.channels import cut_to
from flawspot.training.networks.darknet import Darknet
from flawspot.training.networks.head import DistanceHead, Predictions
from flawspot.training.networks.neck import TopDownNeck
from flawspot.training.networks.yolo import AnchorHead, AnchorPredictions, ConcatenatingNeck


class Network(nn.Module):
    backbone: Backbone | Darknet
    neck: TopDownNeck | ConcatenatingNeck
    head: DistanceHead | AnchorHead
    mean: Tensor
    gain: Tensor

    def __init__(
        self, spec: NetworkSpec, class_count: int, pretrained: dict[str, Tensor] | None = None
    ) -> None:
        """`pretrained` is for a backbone from timm."""
        super().__init__()
        if isinstance(spec, YoloSpec):
            self.backbone = Darknet(spec)
            self.neck = ConcatenatingNeck(self.backbone.channels)
            self.head = AnchorHead(self.backbone.channels, spec, class_count)
        else:
            self.backbone = Backbone(spec.backbone, spec.strides, pretrained)
            self.neck = TopDownNeck(self.backbone.channels, spec.width)
            self.head = DistanceHead(spec, class_count)
            if spec.channels:
                cut_to(self, spec.channels)
        # ImageNet's statistics, for pixels from 0 to 255.
        self.register_buffer("mean", torch.tensor([123.675, 116.28, 103.53]).view(1, 3, 1, 1))
        self.register_buffer("gain", 1 / torch.tensor([58.395, 57.12, 57.375]).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> Predictions | AnchorPredictions:
        """`images` is (B, H, W, 3), RGB, uint8."""
        predictions: Predictions | AnchorPredictions = self.head(self._levels(images))
        return predictions

    def look_twice(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes and scores of a batch of one, which is also seen mirrored."""
        assert isinstance(self.head, DistanceHead)
        return self.head.from_both_sides(self._levels(torch.cat([image, image.flip(2)])))

    def _levels(self, images: Tensor) -> list[Tensor]:
        # Whole rows at a time: across three channels, this took a tenth of a training step.
        mean, gain = (row.flatten().repeat(images.size(2)) for row in (self.mean, self.gain))
        normalised = ((images.flatten(2).float() - mean) * gain).view(images.shape)
        levels: list[Tensor] = self.neck(self.backbone(normalised.permute(0, 3, 1, 2)))
        return levels
