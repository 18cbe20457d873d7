"""Finds the photo sets and clips to be scored below the user's folders, and reads them one picture at a time."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Literal

import numpy as np

from derain_core.datasets.layouts import CLEAN_FOLDERS, RAINY_FOLDERS, clean_twin, halves, mask_twin, tree
from derain_core.errors import DerainError
from derain_core.media.clip_reader import read_clip
from derain_core.media.containers import CONTAINERS
from derain_core.media.faults import FileError
from derain_core.media.folders import list_files
from derain_core.media.photo import PHOTO_FORMATS
from derain_core.media.photo_reader import read_pixels
from derain_core.media.pixels import to_depth

Reference = Literal["twin", "input", "left half", "none"]
SMALLEST = 32  # pixels a side: CLIP halves a picture five times


@dataclass(frozen=True)
class Sample:
    """Pictures are H×W×3 uint8."""

    name: str
    rainy: np.ndarray
    clean: np.ndarray | None
    mask: np.ndarray | None = None  # H×W bool: where the rain is known to be


@dataclass(frozen=True)
class PictureSet:
    """The photos of one folder, the frames of one folder, or the frames of one video file."""

    path: Path
    files: list[Path]
    reference: Reference
    clip: bool
    limit: int | None = None
    name: str = ""

    @property
    def masked(self) -> bool:
        return any(map(mask_twin, self.files))

    def __len__(self) -> int:
        count = len(self.files) if self.path.is_dir() else read_clip(self.path).frame_count
        return min(count, self.limit or count)

    def __iter__(self) -> Iterator[Sample]:
        """Under a limit, photos are spread over the set, and frames are the clip's first."""
        files = self.files if self.clip else [self.files[i] for i in spread(len(self.files), len(self))]
        sizes = set()
        for sample in islice((sample for file in files for sample in self._read(file)), self.limit):
            sizes.add(sample.rainy.shape)
            if self.clip and len(sizes) > 1:
                raise FileError(self.path, f"is not one clip, as {sample.name} differs in size from the frames before")
            yield sample

    def _read(self, file: Path) -> Iterator[Sample]:
        twin = clean_twin(file) if self.reference == "twin" else None
        for index, (rainy, clean) in enumerate(zip_longest(_pictures(file), _pictures(twin) if twin else ())):
            if self.reference == "input":
                clean = rainy
            elif self.reference == "left half":
                clean, rainy = halves(rainy)
            if self.reference != "none" and np.shape(rainy) != np.shape(clean):
                raise FileError(file, "differs in size or length from its clean version")
            if min(rainy.shape[:2]) < SMALLEST:
                raise FileError(file, f"is too small to be scored; it needs {SMALLEST} pixels a side")
            yield Sample(file.name if self.path.is_dir() else f"frame {index}", rainy, clean, _mask(file, rainy))


def spread(count: int, wanted: int) -> list[int]:
    """Up to `wanted` indices, evenly spaced among `count`."""
    return sorted({index * count // wanted for index in range(wanted)})


def find_sets(
    folders: Sequence[Path],
    dry: Sequence[Path] = (),
    side_by_side: Sequence[Path] = (),
    video: bool = False,
    limit: int | None = None,
) -> list[PictureSet]:
    """Every set at or below these folders. With `video`, each folder of pictures and each video file is a clip."""
    given: dict[Reference, Sequence[Path]] = {"twin": folders, "input": dry, "left half": side_by_side}
    found: dict[Path, PictureSet] = {}  # keyed, so that `dry` can single out one folder of a tree
    for reference, roots in given.items():
        for root in roots:
            found |= {each.path: each for each in _sets_below(root.resolve(), reference, video)}
    if not found:
        raise DerainError("nothing to score: give at least one folder")
    names = _short_names(list(found))
    return [replace(each, name=name, limit=limit) for each, name in zip(found.values(), names, strict=True)]


def _sets_below(root: Path, reference: Reference, video: bool) -> list[PictureSet]:
    if video and root.is_file():
        groups = {root: [root]}
    else:
        groups = {folder: files for folder in tree(root) if (files := list_files(folder, PHOTO_FORMATS))}
        if video:
            groups |= {file: [file] for folder in tree(root) for file in list_files(folder, CONTAINERS)}
    if not groups:
        raise FileError(root, "holds no frames or clips" if video else "holds no photos (clips need --video)")
    if reference != "twin":
        return [PictureSet(path, files, reference, video) for path, files in groups.items()]

    twins = {file: twin for files in groups.values() for file in files if (twin := clean_twin(file))}
    references, sets = {*twins.values(), *(mask_twin(file) for files in groups.values() for file in files)}, []
    for path, files in groups.items():
        if paired := [file for file in files if file in twins]:
            sets.append(PictureSet(path, paired, "twin", video))
            if strays := set(files) - set(paired) - references:
                print(f"derain: {FileError(path, f'{len(strays)} left out, having no clean twin')}", file=sys.stderr)
        elif references.isdisjoint(files):
            sets.append(PictureSet(path, files, "none", video))
    return sets


def _short_names(paths: list[Path]) -> list[str]:
    """The shortest tail of each path that no other path shares."""

    def short(path: Path) -> str:
        least = 2 if path.name in RAINY_FOLDERS + CLEAN_FOLDERS else 1  # alone, these say nothing
        tails = (path.parts[-length:] for length in range(least, len(path.parts) + 1))
        unique = (tail for tail in tails if sum(other.parts[-len(tail) :] == tail for other in paths) == 1)
        return Path(*next(unique, path.parts)).as_posix()

    names = [short(path) for path in paths]
    return [name if name.removesuffix("/rain") in names else name.removesuffix("/rain") for name in names]


def _mask(file: Path, rainy: np.ndarray) -> np.ndarray | None:
    if (path := mask_twin(file)) is None:
        return None
    (pixels,) = _pictures(path)
    if pixels.shape != rainy.shape:
        raise FileError(file, "differs in size from its mask")
    return pixels.mean(2) > 127


def _pictures(file: Path) -> Iterator[np.ndarray]:
    if file.suffix.lower() in PHOTO_FORMATS:
        yield read_pixels(file)
    else:
        with closing(read_clip(file).frames()) as frames:
            yield from (to_depth(frame.pixels, deep=False) for frame in frames)
