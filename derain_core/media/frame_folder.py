"""A folder of pictures, read as a clip."""

from collections.abc import Generator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from derain_core.errors import DerainError
from derain_core.media.clip import Clip, Frame
from derain_core.media.coding import Coding
from derain_core.media.faults import FileError
from derain_core.media.folders import list_files, png_names
from derain_core.media.photo import PHOTO_FORMATS
from derain_core.media.photo_reader import open_image, read_photo
from derain_core.media.pixels import to_depth

DEFAULT_FPS = 25


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameFolder(Clip):
    files: list[Path]

    def _decode(self) -> Generator[Frame, None, None]:
        for file, name, time_s in list(zip(self.files, png_names(self.files), self.times, strict=False))[self.span]:
            photo = read_photo(file)
            if photo.pixels.shape[:2] != (self.height, self.width):
                raise FileError(file, "is turned differently from the first frame")
            pixels = to_depth(photo.pixels, self.coding.deep)
            yield Frame(pixels, photo.alpha, photo.grey, photo.metadata, time_s=float(time_s), name=name)


def read_frame_folder(path: Path, fps: float) -> FrameFolder:
    if not 0.01 <= fps <= 1000:
        raise DerainError(f"fps must be from 0.01 to 1000, not {fps}")
    files = list_files(path, PHOTO_FORMATS)
    if not files:
        raise FileError(path, "holds no frames or clips")
    first = read_photo(files[0]).pixels
    height, width = first.shape[:2]
    for file in files[1:]:  # headers only, so that a stray picture is found before the work starts
        with open_image(file) as image:
            if sorted(image.size) != sorted((width, height)):
                raise FileError(file, f"is {image.width}×{image.height}, but the first frame is {width}×{height}")
    rate = Fraction(fps).limit_denominator(1001)
    return FrameFolder(
        path=path,
        width=width,
        height=height,
        rate=rate,
        time_base=1 / rate,
        times=np.arange(len(files) + 1) * rate.denominator / rate.numerator,
        coding=Coding(deep=first.dtype == np.uint16),
        files=files,
    )
