"""Lie-biased attention in local windows across frames (Eqs. 7 to 17), with the bias folded into fused attention."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from derain_core.runtime.unet import pad_to_multiple
from derain_core.video import lie

HEAD = 32  # a width that fused attention is quick at
KEY = HEAD - 4  # the other four carry the bias
TOKEN = 8  # pixels


@dataclass(frozen=True)
class Tokens:
    """The frames of a window, aligned to the middle one, and what their bias is made of."""

    features: Tensor  # N×T×C×h×w
    positions: Tensor  # N×T×2×h×w: where each token lies in its own frame, in pixels
    angles: Tensor  # N×T: each frame's roll against the middle frame


def to_windows(maps: Tensor, window: int) -> Tensor:
    """N×T×C×h×w to (N·windows)×T×window²×C."""
    count, frames, channels = maps.shape[:3]
    padded = pad_to_multiple(maps.flatten(0, 1), window)
    split = padded.reshape(count, frames, channels, padded.shape[-2] // window, window, -1, window)
    return split.permute(0, 3, 5, 1, 4, 6, 2).contiguous().view(-1, frames, window * window, channels)


def from_windows(windows: Tensor, window: int, height: int, width: int) -> Tensor:
    """(N·windows)×window²×C to N×C×h×w."""
    split = windows.reshape(-1, -(-height // window), -(-width // window), window, window, windows.shape[-1])
    return split.transpose(2, 3).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)[..., :height, :width]


class LieBlock(nn.Module):
    """A pre-norm transformer block. Only the middle frame is restored, so only its tokens ask.

    `bias` is a row of the paper's Table 2: "none", "space", "time", or "full", which adds decay and mask.
    """

    def __init__(self, width: int, window: int, band: int, bias: str) -> None:
        super().__init__()
        self.window, self.band, self.bias, self.heads = window, band, bias, width // HEAD
        self.norm = nn.LayerNorm(width)
        self.query, self.key = nn.Linear(width, self.heads * KEY), nn.Linear(width, self.heads * KEY)
        self.value, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.bias_scale = nn.Parameter(nn.init.uniform_(torch.empty(self.heads), 2, 4))

    def _split(self, features: Tensor) -> Tensor:
        """W×L×(heads·d) to W×heads×L×d."""
        return features.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def operands(self, asking: Tensor, tokens: Tokens, bias: str) -> tuple[Tensor, Tensor, Tensor]:
        """Queries (from `asking`, in windows), keys and values, whose plain product q·k is the logit of Eq. 17.

        Queries end in scale·[p̃, 1] and keys in D·[p̃, α·B_time], so the bias matrix is never built.
        """
        middle = tokens.angles.shape[1] // 2
        band = min(self.band, middle) if self.bias == "full" else middle
        near = slice(middle - band, middle + band + 1)  # Eq. 16: frames outside the band are not attended
        angles = tokens.angles[:, near].repeat_interleave(len(asking) // len(tokens.angles), 0)

        # Coordinates count from the window's middle: over a whole picture they would hardly vary inside one window.
        points = to_windows(tokens.positions[:, near], self.window)
        points = (points - points.mean(2, keepdim=True)) / (self.window * TOKEN / 2)
        points = lie.rotated_coordinates(points, angles[..., None])  # their products are Eq. 7
        time = lie.ALPHA * lie.time_bias(angles)[:, band, :, None, None] * (bias in ("time", "full"))
        decay = lie.decay(2 * band + 1, asking.device)[band, :, None, None] if bias == "full" else float(bias != "none")
        key_tail = (decay * torch.cat([points, time.expand_as(points[..., :1])], -1)).flatten(1, 2)  # Eq. 14
        query_tail = self.bias_scale[:, None, None] * F.pad(points[:, None, band], (0, 1), value=1.0)

        asked = self.norm(to_windows(tokens.features[:, near], self.window).flatten(1, 2))
        query = self._split(self.query(self.norm(asking))) / KEY**0.5
        asked = asked.to(query.dtype)  # once, rather than by each layer
        key = self._split(self.key(asked))
        query = torch.cat([query, query_tail.to(key.dtype)], -1)
        key = torch.cat([key, key_tail[:, None].expand(-1, self.heads, -1, -1).to(key.dtype)], -1)
        return query, key, self._split(self.value(asked))

    def forward(self, middle: Tensor, tokens: Tokens) -> Tensor:
        """Updates the middle frame's features (N×C×h×w) with what it finds in `tokens`."""
        windows = to_windows(middle[:, None], self.window)[:, 0]
        found = F.scaled_dot_product_attention(*self.operands(windows, tokens, self.bias), scale=1.0)
        windows = windows + self.out(found.transpose(1, 2).flatten(2))
        return from_windows(windows + self.mlp(windows), self.window, *middle.shape[-2:])
