"""Streams a clip through the network. Each frame is embedded once, and memory does not grow with the clip."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from derain_core import runtime, tiling
from derain_core.errors import DerainError
from derain_core.unet import pad_to_multiple
from derain_core.video.diagnostics import AttentionMaps, attention_maps
from derain_core.video.network import CENTRE, FRAMES, MULTIPLE, Aligned, Embedded, VideoNetwork

Sources = dict[int, np.ndarray]  # frames by their index in the clip
TILE = 1344


@dataclass(frozen=True)
class RestoredFrame:
    pixels: np.ndarray
    source: np.ndarray
    angle_deg: float  # roll of the picture since the first frame, counter-clockwise positive
    velocity_deg: float  # size of the roll since the frame before (Eq. 10)


@dataclass(frozen=True)
class Queued:
    """A batch that the device may still be working on."""

    sources: list[np.ndarray]
    pixels: Callable[[], np.ndarray]
    rolls: Callable[[], np.ndarray]  # of the frame before each, against that frame


def window_of(index: int, count: int) -> list[int | None]:
    """The frames that frame `index` is restored from. At a clip's ends, the other side's stand in."""
    offsets = range(-CENTRE, FRAMES - CENTRE)
    return [next((i for i in (index + k, index - k) if 0 <= i < count), None) for k in offsets]


def _delayed(batches: Iterator[Queued], count: int) -> Iterator[Queued]:
    """Each batch, once `count` more are queued behind it."""
    waiting = deque(islice(batches, count))
    for batch in batches:
        waiting.append(batch)
        yield waiting.popleft()
    yield from waiting


class VideoDerainer:
    """Frames are H×W×3 RGB arrays, uint8 or uint16, all of one size."""

    def __init__(self, device: str | None = None, weights: str | Path | None = None) -> None:
        self.device, self._folder = runtime.choose_device(device), runtime.weights_folder(weights)
        self._budget = tiling.Budget(runtime.batch_pixels(self.device), TILE)
        self._ahead = int(self.device.type == "cuda")  # a GPU works on the next batch while this one is fetched

    @cached_property
    def network(self) -> VideoNetwork:
        return runtime.ready(VideoNetwork, self._folder, self.device)

    def stream(self, frames: Iterable[np.ndarray]) -> Iterator[RestoredFrame]:
        """One result per frame, in order."""
        angle, first = 0.0, True
        for batch in _delayed(self._queue(iter(frames)), self._ahead):
            for pixels, source, roll in zip(batch.pixels(), batch.sources, batch.rolls().tolist(), strict=True):
                turn = 0.0 if first else -math.degrees(roll)
                angle, first = angle + turn, False
                yield RestoredFrame(pixels, source, angle, abs(turn))

    @torch.no_grad()
    def attention(self, frames: Sequence[np.ndarray], index: int, x: int, y: int) -> AttentionMaps:
        """Where the query at pixel (x, y) of frames[index] looked. Two frames on each side are enough."""
        height, width = frames[index].shape[:2]
        if not (0 <= x < width and 0 <= y < height):
            raise DerainError(f"the point ({x}, {y}) is outside the {width}×{height} frame")
        aligned = self._align([index], len(frames), dict(enumerate(frames)), {})
        return attention_maps(self.network, aligned, window_of(index, len(frames)), x, y)

    def _queue(self, frames: Iterator[np.ndarray]) -> Iterator[Queued]:
        sources: Sources = dict(enumerate(islice(frames, 1)))
        embedded: dict[int, Embedded] = {}
        budget, done = replace(self._budget), 0  # a copy, so that one shortage of memory does not last
        while done in sources:
            area, read = sources[done][..., 0].size, max(sources) + 1
            stop = done + budget.batch(area)
            sources |= enumerate(islice(frames, max(stop + CENTRE - read, 0)), read)
            count = max(sources) + 1
            batch = range(done, min(stop, count))
            try:
                pixels, rolls = self._restore(batch, count, sources, embedded, budget.side)
            except torch.OutOfMemoryError:
                budget.shrink(area, len(batch))
                continue
            yield Queued([sources[index] for index in batch], runtime.download(pixels), runtime.download(rolls))
            for index in batch:
                sources.pop(index - CENTRE, None)
                embedded.pop(index - CENTRE, None)
            done = batch.stop

    def _align(self, centres: Sequence[int], count: int, sources: Sources, embedded: dict[int, Embedded]) -> Aligned:
        places = [(own, i) for own in centres for i in window_of(own, count) if i != own]
        neighbours = [own if i is None else i for own, i in places]
        for index in {*centres, *neighbours} - set(embedded):
            frame = pad_to_multiple(runtime.to_tensor(sources[index], self.device), MULTIPLE)
            embedded[index] = self.network.embed(frame.contiguous())

        def gathered(indices: Sequence[int]) -> Embedded:
            return [torch.cat(parts) for parts in zip(*(embedded[i] for i in indices), strict=True)]

        present = runtime.upload(np.array([i is not None for _, i in places]), self.device)
        return self.network.align(gathered(centres), gathered(neighbours), present)

    @torch.no_grad()
    def _restore(
        self, batch: range, count: int, sources: Sources, embedded: dict[int, Embedded], side: int = TILE
    ) -> tuple[Tensor, Tensor]:
        """The restored frames, and the roll of the frame before each."""
        aligned = self._align(batch, count, sources, embedded)
        rain = torch.zeros_like(aligned.centre)
        for tile in tiling.tiles(rain.shape[-2], rain.shape[-1], side):
            with runtime.half_precision(self.device):
                layer = self.network.restore(aligned.within(tile))
            tile.of(rain).copy_(tile.fade_in(tile.of(rain), layer))
        source = sources[batch.start]
        restored = (aligned.centre - rain)[..., : source.shape[0], : source.shape[1]]
        return runtime.to_levels(restored, source.dtype), aligned.tokens.angles[:, CENTRE - 1]
