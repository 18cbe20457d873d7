"""One step of the diffusion: lay rain-shaped noise over a picture, and see what else goes when it is derained."""

import torch
from torch import Tensor

from derain_core.photo import noise, pyramid
from derain_core.photo.estimate import Estimator, colourfulness, streaks_only, within_colour
from derain_core.photo.networks import AGGRESSIVE

# At a strength of 1, which is the default settings':
OPACITY = 0.06  # of the curtain in a downpour
STRIDE = 6 / 255  # the most that a step changes a pixel by
SPARSE, DENSE = 3 / 255, 12 / 255  # RMS of the estimated rain at which the curtain begins, and is whole
EVERYWHERE = 2.0  # the strength at which the curtain is whole even where no rain was found
DOUBT, GAIN = 1 / 255, 3.0  # of a step without noise: what is left out of it, and how the rest is enlarged


class Denoiser:
    """Pictures, steps and the estimator's first `rain` are 1×3×H×W."""

    def __init__(self, estimator: Estimator, rainy: Tensor, rain: Tensor, strength: float, seed: int) -> None:
        self.estimator, self.strength = estimator, strength
        self.colour = colourfulness(rainy)  # of the original, or colour would creep outwards from step to step
        self.generator, self.slant = torch.Generator().manual_seed(seed), noise.slant(rain)
        # Noise costs detail, so it goes where the rain is dense: that is where most of it is left.
        density = pyramid.local_mean(rain.mean(1, keepdim=True).square_(), 32).sqrt_()
        least = min(max(strength - 1, 0) / (EVERYWHERE - 1), 1)
        self.curtain = ((density - SPARSE) / (DENSE - SPARSE)).clamp(least, 1)

    def __call__(self, picture: Tensor, octave: int, raininess: Tensor) -> Tensor:
        """What to take from the picture, as found at that octave with a fresh draw of noise."""
        factor = 2**octave
        small, cover = pyramid.shrunk(picture, factor), pyramid.shrunk(self.curtain, factor) * raininess
        noisy = noise.rained_on(small, OPACITY * self.strength / factor**0.5 * cover, self.slant, self.generator)
        gone = streaks_only(self.estimator.layer(noisy, AGGRESSIVE).add_(small).sub_(noisy))
        return within_colour(pyramid.enlarged(self._shaped(gone, cover), factor, pyramid.whole(picture)), self.colour)

    def _shaped(self, layer: Tensor, cover: Tensor) -> Tensor:
        """Without noise the estimator hedges: a trace everywhere, and too little of each streak that it suspects.

        So the trace is dropped and the rest enlarged. Under a curtain it also fills in between streaks, and is taken as
        it is. Either way the step is bounded: what is much stronger than left-over rain is more likely the scene.
        """
        grey, limit = layer.mean(1, keepdim=True), STRIDE * self.strength
        step = torch.lerp(GAIN * (grey - DOUBT).relu_(), grey, (1.5 * self.strength * cover).clamp(max=1))
        return layer * (limit * torch.tanh(step / limit) * grey / (grey.square() + 1e-7))
