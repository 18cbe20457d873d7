"""Changes of orientation and depth that photos and clips share."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np


class Orientation(NamedTuple):
    """What stands a stored picture upright: a transposition, then mirrorings."""

    transpose: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def from_exif(cls, flag: object) -> "Orientation":
        return cls(flag in (5, 6, 7, 8), flag in (2, 3, 6, 7), flag in (3, 4, 7, 8))

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int]) -> "Orientation":
        a, b, _, c, d = matrix[:5]  # (x, y) is shown at (ax + cy, bx + dy)
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def inverse(self) -> "Orientation":
        return Orientation(True, self.mirror_y, self.mirror_x) if self.transpose else self

    def size(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.transpose else (width, height)

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        if self.transpose:
            pixels = cv2.transpose(pixels)
        if self.mirror_x:
            pixels = cv2.flip(pixels, 1)
        if self.mirror_y:
            pixels = cv2.flip(pixels, 0)
        return np.ascontiguousarray(pixels)


def to_depth(pixels: np.ndarray, deep: bool) -> np.ndarray:
    """The same picture as uint16 if `deep`, else as uint8."""
    if deep == (pixels.dtype == np.uint16):
        return pixels
    return pixels * np.uint16(257) if deep else cv2.convertScaleAbs(pixels, alpha=1 / 257)


def swap_red_blue(pixels: np.ndarray) -> np.ndarray:
    """Between OpenCV's channel order and ours. Grey passes through."""
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
