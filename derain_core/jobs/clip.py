"""The clip job, in one piece."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from derain_core.media.atomic import atomic_output
from derain_core.media.clip import Clip, Frame
from derain_core.media.clip_writer import write_clip
from derain_core.media.stream_writer import write_stream
from derain_core.video.by_field import by_field
from derain_core.video.controls import Controls

if TYPE_CHECKING:
    from derain_core.video.pipeline import RestoredFrame, VideoDerainer


@dataclass(frozen=True)
class Progress:
    done: int  # frames so far, this one included
    total: int  # 0 for a live stream
    time_s: float  # on the source's clock
    frame: "RestoredFrame"


def restore_clip(
    clip: Clip,
    output: Path | BinaryIO,
    derainer: "VideoDerainer",
    *,
    report: Path | None = None,
    overwrite: bool = False,
    strength: float = 1.0,
    keep: np.ndarray | None = None,
) -> Generator[Progress, None, None]:
    """Derains `clip`, whole or trimmed, and yields after each frame.

    The output and the report appear when the generator runs out. Closing it earlier leaves neither. A file object
    gets a stream, frame by frame.
    `strength` runs from 0, the input, to 2. Where `keep` (H×W bool) is true, the input stays.
    """
    controls = Controls(strength, keep)
    controls.check_size(clip.height, clip.width)  # before any file is begun
    with ExitStack() as stack:
        if report is not None:  # entered first, so that it is written only after the clip is
            from derain_core.video.report import Report

            draft = stack.enter_context(atomic_output(report, overwrite, clip.path, folder=True))
            record = stack.enter_context(Report(draft, clip, derainer)).add
        writer = (
            write_clip(clip, output, overwrite) if isinstance(output, str | PathLike) else write_stream(clip, output)
        )
        write = stack.enter_context(writer)
        results = stack.enter_context(closing(restored_frames(clip, derainer, controls)))
        for done, (frame, restored) in enumerate(results, start=1):
            write(frame)
            if report is not None:
                record(frame.time_s, restored)
            yield Progress(done, clip.frame_count, frame.time_s, restored)


def restored_frames(
    clip: Clip, derainer: "VideoDerainer", controls: Controls
) -> Generator[tuple[Frame, "RestoredFrame"], None, None]:
    """Each frame with its new pixels, for a writer, and all that the network made of it."""
    waiting: deque[Frame] = deque()  # read by the network, but not yet given back

    def feed(frames: Iterator[Frame]) -> Iterator[np.ndarray]:
        for frame in frames:
            waiting.append(frame)
            yield frame.pixels

    with closing(clip.frames()) as frames:
        for restored in by_field(derainer, clip).stream(feed(frames), strength=controls.strength, keep=controls.keep):
            yield replace(waiting.popleft(), pixels=restored.pixels), restored
