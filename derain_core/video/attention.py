"""Lie-biased attention in local windows across frames (Eqs. 7 to 17), with the bias folded into fused attention."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from derain_core.unet import pad_to_multiple
from derain_core.video import lie

BIASES = ("none", "space", "time", "full")  # the rows of the paper's Table 2; "full" adds decay and mask
HEAD = 32  # a width that fused attention is quick at
KEY = HEAD - 4  # the other four carry the bias
TOKEN = 8  # pixels


@dataclass(frozen=True)
class Geometry:
    """What the bias is made of."""

    positions: Tensor  # N×T×2×h×w: where each token lies in its own frame, in pixels
    angles: Tensor  # N×T: each frame's roll against the centre frame


def to_windows(maps: Tensor, window: int) -> Tensor:
    """N×T×C×h×w to (N·windows)×T×window²×C."""
    count, frames, channels = maps.shape[:3]
    padded = pad_to_multiple(maps.flatten(0, 1), window)
    split = padded.reshape(count, frames, channels, padded.shape[-2] // window, window, -1, window)
    return split.permute(0, 3, 5, 1, 4, 6, 2).reshape(-1, frames, window * window, channels)


def from_windows(windows: Tensor, window: int, height: int, width: int) -> Tensor:
    split = windows.reshape(-1, -(-height // window), -(-width // window), windows.shape[1], window, window, windows.shape[3])
    return split.permute(0, 3, 6, 1, 4, 2, 5).flatten(5, 6).flatten(3, 4)[..., :height, :width]


class LieBlock(nn.Module):
    """One pre-norm transformer block. Only the frames in `queries` are computed and returned."""

    def __init__(self, width: int, window: int, band: int, queries: Sequence[int], bias: str) -> None:
        super().__init__()
        self.window, self.band, self.queries, self.bias, self.heads = window, band, queries, bias, width // HEAD
        self.norm = nn.LayerNorm(width)
        self.query, self.key = nn.Linear(width, self.heads * KEY), nn.Linear(width, self.heads * KEY)
        self.value, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.bias_scale = nn.Parameter(torch.linspace(2, 4, self.heads))

    def _split(self, features: Tensor) -> Tensor:
        """W×...×(heads·d) to W×heads×...×d."""
        return features.unflatten(-1, (self.heads, -1)).movedim(-2, 1)

    def operands(self, windows: Tensor, geometry: Geometry, bias: str) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each query frame: queries, keys and values whose plain product q·k is the logit of Eq. 17.

        Queries end in scale·[p̃, 1] and keys in D·[p̃, α·B_time], so the bias matrix is never built.
        """
        frames = windows.shape[1]
        angles = geometry.angles.repeat_interleave(len(windows) // len(geometry.angles), 0)
        # Coordinates count from the window's middle: over a whole picture they would hardly vary inside one window.
        points = to_windows(geometry.positions, self.window)
        points = (points - points.mean(2, keepdim=True)) / (self.window * TOKEN / 2)
        points = lie.rotated_coordinates(points, angles[..., None])  # Eqs. 5 and 6; their products are Eq. 7
        time = lie.ALPHA * lie.time_bias(angles) * (bias in ("time", "full"))
        decay = lie.decay(frames, windows.device) ** (bias == "full") * (bias != "none")
        band = self.band if bias == "full" else frames

        normed = self.norm(windows)
        keys, values = self._split(self.key(normed)), self._split(self.value(normed))
        operands = []
        for t in self.queries:
            near = slice(max(t - band, 0), t + band + 1)  # Eq. 16: frames outside the band are not attended
            query_tail = self.bias_scale[:, None, None] * F.pad(points[:, None, t], (0, 1), value=1.0)
            key_tail = torch.cat([points[:, near], time[:, t, near, None, None].expand_as(points[:, near, :, :1])], -1)
            key_tail = (decay[t, near, None, None] * key_tail)[:, None].expand(-1, self.heads, -1, -1, -1)  # Eq. 14
            query = torch.cat([self._split(self.query(normed[:, t])) / KEY**0.5, query_tail.to(keys.dtype)], -1)
            key = torch.cat([keys[:, :, near], key_tail.to(keys.dtype)], -1)
            operands.append((query, key.flatten(2, 3), values[:, :, near].flatten(2, 3)))
        return operands

    def forward(self, tokens: Tensor, geometry: Geometry) -> Tensor:
        """N×T×C×h×w to N×len(queries)×C×h×w."""
        windows = to_windows(tokens, self.window)
        attended = [F.scaled_dot_product_attention(*qkv, scale=1.0) for qkv in self.operands(windows, geometry, self.bias)]
        merged = torch.stack([heads.transpose(1, 2) for heads in attended], 1).flatten(3)
        windows = windows[:, self.queries[0] : self.queries[-1] + 1] + self.out(merged)
        return from_windows(windows + self.mlp(windows), self.window, *tokens.shape[-2:])
