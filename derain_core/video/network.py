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
from derain_core.video import flow, motion, planes, warping
from derain_core.video.attention import TOKEN, LieBlock, Tokens
from derain_core.video.fusion import Fusion
from derain_core.video.planes import Frames
from derain_core.video.warping import Motion

FRAMES, CENTRE = 5, 2
NEIGHBOURS = FRAMES - 1
MULTIPLE = 16  # of a frame's height and width


@dataclass(frozen=True)
class Embedded:
    """N frames and their tokens."""

    frames: Frames
    tokens: Sequence[Tensor] | Tensor  # each C×h×w


@dataclass(frozen=True)
class Aligned:
    """N windows as seen from their centre frames. The neighbours' pixels are warped only when they are needed."""

    centre: Tensor  # N×3×H×W
    neighbours: Frames  # 4N, as they were filmed
    grid: Tensor  # coarse: where each part of the centre frame lies in them
    tokens: Tokens
    usable: Tensor  # 4N: false for a neighbour that is missing, or of another shot

    def within(self, tile: Tile) -> "Aligned":
        features, positions = (tile.of(maps, TOKEN) for maps in (self.tokens.features, self.tokens.positions))
        grid = tile.of(self.grid, warping.FLOW_STRIDE, margin=1)
        return replace(
            self, centre=tile.of(self.centre), grid=grid, tokens=Tokens(features, positions, self.tokens.angles)
        )


def _with_centre(neighbours: Tensor, centre: Tensor) -> Tensor:
    split = neighbours.unflatten(0, (-1, NEIGHBOURS))
    return torch.cat([split[:, :CENTRE], centre[:, None], split[:, CENTRE:]], 1)


def _warped_tokens(centres: Embedded, neighbours: Embedded, grid: Tensor) -> Tensor:
    """N×T×C×h×w, filled a place at a time to spare memory, and channels-last, which is quick to cut into windows."""
    width, rows, columns = centres.tokens[0].shape
    window = grid.new_empty(len(centres.tokens), FRAMES, rows, columns, width).movedim(-1, 2)
    window[:, CENTRE] = torch.stack(list(centres.tokens))
    for place in range(NEIGHBOURS):
        tokens, part = torch.stack(list(neighbours.tokens[place::NEIGHBOURS])).float(), grid[place::NEIGHBOURS]
        window[:, place + (place >= CENTRE)] = warping.sample(tokens, part) * warping.inside(part).float()
    return window


def _decoder_input(aligned: Aligned) -> Tensor:
    """The centre frame and its differences from the warped neighbours."""
    centre, (warped, seen) = aligned.centre, warping.warp(aligned.neighbours, aligned.grid)
    changes = warped.unflatten(0, (-1, NEIGHBOURS)).sub_(centre[:, None]).mul_(-8).clamp_(-4, 4)
    # What a neighbour does not show counts as far brighter, so it can never pass for a rain-free view.
    changes.clamp_(max=seen.mul_(8).sub_(4).unflatten(0, (-1, NEIGHBOURS)))
    return planes.interleaved([centre.mul(4).sub_(2), changes.flatten(1, 2)])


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

    def tokenise(self, frames: Tensor) -> Tensor:
        """Frames are N×3×H×W in [0, 1]."""
        return self.patches(frames.mul(4).sub_(2))

    def embed(self, frames: Tensor) -> Embedded:
        return Embedded(frames, self.tokenise(frames))

    def align(self, centres: Embedded, neighbours: Embedded, present: Tensor) -> Aligned:
        """N centre frames, and their 4N neighbours in order of time. Those that are not `present` are ignored."""
        size = centres.frames[0].shape[-2:]
        with torch.autocast("cuda", enabled=False):  # half precision cannot hold sub-pixel positions
            references = motion.pyramid(planes.unpack(centres.frames))
            references = [level.repeat_interleave(NEIGHBOURS, 0) for level in references]
            others = motion.pyramid(planes.unpack(neighbours.frames))
            poses = self.pose(references, others, size)
            found = flow.dense_motion(references, others, poses.detach(), size)
            usable = flow.same_shot(flow.cut_level(references), flow.cut_level(others), found) & present
            return self.arrange(centres, neighbours, replace(found, pose=poses), usable)

    def arrange(self, centres: Embedded, neighbours: Embedded, found: Motion, usable: Tensor) -> Aligned:
        """`align`, where the motion is known. It may be that of the same frames at another size."""
        roll = found.pose[:, 0] * usable
        found = Motion(found.pose.detach(), warping.resize(found.flow, centres.tokens[0]), found.size)
        none = Motion(torch.zeros_like(found.pose), torch.zeros_like(found.flow), found.size)
        applied, mask = found if self.config["warp"] else none, usable[:, None, None, None]
        unmoved = none.positions(centres.tokens[0])
        positions = torch.where(mask, applied.positions(unmoved), unmoved)
        grid = torch.where(mask, warping.to_grid(positions, found.size), warping.OUT_OF_VIEW)
        window = Tokens(
            _warped_tokens(centres, neighbours, grid),
            _with_centre(positions, unmoved[::NEIGHBOURS]),
            _with_centre(roll, torch.zeros_like(roll[::NEIGHBOURS])),
        )
        return Aligned(planes.unpack(centres.frames), neighbours.frames, applied.coarse_grid(usable), window, usable)

    def restore(self, aligned: Aligned) -> Tensor:
        """The rain layer of the centre frame. Local, so it can run on tiles."""
        tokens = replace(aligned.tokens, angles=aligned.tokens.angles.detach())
        context = self.far(self.near(tokens.features[:, CENTRE], tokens), tokens)
        return self.decoder(_decoder_input(aligned), context).mul_(0.25)
