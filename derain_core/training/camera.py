"""What weather and cameras do to a picture besides rain. Clips are N×T×3×S×S in [0, 1], with S a multiple of 16."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.training.chance import Dice


def luma(pictures: Tensor) -> Tensor:
    """…×3×H×W to …×H×W."""
    red, green, blue = pictures.unbind(-3)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def grade(clips: Tensor) -> Tensor:
    """Varies colour and tone, towards the dull, hazy and dark look of wet days and nights."""
    dice = Dice(len(clips), clips.device)
    grey = clips.mean(2, keepdim=True)
    graded = torch.where(dice.chance(0.15), clips.flip(2), clips)
    graded = (grey + (graded - grey) * dice.uniform(0.2, 1.3)).clamp(0, 1) ** dice.log_uniform(0.7, 1.7)
    graded = graded * dice.log_uniform(0.6, 1.2) * (1 + dice.normal(0.04, channels=3))
    haze = (dice.uniform(0, 0.5) * (1 + 0.3 * dice.clouds(clips.shape[-1], 2)) * dice.chance(0.4)).clamp(0, 1)
    return torch.where(dice.chance(0.6), graded + haze * (dice.uniform(0.4, 0.9) - graded), clips).clamp(0, 1)


def _soften(clips: Tensor) -> Tensor:
    padded = F.pad(clips.flatten(0, 1), (1, 1, 1, 1), mode="replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, 2, 1), 2, 1).view_as(clips)


def _quantise(planes: Tensor, step: Tensor) -> Tensor:
    """Rounds the 8×8 cosine transform, more coarsely at high frequencies, as JPEG and video codecs do."""
    index = torch.arange(8, device=planes.device)
    basis = torch.cos((2 * index + 1) * index[:, None] * math.pi / 16) * torch.where(index == 0, 8**-0.5, 0.5)[:, None]
    blocks = torch.kron(torch.eye(planes.shape[-1] // 8, device=planes.device), basis)
    frequency = index.repeat(planes.shape[-1] // 8)
    table = step * (1 + 0.06 * (frequency + frequency[:, None]) ** 2).clamp(max=8)
    return blocks.T @ ((blocks @ planes @ blocks.T / table).round() * table) @ blocks


def _compress(clips: Tensor, step: Tensor) -> Tensor:
    grey = luma(clips)[:, :, None]
    chroma = F.avg_pool2d((clips[:, :, ::2] - grey).flatten(0, 1), 2).unflatten(0, clips.shape[:2])
    chroma = F.interpolate(_quantise(chroma, 2.5 * step).flatten(0, 1), scale_factor=2, mode="bilinear")
    red, blue = chroma.unflatten(0, clips.shape[:2]).split(1, 2)
    return _quantise(grey, step) + torch.cat([red, -(0.299 * red + 0.114 * blue) / 0.587, blue], 2)


def record(rainy: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
    """Puts both through one camera, noise included: they then differ by the rain alone, and only that is learned."""
    dice = Dice(len(clean), clean.device)
    sharpen, wide = dice.uniform(-1, 1.4) * dice.chance(0.45), dice.chance(0.4)  # below zero it blurs
    grain = torch.randn_like(clean[:, :, :1]) + dice.uniform(0, 0.7) * torch.randn_like(clean)
    grain = torch.where(dice.chance(0.5), 2 * _soften(grain), grain) * dice.log_uniform(0.002, 0.02) * dice.chance(0.45)
    step, compressed = dice.log_uniform(1 / 255, 16 / 255), dice.chance(0.55)

    def shoot(clips: Tensor) -> Tensor:
        soft = _soften(clips)
        clips = (clips + sharpen * (clips - torch.where(wide, _soften(_soften(soft)), soft)) + grain).clamp(0, 1)
        return (torch.where(compressed, _compress(clips, step), clips).clamp(0, 1) * 255).round() / 255

    return shoot(rainy), shoot(clean)
