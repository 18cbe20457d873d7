"""The shapes of rain, as opacity (N×T×1×S×S). A clip keeps one style, and each frame gets its own drops."""

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.training.synthesis.draws import Draws

DEPTHS = 6  # layers of drops, from far (thin, short, many) to near (wide, long, defocused, few)
DRIPS, RODS = 3, 32  # in a picture, at most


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
    short, layers = draws.chance(0.4), 4
    width = draws.log_uniform(0.35, 0.9) * draws.log_uniform(0.8, 1.7, layers)
    length = torch.where(short, width * draws.log_uniform(3.5, 14), draws.log_uniform(16, 220))
    length = (length * draws.log_uniform(0.7, 1.6, layers)).clamp(4, 0.9 * size)  # shorter ones are stars
    angle = slant + draws.normal(channels=layers) * draws.log_uniform(0.3, 2.5) * (1 / length + 0.02)
    opacity = torch.where(short, draws.log_uniform(0.25, 1.2), draws.log_uniform(0.12, 0.7))
    opacity = opacity * draws.log_uniform(0.6, 1.3, layers)
    coverage = draws.log_uniform(0.07, 0.5) * (draws.clouds(size, 3) * draws.uniform(0, 0.6)).exp()
    return _scattered(draws, frames, size, angle, width, length, coverage, opacity)


def drips(draws: Draws, frames: int, size: int, slant: Tensor) -> Tensor:
    """Opacity of a few wide, long streaks, as from an eave just by the camera."""
    width = draws.log_uniform(0.9, 6) * draws.log_uniform(0.7, 1.4, DRIPS)
    length = (width * draws.log_uniform(12, 80, DRIPS)).clamp(min=30)
    opacity = draws.log_uniform(0.12, 1.2) * draws.uniform(0.5, 1, channels=DRIPS) * (2 / width).clamp(max=1).sqrt()
    angle = slant / 2 + draws.normal(0.03, channels=DRIPS)
    streaks = [_streak(draws, size, angle, width, length, dashes=0.35, scatter=size / 2) for _ in range(frames)]
    return (torch.cat(streaks, 1) * opacity * draws.chance(0.55, frames, DRIPS)).sum(2, keepdim=True)


def rods(draws: Draws, frames: int, size: int, slant: Tensor) -> Tensor:
    """Opacity of drops in focus. Each leaves a straight, even bar of its own size, and spray flies every way."""

    def each(low: float, high: float) -> Tensor:
        return draws.uniform(low, high, frames, RODS)

    spray = draws.chance(0.3) & draws.chance(0.5, frames, RODS)
    width = torch.where(spray, each(0.3, 0.7), draws.log_uniform(0.4, 1.9) * each(-0.6, 0.8).exp())  # half of it
    length = (draws.log_uniform(16, 110) * each(-0.7, 0.7).exp()).maximum(12 * width)
    length = torch.where(spray, each(1.3, 3.2).exp(), length)
    stray = torch.where(draws.chance(0.1, frames, RODS), 0.25, draws.log_uniform(0.01, 0.15))
    across, along = draws.axes(size, slant + draws.normal(1, frames, RODS) * torch.where(spray, 1.2, stray))
    across, along = across + size * each(-0.55, 0.55), along + size * each(-0.6, 0.6)
    blur = 0.22 + width * draws.log_uniform(0.03, 0.3)
    ends = blur + length * draws.log_uniform(0.002, 0.05)
    shape = torch.sigmoid((width - across.abs()) / blur) * torch.sigmoid((length / 2 - along.abs()) / ends)
    # One end is brighter, and so is the side that faces the light.
    shading = 1 + draws.uniform() * (each(-1, 1) * along / length + each(-0.5, 0.5) * across / (width + blur))
    opacity = draws.log_uniform(0.2, 1.2) * each(-1.2, 0.2).exp()
    present = each(0, 1) < draws.log_uniform(0.2, 1.5) / width.clamp(min=1)
    return (shape * shading.relu() * (opacity * present)).sum(2, keepdim=True)


def curtain(draws: Draws, frames: int, size: int, slant: Tensor, scale: Tensor) -> Tensor:
    """Rain so dense that its streaks merge into a grain, of about unit contrast."""
    width, length = scale * draws.log_uniform(0.4, 1.4), scale * draws.log_uniform(7, 45)
    streak = _streak(draws, size, slant, width, length, dashes=0)
    noise = torch.randn(draws.count, frames, 1, size, size, device=draws.device)
    grain = _spread(noise, streak / streak.square().sum((3, 4), keepdim=True).sqrt())
    return (grain + draws.uniform(-1.5, 1)).relu()


def roughened(opacity: Tensor, draws: Draws, slant: Tensor) -> Tensor:
    """Mostly stretches and beads the streaks, so that no two are alike: a network soon spots stamped ones.

    They stay all but straight. Wavy ones would teach it to take fur.
    """
    count, frames, _, size, _ = opacity.shape
    across = draws.clouds(size, 5) * draws.uniform(0, 0.5) + draws.clouds(size, size // 6) * draws.uniform(0, 0.2)
    along = draws.clouds(size, 7) * draws.uniform(0, 5)
    x, y = draws.axes(size, opacity.new_zeros(()))
    places = torch.cat([x + across + along * slant.sin(), y + along * slant.cos()], 1) + 0.5
    grid = places[:, :, 0].permute(0, 2, 3, 1) * (2 / size)
    bent = F.grid_sample(opacity[:, :, 0], grid, "bilinear", "border", False).view(count, frames, 1, size, size)
    beads = draws.uniform(0, 0.4) * draws.clouds(size, size // 3) + draws.uniform(0, 0.35) * draws.clouds(
        size, size // 9
    )
    return torch.where(draws.chance(0.7), bent * (1 + beads).relu(), opacity)
