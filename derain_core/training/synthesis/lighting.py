"""How rain of a given opacity (N×T×1×S×S) shows before a scene (N×T×3×S×S in [0, 1])."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.training.synthesis.camera import soften
from derain_core.training.synthesis.draws import Draws


def lit(clean: Tensor, opacity: Tensor, draws: Draws) -> Tensor:
    """Real rain is uneven: sheltered in places, and lit from behind near bright things, whose colour it takes."""
    size = clean.shape[-1]
    shelter = torch.sigmoid((draws.clouds(size, 3) + 0.4) * draws.log_uniform(1, 20))
    opacity = (opacity * torch.where(draws.chance(0.25), shelter, 1)).clamp(0, 1)
    near = F.interpolate(F.adaptive_avg_pool2d(clean[:, clean.shape[1] // 2], 4), size, mode="bilinear")[:, None] + 0.05
    glow = near / near.amax((2, 3, 4), keepdim=True)
    tint = draws.normal(channels=3) * draws.log_uniform(0.01, 0.1)
    warmth = torch.linspace(1, -1, 3, device=clean.device)[:, None, None] * draws.uniform(-0.4, 0.3) * draws.chance(0.5)
    light = draws.uniform(0.6, 1.2) * (1 + tint + warmth)  # a street lamp or a blue sky
    glints = torch.cat([draws.clouds(size, size // 8) for _ in range(3)], 2)  # a drop is a prism too
    light = light * (1 + glints * draws.uniform(0, 0.2) * draws.chance(0.2)).clamp(min=0.2)
    light = light * torch.where(draws.chance(0.25), torch.lerp(glow, light, draws.uniform(0.1, 0.6)), 1)
    # A drop hides what is behind it, so it is dark against a bright sky. Rain in a spotlight adds to it instead.
    hiding = (light - clean).clamp(min=torch.where(draws.chance(0.3), -0.4, -0.05))
    gain = torch.where(draws.chance(0.2), light * math.sqrt(0.5), hiding)
    # Under one lamp or the low sun, rain has the colour and the brightness of the scene around it.
    gain = torch.where(draws.chance(0.15), torch.lerp(near, light * near.mean(2, True), draws.uniform(0, 0.7)), gain)
    # A sensor mixes light, not pixel values, which makes faint drops stand out against the dark.
    physical = torch.lerp(clean.square(), (clean + gain).square(), opacity * (0.4 + 0.6 * opacity)).sqrt()
    return clean + _rimmed(torch.where(draws.chance(0.3), physical - clean, opacity * gain), draws)


def _rimmed(layer: Tensor, draws: Draws) -> Tensor:
    """Gives some streaks dark flanks. A drop refracts dark things too, and sharpening a photo adds more."""
    soft = soften(layer)
    around = torch.where(draws.chance(0.5), soft, soften(soften(soft)))
    beside = torch.where(draws.chance(0.5), soft.roll(1, -1), soft.roll(-1, -1))
    flanks = torch.lerp(around, beside, draws.uniform(0, 0.6) * draws.chance(0.4))
    return torch.where(draws.chance(0.35), (layer - draws.uniform(0.3, 0.95) * flanks) * draws.uniform(1.2, 2.2), layer)


def glare(clean: Tensor, opacity: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Rainy and clean, by a lamp or the sun. Its glow stays in both, and the nearer a drop is to it, the brighter."""
    size = clean.shape[-1]
    across, along = draws.axes(size, draws.uniform(0, 6.3))
    distance = torch.hypot(across * draws.uniform(0.2, 1), along - size * draws.uniform(0, 0.8))
    glow = torch.exp(-((distance / (size * draws.log_uniform(0.4, 2))) ** draws.uniform(1, 2)))
    warmth = torch.linspace(1, -1, 3, device=clean.device)[:, None, None] * draws.uniform(-0.15, 0.3)
    colour = 1 + warmth + draws.normal(0.06, channels=3)
    dimmed = clean * draws.uniform(0.3, 1)
    clean = torch.lerp(dimmed, colour, glow * draws.uniform(0.1, 0.85))
    # Drops too dense to tell apart are part of the glow, so the gaps between them are darker than it.
    opacity = opacity - draws.uniform(0.3, 1) * opacity.mean((3, 4), keepdim=True)
    gain = (0.15 + glow) * draws.log_uniform(0.25, 1) * torch.lerp(colour, colour.mean(2, True), draws.uniform(0, 0.7))
    return (clean + _rimmed(opacity * gain, draws)).clamp(0, 1), clean.clamp(0, 1)
