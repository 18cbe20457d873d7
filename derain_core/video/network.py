"""The video network: embed each frame, align a five-frame window, attend across it, decode the centre frame.

That is the first pass. A checkpoint may also hold the network of the second.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from derain_core.runtime.checkpoint import Network
from derain_core.runtime.tiling import Tile
from derain_core.runtime.unet import UNet
from derain_core.video import motion
from derain_core.video.attention import TOKEN, LieBlock, Tokens
from derain_core.video.fusion import Fusion

FRAMES, CENTRE = 5, 2
NEIGHBOURS = FRAMES - 1
MULTIPLE = 16  # of a frame's height and width
UNSEEN = 1.5  # fills what a neighbour does not show. Brighter than white, it can never pass for a rain-free view.

Embedded = list[Tensor]  # all that depends on one frame alone: its pixels, its tokens and its grey pyramid


@dataclass(frozen=True)
class Aligned:
    """N windows as seen from their centre frames. The neighbours' pixels are warped only when they are needed."""

    centre: Tensor  # N×3×H×W
    neighbours: Tensor  # 4N×3×H×W, as they were filmed
    grid: Tensor  # coarse: where each part of the centre frame lies in them
    tokens: Tokens
    poses: Tensor  # 4N×3
    usable: Tensor  # 4N: false for a neighbour that is missing, or of another shot

    def within(self, tile: Tile) -> "Aligned":
        features, positions = (tile.of(maps, TOKEN) for maps in (self.tokens.features, self.tokens.positions))
        grid = tile.of(self.grid, motion.FLOW_STRIDE, margin=1)
        return replace(
            self, centre=tile.of(self.centre), grid=grid, tokens=Tokens(features, positions, self.tokens.angles)
        )


def _with_centre(neighbours: Tensor, centre: Tensor) -> Tensor:
    split = neighbours.unflatten(0, (-1, NEIGHBOURS))
    return torch.cat([split[:, :CENTRE], centre[:, None], split[:, CENTRE:]], 1)


def _same_shot(reference: Tensor, warped: Tensor, seen: Tensor) -> Tensor:
    """False across a cut: even aligned, the two pictures are far apart and hardly correlated.

    Either of the pyramid's channels may vouch for the shot: over a dull scene, drips dominate the plain one.
    """

    def mean(values: Tensor) -> Tensor:
        return (values * seen).sum((2, 3), keepdim=True) / seen.sum((2, 3), keepdim=True).clamp(min=1)

    first, second = reference - mean(reference), warped - mean(warped)
    correlation = mean(first * second) / (mean(first**2) * mean(second**2) + 1e-12).sqrt()
    return ((correlation > 0.7) | (mean((reference - warped).abs()) < 0.03)).any(1, keepdim=True)


def _decoder_input(aligned: Aligned) -> Tensor:
    """The centre frame and its differences from the warped neighbours."""
    centre, (warped, seen) = aligned.centre, motion.warp(aligned.neighbours, aligned.grid)
    warped.masked_fill_(~seen, UNSEEN)
    changes = warped.unflatten(0, (-1, NEIGHBOURS)).sub_(centre[:, None]).mul_(-8).clamp_(-4, 4).flatten(1, 2)
    return motion.interleaved([4 * centre - 2, changes])


class VideoNetwork(Network):
    """`bias` and `warp` exist for the ablation. `fusion` is the widths of the second pass, if there is one."""

    kind = "video"

    def __init__(
        self,
        widths: Sequence[int] = (32, 48, 64, 96),
        blocks: Sequence[int] = (1, 1, 2, 2),
        bias: str = "full",
        warp: bool = True,
        fusion: Sequence[int] = (),
    ) -> None:
        super().__init__(widths=widths, blocks=blocks, bias=bias, warp=warp)
        width = widths[UNet.CONTEXT_LEVEL]
        self.patches = nn.Sequential(nn.Conv2d(3, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, width, 4, 2, 1))
        self.pose = motion.PoseHead()
        # The first block has the authors' band. The second sees all five frames, and across the first's windows.
        self.near, self.far = LieBlock(width, window=4, band=1, bias=bias), LieBlock(width, window=8, band=2, bias=bias)
        self.decoder = UNet(3 * FRAMES, 3, widths, blocks, head=4)
        self.fusion: Fusion | None = None
        if fusion:
            self.add_fusion(fusion)

    def add_fusion(self, widths: Sequence[int]) -> None:
        """Frozen, so that training the first pass leaves it as it is."""
        self.fusion, self.config["fusion"] = Fusion(widths).requires_grad_(False), widths

    def embed(self, frames: Tensor) -> Embedded:
        """Frames are N×3×H×W in [0, 1]."""
        return [frames, self.patches(4 * frames - 2).float(), *motion.pyramid(frames)]

    def align(self, centres: Embedded, neighbours: Embedded, present: Tensor, poses: Tensor | None = None) -> Aligned:
        """N centre frames, and their 4N neighbours in order of time. Those that are not `present` are ignored.

        `poses` are first guesses, which spare the search.
        """
        (centre, centre_tokens, *levels), (frames, tokens, *others) = centres, neighbours
        size = centre.shape[-2], centre.shape[-1]
        references = [level.repeat_interleave(NEIGHBOURS, 0) for level in levels]
        with torch.autocast("cuda", enabled=False):  # half precision cannot hold sub-pixel positions
            pose = self.pose(references, others, size, poses)
            grey, other_grey = ([level[:, :1] for level in each] for each in (references, others))
            found = motion.Motion(pose.detach(), motion.residual_flow(grey, other_grey, pose.detach(), size), size)
            none = motion.Motion.rigid(torch.zeros_like(found.pose), size)
            applied = found if self.config["warp"] else none

            level = max(len(levels) - 3, 0)
            usable = _same_shot(references[level], *found.warp(others[level])) & present[:, None, None, None]
            grid = torch.where(usable, applied.coarse_grid(), motion.OUT_OF_VIEW)
            features, seen = applied.warp(tokens)
            unmoved, roll = none.positions(tokens), pose[:, 0] * usable.flatten()
            features = _with_centre(features.mul(usable & seen), centre_tokens).flatten(0, 1)
            window = Tokens(
                features.contiguous(memory_format=torch.channels_last).unflatten(0, (-1, FRAMES)),  # quick to window
                _with_centre(torch.where(usable, applied.positions(tokens), unmoved), unmoved[: len(centre)]),
                _with_centre(roll, roll.new_zeros(len(centre))),
            )
        return Aligned(centre, frames, grid, window, found.pose, usable.flatten())

    def restore(self, aligned: Aligned) -> Tensor:
        """The rain layer of the centre frame. Local, so it can run on tiles."""
        tokens = replace(aligned.tokens, angles=aligned.tokens.angles.detach())
        context = self.far(self.near(tokens.features[:, CENTRE], tokens), tokens)
        return self.decoder(_decoder_input(aligned), context).mul_(0.25)
