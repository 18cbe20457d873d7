"""Shows one frame as another sees it.

Positions are in full-size pixels from the picture's centre, as N×2×h×w maps of (x, y) with y downwards. A pose is
(roll, x, y): the scene in the other frame is the reference turned counter-clockwise by `roll`, then shifted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.video import lie, planes
from derain_core.video.planes import Frames

Size = Sequence[int]  # height and width
FLOW_STRIDE = 8  # pixels for each dense motion vector
OUT_OF_VIEW = 2.0  # a place on a grid
KERNEL_REACH = 3  # pixels, of bicubic interpolation


def axes(like: Tensor, size: Sequence[float]) -> tuple[Tensor, Tensor]:
    """The x row and the y column of the pixel centres of a map that covers a frame of `size`."""
    y, x = (
        ((torch.arange(n, device=like.device) + 0.5) / n - 0.5) * full
        for n, full in zip(like.shape[-2:], size, strict=True)
    )
    return x, y[:, None]


def rigid_positions(pose: Tensor, like: Tensor, size: Sequence[float]) -> Tensor:
    """Where each pixel of the map `like` lies in the other frame."""
    x, y = axes(like, size)
    rotation = lie.exp(-pose[:, 0])[..., None, None]
    return (rotation[:, :, 0] * x + pose[:, 1:, None, None]) + rotation[:, :, 1] * y


def to_grid(positions: Tensor, size: Size) -> Tensor:
    """Positions in the units of `sample`, in which a frame spans -1 to 1."""
    grid = positions * (2 / size[1])
    grid[:, 1] *= size[1] / size[0]
    return grid


def sample(images: Tensor, grid: Tensor, mode: str = "bilinear") -> Tensor:
    return F.grid_sample(images, grid.permute(0, 2, 3, 1), mode=mode, padding_mode="border", align_corners=False)


def inside(grid: Tensor) -> Tensor:
    return grid.abs().amax(1, keepdim=True) < 1


def resize(maps: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(maps, like.shape[-2:], mode="bilinear")


@dataclass(frozen=True)
class Motion:
    """How N other frames of `size` moved against their references."""

    pose: Tensor
    flow: Tensor
    size: Size

    @classmethod
    def rigid(cls, pose: Tensor, size: Size) -> "Motion":
        return cls(pose, pose.new_zeros(len(pose), 2, size[0] // FLOW_STRIDE, size[1] // FLOW_STRIDE), size)

    def positions(self, like: Tensor) -> Tensor:
        return resize(self.flow, like).add_(rigid_positions(self.pose, like, self.size))

    def warp(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Maps of the other frames, at any resolution, as seen from the references; and where they are in view."""
        grid = to_grid(self.positions(maps), self.size)
        return sample(maps, grid), inside(grid)

    def coarse_grid(self, usable: Tensor) -> Tensor:
        """The grid of the flow's cells and of one more all round, so that enlarging it is right up to the edge.

        Frames that are not `usable` are wholly out of view.
        """
        flow = F.pad(self.flow, (1, 1, 1, 1), mode="replicate")
        wider = [full + 2 * full / cells for full, cells in zip(self.size, self.flow.shape[-2:], strict=True)]
        grid = to_grid(flow + rigid_positions(self.pose, flow, wider), self.size)
        return torch.where(usable[:, None, None, None], grid, OUT_OF_VIEW)


def fine_grid(coarse: Tensor) -> Tensor:
    """From `Motion.coarse_grid`, or a part of it, to every pixel."""
    inner = slice(FLOW_STRIDE, -FLOW_STRIDE)
    return F.interpolate(coarse, scale_factor=FLOW_STRIDE, mode="bilinear")[..., inner, inner]


def halved_grid(coarse: Tensor) -> Tensor:
    """`Motion.coarse_grid` for frames of half the size."""
    for _ in range(2):  # the margin's cells are twice as wide too, so one more is extrapolated on each side
        first, last = 2 * coarse[..., :1] - coarse[..., 1:2], 2 * coarse[..., -1:] - coarse[..., -2:-1]
        coarse = torch.cat([first, coarse, last], -1).mT
    return planes.halved(coarse)


def warp(frames: Frames, coarse: Tensor, mode: str = "bicubic") -> tuple[Tensor, Tensor]:
    """Frames as seen through a coarse grid, in [0, 1], and 1 where they are in view, else 0."""
    if coarse.device.type == "cpu" and max(frames[0].shape[-2:]) < 2**15 - 1:  # OpenCV's limit
        return _remap(frames, coarse, cv2.INTER_CUBIC if mode == "bicubic" else cv2.INTER_LINEAR)
    grid = fine_grid(coarse)
    return sample(planes.unpack(frames), grid, mode), inside(grid).float()


def _span(places: np.ndarray, length: int) -> slice:
    """The pixels along one axis that interpolation at `places` reads."""
    ends = places.min() - KERNEL_REACH, places.max() + KERNEL_REACH
    first, last = (int(min(max(end, 0), length - 1)) for end in ends)
    return slice(first, last + 1)


def _between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return cv2.inRange(values, np.array([low]), np.array([high]))


def _remap(frames: Frames, coarse: Tensor, interpolation: int) -> tuple[Tensor, Tensor]:
    """`warp` by OpenCV, which has the same kernels as torch and takes less than half the time on a CPU."""
    height, width = frames[0].shape[-2:]
    size = [FLOW_STRIDE * (cells - 2) for cells in coarse.shape[-2:]]
    pixels = ((coarse.nan_to_num(OUT_OF_VIEW) + 1) * torch.tensor([width, height])[:, None, None] - 1) / 2
    warped, seen = torch.empty(len(frames), 3, *size), np.empty((len(frames), 1, *size), np.uint8)
    inner = slice(FLOW_STRIDE, -FLOW_STRIDE)
    for frame, (x, y), results, mask in zip(frames, pixels.contiguous().numpy(), warped.numpy(), seen, strict=True):
        rows, columns = _span(y, height), _span(x, width)  # a tile unpacks only what it sees
        x, y = (
            cv2.resize(cells - np.float32(span.start), None, fx=FLOW_STRIDE, fy=FLOW_STRIDE)[inner, inner]
            for cells, span in ((x, columns), (y, rows))
        )
        left, top = -0.5 - float(columns.start), -0.5 - float(rows.start)
        cv2.bitwise_and(_between(x, left, left + width), _between(y, top, top + height), mask[0])
        for plane, result in zip(planes.unpack([frame[:, rows, columns]])[0].numpy(), results, strict=True):
            cv2.remap(plane, x, y, interpolation, result, cv2.BORDER_REPLICATE)
    return warped, torch.from_numpy(seen).bitwise_and_(1).float()
