"""The loaded derainers and the clip job, which the Python API, the CLI and the UI share."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from derain_core.media.atomic import atomic_output
from derain_core.media.clip import Clip, Frame
from derain_core.media.clip_writer import write_clip
from derain_core.video.by_field import by_field
from derain_core.video.controls import Controls

if TYPE_CHECKING:
    from derain_core.photo.pipeline import PhotoDerainer
    from derain_core.video.pipeline import RestoredFrame, VideoDerainer

# The pipelines import torch, which takes seconds. They are imported late so that bad input is refused first.


@lru_cache(maxsize=2)
def photo_derainer(device: str | None, weights: str | Path | None, prior: str | None, /) -> "PhotoDerainer":
    from derain_core.photo.pipeline import PhotoDerainer

    return PhotoDerainer(device, weights, prior)


@lru_cache(maxsize=2)
def video_derainer(device: str | None, weights: str | Path | None, /) -> "VideoDerainer":
    from derain_core.video.pipeline import VideoDerainer

    return VideoDerainer(device, weights)


@dataclass(frozen=True)
class Progress:
    done: int  # frames so far, this one included
    total: int
    time_s: float  # on the source's clock
    frame: "RestoredFrame"


def restore_clip(
    clip: Clip,
    output: Path,
    derainer: "VideoDerainer",
    *,
    report: Path | None = None,
    overwrite: bool = False,
    strength: float = 1.0,
    keep: np.ndarray | None = None,
) -> Generator[Progress, None, None]:
    """Derains `clip`, whole or trimmed, and yields after each frame.

    The output and the report appear when the generator runs out. Closing it earlier leaves neither.
    `strength` runs from 0, the input, to 2. Where `keep` (H×W bool) is true, the input stays.
    """
    Controls(strength, keep).check_size(clip.height, clip.width)  # before any file is begun
    stream = partial(by_field(derainer, clip).stream, strength=strength, keep=keep)
    waiting: deque[Frame] = deque()  # read by the network, but not yet given back

    def feed(frames: Iterator[Frame]) -> Iterator[np.ndarray]:
        for frame in frames:
            waiting.append(frame)
            yield frame.pixels

    with ExitStack() as stack:
        if report is not None:  # entered first, so that it is written only after the clip is
            from derain_core.video.report import Report

            draft = stack.enter_context(atomic_output(report, overwrite, clip.path, folder=True))
            record = stack.enter_context(Report(draft, clip, derainer)).add
        write = stack.enter_context(write_clip(clip, output, overwrite))
        frames = stack.enter_context(closing(clip.frames()))
        for done, restored in enumerate(stream(feed(frames)), start=1):
            source = waiting.popleft()
            write(replace(source, pixels=restored.pixels))
            if report is not None:
                record(source.time_s, restored)
            yield Progress(done, clip.frame_count, source.time_s, restored)
