"""The public calls. Each checks its input and output before any network is loaded."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from derain_core import jobs
from derain_core.batch import progress_bar, run_batch, tally
from derain_core.errors import DerainError
from derain_core.media.atomic import check_output
from derain_core.media.clip import Clip
from derain_core.media.clip_reader import read_clip
from derain_core.media.clip_writer import check_clip_output
from derain_core.media.codecs import Request
from derain_core.media.faults import FileError, check_input, warn
from derain_core.media.folder_plan import beside_frames, is_frame_folder, plan_clips, plan_photos
from derain_core.media.folders import is_folder, names_a_folder, stale_frames
from derain_core.media.frame_folder import DEFAULT_FPS
from derain_core.media.mask import to_mask
from derain_core.media.photo import Photo
from derain_core.media.photo_reader import from_image, read_photo
from derain_core.media.photo_writer import check_photo_output, to_image, write_photo
from derain_core.photo.retouch import check_masks, removed, retouch
from derain_core.photo.settings import PhotoSettings
from derain_core.video.controls import Controls

Picture = Path | Image.Image | np.ndarray


def derain_photo(
    source: str | Picture,
    output: str | Path | None = None,
    settings: PhotoSettings | None = None,
    *,
    keep: str | Picture | None = None,
    erase: str | Picture | None = None,
    rain_layer: str | Path | None = None,
    device: str | None = None,
    weights: str | Path | None = None,
    prior: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
) -> Picture:
    """Takes the rain out of a photo file, a folder of them, a Pillow image or an RGB array.

    Returns the path written. With no `output`, returns an array for an array, and otherwise a Pillow image.
    `keep` and `erase` are masks, white where they apply. `rain_layer` is a file for what was removed; for a folder of
    photos, a folder.
    """
    source = _picture(source, "source")
    masks = {name: _read_mask(mask, name) for name, mask in (("keep", keep), ("erase", erase)) if mask is not None}
    home, layer_home = _optional_path(output, "output"), _optional_path(rain_layer, "rain_layer")
    in_folder = isinstance(source, Path) and is_folder(source)

    def restore(picture: Picture, path: Path | None) -> Photo:
        photo, file = _read(picture), _file_of(picture)
        layer_path = layer_home / path.relative_to(home) if in_folder and layer_home and home and path else layer_home
        for target in filter(None, (path, layer_path)):
            check_photo_output(photo, target, overwrite, file)
        if path and layer_path and path.resolve() == layer_path.resolve():
            raise FileError(path, "cannot hold both the result and the rain layer")
        check_masks(masks, photo, file)
        pixels = jobs.photo_derainer(device, weights, prior).run(photo.pixels, settings or PhotoSettings())
        retouch(pixels, photo.pixels, **masks)
        if layer_path:
            write_photo(Photo(removed(photo.pixels, pixels), grey=photo.grey), layer_path, overwrite)
        return replace(photo, pixels=pixels)

    def prepare(picture: Picture, path: Path) -> Callable[[], None]:
        """Restores the picture, and returns the call that writes it. By then the input's memory is free."""
        return partial(write_photo, restore(picture, path), path, overwrite)

    def is_done(picture: Picture, path: Path) -> bool:
        return resume and _has_result(picture if isinstance(picture, Path) else None, path)

    if output is None or home is None:
        result = restore(source, None)
        return result.channels().reshape(source.shape) if isinstance(source, np.ndarray) else to_image(result)
    if isinstance(source, Path) and in_folder:
        run_batch(*plan_photos(source, output, layer_home), prepare, is_done, progress)
        return home
    if isinstance(source, Path) and (names_a_folder(output) or is_folder(home)):
        home /= f"{source.stem}.png"
    if not is_done(source, home):
        prepare(source, home)()
    return home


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
    source, home, reports = _path(source, "source"), _path(output, "output"), _optional_path(report, "report")
    in_folder = is_folder(source) and not is_frame_folder(source)
    request = Request(codec, crf, as_frames=names_a_folder(output) and not in_folder)
    request.check()
    controls = Controls(strength, None if keep is None else _read_mask(keep, "keep"))

    def read(file: Path) -> Clip:
        as_frames = request.as_frames or (in_folder and file.is_dir())
        return read_clip(file, fps).trimmed(start, end).stored_as(request._replace(as_frames=as_frames))

    def is_done(file: Path, path: Path) -> bool:
        if not (resume and is_folder(path)):
            return resume and _has_result(file, path)
        names = read(file).frame_names
        check_output(path, overwrite=True, source=file, folder=True)
        return all((path / name).is_file() for name in names) and not stale_frames(path, names)

    def restore(file: Path, path: Path) -> None:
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
            for _ in job:
                bar.update()

    if in_folder:
        run_batch(*plan_clips(source, output, reports, codec), restore, is_done, progress)
    elif not is_done(source, home):
        others = beside_frames(source, home, reports) if is_folder(source) else []
        restore(source, home)
        if others:
            warn(source, f"is read as the frames of one clip, with {tally(others)}")
    return home


def _path(name: object, parameter: str, kinds: str = "a path") -> Path:
    if not isinstance(name, str | PathLike):
        raise DerainError(f"{parameter} must be {kinds}, not {type(name).__name__}")
    return Path(name)


def _optional_path(name: object, parameter: str) -> Path | None:
    return None if name is None else _path(name, parameter)


def _picture(value: object, parameter: str) -> Picture:
    if isinstance(value, Image.Image | np.ndarray):
        return value
    return _path(value, parameter, "a path, a Pillow image or a NumPy array")


def _read(picture: Picture) -> Photo:
    if isinstance(picture, np.ndarray):
        return Photo.from_channels(picture)
    return from_image(picture) if isinstance(picture, Image.Image) else read_photo(picture)


def _read_mask(mask: str | Picture, parameter: str) -> np.ndarray:
    if isinstance(mask, np.ndarray) and mask.dtype == bool:
        mask = mask * np.uint8(255)
    return to_mask(_read(_picture(mask, parameter)))


def _file_of(picture: Picture) -> Path | None:
    name = picture if isinstance(picture, Path) else getattr(picture, "filename", None)
    return Path(name) if name and Path(name).exists() else None


def _has_result(source: Path | None, path: Path) -> bool:
    """Files appear atomically, so one that exists is finished."""
    if source and not is_folder(source):
        check_input(source)
    check_output(path, overwrite=True, source=source)
    return path.exists()
