"""What the masks do to a derained photo. They need no network, so they act alike in every preset."""

from pathlib import Path

import cv2
import numpy as np

from derain_core.errors import DerainError
from derain_core.media.faults import FileError

RADIUS = 4  # pixels of the surroundings that a fill draws on


def check_masks(masks: dict[str, np.ndarray], shape: tuple[int, ...], file: Path | None) -> None:
    height, width = shape
    for name, mask in masks.items():
        if mask.shape != (height, width):
            cause = f"the {name} mask is {mask.shape[1]}×{mask.shape[0]}, but the photo is {width}×{height}"
            raise FileError(file, cause) if file else DerainError(cause)
    if "erase" in masks and masks["erase"].all():
        raise DerainError("the erase mask is all white, which leaves nothing to fill from")


def retouch(
    result: np.ndarray, original: np.ndarray, keep: np.ndarray | None = None, erase: np.ndarray | None = None
) -> None:
    """Changes `result` in place. Where the masks overlap, `keep` wins."""
    if erase is not None:
        fill(result, erase)  # after the rain has gone, or the fill would smear the streaks around it inwards
    if keep is not None:
        np.copyto(result, original, where=keep[..., None])


def removed(original: np.ndarray, result: np.ndarray) -> np.ndarray:
    """The rain layer, white on black: by how much each value fell."""
    return cv2.subtract(original, result)


def fill(picture: np.ndarray, mask: np.ndarray) -> None:
    if not mask.any():
        return
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    area = np.s_[max(top - RADIUS, 0) : top + height + RADIUS, max(left - RADIUS, 0) : left + width + RADIUS]
    for channel in np.moveaxis(picture[area], -1, 0):  # OpenCV fills 16 bits only one channel at a time
        channel[:] = cv2.inpaint(channel, mask[area].astype(np.uint8), RADIUS, cv2.INPAINT_NS)
