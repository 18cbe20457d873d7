"""Lifts layers of real rain off photos and clips, where what lies behind it is known without any network."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

SIDE = 128
PER_PICTURE = 5
WIDEST = 15  # pixels, of a streak
FLOOR = 2.5  # levels of noise, which is no rain


def _grey(picture: np.ndarray) -> np.ndarray:
    return picture.mean(2, dtype=np.float32)


def _local_mean(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _slope(values: np.ndarray) -> np.ndarray:
    return np.hypot(*np.gradient(_local_mean(values, 1)))


def _uprightness(layer: np.ndarray) -> float:
    """How much of the layer's slope runs across one direction, or zero if that is not the way that rain falls."""
    gy, gx = np.gradient(_local_mean(layer, 0.8))
    xx, xy, yy = float((gx * gx).sum()), float((gx * gy).sum()), float((gy * gy).sum())
    return float(np.hypot(xx - yy, 2 * xy)) / (xx + yy + 1e-9) * (xx > 1.4 * yy)


def _patches(excess: np.ndarray, behind: np.ndarray, trust: np.ndarray, upright: float) -> Iterator[np.ndarray]:
    """The best squares of opacity, SIDE×SIDE×1 in levels, from the rain's `excess` over what is `behind` it."""
    opacity = np.maximum(excess - FLOOR, 0) * trust * 255 / np.maximum(255 - behind, 90)
    scored = []
    for top in range(0, len(opacity) - SIDE + 1, SIDE // 2):
        for left in range(0, opacity.shape[1] - SIDE + 1, SIDE // 2):
            area = np.s_[top : top + SIDE, left : left + SIDE]
            patch = opacity[area]
            if trust[area].mean() > 0.7 and np.percentile(patch, 99) > 9 and _uprightness(patch) >= upright:
                scored.append((float(trust[area].mean() ** 4 * np.sqrt(patch.std())), patch))
    for _, patch in sorted(scored, key=lambda pair: -pair[0])[:PER_PICTURE]:
        yield patch.clip(0, 255).round().astype(np.uint8)[..., None]


def from_photo(photo: np.ndarray) -> Iterator[np.ndarray]:
    """Rain over a plain or blurred background is whatever is narrow and brighter than that."""
    grey = _grey(photo)
    behind = cv2.medianBlur(grey.round().astype(np.uint8), WIDEST).astype(np.float32)
    detail = grey - behind
    # A scene's own lines have edges that outlast the median, dark sides, or a colour; rain has none of these.
    colour = np.abs(photo - cv2.medianBlur(photo, WIDEST).astype(np.float32) - detail[..., None]).max(2)
    bright, dark = (_local_mean(np.maximum(sign * detail, 0) ** 2, 8) for sign in (1, -1))
    plain = (_slope(behind) < 2) & (colour < 6 + 0.3 * detail.clip(0)) & (dark < 0.7 * bright + FLOOR**2)
    trust = _local_mean(cv2.erode(plain.astype(np.float32), np.ones((7, 7), np.uint8)), 3)
    return _patches(detail + FLOOR / 2, behind, trust, upright=0.45)


def from_shot(frames: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Where a scene stands still, rain is whatever is brighter than the median over time."""
    greys = np.stack([_grey(frame) for frame in frames])
    behind = np.median(greys, 0)
    for grey in greys[:: max(len(greys) // 2, 1)]:
        excess = grey - behind
        still = _local_mean(np.maximum(-excess, 0) ** 2, 4) < FLOOR**2  # a moving thing also darkens
        narrow = _local_mean(excess, WIDEST) < 4 * FLOOR
        trust = _local_mean(cv2.erode((still & narrow).astype(np.float32), np.ones((9, 9), np.uint8)), 3)
        yield from _patches(excess, behind, trust, upright=0.2)
