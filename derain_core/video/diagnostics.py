"""What the video network saw and did, as plain data."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from derain_core.video.attention import TOKEN, Tokens, to_windows
from derain_core.video.network import CENTRE, Aligned, VideoNetwork


@dataclass(frozen=True)
class AttentionMaps:
    """One query's attention in the last block, averaged over heads, for the five frames of its window."""

    frames: list[int | None]  # which frame fills each place; None where the clip is too short
    cells: np.ndarray  # 5×K×2: the (x, y) centre of each key's patch, in pixels of its own frame
    cell_size: int
    biased: np.ndarray  # 5×K weights that sum to 1
    unbiased: np.ndarray  # the same queries and keys without the Lie bias
    biased_entropy: float  # bits
    unbiased_entropy: float


def attention_maps(network: VideoNetwork, aligned: Aligned, frames: list[int | None], x: int, y: int) -> AttentionMaps:
    block, tokens = network.far, aligned.tokens
    row, column = y // TOKEN, x // TOKEN
    top, left = row - row % block.window, column - column % block.window
    region = (..., slice(top, top + block.window), slice(left, left + block.window))
    local = Tokens(tokens.features[region], tokens.positions[region], tokens.angles)
    asking = to_windows(network.near(local.features[:, CENTRE], local)[:, None], block.window)[:, 0]

    def weights(bias: str) -> torch.Tensor:
        query, key, _ = block.operands(asking, local, bias)
        logits = (query[0, :, (row - top) * block.window + column - left, None] * key[0]).sum(-1)
        return logits.softmax(-1).mean(0).view(len(frames), -1).cpu()

    biased, unbiased = weights(block.bias), weights("none")
    height, width = aligned.centre.shape[-2:]
    cells = to_windows(local.positions, block.window)[0].cpu().numpy() + np.array([width, height]) / 2
    entropies = (float(torch.special.entr(each).sum()) / math.log(2) for each in (biased, unbiased))
    return AttentionMaps(frames, cells, TOKEN, biased.numpy(), unbiased.numpy(), *entropies)


def rain_direction(layer: np.ndarray) -> float:
    """Lean of the streaks in a removed-rain picture, in degrees from vertical, counter-clockwise positive.

    NaN when too little was removed, or when it has no direction.
    """
    grey = cv2.GaussianBlur(
        cv2.cvtColor(layer, cv2.COLOR_RGB2GRAY).astype(np.float32) / np.iinfo(layer.dtype).max, (0, 0), 1
    )
    gx, gy = cv2.Scharr(grey, -1, 1, 0, scale=1 / 32), cv2.Scharr(grey, -1, 0, 1, scale=1 / 32)
    xx, xy, yy = (float(np.mean(product)) for product in (gx * gx, gx * gy, gy * gy))  # the structure tensor
    if xx + yy < 2e-7 or math.hypot(xx - yy, 2 * xy) < 0.2 * (xx + yy):
        return math.nan
    return -math.degrees(math.atan2(2 * xy, xx - yy) / 2)
