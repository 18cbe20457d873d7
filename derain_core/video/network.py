"""The video network: embed each frame, align a five-frame window, attend across it, decode the centre frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from derain_core.checkpoint import Network
from derain_core.unet import UNet
from derain_core.video import motion
from derain_core.video.attention import LieBlock, Tokens

FRAMES, CENTRE = 5, 2
NEIGHBOURS = FRAMES - 1
MULTIPLE = 16  # of a frame's height and width
UNSEEN = 1.5  # fills what a neighbour does not show. Brighter than white, it can never pass for a rain-free view.

Embedded = list[Tensor]  # all that depends on one frame alone: its pixels, its tokens and its grey pyramid


@dataclass(frozen=True)
class Aligned:
    """A window as seen from its centre frame."""

    centre: Tensor  # N×3×H×W
    neighbours: Tensor  # N×4×3×H×W
    tokens: Tokens


def _with_centre(neighbours: Tensor, centre: Tensor) -> Tensor:
    split = neighbours.unflatten(0, (-1, NEIGHBOURS))
    return torch.cat([split[:, :CENTRE], centre[:, None], split[:, CENTRE:]], 1)


def _same_shot(reference: Tensor, warped: Tensor, seen: Tensor) -> Tensor:
    """False across a cut: even aligned, the two grey pictures are far apart and hardly correlated."""

    def mean(values: Tensor) -> Tensor:
        return (values * seen).sum((2, 3), keepdim=True) / seen.sum((2, 3), keepdim=True).clamp(min=1)

    first, second = reference - mean(reference), warped - mean(warped)
    correlation = mean(first * second) / (mean(first**2) * mean(second**2) + 1e-12).sqrt()
    return (correlation > 0.7) | (mean((reference - warped).abs()) < 0.03)


class VideoNetwork(Network):
    """`bias` and `warp` exist for the ablation."""

    kind = "video"

    def __init__(
        self,
        widths: Sequence[int] = (32, 48, 64, 96),
        blocks: Sequence[int] = (1, 1, 2, 2),
        bias: str = "full",
        warp: bool = True,
    ) -> None:
        super().__init__(widths=widths, blocks=blocks, bias=bias, warp=warp)
        width = widths[UNet.CONTEXT_LEVEL]
        self.patches = nn.Sequential(nn.Conv2d(3, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, width, 4, 2, 1))
        self.pose = motion.PoseHead()
        # The first block has the authors' band. The second sees all five frames, and across the first's windows.
        self.near, self.far = LieBlock(width, window=4, band=1, bias=bias), LieBlock(width, window=8, band=2, bias=bias)
        self.decoder = UNet(3 * FRAMES, 3, widths, blocks, head=4)

    def embed(self, frames: Tensor) -> Embedded:
        """Frames are N×3×H×W in [0, 1]."""
        return [frames, self.patches(4 * frames - 2).float(), *motion.pyramid(frames)]

    def align(self, centres: Embedded, neighbours: Embedded, present: Tensor) -> Aligned:
        """N centre frames, and their 4N neighbours in order of time. Those that are not `present` are ignored."""
        (centre, centre_tokens, *levels), (frames, tokens, *others) = centres, neighbours
        size = centre.shape[-2], centre.shape[-1]
        references = [level.repeat_interleave(NEIGHBOURS, 0) for level in levels]
        with torch.autocast("cuda", enabled=False):  # half precision cannot hold sub-pixel positions
            pose = self.pose(references, others, size)
            found = motion.Motion(pose.detach(), motion.residual_flow(references, others, pose.detach(), size), size)
            none = motion.Motion(torch.zeros_like(found.pose), torch.zeros_like(found.flow), size)
            applied = found if self.config["warp"] else none

            level = max(len(levels) - 3, 0)
            usable = _same_shot(references[level], *found.warp(others[level])) & present[:, None, None, None]
            pixels, seen = applied.warp(frames, "bicubic")
            pixels = pixels.masked_fill_(~(usable & seen), UNSEEN).unflatten(0, (-1, NEIGHBOURS))
            features, seen = applied.warp(tokens)
            unmoved, roll = none.positions(tokens), pose[:, 0] * usable.flatten()
            features = _with_centre(features.mul(usable & seen), centre_tokens).flatten(0, 1)
            window = Tokens(
                features.contiguous(memory_format=torch.channels_last).unflatten(0, (-1, FRAMES)),  # quick to window
                _with_centre(torch.where(usable, applied.positions(tokens), unmoved), unmoved[: len(centre)]),
                _with_centre(roll, roll.new_zeros(len(centre))),
            )
        return Aligned(centre, pixels, window)

    def restore(self, aligned: Aligned) -> Tensor:
        """The rain layer of the centre frame. Local, so it can run on tiles."""
        tokens = replace(aligned.tokens, angles=aligned.tokens.angles.detach())
        context = self.far(self.near(tokens.features[:, CENTRE], tokens), tokens)
        changes = torch.sub(8 * aligned.centre[:, None], aligned.neighbours, alpha=8).clamp_(-4, 4).flatten(1, 2)
        return 0.25 * self.decoder(torch.cat([4 * aligned.centre - 2, changes], 1), context)
