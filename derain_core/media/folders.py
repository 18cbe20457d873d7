"""Which files of a folder are inputs, in what order, and what their results are called."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path

from derain_core.media.faults import FileError, as_file_error, is_there


def is_folder(path: Path) -> bool:
    return is_there(path) and path.is_dir()


def names_a_folder(path: str | Path) -> bool:
    """By a slash at its end, which a `Path` forgets."""
    return os.fspath(path).endswith(("/", os.sep))


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The visible files with one of `suffixes`, in natural order: frame2 comes before frame10."""
    return [path for path in _visible(folder) if path.suffix.lower() in suffixes and not path.is_dir()]


def walk(folder: Path, left_out: Collection[Path] = ()) -> Iterator[Path]:
    """Every visible file below `folder`, and every folder that is not entered as it is a link or is closed.

    `left_out` holds resolved paths.
    """
    for path in _visible(folder):
        if not path.is_dir() or (path.is_symlink() and path.resolve() not in left_out):
            yield path
        elif path.resolve() not in left_out:
            try:
                yield from walk(path, left_out)
            except FileError:
                yield path


def _visible(folder: Path) -> list[Path]:
    with as_file_error(folder, "cannot be read"):
        return sorted((path for path in folder.iterdir() if path.name[0] != "."), key=_natural_order)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def png_names(files: Sequence[Path]) -> list[str]:
    """`stem.png` for each file. Files that share a stem keep their suffix too, as in `a.jpg.png`."""
    return [f"{stem}.png" for stem in distinct_stems(files)]


def distinct_stems(files: Sequence[Path]) -> list[str]:
    stems = Counter(file.stem.casefold() for file in files)
    names: dict[str, str] = {}  # keyed without case, as the output's file system may be
    for file in files:
        stem = file.stem
        if stems[stem.casefold()] > 1:
            stem = file.name
            while stem.casefold() in stems or stem.casefold() in names:
                stem += "_"
        names[stem.casefold()] = stem
    return list(names.values())


def frame_name(index: int) -> str:
    return f"{index + 1:06}.png"


def stale_frames(folder: Path, names: Sequence[str]) -> list[Path]:
    """The files whose numbers carry on those of `names` without a gap, at either end: the rest of a longer clip."""
    stale: list[Path] = []
    for name, step in zip((*names[:1], *names[-1:]), (-1, 1), strict=False):
        if parts := re.fullmatch(r"(.*?)([0-9]+)([^0-9]*)", name):
            width = len(parts[2]) if any(re.search(r"(?<![0-9])0[0-9]+[^0-9]*$", other) for other in names) else 1
            following = (folder / f"{parts[1]}{n:0{width}}{parts[3]}" for n in count(int(parts[2]) + step, step))
            stale += takewhile(lambda path: path.is_file() and path.name not in names, following)
    return stale
