"""Renders rain onto clips (N×T×3×S×S in [0, 1]). A clip keeps one style, and each frame gets its own drops."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.training.atlas import Atlas, view
from derain_core.training.chance import Dice

DEPTHS = 6  # layers of drops, from far (thin, short, many) to near (wide, long, defocused, few)


def _streak(dice: Dice, size: int, angle: Tensor, width: Tensor, length: Tensor, dashes: float) -> Tensor:
    """The trace of one drop, with peak 1, for each channel of `width`."""
    layers = width.shape[2]
    across, along = dice.axes(size, angle)
    across = across + dice.uniform(-0.5, 0.5, channels=layers)
    edge, ends = dice.uniform(1.7, 3.5, channels=layers), dice.log_uniform(2, 10, layers)
    shape = torch.exp(-0.5 * (across / width).abs() ** edge - (2 * along / length).abs() ** ends)
    # A falling drop oscillates, so its highlight comes and goes along the streak.
    phase = along / (width * dice.log_uniform(0.8, 6, layers)) + dice.uniform(0, 7, channels=layers)
    depth = dice.uniform(0, 0.9, channels=layers) * dice.chance(dashes)
    shape = shape * (1 + dice.uniform(-1, 1, channels=layers) * dice.chance(dashes) * along / length)  # a heavier end
    return shape * (1 - depth * (0.5 + 0.3 * phase.sin() + 0.2 * (0.43 * phase).cos()))


def _spread(field: Tensor, streak: Tensor) -> Tensor:
    """Stamps each layer's streak at every point of its field, and sums the layers."""
    return torch.fft.irfft2((torch.fft.rfft2(field) * torch.fft.rfft2(streak)).sum(2, keepdim=True), field.shape[-2:])


def drops(dice: Dice, frames: int, size: int, slant: Tensor, scale: Tensor) -> Tensor:
    """Opacity of separate drops at several depths."""
    nearness = (torch.arange(DEPTHS, device=dice.device)[:, None, None] + dice.uniform(channels=DEPTHS)) / DEPTHS
    width = scale * (0.38 + 2.4 * nearness**2.5) * dice.log_uniform(0.8, 1.25, DEPTHS)
    width = width * torch.where(
        (nearness > 0.84) & dice.chance(0.25), dice.log_uniform(1.3, 3.5), 1
    )  # just by the lens
    exposure = dice.log_uniform(2, 80)
    length = scale * exposure * (0.5 + 1.4 * nearness) * dice.log_uniform(0.55, 1.8, DEPTHS)
    length = torch.maximum(length, width * dice.uniform(2.3, 5)).clamp(max=0.9 * size)
    stray = torch.where(
        dice.chance(0.04, channels=DEPTHS) & (length < 25), 0.7, dice.log_uniform(0.01, 0.25)
    )  # splashes
    angle = slant + dice.normal(channels=DEPTHS) * stray
    coverage = dice.log_uniform(0.004, 0.4) * dice.log_uniform(0.4, 2.5, DEPTHS) * (1 - 0.8 * nearness)
    coverage = coverage * (nearness < dice.uniform(0.35, 1.6)) * dice.chance(0.85, channels=DEPTHS)
    opacity = dice.log_uniform(0.17, 1.3) * dice.log_uniform(0.6, 1.4, DEPTHS) * (1 - nearness * dice.uniform(0, 0.7))
    opacity = opacity * (6 / width).clamp(max=1)

    # One draw says both whether a drop is here and, by how far below the density it fell, how faint the drop is.
    density = coverage / (2.5 * width * length)
    draw = torch.rand(dice.count, frames, DEPTHS, size, size, device=dice.device) / (density + 1e-12)
    field = torch.where(draw < 1, 0.15 + 0.85 * draw ** dice.log_uniform(0.7, 4), 0)
    return _spread(field, opacity * _streak(dice, size, angle, width, length, dashes=0.45))


def curtain(dice: Dice, frames: int, size: int, slant: Tensor, scale: Tensor) -> Tensor:
    """Rain so dense that its streaks merge into a grain, of about unit contrast."""
    streak = _streak(dice, size, slant, scale * dice.log_uniform(0.4, 1.4), scale * dice.log_uniform(7, 45), dashes=0)
    noise = torch.randn(dice.count, frames, 1, size, size, device=dice.device)
    return (_spread(noise, streak / streak.square().sum((3, 4), keepdim=True).sqrt()) + dice.uniform(-1.5, 1)).relu()


def _from_library(library: Atlas, dice: Dice, frames: int, size: int, scale: Tensor) -> Tensor:
    """Opacity from ready-made streak layers, which have shapes that `drops` does not draw."""
    layers = library.crops(Dice(dice.count * frames, dice.device), size * 5 // 4).view(
        dice.count, frames, 1, size * 5 // 4, -1
    )
    zoom = scale * dice.log_uniform(0.8, 1.3)
    return view(layers, size, dice.normal(0.12), zoom, dice.uniform(channels=2)) * dice.log_uniform(0.45, 1.7)


def add_rain(clean: Tensor, library: Atlas | None = None, dry: float = 0.0) -> Tensor:
    """The clips with rain on all but a share `dry` of them."""
    count, frames, _, size, _ = clean.shape
    dice = Dice(count, clean.device)
    slant = torch.where(dice.chance(0.25), dice.normal(0.55), dice.normal(0.17))
    scale = torch.where(dice.chance(0.18), dice.log_uniform(1.4, 3.2), dice.log_uniform(0.8, 1.4))
    style = dice.uniform()
    downpour, misty, ready_made = style < 0.1, style < 0.3, (style > 0.72) & (library is not None)

    opacity = drops(dice, frames, size, slant, scale) * ~downpour
    contrast = torch.where(downpour, dice.log_uniform(0.06, 0.3), dice.log_uniform(0.015, 0.12) * misty)
    opacity = opacity + contrast * curtain(dice, frames, size, slant, scale)
    opacity = opacity * (1 + dice.uniform(0, 0.35) * ~downpour * dice.clouds(size, size // 5)).relu()
    if library is not None:
        opacity = torch.where(ready_made, _from_library(library, dice, frames, size, scale), opacity)

    # Real rain is uneven: sheltered in places, and lit from behind near bright things, whose colour it takes.
    natural = ~(downpour | ready_made)
    shelter = torch.sigmoid((dice.clouds(size, 3) + 0.4) * dice.log_uniform(1, 20))
    opacity = opacity * torch.where(natural & dice.chance(0.3), shelter, 1)
    glow = (
        F.interpolate(F.adaptive_avg_pool2d(clean[:, frames // 2], 4), size, mode="bicubic")[:, None].clamp(min=0)
        + 0.05
    )
    glow = glow / glow.amax((2, 3, 4), keepdim=True)
    light = torch.where(
        natural, dice.uniform(0.65, 1.2) * (1 + dice.normal(channels=3) * dice.log_uniform(0.01, 0.12)), 1
    )
    light = light * torch.where(natural & dice.chance(0.25), torch.lerp(glow, light, dice.uniform(0.1, 0.6)), 1)

    # A drop hides what is behind it; benchmarks, and rain in a spotlight, add to it instead.
    additive = torch.where(ready_made, dice.chance(0.6), natural & dice.chance(0.2))
    gain = torch.where(additive, light * torch.where(ready_made, 1, math.sqrt(0.5)), (light - clean).clamp(min=-0.05))
    opacity = opacity.clamp(0, 1)
    # A sensor mixes light, not pixel values, which makes faint drops stand out against the dark.
    physical = torch.lerp(clean.square(), (clean + gain).square(), opacity * (0.4 + 0.6 * opacity)).sqrt()
    rainy = torch.where(natural & dice.chance(0.3), physical, clean + opacity * gain)
    return torch.where(dice.chance(dry), clean, rainy.clamp(0, 1))
