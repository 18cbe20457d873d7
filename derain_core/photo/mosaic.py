"""What CLIP is shown of a picture: one full-resolution patch from each quarter, joined into a single crop."""

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.photo.clip_encoder import SIDE

PATCH = SIDE // 2
STRIDE = 8


class Mosaic:
    """Takes each patch where `interest` (H×W) is highest. One crop a step keeps CLIP's cost fixed."""

    def __init__(self, interest: Tensor) -> None:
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

    def __call__(self, maps: Tensor) -> Tensor:
        """…×H×W to …×224×224."""
        return maps[..., self.rows, self.columns]


def _halves(length: int) -> list[tuple[int, int]]:
    span = min(max(length // 2, PATCH), length)
    return [(0, span), (length - span, length)]


def join(patches: Tensor) -> Tensor:
    """4×…×h×w, in reading order, to …×2h×2w."""
    return torch.cat([torch.cat([patches[0], patches[1]], -1), torch.cat([patches[2], patches[3]], -1)], -2)
