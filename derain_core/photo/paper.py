"""The `paper` preset: UPID-EDM's Algorithm 1 with white noise, a prior of dry photos and CLIP's pixel gradient."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.photo import sde
from derain_core.photo.guidance import Guide
from derain_core.photo.image_encoder import single_precision
from derain_core.photo.mosaic import overview
from derain_core.photo.sampler import Sample
from derain_core.photo.settings import PhotoSettings

Prior = Callable[[Tensor, float], Tensor]  # (picture in [0, 1] plus noise, the noise's deviation) to the mean picture

# The paper does not give the size of its energies. These make its λ1 = 73 and λ2 = 0.72 act.
PUSH = (0.012 / 73, 0.012 / 0.72)  # RMS of a step's shift, for each unit of λ
PIXEL_PRECISION = 60 / 0.72


def _unit_gradient(energy: Tensor, picture: Tensor) -> Tensor:
    """CLIP's gradients differ a thousandfold in size from one picture to the next."""
    (gradient,) = torch.autograd.grad(energy, picture, retain_graph=True)
    return gradient / (gradient.square().mean().sqrt() + 1e-12)


def sample(guide: Guide, prior: Prior, settings: PhotoSettings) -> Iterator[tuple[Sample, float]]:
    """The sample and the time, after each step."""
    rainy = guide.rainy
    generator = torch.Generator(rainy.device).manual_seed(settings.seed)
    (original,) = guide.critic(overview(rainy))

    def guided(y: Tensor, t: float) -> Tensor:
        sigma = sde.sigma(t) / 2
        denoised = prior(y / (2 * sde.signal(t)) + 0.5, sigma)
        # CLIP's features do not hold a photo in place, so the content energy counts the pixels as a layer too.
        denoised = denoised.lerp(rainy, 1 - 1 / (1 + PIXEL_PRECISION * settings.lambda2 * min(sigma, 0.25) ** 2))
        with torch.enable_grad(), single_precision():  # on the denoised picture: noise blinds CLIP
            seen = overview(denoised).requires_grad_()
            (reading,) = guide.critic(seen)
            rain, content = (_unit_gradient(e, seen) for e in (reading.odds[0], reading.distance(original).mean()))
        # Eq. 5. Algorithm 1 subtracts the second term, which would push away from the original.
        gradient = settings.lambda1 * PUSH[0] * rain + settings.lambda2 * PUSH[1] * content
        # Eq. 4 takes the gradient from the score, which shifts the denoised picture.
        return (2 * (denoised - F.interpolate(gradient, rainy.shape[-2:], mode="bilinear")) - 1).clamp(-1, 1)

    times = sde.even_times(settings.ts, settings.steps)
    start = sde.perturb(2 * rainy - 1, times[0], generator)  # line 1
    for time, denoised in zip(times, sde.sample(guided, start, times, generator), strict=False):
        yield Sample(torch.zeros_like(rainy[:, :1]), rainy - (denoised / 2 + 0.5)), time
