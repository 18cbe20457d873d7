"""SO(2) and the Lie-group attention bias of DeLiVR. Equation numbers are the paper's."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_ANGLE = math.radians(35)  # θmax
ALPHA, KAPPA, TAU, BETA = 0.5, 1.0, 2.0, 0.5


def exp(angle: Tensor) -> Tensor:
    """Eq. 3: angles (...) to rotation matrices (...×2×2)."""
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([cos, -sin, sin, cos], -1).unflatten(-1, (2, 2))


def log(rotation: Tensor) -> Tensor:
    return torch.atan2(rotation[..., 1, 0], rotation[..., 0, 0])


def bounded(omega: Tensor) -> Tensor:
    """The bound of Eq. 4. Its tanh suits an ω that is regressed; it would bend one that is solved for."""
    return omega.clamp(-MAX_ANGLE, MAX_ANGLE)


def rotate(points: Tensor, angle: Tensor) -> Tensor:
    """Eq. 6 for points ...×2. Written out because a matrix product may run at reduced precision on CUDA."""
    return (exp(angle) * points.unsqueeze(-2)).sum(-1)


def distance(first: Tensor, second: Tensor) -> Tensor:
    """Eqs. 9 and 11: ‖log(R₁ᵀR₂)‖, which in SO(2) is the difference of the angles, wrapped."""
    return log(exp(second - first)).abs()


def velocity(angles: Tensor) -> Tensor:
    """Eq. 10 along the last axis."""
    return distance(angles[..., :-1], angles[..., 1:])


def velocity_penalty(angles: Tensor) -> Tensor:
    """Eq. 13."""
    speed = velocity(angles)
    return (1 - BETA) * speed.mean() + BETA * speed.diff().abs().mean()


def rotated_coordinates(points: Tensor, angle: Tensor) -> Tensor:
    """Eqs. 5 and 6: points ...×2, rotated and lifted onto the unit sphere."""
    return F.normalize(F.pad(rotate(points, angle), (0, 1), value=1.0), dim=-1)


def time_bias(angles: Tensor) -> Tensor:
    """Eq. 12 for every pair of frames: N×T to N×T×T."""
    return -distance(angles[:, :, None], angles[:, None]) / KAPPA


def decay(frames: int, device: torch.device) -> Tensor:
    """Eq. 15: T×T."""
    index = torch.arange(frames, device=device)
    return torch.exp(-(index[:, None] - index).abs() / TAU)
