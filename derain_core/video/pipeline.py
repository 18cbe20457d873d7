"""Streams a clip through the network. Each frame is embedded once, and memory does not grow with the clip."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from derain_core import runtime, tiling
from derain_core.errors import DerainError
from derain_core.unet import pad_to_multiple
from derain_core.video.attention import TOKEN, Tokens
from derain_core.video.diagnostics import AttentionMaps, attention_maps
from derain_core.video.network import CENTRE, FRAMES, MULTIPLE, Aligned, Embedded, VideoNetwork

Sources = dict[int, np.ndarray]  # frames by their index in the clip
BATCH_PIXELS = {"cpu": 0, "cuda": 9_000_000}  # a GPU needs several frames at once to stay busy


@dataclass(frozen=True)
class RestoredFrame:
    pixels: np.ndarray
    source: np.ndarray
    angle_deg: float  # roll of the picture since the first frame, counter-clockwise positive
    velocity_deg: float  # size of the roll since the frame before (Eq. 10)


def window_of(index: int, count: int) -> list[int | None]:
    """The frames that frame `index` is restored from. At a clip's ends, the other side's stand in."""
    offsets = range(-CENTRE, FRAMES - CENTRE)
    return [next((i for i in (index + k, index - k) if 0 <= i < count), None) for k in offsets]


class VideoDerainer:
    """Frames are H×W×3 RGB arrays, uint8 or uint16, all of one size."""

    def __init__(self, device: str | None = None, weights: str | Path | None = None) -> None:
        runtime.keep_freed_memory()
        self.device, self._folder = runtime.choose_device(device), runtime.weights_folder(weights)
        self._tile, self._batch_pixels = 2048, BATCH_PIXELS[self.device.type]

    @cached_property
    def network(self) -> VideoNetwork:
        return runtime.ready(VideoNetwork, self._folder, self.device)

    def stream(self, frames: Iterable[np.ndarray]) -> Iterator[RestoredFrame]:
        """One result per frame, in order."""
        sources: Sources = {}
        embedded: dict[int, Embedded] = {}
        remaining, read, done, angle = iter(frames), 0, 0, 0.0
        while True:
            while (
                read < done + self._batch(sources.get(done)) + CENTRE and (frame := next(remaining, None)) is not None
            ):
                sources[read] = frame
                read += 1
            if done == read:
                return
            batch = range(done, min(done + self._batch(sources[done]), read))
            try:
                pixels, rolls = self._restore(batch, read, sources, embedded)
            except torch.OutOfMemoryError:
                if len(batch) > 1:
                    self._batch_pixels //= 2
                else:
                    self._tile = tiling.smaller(self._tile)
                continue
            for index, result, roll in zip(batch, pixels, rolls, strict=True):
                turn = -math.degrees(roll) if index else 0.0  # the network measures the frame before against this one
                angle += turn
                yield RestoredFrame(result, sources[index], angle, abs(turn))
                sources.pop(index - CENTRE, None)
                embedded.pop(index - CENTRE, None)
            done = batch.stop

    @torch.no_grad()
    def attention(self, frames: Sequence[np.ndarray], index: int, x: int, y: int) -> AttentionMaps:
        """Where the query at pixel (x, y) of frames[index] looked. Two frames on each side are enough."""
        height, width = frames[index].shape[:2]
        if not (0 <= x < width and 0 <= y < height):
            raise DerainError(f"the point ({x}, {y}) is outside the {width}×{height} frame")
        aligned = self._align([index], len(frames), dict(enumerate(frames)), {})
        return attention_maps(self.network, aligned, window_of(index, len(frames)), x, y)

    def _batch(self, frame: np.ndarray | None) -> int:
        return 1 if frame is None else min(max(self._batch_pixels // frame[..., 0].size, 1), 16)

    def _align(self, centres: Sequence[int], count: int, sources: Sources, embedded: dict[int, Embedded]) -> Aligned:
        places = [(own, i) for own in centres for i in window_of(own, count) if i != own]
        neighbours = [own if i is None else i for own, i in places]
        for index in {*centres, *neighbours} - set(embedded):
            frame = pad_to_multiple(runtime.to_tensor(sources[index], self.device), MULTIPLE)
            embedded[index] = self.network.embed(frame.contiguous())

        def gathered(indices: Sequence[int]) -> Embedded:
            return [torch.cat(parts) for parts in zip(*(embedded[i] for i in indices), strict=True)]

        present = torch.tensor([i is not None for _, i in places], device=self.device)
        return self.network.align(gathered(centres), gathered(neighbours), present)

    @torch.no_grad()
    def _restore(
        self, batch: range, count: int, sources: Sources, embedded: dict[int, Embedded]
    ) -> tuple[np.ndarray, list[float]]:
        """The restored frames, and the roll of the frame before each."""
        aligned = self._align(batch, count, sources, embedded)
        features, positions, angles = aligned.tokens.features, aligned.tokens.positions, aligned.tokens.angles
        rain = torch.zeros_like(aligned.centre)
        for tile in tiling.tiles(rain.shape[-2], rain.shape[-1], self._tile):
            tokens = Tokens(tile.of(features, TOKEN), tile.of(positions, TOKEN), angles)
            part = Aligned(tile.of(aligned.centre), tile.of(aligned.neighbours), tokens)
            with runtime.half_precision(self.device):
                layer = self.network.restore(part)
            tile.of(rain).copy_(tile.fade_in(tile.of(rain), layer))
        source = sources[batch.start]
        restored = (aligned.centre - rain)[..., : source.shape[0], : source.shape[1]]
        return runtime.to_pixels(restored, source.dtype), angles[:, CENTRE - 1].tolist()
