"""Renders rain onto clips (N×T×3×S×S in [0, 1]). A clip keeps one style, and each frame gets its own drops."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.training.synthesis.camera import soften
from derain_core.training.synthesis.crops import CropBank, view
from derain_core.training.synthesis.draws import Draws, portions

DEPTHS = 6  # layers of drops, from far (thin, short, many) to near (wide, long, defocused, few)
DRIPS = 3  # in a picture, at most


def _streak(
    draws: Draws, size: int, angle: Tensor, width: Tensor, length: Tensor, dashes: float, scatter: float = 0.5
) -> Tensor:
    """The trace of one drop, with peak 1, for each channel of `width`, within `scatter` pixels of the middle."""
    layers = width.shape[2]
    across, along = draws.axes(size, angle)
    across, along = (axis + draws.uniform(-scatter, scatter, channels=layers) for axis in (across, along))
    edge, ends = draws.uniform(1.7, 3.5, channels=layers), draws.log_uniform(2, 10, layers)
    shape = torch.exp(-0.5 * (across / width).abs() ** edge - (2 * along / length).abs() ** ends)
    # A falling drop oscillates, so its highlight comes and goes along the streak.
    phase = along / (width * draws.log_uniform(0.8, 6, layers)) + draws.uniform(0, 7, channels=layers)
    depth = draws.uniform(0, 0.9, channels=layers) * draws.chance(dashes)
    shape = shape * (1 + draws.uniform(-1, 1, channels=layers) * draws.chance(dashes) * along / length)  # a heavier end
    return shape * (1 - depth * (0.5 + 0.3 * phase.sin() + 0.2 * (0.43 * phase).cos()))


def _spread(field: Tensor, streak: Tensor) -> Tensor:
    """Stamps each layer's streak at every point of its field, and sums the layers."""
    return torch.fft.irfft2((torch.fft.rfft2(field) * torch.fft.rfft2(streak)).sum(2, keepdim=True), field.shape[-2:])


def _scattered(
    draws: Draws,
    frames: int,
    size: int,
    angle: Tensor,
    width: Tensor,
    length: Tensor,
    coverage: Tensor,
    opacity: Tensor,
) -> Tensor:
    """Opacity of streaks at random places, from a layer for each channel of `width`."""
    # One draw says both whether a drop is here and, by how far below the density it fell, how faint the drop is.
    density = coverage / (2.5 * width * length)
    draw = torch.rand(draws.count, frames, width.shape[2], size, size, device=draws.device) / (density + 1e-12)
    field = torch.where(draw < 1, 0.2 + 0.8 * draw / (1 + draws.log_uniform(0.1, 4) * (1 - draw)), 0)
    return _spread(field, opacity * _streak(draws, size, angle, width, length, dashes=0.45))


def _slant(draws: Draws) -> Tensor:
    """In radians. Wind is drawn more often than it blows: slanted rain is the harder to tell from grass and fur."""
    return torch.where(draws.chance(0.5), draws.uniform(-0.85, 0.85), draws.normal(0.15))


def _scale(draws: Draws, large: float) -> Tensor:
    return torch.where(draws.chance(large), draws.log_uniform(1.4, 3.2), draws.log_uniform(0.8, 1.4))


def drops(draws: Draws, frames: int, size: int, slant: Tensor, scale: Tensor) -> Tensor:
    """Opacity of separate drops at several depths."""
    nearness = (torch.arange(DEPTHS, device=draws.device)[:, None, None] + draws.uniform(channels=DEPTHS)) / DEPTHS
    by_the_lens = (nearness > 0.84) & draws.chance(0.35)
    width = scale * (0.38 + 2.4 * nearness**2.5) * draws.log_uniform(0.8, 1.25, DEPTHS)
    width = torch.where(draws.chance(0.2), 0.3 + 0.1 * width, width)  # a photo that was shrunk has only hairlines
    width = (width * torch.where(by_the_lens, draws.log_uniform(1.3, 3), 1)).clamp(max=size / 16)
    length = scale * draws.log_uniform(3, 80) * (0.5 + 1.4 * nearness) * draws.log_uniform(0.45, 2.2, DEPTHS)
    length = torch.maximum(length, width * draws.uniform(2.6, 7)).clamp(max=0.9 * size)
    splash = (draws.chance(0.04, channels=DEPTHS) | draws.chance(0.15)) & (length < 25) & (width < 1.5)
    angle = slant + draws.normal(channels=DEPTHS) * torch.where(splash, 0.9, draws.log_uniform(0.01, 0.2))
    coverage = draws.log_uniform(0.003, 0.25) * draws.log_uniform(0.4, 2.5, DEPTHS) * (1 - 0.6 * nearness)
    # Far drops are often too faint to see, and near ones often absent.
    depths = (nearness < draws.uniform(0.35, 1.8)) & (nearness > draws.uniform(-1, 0.5))
    coverage = coverage * depths * draws.chance(0.85, channels=DEPTHS)
    opacity = draws.log_uniform(0.12, 1.1) * draws.log_uniform(0.6, 1.4, DEPTHS)
    opacity = opacity * (1 - nearness * draws.uniform(0, 0.6)) * (6 / width).clamp(max=1)
    return _scattered(draws, frames, size, angle, width, length, coverage, opacity)


def torrent(draws: Draws, frames: int, size: int, slant: Tensor) -> Tensor:
    """Opacity of drops that leave hardly a pixel free: long threads, or bright grains if the exposure is short."""
    short, layers = draws.chance(0.4), 3
    width = draws.log_uniform(0.35, 0.9) * draws.log_uniform(0.8, 1.7, layers)
    length = torch.where(short, width * draws.log_uniform(2.6, 14), draws.log_uniform(16, 130))
    length = (length * draws.log_uniform(0.7, 1.6, layers)).clamp(max=0.9 * size)
    angle = slant + draws.normal(channels=layers) * draws.log_uniform(0.3, 2.5) / length
    opacity = torch.where(short, draws.log_uniform(0.25, 1.2), draws.log_uniform(0.12, 0.7))
    opacity = opacity * draws.log_uniform(0.6, 1.3, layers)
    coverage = draws.log_uniform(0.09, 0.5) * (draws.clouds(size, 3) * draws.uniform(0, 0.6)).exp()
    return _scattered(draws, frames, size, angle, width, length, coverage, opacity)


def drips(draws: Draws, frames: int, size: int, slant: Tensor) -> Tensor:
    """Opacity of a few wide, long streaks, as from an eave just by the camera."""
    width = draws.log_uniform(0.9, 6) * draws.log_uniform(0.7, 1.4, DRIPS)
    length = (width * draws.log_uniform(12, 80, DRIPS)).clamp(min=30)
    opacity = draws.log_uniform(0.12, 1.2) * draws.uniform(0.5, 1, channels=DRIPS) * (2 / width).clamp(max=1).sqrt()
    angle = slant / 2 + draws.normal(0.03, channels=DRIPS)
    streaks = [_streak(draws, size, angle, width, length, dashes=0.35, scatter=size / 2) for _ in range(frames)]
    return (torch.cat(streaks, 1) * opacity * draws.chance(0.55, frames, DRIPS)).sum(2, keepdim=True)


def curtain(draws: Draws, frames: int, size: int, slant: Tensor, scale: Tensor) -> Tensor:
    """Rain so dense that its streaks merge into a grain, of about unit contrast."""
    width, length = scale * draws.log_uniform(0.4, 1.4), scale * draws.log_uniform(7, 45)
    streak = _streak(draws, size, slant, width, length, dashes=0)
    noise = torch.randn(draws.count, frames, 1, size, size, device=draws.device)
    grain = _spread(noise, streak / streak.square().sum((3, 4), keepdim=True).sqrt())
    return (grain + draws.uniform(-1.5, 1)).relu()


def _roughened(opacity: Tensor, draws: Draws) -> Tensor:
    """Bends, stretches and beads the streaks, so that no two are alike. A network soon learns to spot stamped ones."""
    count, frames, _, size, _ = opacity.shape
    bends = [draws.clouds(size, 5) * draws.uniform(0, 1.2), draws.clouds(size, 7) * draws.uniform(0, 5)]
    bends[0] = bends[0] + draws.clouds(size, size // 6) * draws.uniform(0, 0.3)
    places = torch.stack(draws.axes(size, opacity.new_zeros(())))[:, None] + 0.5
    grid = (torch.cat(bends, 1) + places)[:, :, 0].permute(0, 2, 3, 1) * (2 / size)
    opacity = F.grid_sample(opacity[:, :, 0], grid, "bilinear", "border", False).view(count, frames, 1, size, size)
    beads = draws.uniform(0, 0.4) * draws.clouds(size, size // 3) + draws.uniform(0, 0.35) * draws.clouds(
        size, size // 9
    )
    return opacity * (1 + beads).relu()


def _lit(clean: Tensor, opacity: Tensor, draws: Draws) -> Tensor:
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


def _shower(clean: Tensor, draws: Draws) -> Tensor:
    _, frames, _, size, _ = clean.shape
    slant, dripping = _slant(draws), draws.chance(0.4)
    shape = draws, frames, size, slant, _scale(draws, large=0.2)
    opacity = drops(*shape) + draws.log_uniform(0.012, 0.14) * draws.chance(0.35) * curtain(*shape)
    opacity = torch.where(dripping, opacity * draws.chance(0.55) + drips(draws, frames, size, slant), opacity)
    return _lit(clean, _roughened(opacity, draws), draws)


def _cloudburst(clean: Tensor, draws: Draws) -> Tensor:
    _, frames, _, size, _ = clean.shape
    return _lit(clean, _roughened(torrent(draws, frames, size, 0.7 * _slant(draws)), draws), draws)


def _downpour(clean: Tensor, draws: Draws) -> Tensor:
    _, frames, _, size, _ = clean.shape
    opacity = draws.log_uniform(0.04, 0.3) * curtain(draws, frames, size, _slant(draws), _scale(draws, large=0.18))
    return clean + opacity.clamp(max=1) * (1 - clean)


def _layers(bank: CropBank, draws: Draws, frames: int, size: int, turn: Tensor, zoom: Tensor) -> Tensor:
    side = size * 5 // 4
    layers = bank.crops(Draws(draws.count * frames, draws.device), side).view(draws.count, frames, 1, side, side)
    return view(layers, size, turn, zoom, draws.uniform(channels=2))


def _ready_made(bank: CropBank, clean: Tensor, draws: Draws) -> Tensor:
    """Streak layers from elsewhere, laid on plainly, as photo editors and benchmarks do."""
    zoom = _scale(draws, large=0.15) * draws.log_uniform(0.8, 1.3)
    opacity = _layers(bank, draws, clean.shape[1], clean.shape[-1], draws.normal(0.12), zoom)
    opacity = opacity * draws.log_uniform(0.45, 1.7)
    return clean + opacity.clamp(max=1) * torch.where(draws.chance(0.6), 1, 1 - clean)


def _lifted(bank: CropBank, clean: Tensor, draws: Draws) -> Tensor:
    opacity = _layers(bank, draws, clean.shape[1], clean.shape[-1], 0.8 * _slant(draws), draws.log_uniform(1, 2))
    return _lit(clean, opacity * draws.log_uniform(0.8, 2.2), draws)


def natural_rain(clean: Tensor, lifted: CropBank | None) -> Tensor:
    """Rain as cameras see it: rendered drops, or layers `lifted` from real pictures."""
    return _in_styles(clean, {_shower: 5, _cloudburst: 2} | ({partial(_lifted, lifted): 2} if lifted else {}))


def plain_rain(clean: Tensor, library: CropBank | None) -> Tensor:
    """Even, white rain: a dense grain, or the streaks of a `library`."""
    return _in_styles(clean, {_downpour: 1} | ({partial(_ready_made, library): 3} if library else {}))


def _in_styles(clean: Tensor, shares: dict[Callable[[Tensor, Draws], Tensor], int]) -> Tensor:
    parts = zip(shares, clean.split(portions(len(clean), list(shares.values()))), strict=True)
    rainy = [style(part, Draws(len(part), part.device)) if len(part) else part for style, part in parts]
    return torch.cat(rainy).clamp(0, 1)
