"""The neck carries what coarse levels understand down to the fine ones."""

from torch import Tensor, nn
from torch.nn import functional


def conv_block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class TopDownNeck(nn.Module):
    """Each level is narrowed, added to the level above it, and mixed by a dense 3x3."""

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width))
            for inputs in channels
        )
        self.mix = nn.ModuleList(conv_block(width, width, 3) for _ in channels)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        levels: list[Tensor] = []  # finest first, like `features`
        for level in reversed(range(len(features))):
            merged = self.narrow[level](features[level])
            if levels:
                merged = merged + functional.interpolate(levels[0], scale_factor=2.0)
            levels.insert(0, self.mix[level](merged))
        return levels
