"""Streams a clip through the two passes. Memory does not grow with the clip."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from derain_core.errors import DerainError
from derain_core.runtime import checkpoint, devices, tiling, transfer
from derain_core.video import repeats, windows
from derain_core.video.controls import Controls
from derain_core.video.diagnostics import AttentionMaps, attention_maps
from derain_core.video.network import VideoNetwork
from derain_core.video.passes import HUGE, Draft, FirstPass, SecondPass

TILE, HUGE_TILE = 1920, 832  # 1080p is one tile
FIRST_RESULT = 10  # frames that are read before it, at most, at default strength
CPU_BATCH = 4  # frames, at most; a larger batch would only add to the delay


@dataclass(frozen=True)
class RestoredFrame:
    pixels: np.ndarray
    source: np.ndarray
    angle_deg: float  # roll of the picture since the first frame, counter-clockwise positive; the camera's is opposite
    velocity_deg: float  # size of the roll since the frame before (Eq. 10)


@dataclass(frozen=True)
class Queued:
    """A batch that the device may still be working on."""

    runs: list[list[np.ndarray]]  # each frame with its copies
    pixels: Callable[[], np.ndarray]
    rolls: Callable[[], np.ndarray]  # of the frame before each, against that frame


def _in_batches[Item, Result](
    work: Callable[[dict[int, Item], range, int], Result],
    items: Iterator[Item],
    reach: tuple[int, int],
    budget: tiling.Budget,
    area: int,
    due: int,
) -> Iterator[Result]:
    """`work` gets each batch, the items within `reach` behind and ahead of it, and the tiles' side.

    Batches and tiles shrink if memory runs out. One batch ends just before item number `due`.
    """
    held: dict[int, Item] = {}
    (behind, ahead), done, read = reach, 0, 0
    while True:
        stop = done + (due - done - 1) % budget.batch(area) + 1
        held |= enumerate(islice(items, max(stop + ahead - read, 0)), read)
        read = max(held, default=read - 1) + 1
        if not (batch := range(done, min(stop, read))):
            return
        try:
            result = work(held, batch, budget.side)
        except torch.OutOfMemoryError:
            budget.shrink(area, len(batch))
            continue
        held, done = {index: item for index, item in held.items() if index >= batch.stop - behind}, batch.stop
        yield result


def _delayed(batches: Iterator[Queued], count: int) -> Iterator[Queued]:
    """The first batch at once, and each later one when `count` more are queued behind it."""
    yield from islice(batches, 1)
    waiting = deque(islice(batches, count))
    for batch in batches:
        waiting.append(batch)
        yield waiting.popleft()
    yield from waiting


class VideoDerainer:
    """Frames are H×W×3 RGB arrays, uint8 or uint16, all of one size."""

    def __init__(self, device: str | None = None, weights: str | Path | None = None) -> None:
        self.device, self._folder = devices.choose_device(device), checkpoint.weights_folder(weights)
        self._budget = tiling.Budget(devices.batch_pixels(self.device), TILE)
        self._ahead = int(self.device.type == "cuda")  # a GPU works on the next batch while this one is fetched

    @cached_property
    def network(self) -> VideoNetwork:
        return checkpoint.ready(VideoNetwork, self._folder, self.device)

    def stream(
        self, frames: Iterable[np.ndarray], *, strength: float = 1.0, keep: np.ndarray | None = None
    ) -> Iterator[RestoredFrame]:
        """One result per frame, in order. `Controls` explains the options. Frames are held, so reuse no buffer."""
        return self._results(iter(frames), Controls(strength, keep))

    @torch.no_grad()
    def attention(self, frames: Sequence[np.ndarray], index: int, x: int, y: int) -> AttentionMaps:
        """Where the query at pixel (x, y) of frames[index] looked. It takes two frames that differ on each side."""
        height, width = frames[index].shape[:2]
        if not (0 <= x < width and 0 <= y < height):
            raise DerainError(f"the point ({x}, {y}) is outside the {width}×{height} frame")
        window = windows.attended(frames, index)
        places = sorted({place for place in window if place is not None})
        own, first_pass = places.index(index), FirstPass(self.network, self.device)
        first_pass.take_in(dict(enumerate(frames[place] for place in places)))
        return attention_maps(self.network, first_pass.align([own]), window, x, y)

    def _results(self, frames: Iterator[np.ndarray], controls: Controls) -> Iterator[RestoredFrame]:
        angle, first = 0.0, True
        for batch in _delayed(self._queue(frames, controls), self._ahead):
            for pixels, (source, *copies), roll in zip(batch.pixels(), batch.runs, batch.rolls().tolist(), strict=True):
                turn = 0.0 if first else -math.degrees(roll)
                angle, first = angle + turn, False
                # Made first: whoever gets a frame may draw on it.
                results = [pixels, *(repeats.restore_copy(copy, source, pixels) for copy in copies)]
                for frame, result in zip((source, *copies), results, strict=True):
                    yield RestoredFrame(controls.hold_back(frame, result), frame, angle, abs(turn))
                    turn = 0.0

    def _queue(self, frames: Iterator[np.ndarray], controls: Controls | None = None) -> Iterator[Queued]:
        controls, marked = controls or Controls(), repeats.marked(frames)
        waiting = deque([frame] for frame, _ in islice(marked, 1))  # runs that are read, but not yet restored
        if not waiting:
            return
        (height, width, _), dtype = waiting[0][0].shape, waiting[0][0].dtype
        controls.check_size(height, width)
        budget = replace(self._budget)  # a copy, so that one shortage of memory does not last
        if on_cpu := self.device.type == "cpu":
            budget.batch_pixels = min(budget.batch_pixels, CPU_BATCH * height * width)
            budget.side = min(budget.side, HUGE_TILE if height * width > HUGE else TILE)
        # A GPU would have to be waited for at each probe. Above strength 1, more than rain is to go.
        first = FirstPass(self.network, self.device, skip_dry=on_cpu and controls.strength <= 1)
        second = SecondPass(self.network, controls.strength)

        def distinct() -> Iterator[np.ndarray]:
            yield waiting[0][0]
            for frame, is_copy in marked:
                if is_copy:
                    waiting[-1].append(frame)
                else:
                    waiting.append([frame])
                    yield frame

        def finish(drafts: dict[int, Draft], batch: range, side: int) -> Queued:
            pixels = transfer.to_levels(second(drafts, batch, side)[..., :height, :width], dtype)
            rolls = torch.stack([drafts[i].step[0] for i in batch])
            downloads = transfer.download(pixels), transfer.download(rolls)
            drafts |= {index: second.spent(drafts, index) for index in batch}
            return Queued([waiting.popleft() for _ in batch], *downloads)

        # The two passes' batches end in step, so no draft is made before it is needed.
        area, due = height * width, FIRST_RESULT - windows.AHEAD
        drafts = chain.from_iterable(_in_batches(first, distinct(), (windows.BEHIND, windows.AHEAD), budget, area, due))
        yield from _in_batches(finish, drafts, (second.reach, second.reach), budget, area, due - second.reach)
