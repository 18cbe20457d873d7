"""Random draws made on the device. Nothing here waits for the host, so a whole step can run as one CUDA graph."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
import torch.nn.functional as F
from torch import Tensor


def portions(count: int, shares: Sequence[float]) -> list[int]:
    """Splits a batch in proportion to `shares`, so that each kind of sample is rendered only as often as it is used.

    Rounding is at random, on the host. A CUDA graph keeps its first split, which is within one sample of the shares.
    """
    offset, sums = 0.999 * float(torch.rand(())), [0, *accumulate(shares)]
    return [stop - start for start, stop in pairwise(int(count * part / sums[-1] + offset) for part in sums)]


class Draws:
    """Draws one value per sample, shaped N×1×1×1×1 to apply to clips (N×T×C×H×W; a photo is a clip of one frame)."""

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device

    def uniform(self, low: float = 0, high: float = 1, frames: int = 1, channels: int = 1) -> Tensor:
        return torch.empty(self.count, frames, channels, 1, 1, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self.uniform(math.log(low), math.log(high), channels=channels).exp()

    def normal(self, spread: float = 1, frames: int = 1, channels: int = 1) -> Tensor:
        return torch.empty(self.count, frames, channels, 1, 1, device=self.device).normal_(0, spread)

    def chance(self, probability: float, frames: int = 1, channels: int = 1) -> Tensor:
        return self.uniform(frames=frames, channels=channels) < probability

    def clouds(self, size: int, cells: int) -> Tensor:
        """Smooth noise of about unit spread, N×1×1×size×size."""
        coarse = torch.randn(self.count, 1, cells, cells, device=self.device)
        return F.interpolate(coarse, size, mode="bicubic")[:, None]

    def axes(self, size: int, angle: Tensor) -> tuple[Tensor, Tensor]:
        """Pixel coordinates from the middle of a square: across and along a line that leans by `angle`."""
        x = torch.arange(size, device=self.device) - size // 2
        y = x[:, None]
        return x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()
