"""Cutting and relighting a whole batch on a GPU, from images that stay in its memory."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from flawspot.boxes import Floats
from flawspot.images import Pixels, as_rgb
from flawspot.training.cutting import FILL, Cutter


class Painter:
    def __init__(self, cutter: Cutter, device: torch.device) -> None:
        self._device = device
        self._shapes = cutter.source_sizes  # (images, 2): width, height
        self._starts = np.cumsum([0, *self._shapes.prod(axis=1)])
        # The pixels of all images in one list, so that one lookup serves a batch.
        self._pixels = torch.empty((int(self._starts[-1]), 3), dtype=torch.uint8, device=device)
        self._is_grey = np.zeros(len(self._shapes), bool)
        for image, (start, stop) in enumerate(pairwise(self._starts)):
            self._is_grey[image] = (source := cutter.source(image)).ndim == 2
            self._pixels[start:stop] = torch.tensor(as_rgb(source).reshape(-1, 3))

    def __call__(
        self, images: Sequence[int], warps: Sequence[Floats], tones: Sequence[Pixels], side: int
    ) -> Tensor:
        """(B, side, side, 3). `warps` are `Cutter.warp`'s, and `tones` are (256, 3) tables."""

        def here(values: object) -> Tensor:
            return torch.from_numpy(np.asarray(values)).to(self._device)

        back = here(np.linalg.inv([np.vstack([warp, (0, 0, 1)]) for warp in warps])[:, :2]).float()
        steps = torch.arange(side, device=self._device, dtype=torch.float32)
        y, x = (grid.flatten() for grid in torch.meshgrid(steps, steps, indexing="ij"))
        places = back[..., :1] * x + back[..., 1:2] * y + back[..., 2:]  # (B, 2, pixels)
        sizes, starts = (
            here(self._shapes[list(images)])[..., None],
            here(self._starts[list(images)]),
        )
        first, mixed = places.floor().long(), torch.zeros((), device=self._device)
        for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):
            at = first + first.new_tensor(corner)[:, None]
            inside = ((at >= 0) & (at < sizes)).all(dim=1)
            values = self._pixels[(starts[:, None] + at[:, 1] * sizes[:, 0] + at[:, 0]) * inside]
            weights = (1 - (places - at).abs()).prod(dim=1)
            mixed = mixed + values.where(inside[..., None], FILL) * weights[..., None]
        tables = np.stack(tones)
        tables = np.where(self._is_grey[list(images), None, None], tables[..., 1:2], tables)
        return here(tables).gather(1, mixed.round().long()).view(-1, side, side, 3)
