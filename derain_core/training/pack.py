"""Shrinks a tree of training material to AVIF, to take it to a GPU host: python -m derain_core.training.pack IN OUT."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from derain_core.datasets import material
from derain_core.datasets.layouts import tree
from derain_core.media.containers import CONTAINERS
from derain_core.media.folders import list_files
from derain_core.media.photo import PHOTO_FORMATS
from derain_core.media.photo_reader import read_pixels


def _save(pixels: np.ndarray, path: Path, quality: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=quality, speed=8)


def pack(source: Path, target: Path, quality: int) -> None:
    """Keeps the layout; a video file becomes a few folders of frames."""
    for folder in tree(source):
        home = target / folder.relative_to(source)
        for path in list_files(folder, PHOTO_FORMATS):
            _save(read_pixels(path), home / f"{path.stem}.avif", quality)
        for path in list_files(folder, CONTAINERS):
            for shot, frames in enumerate(material.video_shots(path)):
                for index, frame in enumerate(frames):
                    _save(frame, home / f"{path.stem}_{shot}" / f"{index}.avif", quality)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--quality", type=int, default=65)
    pack(**vars(parser.parse_args()))
