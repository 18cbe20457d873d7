"""The variance-preserving SDE of UPID-EDM (Eq. 12) and its reverse sampler (Eq. 13). Values are in [-1, 1]."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

BETA_MIN, BETA_MAX = 0.1, 20.0

Denoiser = Callable[[Tensor, float], Tensor]  # (y at time t, t) to the mean clean picture; guidance wraps it


def signal(t: float) -> float:
    """exp(-½∫β): the share of the clean picture that is left at time t."""
    return math.exp(-0.5 * (BETA_MIN * t + 0.5 * (BETA_MAX - BETA_MIN) * t**2))


def variance(t: float) -> float:
    return 1 - signal(t) ** 2


def sigma(t: float) -> float:
    """The noise's deviation once y is divided by `signal`."""
    return math.sqrt(variance(t)) / signal(t)


def even_times(start: float, steps: int) -> list[float]:
    """Algorithm 1, lines 2 to 5."""
    return [start * i / steps for i in range(steps, -1, -1)]


def noise_like(like: Tensor, generator: torch.Generator) -> Tensor:
    """Not `randn_like`: filling a channels-last tensor takes ten times as long."""
    return torch.randn(like.shape, generator=generator, device=like.device)


def perturb(clean: Tensor, t: float, generator: torch.Generator) -> Tensor:
    """A draw from the perturbation kernel q(t|0)."""
    return (signal(t) * clean).add_(noise_like(clean, generator), alpha=math.sqrt(variance(t)))


def sample(denoise: Denoiser, y: Tensor, times: Sequence[float], generator: torch.Generator) -> Iterator[Tensor]:
    """Runs from times[0] to times[-1] = 0, and yields each step's denoised picture. The last one is y at time 0."""
    for n, t in pairwise(times):
        denoised = denoise(y, n)
        yield denoised
        if t > 0:
            # Eq. 13. βh is integrated over the step, and the noise shrunk to what time t holds: the same for small h,
            # and still stable for the long steps that make a run quick.
            beta_h = 1 - (signal(n) / signal(t)) ** 2
            score = (signal(n) * denoised - y) / variance(n)
            y = (y + beta_h * score) / math.sqrt(1 - beta_h)
            y = y.add_(noise_like(y, generator), alpha=math.sqrt(beta_h * variance(t) / variance(n)))
