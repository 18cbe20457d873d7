"""The denoisers that the sampler runs on: `guided`, tied to the rain estimate, and `paper`, as printed."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.photo import sde
from derain_core.photo.clip import Energies, Prompts
from derain_core.photo.clip_encoder import SIDE, ImageEncoder
from derain_core.photo.estimate import MIX_RANGE, mixed, spread
from derain_core.photo.mosaic import Mosaic
from derain_core.photo.settings import PhotoSettings

Prior = Callable[[Tensor, float], Tensor]  # (picture in [0, 1] plus noise, the noise's deviation) to the mean picture
# One photo's energies and their slopes in the first step, by Ts and seed. The λs have no part in them.
Openings = dict[tuple[float, int], tuple[Tensor, list[Tensor]]]

# The paper does not give the size of its energies. These factors make its λ1 = 73 and λ2 = 0.72 good defaults.
GUIDED_SCALES = (1.7 / 73, 0.55 / 0.72)
PAPER_SCALES = (2.0, 3000.0)
FLAT_SLOPES = (0.018, 0.008)  # of each energy along the mix; a gradient much smaller than this is noise
LAST_SIGMA = 0.08  # in [-1, 1]: about the size of what the estimator leaves of a streak
TIE = 0.25  # the estimate's standard deviation, as a share of the spread between its layers
PACE = 0.22


def _total(energies: Tensor | list[Tensor], settings: PhotoSettings, scales: Sequence[float | Tensor]) -> Tensor:
    """Eq. 5, or its gradient from theirs. Algorithm 1 subtracts the second term, pushing away from the original."""
    return settings.lambda1 * scales[0] * energies[0] + settings.lambda2 * scales[1] * energies[1]


def _slope(energy: Tensor, mix: Tensor) -> Tensor:
    """The gradient for the mix map. One patch is thin evidence, so each quarter heeds the others too."""
    (gradient,) = torch.autograd.grad(energy, mix, retain_graph=True)
    return 2 * (gradient + gradient.mean())


def _calibrated(slopes: list[Tensor], rain_energy: Tensor) -> list[Tensor]:
    """Scales that make a λ mean the same on every photo: CLIP's slopes differ tenfold from one to the next.

    Each gradient is brought to about unit size, and the rain energy's is then weighted by how rainy the picture looks.
    """
    rain, content = (
        scale / (slope.square().mean().sqrt() + flat)
        for slope, scale, flat in zip(slopes, GUIDED_SCALES, FLAT_SLOPES, strict=True)
    )
    return [rain * rain_energy, content]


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
        openings: Openings,
        reference_noise: torch.Generator | None = None,
    ) -> None:
        """With `reference_noise`, the content energy compares with a noised original, as Eq. 10 prints it."""
        self.encoder, self.prompts, self.openings, self.reference_noise = encoder, prompts, openings, reference_noise
        self.rainy, self.layers, self.prior, self.settings = rainy, layers, prior, settings
        doubt = spread(layers)
        self.uncertainty, self.mosaic = (TIE * doubt) ** 2, Mosaic(doubt)
        self.mix = rainy.new_zeros(1, 1, 2, 2)
        self.scales: list[Tensor] = []
        self.times = sde.geometric_times(settings.ts, settings.steps, min(LAST_SIGMA, sde.sigma(settings.ts) / 2))
        # A later start steers for longer.
        self.pace = PACE * math.log1p(sde.sigma(settings.ts) / LAST_SIGMA) / settings.steps
        self.start = rainy - layers[1]
        self.energies = rainy.new_zeros(2)

    @cached_property
    def measure(self) -> Energies:
        return Energies(self.encoder, self.prompts, self.mosaic(self.rainy))

    def __call__(self, y: Tensor, t: float) -> Tensor:
        if self.reference_noise:
            noised = sde.perturb(2 * self.mosaic(self.rainy) - 1, t, self.reference_noise) / 2 + 0.5
            self.measure = Energies(self.encoder, self.prompts, noised)
        opinion = denoise(self.prior, y, t) / 2 + 0.5
        # Two Gaussian beliefs, weighted by precision. Where there is no rain, the prior gets no say at all.
        say = self.uncertainty / (self.uncertainty + (sde.sigma(t) / 2) ** 2)

        def tied(mix: Tensor, part: Callable[[Tensor], Tensor]) -> Tensor:
            mix_map = F.interpolate(mix, self.rainy.shape[-2:], mode="bilinear")
            return torch.lerp(part(self.rainy) - mixed(part(self.layers), part(mix_map)), part(opinion), part(say))

        with torch.enable_grad():
            mix = self.mix.requires_grad_()
            seen = tied(mix, self.mosaic).clamp(0, 1)
            if self.scales:
                energies = self.measure(seen)
                gradient = _slope(_total(energies, self.settings, self.scales), mix)
            else:  # the first step needs both slopes apart, and their sum then spares a third pass through CLIP
                if (key := (self.settings.ts, self.settings.seed)) not in self.openings:
                    energies = self.measure(seen)
                    self.openings[key] = energies.detach(), [_slope(energy, mix) for energy in energies]
                energies, slopes = self.openings[key]
                self.scales = _calibrated(slopes, energies[0])
                gradient = _total(slopes, self.settings, self.scales)
        self.energies = energies.detach()
        # A later gradient may be far steeper than the first, so it is held to the force that the λs stand for.
        push = self.settings.lambda1 * GUIDED_SCALES[0] * self.energies[0]
        gradient = gradient.clamp(-push, push + self.settings.lambda2 * GUIDED_SCALES[1])
        # Gradient flow against a unit Gaussian belief in the balanced layer, which is taken implicitly for stability.
        self.mix = ((mix - self.pace * gradient) / (1 + self.pace)).clamp(*MIX_RANGE).detach()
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
            total = _total(energies, self.settings, PAPER_SCALES) * (y[0, 0].numel() / SIDE**2)
            (gradient,) = torch.autograd.grad(total, leaf)
        self.energies = energies.detach()
        # Eq. 4 takes the gradient from the score, which is this shift of the denoised picture.
        return (denoise(self.prior, y, t) - sde.variance(t) / sde.signal(t) * gradient).clamp(-1, 1)


def denoise(prior: Prior, y: Tensor, t: float) -> Tensor:
    """The prior's mean picture, in the SDE's range."""
    return 2 * prior(y / (2 * sde.signal(t)) + 0.5, sde.sigma(t) / 2) - 1
