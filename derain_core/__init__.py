"""Takes the rain out of photos and clips."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from derain_core.errors import DerainError
from derain_core.photo.settings import PhotoSettings

if TYPE_CHECKING:
    from derain_core.api import derain_photo, derain_video

# torch's threads spin between operations. Their default wait is ten times this, which on a busy machine starves the
# very thread that they wait for. It is read once, when torch is imported.
os.environ.setdefault("GOMP_SPINCOUNT", "30000")

__all__ = ["DerainError", "PhotoSettings", "derain_photo", "derain_video"]


def __getattr__(name: str) -> Any:
    """Imports the codecs on first use, so that training and `derain --help` do without them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("derain_core.api"), name)
