"""Scenes with known rain and known camera motion, drawn with OpenCV so that they owe nothing to our renderer."""

import cv2
import numpy as np


def psnr(first, second):
    error = np.mean(((first.astype(float) - second) / np.iinfo(first.dtype).max) ** 2)
    return -10 * np.log10(max(error, 1e-12))


def scene(seed=0, height=224, width=320):
    """Overlapping discs of all sizes, which have about the statistics of a photo."""
    rng = np.random.default_rng(seed)
    picture = np.full((height, width, 3), 90, np.uint8)
    for radius in np.sort(4 / rng.uniform(0.002, 1, height * width // 150) ** 0.5)[::-1]:
        colour = (rng.uniform(30, 150) + rng.uniform(-25, 25, 3)).tolist()
        cv2.circle(picture, (int(rng.integers(width)), int(rng.integers(height))), int(radius), colour, -1, cv2.LINE_AA)
    return cv2.GaussianBlur(picture, (0, 0), 0.7)


def with_rain(clean, seed=0, lean_deg=10):
    """`lean_deg` is counter-clockwise from vertical."""
    rng = np.random.default_rng(seed)
    opacity = np.zeros(clean.shape[:2], np.uint8)
    along = np.array([np.sin(np.radians(lean_deg)), np.cos(np.radians(lean_deg))])
    for _ in range(opacity.size // 500):
        top = rng.uniform(0, clean.shape[1::-1])
        ends = (np.stack([top, top + along * rng.uniform(12, 35)]) * 16).astype(int).tolist()
        cv2.line(opacity, *ends, rng.uniform(60, 150), 1, cv2.LINE_AA, shift=4)
    soft = cv2.GaussianBlur(opacity / 255, (0, 0), 0.6)[..., None]
    return (clean + soft * (255 - clean)).round().astype(np.uint8)


def rainy_photo(seed=0):
    clean = scene(seed)
    return with_rain(clean, seed), clean


def rainy_clip(angles_deg, shifts=None, seed=0, height=192, width=256):
    """Rainy and clean frames of one scene, turned counter-clockwise by each angle and then shifted."""
    wide, clean = scene(seed, 2 * height, 2 * width), []
    for angle, shift in zip(angles_deg, np.zeros((len(angles_deg), 2)) if shifts is None else shifts, strict=True):
        matrix = cv2.getRotationMatrix2D((width - 0.5, height - 0.5), float(angle), 1)
        matrix[:, 2] += np.array(shift) - [width / 2, height / 2]
        clean.append(cv2.warpAffine(wide, matrix, (width, height), flags=cv2.INTER_CUBIC))
    return [with_rain(frame, index) for index, frame in enumerate(clean)], clean
