"""Which way the streaks of a layer (1×3×H×W) run, and how clearly, from its structure tensor."""

import torch
import torch.nn.functional as F
from torch import Tensor


def _structure(layer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean products of its slopes: x with x, x with y, and y with y."""
    grey = F.pad(layer.mean(1, keepdim=True), (2, 2, 2, 2), mode="replicate")
    for _ in range(3):  # the staircase of a thin line would read as upright
        grey = F.avg_pool2d(grey, 2, 1)
    falling, rising = grey[..., 1:, 1:] - grey[..., :-1, :-1], grey[..., :-1, 1:] - grey[..., 1:, :-1]
    gx, gy = falling + rising, falling - rising
    return (gx * gx).mean(), (gx * gy).mean(), (gy * gy).mean()


def slant(layer: Tensor) -> Tensor:
    """The direction across the streaks, in radians from the x axis."""
    xx, xy, yy = _structure(layer)
    return torch.atan2(2 * xy, xx - yy) / 2


def elongation(layer: Tensor) -> Tensor:
    """The RMS slope across the streaks against that along them. Dots give 1."""
    xx, xy, yy = _structure(layer)
    lead = torch.hypot(2 * xy, xx - yy)
    return ((xx + yy + lead) / ((xx + yy - lead).relu() + 1e-12)).sqrt()
