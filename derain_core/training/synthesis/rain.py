"""Renders rain onto clips (N×T×3×S×S in [0, 1]). A style joins shapes of streaks to a kind of light."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from derain_core.training.synthesis.crops import CropBank, view
from derain_core.training.synthesis.draws import Draws, portions
from derain_core.training.synthesis.lighting import glare, lit
from derain_core.training.synthesis.streaks import curtain, drips, drops, rods, roughened, torrent


def _slant(draws: Draws) -> Tensor:
    """In radians. Wind is drawn more often than it blows: slanted rain is the harder to tell from grass and fur."""
    return torch.where(draws.chance(0.5), draws.uniform(-0.85, 0.85), draws.normal(0.15))


def _scale(draws: Draws, large: float) -> Tensor:
    return torch.where(draws.chance(large), draws.log_uniform(1.4, 3.2), draws.log_uniform(0.8, 1.4))


def _shower(clean: Tensor, draws: Draws) -> Tensor:
    _, frames, _, size, _ = clean.shape
    slant, dripping = _slant(draws), draws.chance(0.4)
    shape = draws, frames, size, slant, _scale(draws, large=0.2)
    opacity = drops(*shape) + draws.log_uniform(0.012, 0.14) * draws.chance(0.35) * curtain(*shape)
    opacity = torch.where(dripping, opacity * draws.chance(0.55) + drips(draws, frames, size, slant), opacity)
    return lit(clean, roughened(opacity, draws, slant), draws)


def _in_focus(clean: Tensor, draws: Draws) -> Tensor:
    _, frames, _, size, _ = clean.shape
    slant = 0.7 * _slant(draws)
    behind = drops(draws, frames, size, slant, _scale(draws, large=0.1)) * draws.uniform(-0.3, 0.6).relu()
    return lit(clean, rods(draws, frames, size, slant) + behind, draws)


def _torrent(clean: Tensor, draws: Draws) -> Tensor:
    _, frames, _, size, _ = clean.shape
    slant = 0.7 * _slant(draws)
    return roughened(torrent(draws, frames, size, slant), draws, slant)


def _cloudburst(clean: Tensor, draws: Draws) -> Tensor:
    return lit(clean, _torrent(clean, draws), draws)


def _laid_on(clean: Tensor, opacity: Tensor, draws: Draws) -> Tensor:
    """Added or screened, as photo editors and benchmarks do. Adding clips a sky's blue first, which tints the rain."""
    return clean + opacity.clamp(max=1) * torch.where(draws.chance(0.6), 1, 1 - clean)


def _downpour(clean: Tensor, draws: Draws) -> Tensor:
    _, frames, _, size, _ = clean.shape
    opacity = draws.log_uniform(0.04, 0.3) * curtain(draws, frames, size, _slant(draws), _scale(draws, large=0.18))
    return _laid_on(clean, opacity, draws)


def _layers(bank: CropBank, draws: Draws, frames: int, size: int, turn: Tensor, zoom: Tensor) -> Tensor:
    side = size * 5 // 4
    layers = bank.crops(Draws(draws.count * frames, draws.device), side).view(draws.count, frames, 1, side, side)
    return view(layers, size, turn, zoom, draws.uniform(channels=2))


def _ready_made(bank: CropBank, clean: Tensor, draws: Draws) -> Tensor:
    """Streak layers from elsewhere."""
    zoom = _scale(draws, large=0.15) * draws.log_uniform(0.8, 1.3)
    opacity = _layers(bank, draws, clean.shape[1], clean.shape[-1], draws.normal(0.12), zoom)
    return _laid_on(clean, opacity * draws.log_uniform(0.45, 1.7), draws)


def _lifted(bank: CropBank, clean: Tensor, draws: Draws) -> Tensor:
    opacity = _layers(bank, draws, clean.shape[1], clean.shape[-1], 0.8 * _slant(draws), draws.log_uniform(1, 2))
    return lit(clean, opacity * draws.log_uniform(0.8, 2.2), draws)


def natural_rain(clean: Tensor, lifted: CropBank | None) -> Tensor:
    """Rain as cameras see it: rendered drops, or layers `lifted` from real pictures."""
    rendered = {_shower: 8, _in_focus: 6, _cloudburst: 3}
    return _in_styles(clean, rendered | ({partial(_lifted, lifted): 3} if lifted else {}))


def back_lit_rain(clean: Tensor) -> tuple[Tensor, Tensor]:
    """Rainy and clean: a torrent in the glow of a lamp, which is added to both."""
    draws = Draws(len(clean), clean.device)
    return glare(clean, _torrent(clean, draws), draws)


def plain_rain(clean: Tensor, library: CropBank | None) -> Tensor:
    """Even, white rain: a dense grain, or the streaks of a `library`."""
    return _in_styles(clean, {_downpour: 1} | ({partial(_ready_made, library): 3} if library else {}))


def _in_styles(clean: Tensor, shares: dict[Callable[[Tensor, Draws], Tensor], int]) -> Tensor:
    parts = zip(shares, clean.split(portions(len(clean), list(shares.values()))), strict=True)
    rainy = [style(part, Draws(len(part), part.device)) if len(part) else part for style, part in parts]
    return torch.cat(rainy).clamp(0, 1)
