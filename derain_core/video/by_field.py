"""Derains an interlaced clip by field. In a woven frame, each streak is a comb that the network has never seen."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from derain_core.media.clip import Clip

if TYPE_CHECKING:
    from derain_core.video.pipeline import RestoredFrame, VideoDerainer


def by_field(derainer: "VideoDerainer", clip: Clip) -> "VideoDerainer | FieldDerainer":
    """The derainer for this clip: the same one, unless the clip is interlaced."""
    if not clip.coding.first_field:
        return derainer
    return FieldDerainer(derainer, clip.coding.orientation.transpose)


class FieldDerainer:
    """Each field makes a clip of its own, so that a frame's neighbours show the same rows."""

    def __init__(self, derainer: "VideoDerainer", turned: bool) -> None:
        self.derainer = derainer
        self.lines = [np.s_[:, first::2] if turned else np.s_[first::2, :] for first in (0, 1)]

    def stream(
        self, frames: Iterable[np.ndarray], *, strength: float = 1.0, keep: np.ndarray | None = None
    ) -> Iterator["RestoredFrame"]:
        source = iter(frames)
        woven: deque[np.ndarray] = deque()
        queues: list[deque[np.ndarray]] = [deque(), deque()]  # `itertools.tee` would hold dozens of frames

        def fields(parity: int) -> Iterator[np.ndarray]:
            while True:
                if not queues[parity]:
                    if (frame := next(source, None)) is None:
                        return
                    for queue in (woven, *queues):
                        queue.append(frame)
                yield np.ascontiguousarray(queues[parity].popleft()[self.lines[parity]])

        streams = (
            self.derainer.stream(fields(parity), strength=strength, keep=None if keep is None else keep[lines])
            for parity, lines in enumerate(self.lines)
        )
        for even, odd in zip(*streams, strict=True):
            pixels = np.empty_like(original := woven.popleft())
            pixels[self.lines[0]], pixels[self.lines[1]] = even.pixels, odd.pixels
            yield replace(even, pixels=pixels, source=original)
