"""Rain-shaped noise: the forward process for a denoiser that knows rain, and not white noise."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

WIDTH, LENGTH = 0.6, 4.7  # standard deviations of a grain, in pixels


def slant(rain: Tensor) -> Tensor:
    """The direction across the streaks of a layer (1×3×H×W), from its structure tensor, in radians from the x axis."""
    grey = F.pad(rain.mean(1, keepdim=True), (2, 2, 2, 2), mode="replicate")
    for _ in range(3):  # the staircase of a thin line would read as upright
        grey = F.avg_pool2d(grey, 2, 1)
    grey = grey[0, 0]
    falling, rising = grey[1:, 1:] - grey[:-1, :-1], grey[:-1, 1:] - grey[1:, :-1]
    gx, gy = falling + rising, falling - rising
    return torch.atan2(2 * (gx * gy).mean(), (gx * gx - gy * gy).mean()) / 2


def rained_on(picture: Tensor, opacity: Tensor, across: Tensor, generator: torch.Generator) -> Tensor:
    """The picture (1×3×H×W) behind a fresh curtain of white grain.

    Rain that the estimator does not know is lost in the curtain, and goes with it. The noise is drawn on the host, so
    a seed gives the same on every device.
    """
    height, width = (-(-side // 32) * 32 for side in picture.shape[-2:])  # a size that the FFT is quick at
    white = torch.randn(height, width, generator=generator).to(picture.device)
    fy, fx = torch.fft.fftfreq(height, device=picture.device)[:, None], torch.fft.rfftfreq(width, device=picture.device)
    cos, sin = across.cos(), across.sin()
    shape = torch.exp(-2 * math.pi**2 * ((WIDTH * (fx * cos + fy * sin)) ** 2 + (LENGTH * (fy * cos - fx * sin)) ** 2))
    grain = torch.fft.irfft2(torch.fft.rfft2(white) * shape, white.shape)
    grain = (grain / grain.std()).relu_()[: picture.shape[-2], : picture.shape[-1]]
    return torch.addcmul(picture, opacity * grain, 1 - picture)
