"""Checks and reads what the public calls are given."""

from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from derain_core.errors import DerainError
from derain_core.media.atomic import check_output
from derain_core.media.faults import check_input
from derain_core.media.folders import is_folder
from derain_core.media.mask import to_mask
from derain_core.media.photo_reader import Picture, read_picture


def to_path(name: object, parameter: str, kinds: str = "a path") -> Path:
    if not isinstance(name, str | PathLike):
        raise DerainError(f"{parameter} must be {kinds}, not {type(name).__name__}")
    return Path(name)


def optional_path(name: object, parameter: str) -> Path | None:
    return None if name is None else to_path(name, parameter)


def to_picture(value: object, parameter: str) -> Picture:
    if isinstance(value, Image.Image | np.ndarray):
        return value
    return to_path(value, parameter, "a path, a Pillow image or a NumPy array")


def read_mask(mask: str | Picture, parameter: str) -> np.ndarray:
    if isinstance(mask, np.ndarray) and mask.dtype == bool:
        mask = mask * np.uint8(255)
    return to_mask(read_picture(to_picture(mask, parameter)))


def has_result(source: Path | None, path: Path) -> bool:
    """Files appear atomically, so one that exists is finished."""
    if source and not is_folder(source):
        check_input(source)
    check_output(path, overwrite=True, source=source)
    return path.exists()
