"""The public call for clips."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from derain_core import jobs
from derain_core.api.arguments import Picture, has_result, optional_path, read_mask, to_path
from derain_core.batch import complete, progress_bar, run_batch, tally
from derain_core.errors import DerainError
from derain_core.media.atomic import check_output
from derain_core.media.clip import Clip
from derain_core.media.clip_reader import read_clip
from derain_core.media.clip_writer import check_clip_output
from derain_core.media.codecs import Request
from derain_core.media.faults import FileError, warn
from derain_core.media.folder_plan import beside_frames, is_frame_folder, plan_clips
from derain_core.media.folders import is_folder, names_a_folder, stale_frames
from derain_core.media.frame_folder import DEFAULT_FPS
from derain_core.video.controls import Controls


def derain_video(
    source: str | Path,
    output: str | Path,
    *,
    keep: str | Picture | None = None,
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
) -> Path:
    """Takes the rain out of a clip, a folder of frames (played at `fps`) or a folder of clips. Returns `output`.

    `strength` runs from 0, the input, to 2. `keep` is a mask, white where the input stays.
    `start` and `end` trim, in seconds. `report` is a folder for the motion table and the plots. `codec` and
    `crf` choose the encoding, which otherwise follows from the source and from the output's suffix.
    """
    source, home, reports = to_path(source, "source"), to_path(output, "output"), optional_path(report, "report")
    in_folder = is_folder(source) and not is_frame_folder(source)
    request = Request(codec, crf, as_frames=names_a_folder(output) and not in_folder)
    request.check()
    controls = Controls(strength, None if keep is None else read_mask(keep, "keep"))

    def read(file: Path) -> Clip:
        as_frames = request.as_frames or (in_folder and file.is_dir())
        return read_clip(file, fps).trimmed(start, end).stored_as(request._replace(as_frames=as_frames))

    def is_done(file: Path, path: Path) -> bool:
        if not (resume and is_folder(path)):
            return resume and has_result(file, path)
        names = read(file).frame_names
        check_output(path, overwrite=True, source=file, folder=True)
        return all((path / name).is_file() for name in names) and not stale_frames(path, names)

    def restore(file: Path, path: Path) -> Generator[float, None, None]:
        clip = read(file)
        try:
            controls.check_size(clip.height, clip.width)
        except DerainError as error:  # in a folder, the mask may fit the other clips
            raise FileError(file, str(error)) from None
        # Resuming starts an unfinished folder of frames again, but leaves a longer clip's alone.
        replacing = overwrite or (resume and is_folder(path) and not stale_frames(path, clip.frame_names))
        check_clip_output(clip, path, replacing)
        folder = reports and reports / file.relative_to(source)
        if folder is not None:
            check_output(folder / "motion.csv", replacing)
        derainer = jobs.video_derainer(device, weights)
        job = jobs.restore_clip(
            clip, path, derainer, report=folder, overwrite=replacing, strength=strength, keep=controls.keep
        )
        with closing(job), progress_bar(progress, clip.frame_count, "frame") as bar:
            for step in job:
                bar.update()
                yield step.done / step.total

    if in_folder:
        run_batch(*plan_clips(source, output, reports, codec), restore, is_done, progress)
    elif not is_done(source, home):
        others = beside_frames(source, home, reports) if is_folder(source) else []
        complete(restore(source, home))
        if others:
            warn(source, f"is read as the frames of one clip, with {tally(others)}")
    return home
