"""The `guided` preset: UPID-EDM's Algorithm 1, with rain-shaped noise and the estimator as its denoiser.

Pictures and layers are 1×3×H×W.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.photo import noise, pyramid, sde
from derain_core.photo.estimate import Estimator, octaves, streaks_only
from derain_core.photo.guidance import Guide
from derain_core.photo.networks import AGGRESSIVE
from derain_core.photo.settings import PhotoSettings

NOISE = 0.15  # the curtain's opacity in a downpour, for a start at time 1
SPARSE, DENSE = 3 / 255, 12 / 255  # RMS of the estimated rain at which the curtain begins, and is whole
STRIDE = 0.06  # the most that a step may change a pixel by, for a start at time 1
DOUBT, GAIN = 1 / 255, 3.0  # of a step without noise: what is left out of it, and how the rest is enlarged
PACE, FARTHEST = 0.45, 2.0  # the share of a step that a unit of force accepts, and the most
TRUST, TRUST_PER_RMS = 1.0, 255 / 4  # log-odds in favour of the first estimate: little that is dry fools it much
MIDDLE = 0.4  # the start from which a run takes in every octave; later ones spread the curtain beyond the rain


class Sample(NamedTuple):
    """What is taken from the photo: a `share` of the rain that the estimator found by itself, and `more`."""

    share: Tensor  # 1×1×H×W
    more: Tensor

    def rain(self, estimated: Tensor) -> Tensor:
        return torch.addcmul(self.more, self.share, estimated)


def schedule(picture: Tensor, settings: PhotoSettings) -> list[tuple[int, float]]:
    """Each step's octave and time (lines 2 to 5). As time runs back, the noise gets finer."""
    coarsest = octaves(picture) * min(settings.ts / MIDDLE, 1)
    times = sde.even_times(settings.ts, settings.steps)[:-1]
    return [(round(coarsest * (1 - step / max(settings.steps - 1, 1))), time) for step, time in enumerate(times)]


def sample(guide: Guide, estimator: Estimator, settings: PhotoSettings) -> Iterator[tuple[Sample, float]]:
    """The sample and the time, after each step."""
    rainy, rain = guide.rainy, guide.rain
    generator, slant = torch.Generator().manual_seed(settings.seed), noise.slant(rain)
    # Noise costs detail, so it goes where the rain is dense: that is where most of it is left.
    density = pyramid.local_mean(rain.mean(1, keepdim=True).square_(), 32).sqrt_()
    curtain = ((density - SPARSE) / (DENSE - SPARSE)).clamp(max(settings.ts - MIDDLE, 0) / (1 - MIDDLE), 1)

    def spread(quarters: Tensor) -> Tensor:
        return F.interpolate(quarters[None, None], rainy.shape[-2:], mode="bilinear")

    # Start from the estimate, in so far as the energies prefer it to the original.
    favour = TRUST + TRUST_PER_RMS * rain.square().mean().sqrt()
    share = guide.force(guide.original, guide.estimated, settings, favour).clamp(0, 1)
    current = Sample(spread(share), torch.zeros_like(rainy))
    for octave, steps in groupby(schedule(rainy, settings), lambda step: step[0]):
        start, picture = current, rainy - current.rain(rain)
        before, small = guide.read(picture), pyramid.shrunk(picture, 2**octave)
        cover = pyramid.shrunk(curtain, 2**octave) * guide.raininess(before)
        opacity = NOISE * settings.ts / 2 ** (octave / 2) * cover
        for count, (_, time) in enumerate(steps, 1):
            # Add noise (line 1), and see what else goes when it is denoised (Eq. 13).
            noisy = noise.rained_on(small, opacity, slant, generator)
            gone = streaks_only(estimator.layer(noisy, AGGRESSIVE).add_(small).sub_(noisy))
            step = pyramid.enlarged(_shaped(gone, cover, STRIDE * settings.ts), 2**octave, pyramid.whole(rainy))
            # Each quarter goes as far along that step as the energies' slope takes it (Eqs. 4 and 5).
            step *= spread((PACE * guide.force(before, guide.read(picture - step), settings)).clamp(0, FARTHEST))
            # An octave's steps start alike and are averaged, so more of them leave less trace of the noise.
            current = Sample(start.share, current.more.lerp(start.more + step, 1 / count))
            yield current, time


def _shaped(layer: Tensor, cover: Tensor, limit: float) -> Tensor:
    """The step to take, from the layer that the denoiser took away.

    Without noise the estimator hedges: a trace everywhere, and too little of each streak that it suspects. So the trace
    is dropped and the rest enlarged. Under a curtain it also fills in between streaks, and is taken as it is. Either
    way the step is bounded: rain that the estimate missed is faint, and what is much stronger is more likely the scene.
    """
    grey = layer.mean(1, keepdim=True)
    step = torch.lerp(GAIN * (grey - DOUBT).relu_(), grey, (1.5 * cover).clamp(max=1))
    return layer * (limit * torch.tanh(step / limit) * grey / (grey.square() + 1e-7))
