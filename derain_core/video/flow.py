"""The dense motion that the camera's pose leaves unexplained: parallax, and things that move."""

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.runtime.unet import pad_to_multiple
from derain_core.video.motion import gradients
from derain_core.video.warping import FLOW_STRIDE, Motion, Size, inside, resize, rigid_positions, sample, to_grid

CELL = FLOW_STRIDE // 2  # a vector stands for CELL×CELL pixels of its pyramid level, the finest being half size
DAMPING = 1e-4
OUTLIER, COARSE_OUTLIER = 0.015, 0.05  # errors that begin to count less; on coarse levels they are motion, not rain
RIGID_MISFIT = 0.9  # favours no motion: where the pose fits, it is more exact than any flow
LENDERS = ((0, 3), (0, -3), (3, 0), (-3, 0))  # the cells, counted from a cell, whose motion it may take


def _shift(maps: Tensor, dy: int, dx: int) -> Tensor:
    padded = F.pad(maps, (max(dx, 0), max(-dx, 0), max(dy, 0), max(-dy, 0)), mode="replicate")
    return padded[..., max(-dy, 0) :, max(-dx, 0) :][..., : maps.shape[-2], : maps.shape[-1]]


def _blur(maps: Tensor) -> Tensor:
    cells = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    rows = cells[..., :-2, :] + 2 * cells[..., 1:-1, :] + cells[..., 2:, :]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16


def _window_mean(maps: Tensor, cell: int = CELL) -> Tensor:
    """One value per cell: the mean over it and, at less weight, the cells around it."""
    rows = pad_to_multiple(maps, cell).unflatten(-2, (-1, cell)).sum(-2)  # quicker than pooling both ways
    return _blur(F.avg_pool2d(rows, (1, cell), divisor_override=cell**2))


def _borrow(flow: Tensor, rigid: Tensor, reference: Tensor, other: Tensor, size: Size) -> Tensor:
    """Each cell takes the best of its own motion, its neighbours' and none, which sharpens moving things' edges."""
    options = torch.stack([torch.zeros_like(flow), flow, *(_shift(flow, *by) for by in LENDERS)], 1)
    reference, rigid = reference[..., ::2, ::2], rigid[..., ::2, ::2]  # a quarter of the pixels judge as well
    grids = resize(to_grid(options.flatten(0, 1), size), reference).unflatten(0, options.shape[:2])
    grids += to_grid(rigid, size)[:, None]
    warped = sample(other.repeat_interleave(options.shape[1], 0), grids.flatten(0, 1)).view_as(grids[:, :, 0])
    misfit = _window_mean(warped.sub_(reference).abs_(), CELL // 2)
    misfit[:, 0] *= RIGID_MISFIT
    best = misfit.min(1).indices
    return options.gather(1, best[:, None, None].expand(-1, 1, 2, -1, -1))[:, 0]


def dense_motion(references: list[Tensor], others: list[Tensor], pose: Tensor, size: Size) -> Motion:
    """By robust Lucas-Kanade, coarse to fine. Pyramids without their finest levels give a quicker, rougher answer."""
    # Only the last level shows bright specks, or the flow would follow slow snow, and no view would look behind it.
    references, others = (
        [*(each[:, 1:] for each in levels[:-1]), levels[-1][:, :1]] for levels in (references, others)
    )
    flow = pose.new_zeros(len(pose), 2, 1, 1)
    for index, (reference, other) in enumerate(zip(references, others, strict=True)):
        finest = index == len(references) - 1
        rigid = rigid_positions(pose, reference, size)
        flow = F.interpolate(flow, [-(-n // CELL) for n in reference.shape[-2:]], mode="bilinear")
        if index:
            flow = _borrow(flow, rigid, reference, other, size)
        stride = size[1] / reference.shape[-1]
        for _ in range(1 if finest else 2):
            dense = resize(flow, reference)
            grid = to_grid(rigid + dense, size)
            warped = sample(other, grid)
            # The slope of both frames' mean reaches farther than that of one, and holds half of either's rain.
            error, (gx, gy) = warped - reference, gradients(warped.lerp(reference, 0.5))
            weight = (error / (OUTLIER if finest else COARSE_OUTLIER)).square_().add_(1).rsqrt_().mul_(inside(grid))
            # Solving for each window's whole motion, not for a step, also irons out the noise that it inherited.
            target = (gx * dense[:, :1] + gy * dense[:, 1:]) - stride * error
            wx, wy = weight * gx, weight * gy
            xx, xy, yy, tx, ty = _window_mean(
                torch.cat([wx * gx, wx * gy, wy * gy, wx * target, wy * target], 1)
            ).unbind(1)
            usual = _blur(flow)  # flat areas, where only rain changes, follow their surroundings
            xx, yy, tx, ty = xx + DAMPING, yy + DAMPING, tx + DAMPING * usual[:, 0], ty + DAMPING * usual[:, 1]
            flow = torch.stack([yy * tx - xy * ty, xx * ty - xy * tx], 1) / (xx * yy - xy * xy)[:, None]
    return Motion(pose, flow, size)


def cut_level(pyramid: list[Tensor]) -> Tensor:
    """The level, an eighth of the size, on which `same_shot` judges."""
    return pyramid[max(len(pyramid) - 3, 0)]


def same_shot(reference: Tensor, other: Tensor, found: Motion) -> Tensor:
    """N bools, false across a cut: even aligned, the two pictures are far apart and hardly correlated.

    Either of the pyramid's channels may vouch for the shot: over a dull scene, drips dominate the plain one.
    """
    warped, seen = found.warp(other)

    def mean(values: Tensor) -> Tensor:
        return (values * seen).sum((2, 3), keepdim=True) / seen.sum((2, 3), keepdim=True).clamp(min=1)

    first, second = reference - mean(reference), warped - mean(warped)
    correlation = mean(first * second) / (mean(first**2) * mean(second**2) + 1e-12).sqrt()
    return ((correlation > 0.7) | (mean((reference - warped).abs()) < 0.03)).flatten(1).any(1)
