"""Finds and reads training material: pictures, clips, and rainy/clean pairs in the public data sets' layouts."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from derain_core.datasets.layouts import clean_twin, halves, tree
from derain_core.errors import DerainError
from derain_core.media.containers import CONTAINERS
from derain_core.media.folders import list_files
from derain_core.media.photo import PHOTO_FORMATS
from derain_core.media.photo_reader import read_pixels
from derain_core.media.pixels import to_depth

ALIKE = 0.3  # `_likeness` is near 0 for the halves of an ordinary photo, and mostly above 0.6 for a pair
SHOT = 12  # frames kept in a row from a video file
SHOTS = 3  # such runs per file; the frames between them add little but memory


def read_all(paths: list[Path]) -> list[np.ndarray]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(read_pixels, paths))


def picture_paths(folder: Path) -> list[Path]:
    paths = [path for part in tree(folder) for path in list_files(part, PHOTO_FORMATS)]
    if not paths:
        raise DerainError(f"{folder}: holds no pictures")
    return paths


def photos_and_clips(folder: Path) -> tuple[list[Path], list[Path]]:
    photos, clips = (
        [p for part in tree(folder) for p in list_files(part, kind)] for kind in (PHOTO_FORMATS, CONTAINERS)
    )
    if not (photos or clips):
        raise DerainError(f"{folder}: holds no pictures or clips")
    return photos, clips


def video_shots(path: Path) -> Iterator[list[np.ndarray]]:
    """A few runs of consecutive frames, spread over a video file."""
    from derain_core.media.clip_reader import read_clip  # only now: a packed tree has no video files, and needs no PyAV

    clip = read_clip(path)
    for start in range(0, max(clip.frame_count - SHOT, 0) + 1, max(clip.frame_count // SHOTS, SHOT)):
        with closing(clip.trimmed(clip.times[start]).frames()) as frames:
            yield [to_depth(frame.pixels, deep=False) for frame in islice(frames, SHOT)]


def clips(folder: Path) -> list[list[np.ndarray]]:
    """Every folder of frames and every video file below `folder`."""
    found = []
    for part in tree(folder):
        found.append(read_all(list_files(part, PHOTO_FORMATS)))
        found += [shot for path in list_files(part, CONTAINERS) for shot in video_shots(path)]
    if not any(found):
        raise DerainError(f"{folder}: holds no clips")
    return [clip for clip in found if clip]


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two pictures' coarse edges, which outlast rain, blur and haze."""
    small = (cv2.resize(each, (32, 32), interpolation=cv2.INTER_AREA).mean(2) for each in (first, second))
    one, other = (np.diff(each, axis=1).ravel() for each in small)
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))


def pairs(folder: Path) -> list[list[tuple[np.ndarray, np.ndarray]]]:
    """(rainy, clean) pairs, grouped by folder. With no twin files at all, each picture is clean | rainy (Rain800)."""
    twins = {path: twin for path in picture_paths(folder) if (twin := clean_twin(path))}
    groups: dict[Path, list[tuple[np.ndarray, np.ndarray]]] = {}
    paths = list(twins) or picture_paths(folder)
    for path, rainy in zip(paths, read_all(paths), strict=True):
        if twins:
            clean = read_pixels(twins[path])
        else:
            clean, rainy = halves(rainy)
        if rainy.shape != clean.shape:
            raise DerainError(f"{path}: the rainy and the clean picture differ in size")
        groups.setdefault(path.parent, []).append((rainy, clean))
    if not twins and np.median([_likeness(*pair) for group in groups.values() for pair in group]) < ALIKE:
        raise DerainError(f"{folder}: holds no pairs: no picture has a clean twin, or two halves that match")
    return list(groups.values())
