"""One step of the diffusion: lay rain-shaped noise over a picture, and see what else goes when it is derained."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.photo import direction, noise, pyramid
from derain_core.photo.estimate import Estimator, colourfulness, ramp, streaks_only, within_colour
from derain_core.photo.networks import BALANCED

# At a strength of 1, which is the default settings':
OPACITY = 0.07  # of the curtain in a downpour
STRIDE = 5 / 255  # the most that a step changes a pixel by
SPARSE, DENSE = 4 / 255, 14 / 255  # RMS of the estimated rain at which the curtain begins, and is whole
COARSE_DENSITY = 3  # times as much before it begins at a coarse octave, where a grain covers more detail
ABSENT, PRESENT = 0.1, 0.3  # the balanced layer against the aggressive, at which a step begins, and is whole
EVERYWHERE = 2.0  # the strength at which curtain and step are whole, whatever was found
COARSE_MOST = 2.0  # strength; a longer step at a coarse octave would take the scene's own shapes
DOUBT, GAIN = 3 / 255, 4.0  # of a step without noise: what is left out of it, and how the rest is enlarged


class View(NamedTuple):
    """A picture halved `octave` times, and then squeezed to fewer rows.

    Squeezing averages along the streaks. A long, faint one becomes short and clear, and the scene's lines flatter.
    """

    octave: int
    squeeze: int

    @property
    def factors(self) -> tuple[int, int]:
        return self.squeeze * 2**self.octave, 2**self.octave

    def of(self, maps: Tensor) -> Tensor:
        return F.avg_pool2d(maps, self.factors, ceil_mode=True)

    def back(self, maps: Tensor, like: Tensor) -> Tensor:
        return pyramid.whole(like).of(F.interpolate(maps, scale_factor=self.factors, mode="bicubic", antialias=True))


class Denoiser:
    """Pictures, steps and the estimator's first `rain` are 1×3×H×W."""

    def __init__(self, estimator: Estimator, rainy: Tensor, rain: Tensor, strength: float, seed: int) -> None:
        self.estimator, self.strength = estimator, strength
        self.colour = colourfulness(rainy)  # of the original, or colour would creep outwards from step to step
        self.generator, self.slant = torch.Generator().manual_seed(seed), direction.slant(rain)
        # Noise costs detail, so it goes where the rain is dense: that is where most of it is left.
        density = pyramid.local_mean(rain.mean(1, keepdim=True).square_(), 32).sqrt_()
        self.curtains = [self._ramp(density / heavier, SPARSE, DENSE) for heavier in (1, COARSE_DENSITY)]

    def steps(self, picture: Tensor, view: View, raininess: Tensor, count: int = 1) -> Iterator[Tensor]:
        """What to take from the picture, as found in that view with each of `count` draws of noise."""
        small, cover = view.of(picture), view.of(self.curtains[view.octave > 0]) * raininess
        for grain in noise.cancelling(small, torch.atan(view.squeeze * self.slant.tan()), self.generator, count):
            yield within_colour(view.back(self._step(small, view, cover, grain), picture), self.colour)

    def _step(self, small: Tensor, view: View, cover: Tensor, grain: Tensor) -> Tensor:
        strength = min(self.strength, COARSE_MOST) if view.octave else self.strength
        noisy = noise.rained_on(small, OPACITY * strength / 2 ** (view.octave / 2) * cover, grain)
        gone = self.estimator.layers(noisy, BALANCED).add_(small).sub_(noisy)
        balanced, aggressive = streaks_only(gone).split(1)
        # Only the balanced layer has learned from dry photos. If it takes far less, there is no rain of this width.
        agreement = balanced.mean(1).norm() / (aggressive.mean(1).norm() + 1e-6)
        return self._shaped(aggressive, cover, strength) * self._ramp(agreement, ABSENT, PRESENT)

    def _ramp(self, values: Tensor, low: float, high: float) -> Tensor:
        """From 0 at `low` to 1 at `high`. A strength above 1 lifts the 0."""
        return ramp(values, low, high).clamp_(min=min((self.strength - 1) / (EVERYWHERE - 1), 1))

    @staticmethod
    def _shaped(layer: Tensor, cover: Tensor, strength: float) -> Tensor:
        """Without noise the estimator hedges: a trace everywhere, and too little of each streak that it suspects.

        So the trace is dropped and the rest enlarged. Under a curtain it also fills in between streaks, and is taken as
        it is. Either way the step is bounded: what is much stronger than left-over rain is more likely the scene.
        """
        grey, limit = layer.mean(1, keepdim=True), STRIDE * strength
        step = torch.lerp(GAIN * (grey - DOUBT).relu_(), grey, (1.5 * strength * cover).clamp(max=1))
        return layer * (limit * torch.tanh(step / limit) * grey / (grey.square() + 1e-7))
