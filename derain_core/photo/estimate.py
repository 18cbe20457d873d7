"""The rain that the estimator finds in a photo, from fine to coarse. Pictures and layers are 1×3×H×W."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.photo import pyramid
from derain_core.photo.networks import BALANCED, CAUTIOUS, RainEstimator
from derain_core.runtime import devices, tiling

TILE = 1600
SMALLEST = 112**2  # pixels. In a smaller copy, people and poles pass for streaks.
CELL = 8  # pixels, for what is measured around a pixel
RIM, RIM_ERROR = 3, 3 / 255  # pixels, and the size of the error in them


def octaves(picture: Tensor) -> int:
    """How often the picture can be halved."""
    return max(int(math.log(picture.shape[-2] * picture.shape[-1] / SMALLEST, 4)), 0)


def ramp(values: Tensor, start: float, end: float) -> Tensor:
    """From 0 at `start` to 1 at `end`, which may be the lower."""
    return ((values - start) / (end - start)).clamp_(0, 1)


def streaks_only(layer: Tensor) -> Tensor:
    """The layer less its level between the streaks. Pass after pass, that would add up and darken the photo."""
    grey = layer.mean(1, keepdim=True)
    return layer - pyramid.local_mean(torch.minimum(grey, pyramid.local_mean(grey, CELL)), CELL)


def _without_rim(layer: Tensor) -> Tensor:
    """The network's zero padding leaves a faint line along each edge, which would show in a dry sky."""
    for rim in (layer[..., :RIM, :], layer[..., -RIM:, :], layer[..., :RIM], layer[..., -RIM:]):
        rim.mul_(rim.mean(1, keepdim=True).abs() > RIM_ERROR)
    return layer


def colourfulness(picture: Tensor) -> Tensor:
    """The most colour that the picture has near each pixel."""
    red, green, blue = picture.split(1, 1)
    cells = F.max_pool2d((red - green).abs_().add_((blue - green).abs_()), CELL, ceil_mode=True)
    return pyramid.whole(picture).of(F.interpolate(F.max_pool2d(cells, 3, 1, 1), scale_factor=CELL))


def within_colour(layer: Tensor, limit: Tensor) -> Tensor:
    """The layer with no more colour than that, so that grey stays grey."""
    grey = layer.mean(1, keepdim=True)
    return layer.clamp(grey - limit, grey + limit)


@dataclass(frozen=True)
class Estimator:
    """The network, on pictures of any size and type. `budget` is one job's: a shortage of memory shrinks it."""

    network: RainEstimator
    budget: tiling.Budget

    def layers(self, picture: Tensor, first: int) -> Tensor:
        """That layer and the next bolder one (2×3×H×W), from one pass at the picture's own size."""
        deque(self._fill(layers := torch.zeros_like(picture.expand(2, -1, -1, -1)), picture, first), 0)
        return layers

    def rain(self, picture: Tensor) -> Tensor:
        deque(self.search(layer := torch.zeros_like(picture), picture), 0)
        return layer

    def search(self, layer: Tensor, picture: Tensor) -> Iterator[float]:
        """Fills `layer` with the rain of all widths, and yields the share done between a large photo's tiles.

        Real streaks are often wider than any that the network knows. Each octave looks at what the finer ones left,
        at half their size, so rain that is already gone costs no detail twice.
        """
        yield from (0.75 * share for share in self._fill(layer, picture, BALANCED))
        if octaves(picture) and self.network.config["repeatable"]:
            wide = self._streaks(pyramid.shrunk(picture, 2).sub_(pyramid.shrunk(layer, 2)))
            for strip in pyramid.strips(pyramid.whole(picture)):
                strip.of(layer).add_(pyramid.enlarged(wide, 2, strip))

    def _streaks(self, picture: Tensor) -> Tensor:
        """Of this octave and all coarser. Each loses its level at its own size: at a finer, streaks pass for level."""
        own = self.layers(picture, CAUTIOUS).mean(0, keepdim=True)  # shrunk, more of a scene looks like rain
        if not octaves(picture):
            return streaks_only(own)
        wide = self._streaks(pyramid.shrunk(picture - own, 2))
        return streaks_only(own).add_(pyramid.enlarged(wide, 2, pyramid.whole(picture)))

    def _fill(self, layer: Tensor, picture: Tensor, first: int) -> Iterator[float]:
        while True:
            tiles, done = tiling.tiles(picture.shape[-2], picture.shape[-1], self.budget.side), 0
            try:
                for batch in self.budget.batches(tiles):
                    if done:
                        yield done / len(tiles)
                    pictures = pyramid.unit(torch.cat([tile.of(picture) for tile in batch]))
                    pictures = pictures.contiguous(memory_format=torch.channels_last)
                    with devices.half_precision(picture.device):
                        found = self.network(pictures, first, len(layer))
                    for tile, rain, colour in zip(batch, found, colourfulness(pictures), strict=True):
                        rain = within_colour(_without_rim(rain), colour)
                        tile.of(layer).copy_(tile.fade_in(tile.of(layer).float(), rain) if len(tiles) > 1 else rain)
                    done += len(batch)
                return
            except torch.OutOfMemoryError:
                self.budget.shrink(math.prod(tiles[0].shape), len(tiles))
