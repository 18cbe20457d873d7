"""HEIC and AVIF, which share a container. pillow-heif is imported late, as a training host may lack it."""

import io
import struct
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import Image

from derain_core.media.formats.opencv import encode
from derain_core.media.metadata import colour

LIGHT_LEVELS = ("content_light_level", "mastering_display_colour_volume", "ambient_viewing_environment")
HEADER_BYTES = 1 << 16


def has_deep_avif() -> bool:
    """OpenCV is built without AVIF for Windows. There it goes through Pillow, at 8 bits."""
    return cv2.haveImageWriter(".avif")


def read_metadata(file: BinaryIO) -> dict[str, Any]:
    """libheif parses AVIF too. Pillow's own reader hides the colour tags, and rewrites the EXIF of a turned photo."""
    import pillow_heif

    file.seek(0)
    has_tone_map = b"\0\0tmap" in file.read(HEADER_BYTES)
    file.seek(0)
    pictures = pillow_heif.open_heif(file)
    info = pictures.info
    codes, layers = colour.code_points(info), " ".join(info.get("aux", ()))
    # In a PNG the codes would override an ICC profile, and most files state only the default.
    if "icc_profile" in info or (codes and codes[0] in (1, 2) and codes[1] in (2, 13)):
        codes = None
    parts = {
        "further pictures": len(pictures) > 1,
        "gain map": has_tone_map or "gainmap" in layers,
        "depth map": info.get("depth_images"),
        "portrait mattes": "matte" in layers,
    }
    return {
        "exif": info.get("exif"),
        "nclx_profile": codes and colour.nclx_profile(*codes),
        "light_levels": {key: info[key] for key in LIGHT_LEVELS if info.get(key)},
        "left_behind": [name for name, present in parts.items() if present],
    }


def write_heic(channels: np.ndarray, options: dict[str, Any], path: Path) -> None:
    import pillow_heif

    mode = ("L", "LA", "RGB", "RGBA")[np.atleast_3d(channels).shape[2] - 1] + (";16" if channels.itemsize > 1 else "")
    options = options | options.get("nclx_profile", {}) | options.get("light_levels", {})
    pillow_heif.encode(mode, channels.shape[1::-1], channels.tobytes(), path, **options)


def write_avif(channels: np.ndarray, options: dict[str, Any], path: Path) -> None:
    if channels.dtype == np.uint16:
        flags = [cv2.IMWRITE_AVIF_DEPTH, 10, cv2.IMWRITE_AVIF_QUALITY, options["quality"]]
        data = bytearray(encode(".avif", channels >> 6, options, flags))
    else:
        subsampling = "4:0:0" if channels.ndim == 2 else "4:2:0"
        Image.fromarray(channels).save(file := io.BytesIO(), "AVIF", subsampling=subsampling, **options)
        data = bytearray(file.getbuffer())
    if codes := colour.code_points(options):  # neither encoder takes them, and this box overrides the stream's own
        struct.pack_into(">HH", data, data.index(b"colrnclx") + 8, *codes)
    path.write_bytes(data)
