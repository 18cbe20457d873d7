"""The video network: embed each frame, align a five-frame window, attend across it, decode the centre frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from derain_core.checkpoint import Network
from derain_core.unet import UNet
from derain_core.video import motion
from derain_core.video.attention import Geometry, LieBlock

FRAMES, CENTRE = 5, 2
MULTIPLE = 16  # of a frame's height and width
UNSEEN = 1.5  # fills what a neighbour does not show. Brighter than white, it can never pass for a rain-free view.


@dataclass(frozen=True)
class Aligned:
    """A window as seen from its centre frame."""

    centre: Tensor  # N×3×H×W
    neighbours: Tensor  # N×4×3×H×W
    tokens: Tensor  # N×5×C×h×w
    geometry: Geometry


def _neighbours(window: Tensor) -> Tensor:
    return torch.cat([window[:, :CENTRE], window[:, CENTRE + 1 :]], 1).flatten(0, 1)


def _with_centre(neighbours: Tensor, centre: Tensor) -> Tensor:
    split = neighbours.unflatten(0, (-1, FRAMES - 1))
    return torch.cat([split[:, :CENTRE], centre[:, None], split[:, CENTRE:]], 1)


def _same_shot(reference: Tensor, warped: Tensor, seen: Tensor) -> Tensor:
    """False across a cut: even aligned, the two grey pictures are far apart and hardly correlated."""

    def mean(values: Tensor) -> Tensor:
        return (values * seen).sum((2, 3), keepdim=True) / seen.sum((2, 3), keepdim=True).clamp(min=1)

    first, second = reference - mean(reference), warped - mean(warped)
    correlation = mean(first * second) / (mean(first**2) * mean(second**2) + 1e-12).sqrt()
    return (correlation > 0.7) | (mean((reference - warped).abs()) < 0.03)


class VideoNetwork(Network):
    kind = "video"

    def __init__(
        self,
        widths: Sequence[int] = (32, 48, 64, 96),
        blocks: Sequence[int] = (1, 1, 2, 2),
        band: int = 2,
        bias: str = "full",
        warp: bool = True,
    ) -> None:
        super().__init__(widths=widths, blocks=blocks, band=band, bias=bias, warp=warp)
        width = widths[UNet.CONTEXT_LEVEL]
        self.patches = nn.Sequential(nn.Conv2d(3, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, width, 4, 2, 1))
        self.pose = motion.PoseHead()
        self.mix = LieBlock(width, 4, band, range(FRAMES), bias)
        self.gather = LieBlock(width, 8, band, [CENTRE], bias)  # its wider windows cross the borders of the first's
        self.decoder = UNet(3 * FRAMES, 3, widths, blocks)

    def embed(self, frames: Tensor) -> list[Tensor]:
        """All that depends on one frame alone (N×3×H×W in [0, 1]): itself, its tokens and its grey pyramid."""
        return [frames, self.patches(4 * frames - 2).float(), *motion.pyramid(frames)]

    def align(self, window: list[Tensor], present: Tensor) -> Aligned:
        """`window` is `embed`'s list with each entry N×5×…; `present` (N×5) is False for frames to ignore."""
        frames, tokens, *levels = window
        size = frames.shape[-2], frames.shape[-1]
        references = [level[:, CENTRE].repeat_interleave(FRAMES - 1, 0) for level in levels]
        others = [_neighbours(level) for level in levels]
        with torch.autocast(frames.device.type, enabled=False):  # half precision cannot hold sub-pixel positions
            pose = self.pose(references, others, size)
            applied = pose.detach() * self.config["warp"]
            flow = motion.residual_flow(references, others, pose.detach(), size)

            def positions(like: Tensor, pose: Tensor = applied, dense: Tensor = flow * self.config["warp"]) -> Tensor:
                return motion.rigid_positions(pose, like, size) + motion.resize(dense, like)

            level = max(len(levels) - 3, 0)
            coarse = positions(others[level], pose.detach(), flow)
            usable = _same_shot(references[level], motion.sample(others[level], coarse, size), motion.inside(coarse, size))
            usable = usable & _neighbours(present)[:, None, None, None]

            at_pixels, at_tokens = positions(frames), positions(tokens)
            pixels = motion.sample(_neighbours(frames), at_pixels, size, "bicubic")
            pixels = pixels.masked_fill_(~(usable & motion.inside(at_pixels, size)), UNSEEN)
            moved = motion.sample(_neighbours(tokens), at_tokens, size) * (usable & motion.inside(at_tokens, size))
            still = motion.rigid_positions(torch.zeros_like(pose[: len(frames)]), tokens, size)
            roll = pose[:, 0] * usable.flatten()
        geometry = Geometry(
            _with_centre(torch.where(usable, at_tokens, still[:1]), still),
            _with_centre(roll, torch.zeros_like(roll[: len(frames)])),
        )
        return Aligned(frames[:, CENTRE], pixels.unflatten(0, (-1, FRAMES - 1)), _with_centre(moved, tokens[:, CENTRE]), geometry)

    def restore(self, aligned: Aligned) -> Tensor:
        """The rain layer of the centre frame. Local, so it can run on tiles."""
        geometry = Geometry(aligned.geometry.positions, aligned.geometry.angles.detach())
        context = self.gather(self.mix(aligned.tokens, geometry), geometry)[:, 0]
        changes = (aligned.centre[:, None] - aligned.neighbours).flatten(1, 2)
        return 0.25 * self.decoder(torch.cat([4 * aligned.centre - 2, F.hardtanh(8 * changes, -4, 4)], 1), context)
