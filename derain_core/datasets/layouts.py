"""Where the public data sets keep a rainy picture, its clean version and its mask."""

import re
from pathlib import Path

import numpy as np

from derain_core.errors import DerainError
from derain_core.media.folders import is_folder
from derain_core.media.photo import PHOTO_FORMATS

RAINY_FOLDERS = ("rain", "rainy", "input", "blur", "hazy")
CLEAN_FOLDERS = ("clean", "norain", "target", "gt", "GT", "sharp", "clear")


def tree(folder: Path) -> list[Path]:
    if not is_folder(folder):
        raise DerainError(f"{folder}: no such folder")
    return [folder, *sorted(p for p in folder.rglob("*") if p.is_dir())]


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


def mask_twin(rainy: Path) -> Path | None:
    """`mask/1.png` marks the rain of `rain/1.png` or `rain/1.jpg`."""
    if rainy.parent.name not in RAINY_FOLDERS or rainy.suffix.lower() not in PHOTO_FORMATS:
        return None
    names = rainy.name, f"{rainy.stem}.png"
    return next((path for name in names if (path := rainy.parent.parent / "mask" / name).is_file()), None)
