"""The photo job: read, restore, apply the masks, write."""

from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from derain_core.media.faults import FileError
from derain_core.media.photo import Photo
from derain_core.media.photo_reader import Picture, file_of, read_picture
from derain_core.media.photo_writer import check_photo_output, write_photo
from derain_core.photo.retouch import check_masks, removed, retouch
from derain_core.photo.settings import PhotoSettings

if TYPE_CHECKING:
    from derain_core.photo.pipeline import PhotoDerainer

Masks = dict[str, np.ndarray]  # "keep" and "erase", each H×W bool
DrawMasks = Callable[[int, int], Masks]  # for a height and a width


def restore_photo(
    source: Picture,
    output: Path,
    load: Callable[[], "PhotoDerainer"],
    settings: PhotoSettings,
    *,
    masks: Masks | DrawMasks | None = None,
) -> Generator[float, None, None]:
    """Derains a photo, and yields the share done. The output appears when the generator runs out.

    `load` gives the derainer. It is called only once the input and the outputs have passed their checks.
    """
    write_photo((yield from restored_photo(source, output, load, settings, masks=masks)), output)


def restored_photo(
    source: Picture,
    output: Path | None,
    load: Callable[[], "PhotoDerainer"],
    settings: PhotoSettings,
    *,
    masks: Masks | DrawMasks | None = None,
    rain_layer: Path | None = None,
    overwrite: bool = False,
) -> Generator[float, None, Photo]:
    """All of `restore_photo` but writing `output`. By its return the input's memory is free for the encoder."""
    photo, file = read_picture(source), file_of(source)
    for target in filter(None, (output, rain_layer)):
        check_photo_output(photo, target, overwrite, file)
    if output and rain_layer and output.resolve() == rain_layer.resolve():
        raise FileError(output, "cannot hold both the result and the rain layer")
    areas = masks(*photo.pixels.shape[:2]) if callable(masks) else masks or {}
    check_masks(areas, photo.pixels.shape[:2], file)
    for step in load().steps(photo.pixels, settings):
        yield step.share
    assert step.picture is not None  # the last step always has one
    retouch(step.picture, photo.pixels, **areas)
    if rain_layer:
        write_photo(Photo(removed(photo.pixels, step.picture), grey=photo.grey), rain_layer, overwrite)
    return replace(photo, pixels=step.picture)
