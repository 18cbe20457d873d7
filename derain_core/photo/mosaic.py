"""What CLIP is shown of a photo: all of it, shrunk, and a mosaic of close-ups, one from each quarter."""

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.photo import pyramid
from derain_core.photo.image_encoder import SIDE

PATCH = SIDE // 2
STRIDE = 8
VIEWED_PIXELS = 600_000  # close-ups of a larger photo would show too little to judge by


def overview(picture: Tensor) -> Tensor:
    return F.interpolate(picture, (SIDE, SIDE), mode="bilinear", antialias=True)


class Mosaic:
    """Takes each close-up where a rain layer (1×3×H×W) is densest. One crop keeps CLIP's cost fixed."""

    def __init__(self, rain: Tensor) -> None:
        self.factor = pyramid.factor_within(rain, VIEWED_PIXELS)
        interest = pyramid.shrunk(rain, self.factor)[0].mean(0).abs()
        height, width = interest.shape
        offsets = torch.arange(PATCH, device=interest.device)
        rows, columns = [], []
        for top, bottom in _halves(height):
            for left, right in _halves(width):
                cells = F.avg_pool2d(interest[None, top:bottom, left:right], STRIDE, ceil_mode=True)
                sums = F.avg_pool2d(cells, [min(PATCH // STRIDE, n) for n in cells.shape[1:]], 1)
                best = sums.argmax()
                rows.append(
                    (top + best // sums.shape[2] * STRIDE + offsets).clamp(max=height - 1)[:, None].expand(-1, PATCH)
                )
                columns.append((left + best % sums.shape[2] * STRIDE + offsets).clamp(max=width - 1).expand(PATCH, -1))
        self.rows, self.columns = join(torch.stack(rows)), join(torch.stack(columns))

    def __call__(self, picture: Tensor) -> Tensor:
        """1×3×H×W to 1×3×224×224."""
        return pyramid.shrunk(picture, self.factor)[..., self.rows, self.columns].clamp(0, 1)


def _halves(length: int) -> list[tuple[int, int]]:
    span = min(max(length // 2, PATCH), length)
    return [(0, span), (length - span, length)]


def join(patches: Tensor) -> Tensor:
    """4×…×h×w, in reading order, to …×2h×2w."""
    return torch.cat([torch.cat([patches[0], patches[1]], -1), torch.cat([patches[2], patches[3]], -1)], -2)
