"""Rain-shaped noise: the forward process for a denoiser that knows rain, and not white noise."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

WIDTH, LENGTH = 0.6, 4.7  # standard deviations of a grain, in pixels


def grain(picture: Tensor, across: Tensor, generator: torch.Generator) -> Tensor:
    """Streaky noise of the picture's size (H×W), with a mean of 0 and a deviation of 1.

    It is drawn on the host, so a seed gives the same on every device.
    """
    height, width = (-(-side // 32) * 32 for side in picture.shape[-2:])  # a size that the FFT is quick at
    white = torch.randn(height, width, generator=generator).to(picture.device)
    fy, fx = torch.fft.fftfreq(height, device=picture.device)[:, None], torch.fft.rfftfreq(width, device=picture.device)
    cos, sin = across.cos(), across.sin()
    shape = torch.exp(-2 * math.pi**2 * ((WIDTH * (fx * cos + fy * sin)) ** 2 + (LENGTH * (fy * cos - fx * sin)) ** 2))
    streaks = torch.fft.irfft2(torch.fft.rfft2(white) * shape, white.shape)
    return (streaks / streaks.std())[: picture.shape[-2], : picture.shape[-1]]


def cancelling(picture: Tensor, across: Tensor, generator: torch.Generator, count: int) -> Iterator[Tensor]:
    """Grains that are evenly spaced on a circle. Several sum to zero, so their traces cancel in a mean."""
    first = grain(picture, across, generator)
    second = grain(picture, across, generator) if count > 2 else first  # which a sine of zero leaves out
    for angle in (2 * math.pi * index / count for index in range(count)):
        yield math.cos(angle) * first + math.sin(angle) * second


def rained_on(picture: Tensor, opacity: Tensor, grain: Tensor) -> Tensor:
    """The picture (1×3×H×W) behind a white curtain. Rain that the estimator does not know goes when that does."""
    return torch.addcmul(picture, opacity * grain.relu(), 1 - picture)
