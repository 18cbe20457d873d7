"""The loaded derainers and the jobs, which the Python API, the CLI and the UI share."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from derain_core.jobs.clip import Progress, restore_clip
from derain_core.jobs.photo import restore_photo

if TYPE_CHECKING:
    from derain_core.photo.pipeline import PhotoDerainer
    from derain_core.video.pipeline import VideoDerainer

__all__ = ["Progress", "photo_derainer", "restore_clip", "restore_photo", "video_derainer"]

# The pipelines import torch, which takes seconds. They are imported late so that bad input is refused first.


@lru_cache(maxsize=2)
def photo_derainer(device: str | None, weights: str | Path | None, prior: str | None, /) -> "PhotoDerainer":
    from derain_core.photo.pipeline import PhotoDerainer

    return PhotoDerainer(device, weights, prior)


@lru_cache(maxsize=2)
def video_derainer(device: str | None, weights: str | Path | None, /) -> "VideoDerainer":
    from derain_core.video.pipeline import VideoDerainer

    return VideoDerainer(device, weights)
