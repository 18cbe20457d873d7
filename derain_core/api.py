"""The public calls. Each checks its input and output before any network is loaded."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from derain_core import jobs
from derain_core.batch import Job, progress_bar, run_batch
from derain_core.media.atomic import check_output, is_taken
from derain_core.media.clip_reader import read_clip
from derain_core.media.clip_writer import check_clip_output
from derain_core.media.containers import CONTAINERS
from derain_core.media.faults import FileError
from derain_core.media.folders import list_files, png_names
from derain_core.media.frame_folder import DEFAULT_FPS
from derain_core.media.mask import to_mask
from derain_core.media.photo import PHOTO_FORMATS, Photo
from derain_core.media.photo_reader import from_image, read_photo
from derain_core.media.photo_writer import check_photo_output, to_image, write_photo
from derain_core.photo.retouch import check_masks, removed, retouch
from derain_core.photo.settings import PhotoSettings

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
    masks = {name: _read_mask(mask) for name, mask in (("keep", keep), ("erase", erase)) if mask is not None}
    layer_home = None if rain_layer is None else Path(rain_layer)
    in_folder = isinstance(source, str | Path) and Path(source).is_dir()

    def restore(picture: Picture, path: Path | None) -> Photo:
        photo, file = _read(picture), _file_of(picture)
        layer_path = layer_home / path.name if in_folder and layer_home and path else layer_home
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

    if isinstance(source, str):
        source = Path(source)
    if output is None:
        result = restore(source, None)
        return result.channels().reshape(source.shape) if isinstance(source, np.ndarray) else to_image(result)
    output = Path(output)
    if isinstance(source, Path) and in_folder:
        files = list_files(source, PHOTO_FORMATS)
        if not files:
            raise FileError(source, "holds no photos")
        if layer_home:
            check_output(layer_home, overwrite=True, source=source, folder=True)
        _run_folder(dict(zip(files, png_names(files), strict=True)), output, prepare, resume, progress)
        return output
    if isinstance(source, Path) and output.is_dir():
        output /= f"{source.stem}.png"
    if not (resume and output.exists()):
        prepare(source, output)()
    return output


def derain_video(
    source: str | Path,
    output: str | Path,
    *,
    report: str | Path | None = None,
    start: float | None = None,
    end: float | None = None,
    fps: float = DEFAULT_FPS,
    device: str | None = None,
    weights: str | Path | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
) -> Path:
    """Takes the rain out of a clip, a folder of frames (played at `fps`) or a folder of clips. Returns `output`.

    `start` and `end` trim, in seconds. `report` is a folder for the motion table and the plots.
    """
    source, output = Path(source), Path(output)
    files = list_files(source, CONTAINERS) if source.is_dir() else []

    def restore(file: Path, path: Path) -> None:
        clip = read_clip(file, fps).trimmed(start, end)
        check_clip_output(clip, path, overwrite)
        folder = None if report is None else Path(report, file.name if files else "")
        if folder is not None:
            check_output(folder / "motion.csv", overwrite)
        job = jobs.restore_clip(clip, path, jobs.video_derainer(device, weights), report=folder, overwrite=overwrite)
        with closing(job), progress_bar(progress, clip.frame_count, "frame") as bar:
            for _ in job:
                bar.update()

    if files:
        _run_folder({file: file.name for file in files}, output, restore, resume, progress)
    elif not (resume and is_taken(output)):
        restore(source, output)
    return output


def _read(picture: Picture) -> Photo:
    if isinstance(picture, np.ndarray):
        return Photo.from_channels(picture)
    return from_image(picture) if isinstance(picture, Image.Image) else read_photo(picture)


def _read_mask(mask: str | Picture) -> np.ndarray:
    if isinstance(mask, np.ndarray) and mask.dtype == bool:
        mask = mask * np.uint8(255)
    return to_mask(_read(Path(mask) if isinstance(mask, str) else mask))


def _file_of(picture: Picture) -> Path | None:
    name = picture if isinstance(picture, Path) else getattr(picture, "filename", None)
    return Path(name) if name and Path(name).exists() else None


def _run_folder(names: dict[Path, str], output: Path, job: Job, resume: bool, progress: bool) -> None:
    source = next(iter(names)).parent
    if not output.is_dir() and output.suffix.lower() in (*PHOTO_FORMATS, *CONTAINERS):
        raise FileError(output, f"must be a folder, as {source} holds {next(iter(names)).name} and is run file by file")
    check_output(output, overwrite=True, source=source, folder=True)  # existing results are judged one by one
    run_batch({file: output / name for file, name in names.items()}, job, resume, progress)
