"""Pictures of any sizes in one tensor on the device, so that a batch of crops is a single look-up."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.training.synthesis.draws import Draws


def _mirrored(index: Tensor, length: Tensor) -> Tensor:
    folded = index % (2 * length)
    return torch.minimum(folded, 2 * length - 1 - folded)


class CropBank:
    """Holds clips: lists of equal-sized H×W×C uint8 pictures."""

    def __init__(self, clips: Sequence[Sequence[np.ndarray]], device: torch.device) -> None:
        flat = [frame.reshape(-1, frame.shape[2]) for clip in clips for frame in clip]
        self.pixels = torch.from_numpy(np.concatenate(flat)).to(device)
        shapes = torch.tensor([(len(clip), *clip[0].shape[:2]) for clip in clips])
        starts = shapes.prod(1).cumsum(0) - shapes.prod(1)
        self.table = torch.cat([starts[:, None], shapes], 1).to(device)

    def crops(self, draws: Draws, size: int, frames: int = 1) -> Tensor:
        """N×frames×C×size×size in [0, 1], flipped at random. Short clips and small pictures are mirrored."""
        chosen = self.table[torch.randint(len(self.table), (draws.count,), device=draws.device)]
        start, length, height, width = chosen[..., None, None, None].unbind(1)

        def run(span: int, available: Tensor, axis: int, reverse: float) -> Tensor:
            steps = torch.arange(span, device=draws.device).view([-1 if a == axis else 1 for a in range(4)])
            steps = torch.where(draws.chance(reverse)[..., 0], span - 1 - steps, steps)
            return _mirrored(steps + (draws.uniform()[..., 0] * (available - span + 1)).long(), available)

        index = (
            start
            + (run(frames, length, 1, 0.5) * height + run(size, height, 2, 0.1)) * width
            + run(size, width, 3, 0.5)
        )
        return self.pixels[index].movedim(-1, 2).contiguous() / 255


def view(clips: Tensor, size: int, angle: Tensor, zoom: Tensor, shift: Tensor) -> Tensor:
    """The middle size×size of square clips, turned counter-clockwise, enlarged and moved (in pixels; two channels)."""
    x = (torch.arange(size, device=clips.device) - (size - 1) / 2) / zoom
    y = x.transpose(-1, -2)
    grid = torch.cat([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], 2) - shift
    count, frames = len(clips), max(grid.shape[1], clips.shape[1])
    grid = (grid * (2 / clips.shape[-1])).expand(count, frames, -1, -1, -1).flatten(0, 1).permute(0, 2, 3, 1)
    source = clips.expand(-1, frames, -1, -1, -1).flatten(0, 1)
    return F.grid_sample(source, grid, "bicubic", "reflection", False).clamp(0, 1).unflatten(0, (count, frames))
