"""Pictures for the page. They are made for showing: downloads never pass through here."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from derain_core.media.photo import Photo
from derain_core.media.photo_writer import encode_photo
from derain_core.media.pixels import to_depth

TUNING_PIXELS = 1_000_000  # above this, a slider would take too long to answer
REGION_WIDTH, REGION_HEIGHT = 800, 600
OUTLINE = (255, 196, 0)
COLOUR_TAGS = ("icc_profile", "nclx_profile", "png_colour")


def show(photo: Photo, path: Path) -> str:
    """Writes `photo` with its colour profile, but without the tags that no page needs."""
    profile = {name: value for name, value in photo.metadata.items() if name in COLOUR_TAGS}
    encode_photo(replace(photo, metadata=profile), path)
    return str(path)


def shrunk(pixels: np.ndarray, side: int, shape: tuple[float, float] | None = None) -> np.ndarray:
    """An 8-bit copy, at most `side` pixels a side. `shape` is its size in square pixels, if that differs."""
    width, height = shape or (pixels.shape[1], pixels.shape[0])
    scale = min(1, side / max(width, height))
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return to_depth(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), deep=False)


@dataclass(frozen=True)
class Region:
    """The part of a photo that is tuned on, at full resolution: all of a small one."""

    rows: slice
    columns: slice
    is_whole: bool

    @classmethod
    def around(cls, photo: Photo, centre: tuple[float, float]) -> "Region":
        """`centre` is (x, y), as shares of the photo's size."""
        height, width = photo.pixels.shape[:2]
        if height * width <= TUNING_PIXELS:
            return cls(slice(0, height), slice(0, width), True)
        return cls(_span(centre[1], height, REGION_HEIGHT), _span(centre[0], width, REGION_WIDTH), False)

    def of(self, photo: Photo) -> Photo:
        area = self.rows, self.columns
        alpha = None if photo.alpha is None else photo.alpha[area].copy()
        return replace(photo, pixels=photo.pixels[area].copy(), alpha=alpha)

    def outlined(self, photo: Photo, side: int) -> np.ndarray:
        """A small copy of the whole photo, with this region drawn on it."""
        overview = shrunk(photo.pixels, side)
        scale = max(overview.shape[:2]) / max(photo.pixels.shape[:2])
        corners = np.array([[self.columns.start, self.rows.start], [self.columns.stop, self.rows.stop]]) * scale
        first, last = corners.round().astype(int).tolist()
        return cv2.rectangle(overview, first, last, OUTLINE, thickness=3)


def _span(centre: float, length: int, size: int) -> slice:
    start = max(min(round(centre * length - size / 2), length - size), 0)
    return slice(start, min(start + size, length))
