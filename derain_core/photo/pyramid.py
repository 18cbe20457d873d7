"""Moves pictures and layers (1×C×H×W) between sizes that are octaves apart.

A photo stays in its integer type and a layer in half precision. They become floats a strip at a time, so that a large
photo needs little more memory than its own.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.runtime.tiling import Tile
from derain_core.runtime.unet import pad_to_multiple

STRIP_PIXELS = 2_000_000
STRIP_GRID = 64  # rows; a multiple of any factor that a photo is shrunk by
REACH = 2  # of bicubic interpolation, in source pixels


def unit(picture: Tensor) -> Tensor:
    """As floats, with white at 1. Floats of single precision are not copied."""
    return picture.float() if picture.is_floating_point() else picture.float().div_(torch.iinfo(picture.dtype).max)


def whole(picture: Tensor) -> Tile:
    return Tile(slice(0, picture.shape[-2]), slice(0, picture.shape[-1]))


def strips(area: Tile) -> Iterator[Tile]:
    height = max(STRIP_PIXELS // (area.shape[1] * STRIP_GRID), 1) * STRIP_GRID
    for top in range(area.rows.start, area.rows.stop, height):
        yield Tile(slice(top, min(top + height, area.rows.stop)), area.columns)


def factor_within(picture: Tensor, pixels: float) -> int:
    """The least power of two that shrinks the picture to so many pixels."""
    factor = 1
    while picture.shape[-2] * picture.shape[-1] > pixels * factor**2:
        factor *= 2
    return factor


def shrunk(picture: Tensor, factor: int) -> Tensor:
    if factor == 1:
        return unit(picture)
    parts = (pad_to_multiple(unit(strip.of(picture)), factor) for strip in strips(whole(picture)))
    return torch.cat([F.avg_pool2d(part, factor) for part in parts], -2)


def local_mean(maps: Tensor, cell: int) -> Tensor:
    """A smooth mean over about three cells a side."""
    cells = F.avg_pool2d(F.pad(F.avg_pool2d(pad_to_multiple(maps, cell), cell), (1, 1, 1, 1), mode="replicate"), 3, 1)
    return whole(maps).of(F.interpolate(cells, scale_factor=cell, mode="bilinear"))


def enlarged(maps: Tensor, factor: int, area: Tile) -> Tensor:
    """That area of the enlarged maps. Bilinear would blur a streak's layer, and leave a bright core in dark flanks."""
    if factor == 1:
        return area.of(maps).float()
    top, left = (max(part.start // factor - REACH, 0) for part in (area.rows, area.columns))
    bottom, right = (part.stop // factor + REACH + 1 for part in (area.rows, area.columns))
    part = F.interpolate(maps[..., top:bottom, left:right].float(), scale_factor=factor, mode="bicubic", antialias=True)
    height, width = area.shape
    return part[..., area.rows.start - top * factor :, area.columns.start - left * factor :][..., :height, :width]
