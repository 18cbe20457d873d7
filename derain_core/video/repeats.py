"""Finds repeated frames, as changes of frame rate and CCTV exports make them. A copy shows nothing behind the rain."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

MOST_COPIES = 7  # of one frame; a longer pause is a still scene
NOISIEST = 24  # 8-bit levels by which a codec may change a 4×4 patch of a copy
NEAR_RAIN = np.ones((65, 65), np.uint8)


class Change(NamedTuple):
    """From one frame to the next, over 4×4 patches, in 8-bit levels."""

    peak: float
    mean: float

    def dwarfs(self, other: "Change") -> bool:
        return self.peak > 3 * other.peak and self.mean > 2 * other.mean


def _level(pixels: np.ndarray) -> int:
    return np.iinfo(pixels.dtype).max // 255


def _changes(frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, Change]]:
    before = None
    for frame in frames:
        patches = cv2.blur(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (4, 4))
        change = cv2.absdiff(patches, patches if before is None else before)
        level = _level(frame)
        typical = cv2.mean(change.clip(max=NOISIEST * level))[0]  # clipped, or one large drip would dwarf a drizzle
        yield frame, Change(float(change.max()) / level, typical / level)
        before = patches


def marked(frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, bool]]:
    """Each frame, and whether it is a copy of the one before.

    No fixed threshold tells codec noise from drizzle. A copy is a frame whose change is dwarfed by one shortly before
    it and by one shortly after it; at an end of the clip, one side is enough.
    """
    changes = _changes(frames)
    past: deque[Change] = deque(maxlen=MOST_COPIES)
    ahead: deque[tuple[np.ndarray, Change]] = deque()

    def read(count: int) -> bool:
        ahead.extend(islice(changes, max(count - len(ahead), 0)))
        return len(ahead) >= count

    def is_copy(change: Change) -> bool:
        dwarfed = any(earlier.dwarfs(change) for earlier in past)
        if change.peak > NOISIEST or (not dwarfed and len(past) == MOST_COPIES):
            return False
        for place in range(
            MOST_COPIES if dwarfed else MOST_COPIES - len(past)
        ):  # no further than the first run can last
            if not read(place + 1):
                return dwarfed
            if ahead[place][1].dwarfs(change):
                return True
        return False

    yield from ((frame, False) for frame, _ in islice(changes, 1))
    while read(1):
        frame, change = ahead.popleft()
        yield frame, is_copy(change)
        past.append(change)


def runs(frames: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Each new frame with the copies that follow it."""
    run: list[np.ndarray] = []
    for frame, is_copy in marked(frames):
        if run and not is_copy:
            yield run
            run = []
        run.append(frame)
    if run:
        yield run


def restore_copy(copy: np.ndarray, twin: np.ndarray, restored: np.ndarray) -> np.ndarray:
    """A copy takes its `twin`'s result around the rain, and keeps its own pixels elsewhere."""
    rain = cv2.cvtColor(cv2.absdiff(twin, restored), cv2.COLOR_RGB2GRAY) > _level(twin)
    return cv2.copyTo(restored, cv2.dilate(rain.view(np.uint8), NEAR_RAIN), copy.copy())
