"""Shrinks a tree of training material to AVIF, to take it to a GPU host: python -m derain_core.training.pack IN OUT."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from derain_core.datasets import material
from derain_core.datasets.layouts import tree
from derain_core.media.containers import CONTAINERS
from derain_core.media.folders import distinct_stems, list_files
from derain_core.media.photo import PHOTO_FORMATS
from derain_core.media.photo_reader import read_pixels


def _save(pixels: np.ndarray, path: Path, quality: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=quality, speed=8)


def pack(source: Path, target: Path, quality: int) -> None:
    """Keeps the layout; a video file becomes a few folders of frames."""
    for folder in tree(source):
        home = target / folder.relative_to(source)
        pictures, clips = list_files(folder, PHOTO_FORMATS), list_files(folder, CONTAINERS)
        for path, stem in zip(pictures, distinct_stems(pictures), strict=True):
            _save(read_pixels(path), home / f"{stem}.avif", quality)
        for path, stem in zip(clips, distinct_stems(clips), strict=True):
            for shot, frames in enumerate(material.video_shots(path)):
                for index, frame in enumerate(frames):
                    _save(frame, home / f"{stem}_{shot}" / f"{index}.avif", quality)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--quality", type=int, default=65)
    pack(**vars(parser.parse_args()))
