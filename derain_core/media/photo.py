"""A photo in memory: the pixels that the networks see, and everything else that goes back into the file."""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from derain_core.errors import DerainError

# Suffix to Pillow's name for the format. A suffix only chooses what is written: reading goes by content.
PHOTO_FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jfif"), "JPEG"),
    ".png": "PNG",
    ".webp": "WEBP",
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    ".bmp": "BMP",
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIF"),
    ".avif": "AVIF",
}
RAW_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf", ".rw2", ".rwl"),
    *(".pef", ".srw", ".mrw", ".3fr", ".iiq", ".erf", ".kdc", ".dcr", ".mos", ".mef"),
)
PHOTO_SUFFIXES = (*PHOTO_FORMATS, ".gif", ".jxl", *RAW_SUFFIXES)  # all that is read
MAX_PHOTO_PIXELS = 250_000_000  # above the 200 megapixels of the largest phone sensors


@dataclass(frozen=True, eq=False)
class Photo:
    pixels: np.ndarray
    alpha: np.ndarray | None = None  # H×W, of the pixels' dtype
    grey: bool = False
    metadata: dict[str, Any] = field(
        default_factory=dict
    )  # under the names of Pillow's `save` options, where it has one

    @classmethod
    def from_channels(cls, channels: np.ndarray, metadata: dict[str, Any] | None = None) -> "Photo":
        """From a grey, grey and alpha, RGB or RGBA array."""
        if channels.dtype not in (np.uint8, np.uint16):
            raise DerainError(f"pixels must be uint8 or uint16, not {channels.dtype}")
        check_channels(channels)
        channels = np.atleast_3d(channels)
        count = channels.shape[2]
        pixels = channels[..., :3] if count > 2 else channels[..., :1].repeat(3, axis=2)
        alpha = None if count % 2 else channels[..., -1].copy()
        return cls(np.require(pixels, requirements=("C", "W")), alpha, count < 3, metadata or {})

    @property
    def is_transparent(self) -> bool:
        return self.alpha is not None and bool(self.alpha.min() < np.iinfo(self.alpha.dtype).max)

    def channels(self) -> np.ndarray:
        """The inverse of `from_channels`. Plain grey is H×W."""
        colour = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY) if self.grey else self.pixels
        return colour if self.alpha is None else np.dstack([colour, self.alpha])


def check_channels(channels: np.ndarray) -> None:
    if channels.size == 0 or channels.ndim < 2 or channels.shape[2:] not in ((), (1,), (2,), (3,), (4,)):
        raise DerainError(f"pixels must be H×W, or H×W×C with 1 to 4 channels, not {channels.shape}")
    check_photo_size(*channels.shape[:2])


def check_photo_size(height: int, width: int) -> None:
    if height * width > MAX_PHOTO_PIXELS:
        raise DerainError(f"a {width}×{height} picture is over the limit of {MAX_PHOTO_PIXELS // 10**6} megapixels")
