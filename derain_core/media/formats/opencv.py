"""OpenCV's encoders, for the depths that Pillow cannot hold."""

from typing import Any

import cv2
import numpy as np

from derain_core.media.metadata.exif import PREFIX
from derain_core.media.pixels import swap_red_blue

BLOCKS = {"exif": cv2.IMAGE_METADATA_EXIF, "xmp": cv2.IMAGE_METADATA_XMP, "icc_profile": cv2.IMAGE_METADATA_ICCP}


def encode(suffix: str, channels: np.ndarray, metadata: dict[str, Any], flags: list[int]) -> memoryview:
    keys = [key for key in BLOCKS if key in metadata]
    blocks = [np.frombuffer(metadata[key].removeprefix(PREFIX), np.uint8) for key in keys]
    done, data = cv2.imencodeWithMetadata(suffix, swap_red_blue(channels), [BLOCKS[key] for key in keys], blocks, flags)
    if not done:
        raise ValueError("the encoder refused the picture")
    return data.ravel().data
