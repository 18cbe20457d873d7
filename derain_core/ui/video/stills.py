"""Single frames of a clip."""

from contextlib import closing

import numpy as np

from derain_core.media.clip import Clip
from derain_core.media.faults import FileError
from derain_core.ui.pictures import shrunk


def still(clip: Clip, index: int, side: int) -> np.ndarray:
    pixels = [*frames(clip, index - 1, index + 1).values()][-1]  # the one before stands in if the last is undecodable
    return shrunk(pixels, side, clip.shown_size)


def frames(clip: Clip, first: int, stop: int) -> dict[int, np.ndarray]:
    """Those of the frames from `first` until before `stop` that the clip has, by number."""
    times = clip.times[clip.span.start : clip.span.stop + 1]
    first, stop = max(first, 0), min(stop, clip.frame_count)
    with closing(clip.trimmed(times[first], times[stop]).frames()) as decoded:
        window = {index: frame.pixels for index, frame in enumerate(decoded, first)}
    if not window:
        raise FileError(clip.path, f"is damaged: frame {first} cannot be decoded")
    return window
