"""How frames lie in memory: as planes of whole levels while they wait, and interleaved on their way into a network."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from derain_core.runtime import transfer
from derain_core.runtime.unet import pad_to_multiple

Frames = Sequence[Tensor] | Tensor  # each 3×H×W: floats in [0, 1], or packed as uint8 or uint16


def upload(pixels: np.ndarray, device: torch.device, multiple: int) -> Tensor:
    """H×W×3 levels to a packed frame, padded to a `multiple` of its sides."""
    levels = transfer.upload(pixels, device).permute(2, 0, 1)
    if not any(side % multiple for side in pixels.shape[:2]):
        return levels
    floats = levels[None].to(torch.float32, memory_format=torch.contiguous_format)  # torch cannot pad uint16
    return pad_to_multiple(floats, multiple)[0].to(levels.dtype)


def pack(frames: Tensor) -> list[Tensor]:
    """Floats, which it overwrites, to uint16. That holds every level of any input exactly."""
    return list(frames.clamp_(0, 1).mul_(2**16 - 1).round_().to(torch.uint16))


def unpack(frames: Frames) -> Tensor:
    """N×3×H×W in [0, 1]."""
    if frames[0].is_floating_point():
        return frames if isinstance(frames, Tensor) else torch.stack(list(frames))
    floats = torch.empty(len(frames), *frames[0].shape, device=frames[0].device)
    for target, frame in zip(floats, frames, strict=True):
        target.copy_(frame).mul_(1 / torch.iinfo(frame.dtype).max)  # a dry frame keeps its own depth
    return floats


def halved(frames: Tensor) -> Tensor:
    """The means of 2×2 pixels, several times quicker than by pooling."""
    rows = frames[..., ::2, :] + frames[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def interleaved(maps: Sequence[Tensor]) -> Tensor:
    """Joins maps into a channels-last batch. A product with the identity transposes far faster than a copy does."""
    (count, _, height, width), widths = maps[0].shape, [each.shape[1] for each in maps]
    identity = torch.eye(sum(widths), device=maps[0].device)
    identity = identity @ identity  # takes the precision that the network will run at
    joined = identity.new_empty(count, sum(widths), height, width)
    for target, each in zip(joined.split(widths, 1), maps, strict=True):
        target.copy_(each)
    product = torch.bmm(joined.flatten(2).mT, identity.expand(count, -1, -1))
    return product.unflatten(1, (height, width)).permute(0, 3, 1, 2)
