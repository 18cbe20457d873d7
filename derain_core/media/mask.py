"""Masks: pictures of an input's shape, white where they apply."""

import cv2
import numpy as np

from derain_core.media.photo import Photo


def to_mask(photo: Photo) -> np.ndarray:
    """H×W booleans. What is transparent does not count, so strokes on an empty layer make a mask too."""
    half = np.iinfo(photo.pixels.dtype).max // 2
    mask = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY) > half
    return mask if photo.alpha is None else mask & (photo.alpha > half)
