"""The public call for photos."""

from collections.abc import Generator
from functools import partial
from pathlib import Path

import numpy as np

from derain_core import jobs
from derain_core.api.arguments import Picture, has_result, optional_path, read_mask, to_picture
from derain_core.batch import Rest, complete, run_batch
from derain_core.jobs.photo import restored_photo
from derain_core.media.folder_plan import plan_photos
from derain_core.media.folders import is_folder, names_a_folder
from derain_core.media.photo_writer import to_image, write_photo
from derain_core.photo.settings import PhotoSettings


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
    source = to_picture(source, "source")
    masks = {name: read_mask(mask, name) for name, mask in (("keep", keep), ("erase", erase)) if mask is not None}
    home, layer_home = optional_path(output, "output"), optional_path(rain_layer, "rain_layer")
    in_folder = isinstance(source, Path) and is_folder(source)

    load = partial(jobs.photo_derainer, device, weights, prior)
    restore = partial(restored_photo, load=load, settings=settings or PhotoSettings(), masks=masks, overwrite=overwrite)

    def prepare(picture: Picture, path: Path) -> Generator[float, None, Rest]:
        layer = layer_home / path.relative_to(home) if in_folder and layer_home and home else layer_home
        return partial(write_photo, (yield from restore(picture, path, rain_layer=layer)), path, overwrite)

    def is_done(picture: Picture, path: Path) -> bool:
        return resume and has_result(picture if isinstance(picture, Path) else None, path)

    if output is None or home is None:
        result = complete(restore(source, None, rain_layer=layer_home))
        return result.channels().reshape(source.shape) if isinstance(source, np.ndarray) else to_image(result)
    if isinstance(source, Path) and in_folder:
        run_batch(*plan_photos(source, output, layer_home), prepare, is_done, progress)
        return home
    if isinstance(source, Path) and (names_a_folder(output) or is_folder(home)):
        home /= f"{source.stem}.png"
    if not is_done(source, home):
        complete(prepare(source, home))()
    return home
