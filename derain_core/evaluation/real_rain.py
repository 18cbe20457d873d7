"""Scores for real rain, which has no clean twin. All are on grey, the mean of the channels in 8-bit levels."""

import cv2
import numpy as np

from derain_core.evaluation.scores import Scores, Share

FOUND = 5  # levels by which a marked pixel has to darken
FLASH_GAP = 2  # frames to each side; a slow drop may still cover its pixel in the very next
FLASH, STEADY = 12, 5  # levels: a flash above those two frames, and they from each other
STREAK = np.ones((4, 1), np.uint8)  # a shorter run is noise


def found_and_harm(rainy: np.ndarray, result: np.ndarray, mask: np.ndarray) -> Scores:
    """The percentage of the marked rain that became darker, and the RMS change away from it."""
    darkening = rainy.mean(2) - result.mean(2)
    away = cv2.dilate(mask.astype(np.uint8), np.ones((5, 5), np.uint8)) == 0
    scores = {"found": 100 * float(np.mean(darkening[mask] > FOUND))} if mask.any() else {}
    return scores | ({"harm": float(np.sqrt(np.mean(darkening[away] ** 2)))} if away.any() else {})


def flashes_removed(before: np.ndarray, rainy: np.ndarray, after: np.ndarray, result: np.ndarray) -> Scores:
    """How much is gone of what is brighter in `rainy` than in the input frames `FLASH_GAP` before and after."""
    first, last = before.mean(2), after.mean(2)
    background = np.maximum(first, last)
    excess = rainy.mean(2) - background
    bright = (excess > FLASH) & (np.abs(first - last) < STEADY)
    # OpenCV's own opening moves by a row when the kernel has no middle.
    tops = cv2.erode(bright.astype(np.uint8), STREAK, anchor=(0, 0), borderValue=[0])
    flashes = cv2.dilate(tops, STREAK, anchor=(0, len(STREAK) - 1)) > 0
    whole, left = excess[flashes].sum(), (result.mean(2) - background)[flashes].clip(min=0).sum()
    return {"flashes": Share(whole - left, whole)} if flashes.any() else {}
