"""Which frames a frame is restored from. Imports no torch, for the report's sake."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np

from derain_core.video import repeats

NEAR = (-2, -1, 1, 2)  # the first pass's neighbours, counted in frames that differ
PROBED = 4  # a frame is dry if no rain is found in so many, up to and including it
BEHIND, AHEAD = PROBED - 1 - min(NEAR), max(NEAR)  # all that the first pass's result depends on


def neighbours(index: int, count: int, offsets: Iterable[int]) -> list[int | None]:
    """At a clip's ends, the other side's frames stand in. None where the clip is too short even for that."""
    return [next((i for i in (index + k, index - k) if 0 <= i < count), None) for k in offsets]


def spread(index: int, count: int, reach: int) -> list[int]:
    """`reach` + 1 frames, evenly spaced over those within `reach`."""
    first, last = max(index - reach, 0), min(index + reach, count - 1)
    return [first + round((last - first) * step / reach) for step in range(reach + 1)]


def attended(frames: Sequence[np.ndarray], index: int) -> list[int | None]:
    """The places in `frames`, which may repeat, of the five that the attention of frames[index] sees."""
    *firsts, _ = accumulate(map(len, repeats.runs(frames)), initial=0)
    own = sum(first <= index for first in firsts) - 1
    firsts[own] = index
    return [None if i is None else firsts[i] for i in neighbours(own, len(firsts), sorted((0, *NEAR)))]
