"""The camera's motion from frame to frame: DeLiVR's SO(2) head, extended to SE(2). `warping` defines a pose."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from derain_core.runtime.unet import conv
from derain_core.video import lie, planes
from derain_core.video.warping import Size, axes, inside, rigid_positions, sample, to_grid

COARSEST, ENOUGH_FOR_POSE, FINEST_FOR_POSE = 10, 100, 160  # pixels on a level's short side
TRIAL_ROLLS, TRIAL_GAP = 5, math.radians(12)  # a search for the pose starts from so many rolls, so far apart
SPECK, SPECKS_LEFT = 2, 0.04  # a radius at half size; what is left is enough where stars are all that there is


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
    grey = planes.halved(frames.mean(1, keepdim=True)).contiguous()
    levels = [torch.cat([grey, _eroded(grey).lerp(grey, SPECKS_LEFT)], 1)]
    while min(levels[-1].shape[-2:]) >= 2 * COARSEST:
        height, width = levels[-1].shape[-2:]
        levels.append(F.interpolate(levels[-1], (height // 2, width // 2), mode="bilinear", antialias=True))
    return levels[::-1]


def composed(steps: Tensor, here: Tensor, there: Tensor) -> Tensor:
    """The poses of the frames `there` against the frames `here`, from each frame's pose of the one before it (T×3).

    SE(2) is a group, so any frame is reached without looking at a pixel, and a running product is two running sums.
    """
    roll = steps[:, 0].cumsum(0)
    shift = lie.rotate(steps[:, 1:], steps[:, 0] - roll).cumsum(0)
    return torch.cat([(roll[here] - roll[there])[:, None], lie.rotate(shift[here] - shift[there], roll[there])], 1)


def gradients(level: Tensor) -> tuple[Tensor, Tensor]:
    """Along x and along y."""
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

    def forward(self, references: list[Tensor], others: list[Tensor], size: Size) -> Tensor:
        """N×3 poses from two pyramids. Only the last step is differentiated."""
        references, others = ([level[:, 1:] for level in levels] for levels in (references, others))
        # Finer levels add time but no accuracy.
        finest = min(FINEST_FOR_POSE, max(min(size) // 4, ENOUGH_FOR_POSE))
        levels = max(sum(min(level.shape[-2:]) <= finest for level in references), 1)
        with torch.no_grad():
            pose = self._search(references[0], others[0], size)
            for level in range(1, levels):
                for _ in range(max(4 - level, 2)):  # finer levels start close to the answer
                    pose = self._step(pose, references[level], others[level], size, learned=False)
        pose = self._step(pose, references[levels - 1], others[levels - 1], size, learned=True)
        return torch.cat([lie.bounded(pose[:, :1]), pose[:, 1:]], 1)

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
        gx, gy = gradients(reference)
        typical = error.abs().mean((2, 3), keepdim=True) + 1e-3
        weight = seen / (1 + (error / typical) ** 2)
        if learned:
            evidence = torch.cat([error.abs(), torch.hypot(gx, gy)], 1).div(typical).log1p()
            weight = weight * self.trust(evidence).sigmoid()

        # Unknowns are scaled to this level's pixels, the roll at the frame's radius, which keeps the system balanced.
        x, y = axes(reference, size)
        radius, stride = max(size) / 2, size[1] / reference.shape[-1]
        jacobian = torch.cat([(gx * y - gy * x) / radius, gx, gy], 1).flatten(2)
        weighted = jacobian * weight.flatten(2)
        normal = (weighted[:, :, None] * jacobian[:, None]).mean(-1) + 1e-7 * torch.eye(3, device=pose.device)
        step = _solve(normal, (weighted * error.flatten(2)).mean(-1)).clamp(-2, 2) * stride
        roll = pose[:, 0] - step[:, 0] / radius
        return torch.cat([roll[:, None], pose[:, 1:] - lie.rotate(step[:, 1:], -roll)], 1)
