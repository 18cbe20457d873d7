"""Finds and reads training material: pictures, clips, and rainy/clean pairs in the public data sets' layouts."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from derain_core.errors import DerainError
from derain_core.media.containers import CONTAINERS
from derain_core.media.folders import list_files
from derain_core.media.photo import PHOTO_FORMATS

RAINY_FOLDERS = ("rain", "rainy", "input", "blur", "hazy")
CLEAN_FOLDERS = ("clean", "norain", "target", "gt", "GT", "sharp", "clear")
ALIKE = 0.3  # `_likeness` is near 0 for the halves of an ordinary photo, and mostly above 0.6 for a pair
SHOT = 12  # frames kept in a row from a video file
SHOTS = 3  # such runs per file; the frames between them add little but memory


def tree(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise DerainError(f"{folder}: no such folder")
    return [folder, *sorted(p for p in folder.rglob("*") if p.is_dir())]


def read(path: Path) -> np.ndarray:
    """An upright H×W×3 uint8 picture."""
    if PHOTO_FORMATS.get(path.suffix.lower()) == "HEIF":
        import pillow_heif  # only now: a training host may lack it

        pillow_heif.register_heif_opener()
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I;16"):  # Pillow would clip these to 255
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return np.array(image.convert("RGB"))
    except OSError as error:
        raise DerainError(f"{path}: cannot be read as a picture ({error})") from error


def read_all(paths: list[Path]) -> list[np.ndarray]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(read, paths))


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
    capture = cv2.VideoCapture(str(path))
    count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    if count < 1:
        raise DerainError(f"{path}: cannot be read as a clip")
    for start in range(0, max(count - SHOT, 0) + 1, max(count // SHOTS, SHOT)):
        capture.set(cv2.CAP_PROP_POS_FRAMES, start)
        yield [frame[..., ::-1].copy() for ok, frame in (capture.read() for _ in range(SHOT)) if ok]


def clips(folder: Path) -> list[list[np.ndarray]]:
    """Every folder of frames and every video file below `folder`."""
    found = []
    for part in tree(folder):
        found.append(read_all(list_files(part, PHOTO_FORMATS)))
        found += [shot for path in list_files(part, CONTAINERS) for shot in video_shots(path)]
    if not any(found):
        raise DerainError(f"{folder}: holds no clips")
    return [clip for clip in found if clip]


def clean_twin(rainy: Path) -> Path | None:
    """Where the public layouts keep the clean version of a rainy picture."""
    folder = rainy.parent
    names = (rainy.name, f"no{rainy.name}", rainy.name.replace("x2.", "."))
    homes = [folder.parent / name for name in CLEAN_FOLDERS] if folder.name in RAINY_FOLDERS else []
    homes += [folder.parent] if folder.name in ("rain", "rainy") else []
    homes += [folder, folder.parent / re.sub(r"_Rain(_\d+)?$", "_GT", folder.name)]
    return next(
        (home / name for home in homes for name in names if home / name != rainy and (home / name).is_file()), None
    )


def halves(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clean and the rainy side of a picture in the Rain800 layout."""
    half = picture.shape[1] // 2
    return picture[:, :half].copy(), picture[:, half:].copy()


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
            clean = read(twins[path])
        else:
            clean, rainy = halves(rainy)
        if rainy.shape != clean.shape:
            raise DerainError(f"{path}: the rainy and the clean picture differ in size")
        groups.setdefault(path.parent, []).append((rainy, clean))
    if not twins and np.median([_likeness(*pair) for group in groups.values() for pair in group]) < ALIKE:
        raise DerainError(f"{folder}: holds no pairs: no picture has a clean twin, or two halves that match")
    return list(groups.values())
