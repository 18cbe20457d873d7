"""The clip job in segments: any run of them can be restored by itself, here or on a worker."""

import hashlib
import math
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import av

from derain_core.jobs.clip import restored_frames
from derain_core.jobs.store import Store, digest
from derain_core.media.atomic import atomic_output
from derain_core.media.clip import Clip
from derain_core.media.clip_segments import join_segments, write_segment
from derain_core.media.clip_writer import is_frame_output
from derain_core.runtime.resources import shipped
from derain_core.video import repeats
from derain_core.video.controls import Controls

if TYPE_CHECKING:
    from derain_core.video.pipeline import VideoDerainer

# A segment is a few minutes of a small CPU's work. Each starts on a keyframe, as x264's every 250th frame is anyway.
SEGMENT_PIXELS, SHORTEST, LONGEST = 200_000_000, 50, 250
REACH = 10  # frames that differ, before a frame, on which its result can depend
SETTLING = repeats.MOST_COPIES + 1  # frames at a clip's start, in which copies are told by less evidence
CHECKPOINT = "video.safetensors"


@dataclass(frozen=True)
class SegmentedClip:
    """It can be pickled, if `load` can."""

    clip: Clip
    output: Path
    load: Callable[[], "VideoDerainer"]
    controls: Controls
    weights: str | Path | None = None  # those that `load` uses
    report: Path | None = None
    replacing: bool = False  # a result that exists
    replacing_report: bool = False

    @property
    def store(self) -> Store:
        return Store(self.output, is_frame_output(self.clip, self.output))

    @cached_property
    def segments(self) -> list[range]:
        """Of about equal length, in frames from the start of the trim."""
        longest = min(max(SEGMENT_PIXELS // (self.clip.width * self.clip.height), SHORTEST), LONGEST)
        frames, count = self.clip.frame_count, math.ceil(self.clip.frame_count / longest)
        return [range(frames * number // count, frames * (number + 1) // count) for number in range(count)]

    def recipe(self) -> dict[str, Any]:
        """All that segments must share to be joined, under the names by which a refusal lists it."""
        clip, keep, request = self.clip, self.controls.keep, self.clip.coding.request
        return {
            "input": digest(clip.files, (file.name for file in clip.files if file != clip.path)),
            "trim": [clip.span.start, clip.span.stop],
            "frame rate": str(clip.rate),
            "strength": float(self.controls.strength),
            "keep mask": None if keep is None else hashlib.sha256(keep.tobytes()).hexdigest(),
            "codec": request.codec,
            "crf": None if request.crf is None else int(request.crf),
            "choice of a report": self.report is not None,
            "number of segments": len(self.segments),
        } | self.tools()

    def tools(self) -> dict[str, str]:
        """The part of the recipe in which machines may differ."""
        files = [shipped("checkpoints") / CHECKPOINT]
        if self.weights is not None:
            from derain_core.runtime.checkpoint import weights_folder  # imports torch

            files += Path(weights_folder(self.weights) or "").glob(CHECKPOINT)
        return {"weights": digest(files[-1:]), "version of PyAV": av.__version__}

    def restore(self, numbers: range) -> Generator[None, None, None]:
        """Stores these consecutive segments, and yields after each frame. The network runs through them unbroken."""
        first, times = self.segments[numbers.start].start, self.clip.times[self.clip.span]
        # Frames are shared out by time, as a damaged file may decode to fewer than it has packets.
        bounds = [-math.inf, *(times[segment.start] for segment in self.segments[1:]), math.inf]
        derainer, angle_deg = self.load(), 0.0
        with closing(restored_frames(self.clip.part(lead_in(self.clip, first)), derainer, self.controls)) as results:
            while (result := next(results, None)) and result[0].time_s < bounds[numbers.start]:
                angle_deg = result[1].angle_deg
            for number in numbers:
                with self.store.draft(number) as folder, ExitStack() as stack:
                    write = stack.enter_context(write_segment(self.clip, self.output, folder))
                    if self.report is not None:
                        from derain_core.video.report_segments import report_segment

                        segment = self.segments[number]
                        record = stack.enter_context(report_segment(folder, self.clip, derainer, segment, angle_deg))
                    while result and result[0].time_s < bounds[number + 1]:
                        write(result[0])
                        if self.report is not None:
                            record(result[0].time_s, result[1])
                        yield
                        angle_deg, result = result[1].angle_deg, next(results, None)

    def join(self) -> None:
        """The report comes first, as it is the result's presence that says that all is done."""
        folders = [self.store.segment(number) for number in range(len(self.segments))]
        if self.report is not None:
            from derain_core.video.report_segments import join_reports

            with atomic_output(self.report, self.replacing_report, self.clip.path, folder=True) as draft:
                join_reports(draft, self.clip, folders)
        join_segments(self.clip, self.output, folders, self.replacing)


def lead_in(clip: Clip, first: int) -> int:
    """The frame to start from, so that frame `first` comes out as in an unbroken run. Copies do not count."""
    # One field of an interlaced frame may be a copy, as in film on video. The two at the ends may be cut runs.
    needed = REACH * (2 if clip.coding.first_field else 1) + 2
    length = needed
    while (start := first - length - SETTLING) > 0 and length < needed * SETTLING:
        with closing(clip.part(start + SETTLING, first).frames()) as frames:
            if sum(1 for _ in repeats.runs(frame.pixels for frame in frames)) >= needed:
                break
        length *= 2
    return max(start, 0)
