"""Backbones from timm, cut off after the coarsest stride that the detector uses."""

from typing import Any

import timm
from torch import Tensor, nn


class Backbone(nn.Module):
    """`stem` reaches stride 4, and each of `stages` doubles the stride."""

    def __init__(
        self, name: str, strides: tuple[int, ...], weights: dict[str, Tensor] | None = None
    ) -> None:
        super().__init__()
        source: Any = timm.create_model(name, features_only=True)
        if weights is not None:  # they include the classifier, which is not built here
            source.load_state_dict({name: weights[name] for name in source.state_dict()})
        info = source.feature_info
        channels = dict(zip(info.reduction(), info.channels(), strict=True))
        blocks = list(source.blocks)
        # timm counts the classifier's wide last layer as stride 32; the stage before it is enough.
        channels[32] = blocks[-1][0].conv.in_channels
        self.stem: nn.Module = nn.Sequential(source.conv_stem, source.bn1, blocks[0])
        self.stages = nn.ModuleList(blocks[1 : max(strides).bit_length() - 2])
        self.strides = strides
        self.channels = [channels[stride] for stride in strides]

    def forward(self, image: Tensor) -> list[Tensor]:
        features = {4: self.stem(image)}
        for level, stage in enumerate(self.stages):
            features[8 << level] = stage(features[4 << level])
        return [features[stride] for stride in self.strides]
