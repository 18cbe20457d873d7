"""Puts known camera motion into footage."""

from collections.abc import Sequence

import cv2
import numpy as np

from derain_core.datasets.sets import Sample

KEPT = 0.8  # of each side, so that the picture's edge stays out of view

# A path is N×3: each frame's counter-clockwise roll in degrees, then its pan (x, y) in parts of the shorter side.


def jolts(count: int, degrees: float) -> np.ndarray:
    """Every third frame is rolled, one way and then the other."""
    return np.pad(np.resize([0, degrees, 0, 0, -degrees, 0], count)[:, None], ((0, 0), (0, 2)))


def shaky(count: int) -> np.ndarray:
    """Rolls of up to 2° and pans of up to 2%, the same on every run."""
    return np.random.default_rng(0).uniform(-1, 1, (count, 3)) * (2, 0.02, 0.02)


def _view(pixels: np.ndarray, pose: np.ndarray) -> np.ndarray:
    size = np.array(pixels.shape[1::-1])
    margin = (size * (1 - KEPT) / 2).astype(int)  # whole pixels: a frame that does not move is not resampled
    matrix = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), float(pose[0]), 1)
    matrix[:, 2] += pose[1:] * size.min() - margin
    return cv2.warpAffine(pixels, matrix, (size - 2 * margin).tolist(), None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)


def moved(samples: Sequence[Sample], path: np.ndarray) -> list[Sample]:
    """The footage and its reference, with `path` on top of their own motion."""
    return [
        Sample(each.name, _view(each.rainy, pose), None if each.clean is None else _view(each.clean, pose))
        for each, pose in zip(samples, path, strict=True)
    ]


def frozen(samples: Sequence[Sample]) -> list[Sample]:
    """The first clean frame under each frame's rain: footage that has no motion of its own. Needs references."""
    pairs = [(each, each.clean) for each in samples if each.clean is not None]
    return [
        Sample(each.name, cv2.add(pairs[0][1], cv2.subtract(each.rainy, clean)), pairs[0][1]) for each, clean in pairs
    ]
