"""The denoisers that the sampler runs on: `guided`, tied to the rain estimate, and `paper`, as printed."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.photo import sde
from derain_core.photo.clip import SIDE, Energies, ImageEncoder, Prompts
from derain_core.photo.estimate import MIX_RANGE, mixed, spread
from derain_core.photo.mosaic import Mosaic
from derain_core.photo.settings import PhotoSettings

Prior = Callable[[Tensor, float], Tensor]  # (picture in [0, 1] plus noise, the noise's deviation) to the mean picture

# The paper does not give the size of its energies. These factors make its λ1 = 73 and λ2 = 0.72 good defaults.
GUIDED_SCALES = (0.02, 20.0)
PAPER_SCALES = (1.0, 2000.0)
LAST_SIGMA = 0.04  # in [-1, 1]: about the size of what the estimator leaves of a streak
TIE = 0.5
PACE = 0.25


def _weighted_gradient(energies: Tensor, settings: PhotoSettings, scales: tuple[float, float], of: Tensor) -> Tensor:
    """The gradient of Eq. 5. Algorithm 1 subtracts the second term, which would push away from the original."""
    total = settings.lambda1 * scales[0] * energies[0] + settings.lambda2 * scales[1] * energies[1]
    return torch.autograd.grad(total, of)[0]


class Guided:
    """The prior, tied to the estimate by its uncertainty, with the energies steering among the plausible rain layers.

    CLIP judges rain well, but its pixel gradient does not point at rain. So the gradient is taken with respect to a
    coarse map that mixes the estimator's layers, and can only move the picture where there may be rain.
    """

    def __init__(
        self,
        rainy: Tensor,
        layers: Tensor,
        prior: Prior,
        encoder: ImageEncoder,
        prompts: Prompts,
        settings: PhotoSettings,
        reference_noise: torch.Generator | None = None,
    ) -> None:
        """With `reference_noise`, the content energy compares with a noised original, as Eq. 10 prints it."""
        self.reference_noise = reference_noise
        self.rainy, self.layers, self.prior, self.settings = rainy, layers, prior, settings
        doubt = spread(layers)
        self.uncertainty, self.mosaic = (TIE * doubt) ** 2, Mosaic(doubt)
        self.measure = Energies(encoder, prompts, self.mosaic(rainy))
        self.mix = rainy.new_zeros(1, 1, 2, 2)
        self.times = sde.geometric_times(settings.ts, settings.steps, LAST_SIGMA)
        self.pace = PACE * math.log(sde.sigma(settings.ts) / LAST_SIGMA) / settings.steps  # a later start steers longer
        self.start = rainy - layers[1]
        self.energies = rainy.new_zeros(2)

    def __call__(self, y: Tensor, t: float) -> Tensor:
        if self.reference_noise:
            noised = sde.perturb(2 * self.mosaic(self.rainy) - 1, t, self.reference_noise) / 2 + 0.5
            self.measure = Energies(self.measure.encoder, self.measure.prompts, noised)
        opinion = denoise(self.prior, y, t) / 2 + 0.5
        # Two Gaussian beliefs, weighted by precision. Where there is no rain, the prior gets no say at all.
        say = self.uncertainty / (self.uncertainty + (sde.sigma(t) / 2) ** 2)

        def tied(mix: Tensor, part: Callable[[Tensor], Tensor]) -> Tensor:
            mix_map = F.interpolate(mix, self.rainy.shape[-2:], mode="bilinear")
            return torch.lerp(part(self.rainy) - mixed(part(self.layers), part(mix_map)), part(opinion), part(say))

        with torch.enable_grad():
            mix = self.mix.requires_grad_()
            energies = self.measure(tied(mix, self.mosaic).clamp(0, 1))
            gradient = _weighted_gradient(energies, self.settings, GUIDED_SCALES, mix)
        self.energies = energies.detach()
        gradient = 2 * (gradient + gradient.mean())  # one patch is thin evidence, so each quarter heeds the others too
        # Gradient flow against a unit Gaussian belief in the balanced layer, which is taken implicitly for stability.
        self.mix = ((mix - self.pace * gradient.clamp(-4, 4)) / (1 + self.pace)).clamp(*MIX_RANGE).detach()
        return 2 * tied(self.mix, lambda maps: maps) - 1


class Paper:
    """Algorithm 1: nothing but the energies' pixel gradient holds the sample to the rainy photo."""

    def __init__(
        self,
        rainy: Tensor,
        prior: Prior,
        encoder: ImageEncoder,
        prompts: Prompts,
        settings: PhotoSettings,
        generator: torch.Generator,
    ) -> None:
        self.start, self.prior, self.settings, self.generator = rainy, prior, settings, generator
        self.encoder, self.prompts = encoder, prompts
        self.times = sde.even_times(settings.ts, settings.steps)
        self.energies = rainy.new_zeros(2)

    def __call__(self, y: Tensor, t: float) -> Tensor:
        def seen(noisy: Tensor) -> Tensor:
            return F.interpolate(noisy / 2 + 0.5, (SIDE, SIDE), mode="bilinear", antialias=True)

        original = sde.perturb(2 * self.start - 1, t, self.generator)  # line 6
        measure = Energies(self.encoder, self.prompts, seen(original))
        with torch.enable_grad():
            leaf = y.detach().requires_grad_()
            energies = measure(seen(leaf))
            # Shrinking a photo for CLIP spreads the gradient over more pixels; this keeps its size per pixel.
            gradient = _weighted_gradient(energies, self.settings, PAPER_SCALES, leaf) * (y[0, 0].numel() / SIDE**2)
        self.energies = energies.detach()
        # Eq. 4 takes the gradient from the score, which is this shift of the denoised picture.
        return (denoise(self.prior, y, t) - sde.variance(t) / sde.signal(t) * gradient).clamp(-1, 1)


def denoise(prior: Prior, y: Tensor, t: float) -> Tensor:
    """The prior's mean picture, in the SDE's range."""
    return 2 * prior(y / (2 * sde.signal(t)) + 0.5, sde.sigma(t) / 2) - 1
