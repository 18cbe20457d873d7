"""The public call for clips."""

import logging
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from derain_core import jobs
from derain_core.api.arguments import (
    Mask,
    cluster_at,
    for_workers,
    has_result,
    optional_path,
    read_mask,
    to_output,
    to_source,
)
from derain_core.batch import complete, progress_bar, run_batch, tally
from derain_core.cluster import Cluster
from derain_core.errors import DerainError
from derain_core.jobs.long_clip import restore_long_clip
from derain_core.jobs.segments import SegmentedClip
from derain_core.jobs.store import Store
from derain_core.media.atomic import check_output, nearest_folder
from derain_core.media.clip import Clip
from derain_core.media.clip_reader import read_clip
from derain_core.media.clip_writer import check_clip_name, check_clip_output, is_frame_name
from derain_core.media.codecs import Request
from derain_core.media.faults import FileError, warn
from derain_core.media.file_objects import check_distinct, is_seekable, name_of, spooled_input
from derain_core.media.folder_plan import beside_frames, is_frame_folder, plan_clips
from derain_core.media.folders import is_folder, names_a_folder, stale_frames
from derain_core.media.frame_folder import DEFAULT_FPS
from derain_core.media.stream_reader import read_stream
from derain_core.media.stream_writer import stream_encoding
from derain_core.video.controls import Controls


def derain_video(
    source: str | Path | BinaryIO,
    output: str | Path | BinaryIO,
    *,
    keep: Mask | None = None,
    strength: float = 1.0,
    report: str | Path | None = None,
    start: float | None = None,
    end: float | None = None,
    fps: float = DEFAULT_FPS,
    codec: str | None = None,
    crf: int | None = None,
    device: str | None = None,
    weights: str | Path | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
    ray: str | None = None,
) -> Path | BinaryIO:
    """Takes the rain out of a clip, a folder of frames (played at `fps`) or a folder of clips. Returns `output`.

    `strength` runs from 0, the input, to 2. `keep` is a mask, white where the input stays.
    `start` and `end` trim, in seconds. `report` is a folder for the motion table and the plots. `codec` and
    `crf` choose the encoding, which otherwise follows from the source and from the output's suffix.
    "-" is standard input or output. That, or a binary file object, is written as a stream.
    `ray` is a Ray cluster's address, or "local".
    """
    origin, target, reports = to_source(source), to_output(output), optional_path(report, "report")
    as_folder = isinstance(output, str) and names_a_folder(output)
    request = Request(codec, crf, as_frames=as_folder)
    request.check()
    controls = Controls(strength, None if keep is None else read_mask(keep, "keep"))
    job = VideoJob(request, controls, start, end, fps, device, weights, overwrite, resume, progress)
    if not (isinstance(origin, Path) and isinstance(target, Path)):
        check_distinct(origin, target)
    if not isinstance(target, Path):
        if resume or ray is not None:
            raise DerainError(f"{'resume' if resume else 'ray'} needs a path as the output, not a stream")
        _to_stream(job, origin, target, reports)
        return target
    with cluster_at(ray, device, target) as cluster, ExitStack() as stack:
        if not isinstance(origin, Path):
            origin = stack.enter_context(spooled_input(origin, _spool_home(job, origin, target)))
        _between_paths(replace(job, cluster=cluster), origin, target, reports)
    return target


@dataclass(frozen=True)
class VideoJob:
    """What a call does to each of its clips."""

    request: Request
    controls: Controls
    start: float | None
    end: float | None
    fps: float
    device: str | None
    weights: str | Path | None
    overwrite: bool
    resume: bool
    progress: bool
    cluster: Cluster | None = None
    share: float = 1  # of the cluster, for each clip
    in_folder: bool = False

    def read(self, file: Path) -> Clip:
        return self.fitted(read_clip(file.absolute() if self.cluster else file, self.fps))

    def fitted(self, clip: Clip) -> Clip:
        try:
            self.controls.check_size(clip.height, clip.width)
        except DerainError as error:  # in a folder, the mask may fit the other clips
            raise FileError(clip.path, str(error)) from None
        as_frames = clip.container is None if self.in_folder else self.request.as_frames
        return clip.trimmed(self.start, self.end).stored_as(self.request._replace(as_frames=as_frames))

    def is_done(self, file: Path, path: Path) -> bool:
        if not self.resume or Store(path, is_folder(path)).replaces:
            return False
        if not is_folder(path):
            return has_result(file, path)
        names = self.read(file).frame_names
        check_output(path, overwrite=True, source=file, folder=True)
        return all((path / name).is_file() for name in names) and not stale_frames(path, names)

    def restore(self, file: Path, path: Path, report: Path | None) -> Generator[float, None, None]:
        clip, weights = self.read(file), for_workers(self.weights) if self.cluster else self.weights
        if self.cluster:
            path = path.absolute()
        load = partial(jobs.video_derainer, self.device, weights)
        long = SegmentedClip(clip, path, load, self.controls, weights, report)
        # Resuming replaces what the first run was allowed to, and an unfinished folder of frames, but no longer clip's.
        is_ours = long.store.replaces or (is_folder(path) and not stale_frames(path, clip.frame_names))
        replacing = self.overwrite or (self.resume and is_ours)
        replacing_report = replacing or (self.resume and long.store.is_begun)
        check_clip_output(clip, path, replacing)
        if report is not None:
            check_output(report / "motion.csv", replacing_report)
        if len(long.segments) > 1 or self.cluster or long.store.is_begun:
            long = replace(long, replacing=replacing, replacing_report=replacing_report)
            counts = restore_long_clip(long, self.overwrite, self.cluster, self.share)
        else:
            counts = self.in_one_piece(clip, path, report, replacing)
        yield from self.shown(counts, clip.frame_count)

    def in_one_piece(
        self, clip: Clip, output: Path | BinaryIO, report: Path | None, overwrite: bool
    ) -> Generator[int, None, None]:
        derainer, strength, keep = (
            jobs.video_derainer(self.device, self.weights),
            self.controls.strength,
            self.controls.keep,
        )
        job = jobs.restore_clip(
            clip, output, derainer, report=report, overwrite=overwrite, strength=strength, keep=keep
        )
        with closing(job):
            yield from (step.done for step in job)

    def shown(self, counts: Generator[int, None, None], total: int) -> Generator[float, None, None]:
        is_alone = not (self.cluster and self.in_folder)
        with closing(counts), ExitStack() as stack:
            for index, done in enumerate(counts):
                if not index:  # so that an earlier run's frames do not count towards the speed
                    bar = stack.enter_context(progress_bar(self.progress and is_alone, total, "frame", done))
                bar.update(done - bar.n)
                yield done / max(total, done, 1)


def _between_paths(job: VideoJob, source: Path, home: Path, reports: Path | None) -> None:
    if is_folder(source) and not is_frame_folder(source):
        plan = plan_clips(source, f"{home}/" if job.request.as_frames else home, reports, job.request.codec)
        job = replace(job, in_folder=True, share=1 / len(plan.outputs))

        def restore(file: Path, path: Path) -> Generator[float, None, None]:
            return job.restore(file, path, reports and reports / file.relative_to(source))

        run_batch(*plan, restore, job.is_done, job.progress, job.cluster)
    elif not job.is_done(source, home):
        others = beside_frames(source, home, reports) if is_folder(source) else []
        complete(job.restore(source, home, reports))
        if others:
            warn(source, f"is read as the frames of one clip, with {tally(others)}")


def _spool_home(job: VideoJob, source: BinaryIO, output: Path) -> Path:
    """Beside the output, as the system's temporary folder may be small. A pipe is not used up for a hopeless job."""
    as_frames = job.request.as_frames or is_frame_name(output)
    check_clip_name(output, as_frames)
    check_output(output, job.overwrite or job.resume, folder=as_frames)
    if not is_seekable(source):
        notice = "%s: is read to its end before the work begins; with -o - it is derained as it comes"
        logging.getLogger(__name__).info(notice, name_of(source))
    return nearest_folder(output)


def _to_stream(job: VideoJob, source: Path | BinaryIO, output: BinaryIO, report: Path | None) -> None:
    with ExitStack() as stack:
        if isinstance(source, Path):
            if is_folder(source) and not is_frame_folder(source):
                raise FileError(source, "is not one clip, which is all that a stream can hold")
            clip = job.read(source)
        elif is_seekable(source):
            clip = job.read(stack.enter_context(spooled_input(source)))
        elif report is not None:
            raise FileError(name_of(source), "may never end, so a report needs a file as the input or the output")
        else:
            clip = job.fitted(stack.enter_context(read_stream(source, job.fps)))
        stream_encoding(clip, name_of(output))
        if report is not None:
            check_output(report / "motion.csv", job.overwrite)
        complete(job.shown(job.in_one_piece(clip, output, report, job.overwrite), clip.frame_count))
