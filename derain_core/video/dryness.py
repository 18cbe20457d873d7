"""Finds out cheaply whether a frame shows rain. In doubt it does, since that costs only time.

No simple measure tells drizzle from a scene's own flicker, and on small crops neither does the network. So the first
pass looks at the whole frame, squeezed to a quarter of its height, where a falling streak keeps its width and contrast.
"""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.runtime import tiling
from derain_core.video import warping
from derain_core.video.network import MULTIPLE, Aligned, VideoNetwork
from derain_core.video.warping import Motion

SQUEEZE = 4
LEAN = 4  # pixels by which a streak may move aside from one squeezed row to the next
FLOW_SIDE = 160  # pixels on the short side of the finest level that a probe's flow is solved on
FLASH, STEADY = 8 / 255, 3 / 255  # a pixel flashes if it is so far from two views that are so close
PATCH, RAIN = 8, 0.65 / 255  # it rains if the root mean square of the evidence in any patch is above this
UNREST = 3 / 255  # darkening within a patch that halves the square of its evidence
DOUBTFUL = 0.2  # the weight of what the network takes, where that is no clear streak


def plainly_rains(grey: Tensor, others: Tensor, found: Motion) -> bool:
    """From a grey frame and those on each side. Motion flashes bright and dark alike, and weather only bright."""
    views, seen = found.warp(others)
    before, after = (grey - views).mul_(seen)
    flashes = before.lerp(after, 0.5).mul_((before - after).abs_() < STEADY)
    return bool((flashes > FLASH).sum() > 1.5 * (flashes < -FLASH).sum() + 0.002 * flashes.numel())


def squeezed(frame: Tensor) -> Tensor:
    """A packed frame with fewer rows, on a CPU."""
    height, width = frame.shape[-2:]
    rows = MULTIPLE * -(-height // (SQUEEZE * MULTIPLE))
    shrunk = [cv2.resize(plane, (width, rows), interpolation=cv2.INTER_AREA) for plane in frame.numpy()]
    return torch.from_numpy(np.stack(shrunk))


def _evidence(rain: Tensor, aligned: Aligned) -> Tensor:
    """By patch. The network's mistakes are mostly dots, or no brighter than the other frames, or amid motion."""
    views, seen = warping.warp(aligned.neighbours, aligned.grid, "bilinear")
    excess = (aligned.centre - views).mean(1, keepdim=True).mul_(seen).amin(0)
    confirmed = rain.minimum(excess)
    streaks = confirmed.minimum(F.max_pool1d(confirmed, 2 * LEAN + 1, 1, LEAN).roll(1, -2))
    maps = torch.cat([streaks.maximum(DOUBTFUL * rain * seen.amin(0)).relu_(), excess.clamp(max=0)])
    found, unrest = F.avg_pool2d(maps.square_(), PATCH, PATCH // 2)
    return (found / (1 + unrest / UNREST**2)).sqrt()


def finds_rain(network: VideoNetwork, aligned: Aligned, side: int) -> bool:
    """From one window of `squeezed` frames. At a cut, or in a very short clip, there is no telling."""
    if not aligned.usable.all():
        return True
    parts = map(aligned.within, tiling.tiles(aligned.centre.shape[-2], aligned.centre.shape[-1], side))
    return any(_evidence(network.restore(part).mean(1), part).max() > RAIN for part in parts)
