"""Takes the rain out of photos and clips."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from derain_core.errors import DerainError
from derain_core.photo.settings import PhotoSettings

if TYPE_CHECKING:
    from derain_core.api import derain_frames, derain_photo, derain_video

__all__ = ["DerainError", "PhotoSettings", "derain_frames", "derain_photo", "derain_video"]


def __getattr__(name: str) -> Any:
    """Imports the codecs on first use, so that training and `derain --help` do without them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("derain_core.api"), name)
