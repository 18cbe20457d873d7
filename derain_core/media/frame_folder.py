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
from derain_core.media.metadata.colour import code_points, has_other_profile
from derain_core.media.photo import PHOTO_FORMATS, RAW_SUFFIXES
from derain_core.media.photo_reader import open_image, read_photo
from derain_core.media.pixels import to_depth

DEFAULT_FPS = 25


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameFolder(Clip):
    pictures: list[Path]

    @property
    def files(self) -> list[Path]:
        return self.pictures

    @property
    def frame_names(self) -> list[str]:
        return png_names(self.files)[self.span]

    def _decode(self) -> Generator[Frame, None, None]:
        for file, name, time_s in zip(self.files[self.span], self.frame_names, self.times[self.span], strict=True):
            photo = read_photo(file)
            if photo.pixels.shape[:2] != (self.height, self.width):
                raise FileError(file, "is turned differently from the first frame")
            pixels = to_depth(photo.pixels, self.coding.deep)
            yield Frame(pixels, photo.alpha, photo.grey, photo.metadata, time_s=float(time_s), name=name)


def frame_rate(fps: float) -> Fraction:
    if not 0.01 <= fps <= 1000:
        raise DerainError(f"fps must be from 0.01 to 1000, not {fps}")
    return Fraction(fps).limit_denominator(1001)


def list_frames(folder: Path) -> list[Path]:
    """A camera may store each frame twice, as RAW and as JPEG."""
    return list_files(folder, PHOTO_FORMATS) or list_files(folder, (".jxl", *RAW_SUFFIXES))


def read_frame_folder(path: Path, rate: Fraction) -> FrameFolder:
    files = list_frames(path)
    if not files:
        raise FileError(path, "holds no frames or clips")
    first = read_photo(files[0])
    height, width = first.pixels.shape[:2]
    for file in files[1:]:  # headers only, so that a stray picture is found before the work starts
        with open_image(file) as image:
            if sorted(image.size) != sorted((width, height)):
                raise FileError(file, f"is {image.width}×{image.height}, but the first frame is {width}×{height}")
    primaries, transfer = code_points(first.metadata) or (Coding.color_primaries, Coding.color_trc)
    deep = first.pixels.dtype == np.uint16
    return FrameFolder(
        path=path,
        width=width,
        height=height,
        rate=rate,
        time_base=1 / rate,
        times=np.arange(len(files) + 1) * rate.denominator / rate.numerator,
        coding=Coding(deep, color_primaries=primaries, color_trc=transfer, alpha=first.is_transparent),
        has_profile=has_other_profile(first.metadata) and not code_points(first.metadata),
        pictures=files,
    )
