"""What weather and cameras do to a picture besides rain. Clips are N×T×3×S×S in [0, 1], with S a multiple of 16."""

import io
import math
from functools import cache

import torch
import torch.nn.functional as F
from PIL import Image, JpegImagePlugin
from torch import Tensor

from derain_core.training.synthesis.draws import Draws


def luma(pictures: Tensor) -> Tensor:
    """…×3×H×W to …×H×W."""
    red, green, blue = pictures.unbind(-3)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def grade(clips: Tensor) -> Tensor:
    """Varies colour and tone, towards the dull, hazy and dark look of wet days and nights."""
    draws = Draws(len(clips), clips.device)
    grey = clips.mean(2, keepdim=True)
    graded = torch.where(draws.chance(0.15), clips.flip(2), clips)
    graded = (grey + (graded - grey) * draws.uniform(0.2, 1.3)).clamp(0, 1) ** draws.log_uniform(0.7, 1.7)
    exposure = torch.where(draws.chance(0.2), draws.uniform(0.2, 0.6), draws.log_uniform(0.6, 1.2))
    graded = graded * exposure * (1 + draws.normal(0.04, channels=3))
    haze = (draws.uniform(0, 0.5) * (1 + 0.3 * draws.clouds(clips.shape[-1], 2)) * draws.chance(0.4)).clamp(0, 1)
    return torch.where(draws.chance(0.6), graded + haze * (draws.uniform(0.4, 0.9) - graded), clips).clamp(0, 1)


def soften(clips: Tensor) -> Tensor:
    padded = F.pad(clips.flatten(0, 1), (1, 1, 1, 1), mode="replicate").unflatten(0, clips.shape[:2])
    rows = torch.add(padded[..., :-2, :] + padded[..., 2:, :], padded[..., 1:-1, :], alpha=2)
    return torch.add(rows[..., :-2] + rows[..., 2:], rows[..., 1:-1], alpha=2) / 16


def resized(clips: Tensor, size: int) -> Tensor:
    return F.interpolate(clips.flatten(0, 1), size, mode="bicubic").unflatten(0, clips.shape[:2]).clamp(0, 1)


@cache
def _jpeg_tables(device: torch.device) -> Tensor:
    """libjpeg's quantisation steps for luma and chroma at quality 50, 2×8×8."""
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG", quality=50)
    file.seek(0)
    tables = JpegImagePlugin.JpegImageFile(file).quantization
    return torch.tensor([tables[0], tables[1]], device=device).view(2, 8, 8)


def _quantise(planes: Tensor, steps: Tensor) -> Tensor:
    """Rounds the cosine transform of each 8×8 block."""
    index, count = torch.arange(8, device=planes.device), planes.shape[-1] // 8
    basis = torch.cos((2 * index + 1) * index[:, None] * math.pi / 16) * torch.where(index == 0, 8**-0.5, 0.5)[:, None]
    blocks, table = torch.kron(torch.eye(count, device=planes.device), basis), steps.tile(count, count) / 255
    return blocks.T @ ((blocks @ planes @ blocks.T / table).round() * table) @ blocks


def jpeg(clips: Tensor, quality: Tensor) -> Tensor:
    """What baseline 4:2:0 JPEG does at a quality from 50 to 100. A library's codec could not run in a CUDA graph."""
    luma_steps, chroma_steps = ((t * (2 - quality / 50)).round().clamp(min=1) for t in _jpeg_tables(clips.device))
    grey = luma(clips)[:, :, None]
    chroma = F.avg_pool2d((clips[:, :, ::2] - grey).flatten(0, 1), 2).unflatten(0, clips.shape[:2])
    chroma = _quantise(chroma, torch.cat([1.402 * chroma_steps, 1.772 * chroma_steps], 2))
    chroma = F.interpolate(chroma.flatten(0, 1), scale_factor=2, mode="bilinear")
    red, blue = chroma.unflatten(0, clips.shape[:2]).split(1, 2)
    grey = _quantise(grey - 128 / 255, luma_steps) + 128 / 255
    return grey + torch.cat([red, -(0.299 * red + 0.114 * blue) / 0.587, blue], 2)


def record(rainy: Tensor, clean: Tensor, size: int, worn: float) -> tuple[Tensor, Tensor]:
    """Puts both through one camera, noise included: they then differ by the rain alone, and only that is learned.

    `worn`, from 0 to 1, is how often they are sharpened, noisy and compressed. Last, they are resized to `size`.
    """
    draws = Draws(len(clean), clean.device)
    sharpen, wide = draws.uniform(-1, 1.4) * draws.chance(0.45 * worn + 0.15), draws.chance(0.4)  # below zero it blurs
    grain = torch.randn_like(clean[:, :, :1]) + draws.uniform(0, 0.7) * torch.randn_like(clean)
    grain = torch.where(draws.chance(0.5), 2 * soften(grain), grain) * draws.log_uniform(0.002, 0.02)
    grain = grain * draws.chance(0.3 * worn + 0.15)
    quality, compressed = 100 - draws.log_uniform(3, 45), draws.chance(0.55 * worn + 0.2)
    deblocked = draws.uniform(0.3, 1) * draws.chance(0.3 * worn)  # video codecs smooth their blocks over

    def shoot(clips: Tensor) -> Tensor:
        soft = soften(clips)
        clips = (clips + sharpen * (clips - torch.where(wide, soften(soften(soft)), soft)) + grain).clamp(0, 1)
        clips = torch.where(compressed, jpeg(clips, quality), clips).clamp(0, 1)
        clips = torch.lerp(clips, soften(clips), deblocked)
        return ((clips if clips.shape[-1] == size else resized(clips, size)) * 255).round() / 255

    return shoot(rainy), shoot(clean)
