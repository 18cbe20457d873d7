"""Checks and reads what the public calls are given."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeGuard, cast

import numpy as np
from PIL import Image

from derain_core.cluster import Cluster
from derain_core.errors import DerainError
from derain_core.media.atomic import check_output
from derain_core.media.faults import check_input
from derain_core.media.file_objects import spooled_input, standard_input, standard_output
from derain_core.media.folders import is_folder
from derain_core.media.mask import to_mask
from derain_core.media.photo_reader import Picture, read_picture

if TYPE_CHECKING:
    from torch import Tensor

type Mask = str | Picture | BinaryIO | Tensor
STANDARD = "-"  # as a string; Path("-") is a file
MAX_PHOTO_BYTES = 4_000_000_000  # twice the largest photo at 16 bits with alpha; a pipe may never end
PATH_OR_FILE = "a path or a binary file object"


def to_path(name: object, parameter: str, kinds: str = "a path") -> Path:
    if not isinstance(name, str | PathLike):
        raise DerainError(f"{parameter} must be {kinds}, not {type(name).__name__}")
    return Path(name)


def optional_path(name: object, parameter: str) -> Path | None:
    if _is_standard(name):
        raise DerainError(f"{parameter} cannot go to standard output; ./- names a file")
    return None if name is None else to_path(name, parameter)


def to_source(value: object, parameter: str = "source", kinds: str = PATH_OR_FILE) -> Path | BinaryIO:
    if _is_standard(value):
        return standard_input()
    return cast(BinaryIO, value) if _can(value, "read") else to_path(value, parameter, kinds)


def to_output(value: object) -> Path | BinaryIO:
    if _is_standard(value):
        return standard_output()
    return cast(BinaryIO, value) if _can(value, "write") else to_path(value, "output", PATH_OR_FILE)


def _can(value: object, method: str) -> bool:
    return hasattr(value, method) and not isinstance(value, PathLike)  # some libraries' paths can too


def _is_standard(value: object) -> bool:
    return isinstance(value, str) and value == STANDARD


def to_picture(value: object, parameter: str) -> Picture | BinaryIO:
    if isinstance(value, Image.Image | np.ndarray):
        return value
    return to_source(value, parameter, "a path, a file object, a Pillow image, an array or a tensor")


def is_tensor_or_floats(value: object) -> TypeGuard["Tensor | np.ndarray"]:
    """Imports no torch: whoever has a tensor has done that."""
    is_tensor = (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)
    return is_tensor or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


@contextmanager
def readable(picture: Picture | BinaryIO) -> Iterator[Picture]:
    """A file object becomes a file, for as long as the block lasts."""
    with nullcontext(picture) if isinstance(picture, Picture) else spooled_input(picture, None, MAX_PHOTO_BYTES) as it:
        yield it


def read_mask(mask: Mask, parameter: str) -> np.ndarray:
    if is_tensor_or_floats(mask):
        from derain_core.api import tensors

        mask = tensors.mask_levels(mask)
    elif isinstance(mask, np.ndarray) and mask.dtype == bool:
        mask = mask * np.uint8(255)
    with readable(to_picture(mask, parameter)) as picture:
        return to_mask(read_picture(picture))


def has_result(source: Path | None, path: Path) -> bool:
    """Files appear atomically, so one that exists is finished."""
    if source and not is_folder(source):
        check_input(source)
    check_output(path, overwrite=True, source=source)
    return path.exists()


def cluster_at(ray: str | None, device: str | None, output: Path) -> AbstractContextManager[Cluster | None]:
    return nullcontext() if ray is None else Cluster(ray, device, output)


def for_workers[Name: str | Path | None](name: Name) -> Name:
    """A folder of ours by its full path, as workers run elsewhere. A hub's id stays as it is."""
    return cast(Name, str(Path(name).absolute())) if name is not None and Path(name).is_dir() else name
