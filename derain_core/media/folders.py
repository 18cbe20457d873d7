"""Which files of a folder are inputs, in what order, and what their results are called."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from derain_core.media.faults import blame


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The visible files with one of `suffixes`, in natural order: frame2 comes before frame10."""
    with blame(folder, "cannot be read"):
        files = [p for p in folder.iterdir() if p.suffix.lower() in suffixes and p.name[0] != "." and not p.is_dir()]
    return sorted(files, key=_natural_order)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def png_names(files: Sequence[Path]) -> list[str]:
    """`stem.png` for each file. Files that share a stem keep their suffix too, as in `a.jpg.png`."""
    stems = Counter(file.stem.casefold() for file in files)
    names: dict[str, str] = {}  # keyed without case, as the output's file system may be
    for file in files:
        stem = file.stem
        if stems[stem.casefold()] > 1:
            stem = file.name
            while stem.casefold() in stems or stem.casefold() in names:
                stem += "_"
        names[stem.casefold()] = f"{stem}.png"
    return list(names.values())
