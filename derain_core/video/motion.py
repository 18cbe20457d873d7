"""Camera motion (the SO(2) head, extended to SE(2)) and the dense motion left over, coarse to fine.

Positions are in full-size pixels from the picture's centre, as N×2×h×w maps of (x, y) with y downwards. A pose is
(roll, x, y): the scene in the other frame is the reference turned counter-clockwise by `roll`, then shifted.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from derain_core.runtime.unet import conv
from derain_core.video import lie

Size = Sequence[int]  # height and width
CELL = 4  # a dense motion vector stands for CELL×CELL pixels of its pyramid level
FLOW_STRIDE = 2 * CELL  # the finest level is half size
DAMPING = 1e-4
LENDERS = ((0, 4), (0, -4), (4, 0), (-4, 0))  # the cells, counted from a cell, whose motion it may take
COARSEST, ENOUGH_FOR_POSE, FINEST_FOR_POSE = 10, 100, 160  # pixels on a level's short side
TRIAL_ROLLS, TRIAL_GAP = 5, math.radians(12)  # a search for the pose starts from so many rolls, so far apart
SPECK, SPECKS_LEFT = 2, 0.04  # a radius at half size; what is left is enough where stars are all that there is
OUT_OF_VIEW = 2.0  # a place on a grid


def _eroded(maps: Tensor) -> Tensor:
    """Each pixel's darkest neighbour within `SPECK`."""
    for step in range(SPECK):
        padded = F.pad(maps, (1, 1, 1, 1), mode="replicate")
        rows = padded[..., :-2, :].minimum(padded[..., 1:-1, :]).minimum(padded[..., 2:, :])
        if step % 2:  # a square and a cross in turn make an octagon, which a roll changes less
            maps = rows[..., 1:-1].minimum(padded[..., 1:-1, :-2]).minimum(padded[..., 1:-1, 2:])
        else:
            maps = rows[..., :-2].minimum(rows[..., 1:-1]).minimum(rows[..., 2:])
    return maps


def pyramid(frames: Tensor) -> list[Tensor]:
    """Two-channel copies of N×3×H×W, from the coarsest up to half size: grey, and grey with bright specks dimmed.

    The pose is solved on the second, or snow that falls evenly would be taken for the scene.
    """
    grey = F.avg_pool2d(frames.mean(1, keepdim=True), 2).contiguous()
    levels = [torch.cat([grey, _eroded(grey).lerp(grey, SPECKS_LEFT)], 1)]
    while min(levels[-1].shape[-2:]) >= 2 * COARSEST:
        height, width = levels[-1].shape[-2:]
        levels.append(F.interpolate(levels[-1], (height // 2, width // 2), mode="bilinear", antialias=True))
    return levels[::-1]


def _axes(like: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """The x row and the y column of the pixel centres of a map that covers a frame of `size`."""
    y, x = (
        ((torch.arange(n, device=like.device) + 0.5) / n - 0.5) * full
        for n, full in zip(like.shape[-2:], size, strict=True)
    )
    return x, y[:, None]


def rigid_positions(pose: Tensor, like: Tensor, size: Size) -> Tensor:
    """Where each pixel of the map `like` lies in the other frame."""
    x, y = _axes(like, size)
    rotation = lie.exp(-pose[:, 0])[..., None, None]
    return (rotation[:, :, 0] * x + pose[:, 1:, None, None]) + rotation[:, :, 1] * y


def composed(steps: Tensor, here: Tensor, there: Tensor) -> Tensor:
    """The poses of the frames `there` against the frames `here`, from each frame's pose of the one before it (T×3).

    SE(2) is a group, so any frame is reached without looking at a pixel, and a running product is two running sums.
    """
    roll = steps[:, 0].cumsum(0)
    shift = lie.rotate(steps[:, 1:], steps[:, 0] - roll).cumsum(0)
    return torch.cat([(roll[here] - roll[there])[:, None], lie.rotate(shift[here] - shift[there], roll[there])], 1)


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

    def coarse_grid(self) -> Tensor:
        """The grid of the flow's cells and of one more all round, so that enlarging it is right up to the edge."""
        flow = F.pad(self.flow, (1, 1, 1, 1), mode="replicate")
        wider = self.size[0] + 2 * FLOW_STRIDE, self.size[1] + 2 * FLOW_STRIDE
        return to_grid(flow + rigid_positions(self.pose, flow, wider), self.size)


def fine_grid(coarse: Tensor) -> Tensor:
    """From `Motion.coarse_grid`, or a part of it, to every pixel."""
    inner = slice(FLOW_STRIDE, -FLOW_STRIDE)
    return F.interpolate(coarse, scale_factor=FLOW_STRIDE, mode="bilinear")[..., inner, inner]


def warp(frames: Tensor, coarse: Tensor, mode: str = "bicubic") -> tuple[Tensor, Tensor]:
    """Frames as seen through a coarse grid, and where they are in view."""
    if frames.device.type == "cpu" and max(frames.shape[-2:]) < 2**15 - 1:  # OpenCV's limit
        return _remap(frames, coarse, cv2.INTER_CUBIC if mode == "bicubic" else cv2.INTER_LINEAR)
    grid = fine_grid(coarse)
    return sample(frames, grid, mode), inside(grid)


def _remap(frames: Tensor, coarse: Tensor, interpolation: int) -> tuple[Tensor, Tensor]:
    """`warp` by OpenCV, which has the same kernels as torch and takes less than half the time on a CPU."""
    height, width = frames.shape[-2:]
    size = [FLOW_STRIDE * (cells - 2) for cells in coarse.shape[-2:]]
    pixels = ((coarse.permute(0, 2, 3, 1) + 1) * torch.tensor([width, height]) - 1).contiguous() / 2
    warped, seen = frames.new_empty(*frames.shape[:2], *size), torch.empty(len(frames), 1, *size, dtype=torch.uint8)
    inner = slice(FLOW_STRIDE, -FLOW_STRIDE)
    for planes, cells, results, mask in zip(frames.numpy(), pixels.numpy(), warped.numpy(), seen.numpy(), strict=True):
        places = cv2.resize(cells, None, fx=FLOW_STRIDE, fy=FLOW_STRIDE)[inner, inner]
        cv2.inRange(places, np.array([-0.5, -0.5]), np.array([width - 0.5, height - 0.5]), mask[0])
        for plane, result in zip(planes, results, strict=True):
            cv2.remap(plane, places, None, interpolation, result, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return warped, seen.bool()


def interleaved(maps: Sequence[Tensor]) -> Tensor:
    """Joins maps into a channels-last batch, row by row first: doing it in one step thrashes a CPU's cache."""
    rows = torch.cat([each.transpose(1, 2) for each in maps], 2)
    return rows.transpose(1, 2).contiguous(memory_format=torch.channels_last)


def _gradients(level: Tensor) -> tuple[Tensor, Tensor]:
    padded = F.pad(level, (1, 1, 1, 1), mode="replicate")
    return (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2, (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2


def _solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """N 3×3 systems by Cramer's rule: unlike torch.linalg.solve, it never waits for the device."""
    adjugate = torch.linalg.cross(matrix.roll(-1, 1), matrix.roll(-2, 1))
    return (adjugate * vector[:, None]).sum(-1) / (adjugate[:, 0] * matrix[:, 0]).sum(-1, keepdim=True)


def _error(pose: Tensor, reference: Tensor, other: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """What a pose leaves between two pyramid levels, and where the other is in view."""
    grid = to_grid(rigid_positions(pose, reference, size), size)
    seen = inside(grid)
    error = (sample(other, grid) - reference) * seen
    return error - error.mean((2, 3), keepdim=True), seen  # exposure drifts


class PoseHead(nn.Module):
    """Gauss-Newton steps on se(2). A small network learns which pixels to trust: not rain, nor things that move."""

    def __init__(self) -> None:
        super().__init__()
        self.trust = nn.Sequential(conv(2, 8), nn.ReLU(), conv(8, 1))

    def forward(
        self, references: list[Tensor], others: list[Tensor], size: Size, start: Tensor | None = None
    ) -> Tensor:
        """N×3 poses from two pyramids, searched for or refined from `start`. Only the last step is differentiated."""
        references, others = ([level[:, 1:] for level in levels] for levels in (references, others))
        # Finer levels add time but no accuracy.
        finest = min(FINEST_FOR_POSE, max(min(size) // 4, ENOUGH_FOR_POSE))
        levels = max(sum(min(level.shape[-2:]) <= finest for level in references), 1)
        with torch.no_grad():
            pose = self._search(references[0], others[0], size) if start is None else start
            for level in range(1 if start is None else levels - 1, levels):
                for _ in range(max(4 - level, 1) if start is None else 1):  # finer levels start close to the answer
                    pose = self._step(pose, references[level], others[level], size, learned=False)
        pose = self._step(pose, references[levels - 1], others[levels - 1], size, learned=True)
        return torch.cat([lie.bounded(pose[:, :1]), pose[:, 1:]], 1) if start is None else pose

    def _search(self, reference: Tensor, other: Tensor, size: Size) -> Tensor:
        """The best end of several descents on the coarsest level. One from no roll loses its way beyond about 10°."""
        trials = torch.arange(TRIAL_ROLLS, device=reference.device) - TRIAL_ROLLS // 2
        pose = F.pad(TRIAL_GAP * trials.repeat(len(reference))[:, None], (0, 2))
        reference, other = (level.repeat_interleave(TRIAL_ROLLS, 0) for level in (reference, other))
        for _ in range(4):
            pose = self._step(pose, reference, other, size, learned=False)
        error, seen = _error(pose, reference, other, size)
        misfit = ((error.abs() * seen).sum((1, 2, 3)) + 0.1) / (seen.sum((1, 2, 3)) + 1e-3)
        best = (misfit.view(-1, TRIAL_ROLLS) * (1 + 0.15 * trials.abs())).argmin(1)  # in doubt, the least roll
        return pose.view(-1, TRIAL_ROLLS, 3).take_along_dim(best[:, None, None], 1)[:, 0]

    def _step(self, pose: Tensor, reference: Tensor, other: Tensor, size: Size, learned: bool) -> Tensor:
        error, seen = _error(pose, reference, other, size)
        gx, gy = _gradients(reference)
        typical = error.abs().mean((2, 3), keepdim=True) + 1e-3
        weight = seen / (1 + (error / typical) ** 2)
        if learned:
            evidence = torch.cat([error.abs(), torch.hypot(gx, gy)], 1).div(typical).log1p()
            weight = weight * self.trust(evidence).sigmoid()

        # Unknowns are scaled to this level's pixels, the roll at the frame's radius, which keeps the system balanced.
        x, y = _axes(reference, size)
        radius, stride = max(size) / 2, size[1] / reference.shape[-1]
        jacobian = torch.cat([(gx * y - gy * x) / radius, gx, gy], 1).flatten(2)
        weighted = jacobian * weight.flatten(2)
        normal = (weighted[:, :, None] * jacobian[:, None]).mean(-1) + 1e-7 * torch.eye(3, device=pose.device)
        step = _solve(normal, (weighted * error.flatten(2)).mean(-1)).clamp(-2, 2) * stride
        roll = pose[:, 0] - step[:, 0] / radius
        return torch.cat([roll[:, None], pose[:, 1:] - lie.rotate(step[:, 1:], -roll)], 1)


def _shift(maps: Tensor, dy: int, dx: int) -> Tensor:
    padded = F.pad(maps, (max(dx, 0), max(-dx, 0), max(dy, 0), max(-dy, 0)), mode="replicate")
    return padded[..., max(-dy, 0) :, max(-dx, 0) :][..., : maps.shape[-2], : maps.shape[-1]]


def _blur(maps: Tensor) -> Tensor:
    cells = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    rows = cells[..., :-2, :] + 2 * cells[..., 1:-1, :] + cells[..., 2:, :]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16


def _window_mean(maps: Tensor, cell: tuple[int, int] = (CELL, CELL)) -> Tensor:
    """One value per cell: the mean over it and, at less weight, the cells around it."""
    return _blur(F.avg_pool2d(maps, cell, ceil_mode=True))


def _borrow(flow: Tensor, rigid: Tensor, reference: Tensor, other: Tensor, size: Size) -> Tensor:
    """Each cell takes the best of its own motion, its neighbours' and none, which sharpens moving things' edges."""
    options = torch.stack([torch.zeros_like(flow), flow, *(_shift(flow, *by) for by in LENDERS)], 1)
    reference, rigid = reference[..., ::2, :], rigid[..., ::2, :]  # every other row judges as well, in half the time
    grids = resize(to_grid(options.flatten(0, 1), size), reference).unflatten(0, options.shape[:2])
    grids += to_grid(rigid, size)[:, None]
    warped = sample(other.repeat_interleave(options.shape[1], 0), grids.flatten(0, 1)).view_as(grids[:, :, 0])
    best = _window_mean(warped.sub_(reference).abs_(), (CELL // 2, CELL)).min(1).indices
    return options.gather(1, best[:, None, None].expand(-1, 1, 2, -1, -1))[:, 0]


def residual_flow(references: list[Tensor], others: list[Tensor], pose: Tensor, size: Size) -> Tensor:
    """What the pose leaves unexplained, by robust Lucas-Kanade: N×2 at an eighth of the size, in full-size pixels."""
    flow = pose.new_zeros(len(pose), 2, 1, 1)
    for index, (reference, other) in enumerate(zip(references, others, strict=True)):
        finest = index == len(references) - 1
        rigid = rigid_positions(pose, reference, size)
        flow = F.interpolate(flow, [-(-n // CELL) for n in reference.shape[-2:]], mode="bilinear")
        if index and not finest:
            flow = _borrow(flow, rigid, reference, other, size)
        gx, gy = _gradients(reference)
        stride = size[1] / reference.shape[-1]
        for _ in range(1 if finest else 2):
            dense = resize(flow, reference)
            grid = to_grid(rigid + dense, size)
            error = sample(other, grid) - reference
            weight = inside(grid) / (1 + (error / 0.02) ** 2).sqrt()
            # Solving for each window's whole motion, not for a step, also irons out the noise that it inherited.
            target = (gx * dense[:, :1] + gy * dense[:, 1:]) - stride * error
            wx, wy = weight * gx, weight * gy
            xx, xy, yy, tx, ty = _window_mean(
                torch.cat([wx * gx, wx * gy, wy * gy, wx * target, wy * target], 1)
            ).unbind(1)
            usual = _blur(flow)  # flat areas, where only rain changes, follow their surroundings
            xx, yy, tx, ty = xx + DAMPING, yy + DAMPING, tx + DAMPING * usual[:, 0], ty + DAMPING * usual[:, 1]
            flow = torch.stack([yy * tx - xy * ty, xx * ty - xy * tx], 1) / (xx * yy - xy * xy)[:, None]
    return _borrow(flow, rigid, reference, other, size)
