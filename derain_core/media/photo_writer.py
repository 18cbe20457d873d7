"""Writes a photo in the format that its suffix names, with all that the format can hold."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pillow_heif
from PIL import Image

from derain_core.media.atomic import atomic_output, check_output
from derain_core.media.deep_formats import has_deep_avif, write_deep_avif, write_png, write_tiff
from derain_core.media.faults import FileError, blame
from derain_core.media.photo import PHOTO_FORMATS, Photo
from derain_core.media.pixels import to_depth


class Format(NamedTuple):
    options: dict[str, Any]
    alpha: bool = True
    deep: bool = True
    max_side: int = 2**31 - 1


# Slower WebP and AVIF settings, or HEIC without tiles, take gigabytes for a large photo.
FORMATS = {
    "JPEG": Format({"quality": 95, "subsampling": "4:4:4"}, alpha=False, deep=False, max_side=65500),
    "PNG": Format({}),
    "WEBP": Format({"lossless": True, "exact": True, "method": 0, "quality": 25}, deep=False, max_side=16383),
    "TIFF": Format({}),
    "BMP": Format({}, alpha=False, deep=False),
    "HEIF": Format({"quality": 80, "chroma": 444, "tile_size": 1024, "enc_params": {"preset": "veryfast"}}),
    "AVIF": Format({"quality": 92, "speed": 9}, max_side=32768),
}
JPEG_SEGMENT_BYTES = 65500


def check_photo_output(photo: Photo, path: Path, overwrite: bool = False, source: Path | None = None) -> None:
    name = PHOTO_FORMATS.get(path.suffix.lower())
    if name is None:
        raise FileError(path, f"must end in one of {' '.join(PHOTO_FORMATS)}")
    if max(photo.pixels.shape[:2]) > FORMATS[name].max_side:
        raise FileError(path, f"{name} holds at most {FORMATS[name].max_side} pixels a side; use .png")
    check_output(path, overwrite, source)


def write_photo(photo: Photo, path: str | Path, overwrite: bool = False) -> None:
    path = Path(path)
    check_photo_output(photo, path, overwrite)
    with blame(path, "cannot be written"), atomic_output(path, overwrite) as draft:
        encode_photo(photo, draft)


def encode_photo(photo: Photo, path: Path) -> None:
    """Writes straight to `path`, for callers that already work in a draft."""
    name = PHOTO_FORMATS[path.suffix.lower()]
    photo = _fit(photo, name)
    channels, options = photo.channels(), FORMATS[name].options | photo.metadata
    deep = channels.dtype == np.uint16
    if name == "AVIF" and photo.grey:
        options["subsampling"] = "4:0:0"
    if name == "PNG":
        write_png(channels, options, path)
    elif name == "TIFF":
        write_tiff(channels, options, path)
    elif name == "HEIF":
        mode = ("L" if photo.grey else "RGB") + ("" if photo.alpha is None else "A") + (";16" if deep else "")
        pillow_heif.encode(mode, channels.shape[1::-1], channels.tobytes(), path, **options)
    elif name == "AVIF" and deep:
        write_deep_avif(channels, options, path)
    else:
        Image.fromarray(channels).save(path, name, **options)


def to_image(photo: Photo) -> Image.Image:
    """The photo as a Pillow image, which holds 16 bits only in plain grey."""
    channels = photo.channels()
    image = Image.fromarray(channels if channels.ndim == 2 else to_depth(channels, deep=False))
    image.info.update(photo.metadata.items())
    return image


def _fit(photo: Photo, name: str) -> Photo:
    """Gives up what the format cannot hold."""
    pixels, alpha, grey, metadata = photo.pixels, photo.alpha, photo.grey, dict(photo.metadata)
    deep = pixels.dtype == np.uint16 and (has_deep_avif() if name == "AVIF" else FORMATS[name].deep)
    pixels, alpha = to_depth(pixels, deep), None if alpha is None else to_depth(alpha, deep)
    if alpha is not None and not FORMATS[name].alpha:  # over white, or the colours under clear pixels would show
        pixels, alpha = 255 - cv2.multiply(255 - pixels, cv2.merge([alpha] * 3), scale=1 / 255), None
    if name == "WEBP" or (alpha is not None and (deep or name == "AVIF")):
        grey = False
    if metadata.get("icc_profile", b"")[16:20] != (b"GRAY" if grey else b"RGB "):
        metadata.pop("icc_profile", None)
    if name == "JPEG":
        metadata = {k: v for k, v in metadata.items() if k not in ("exif", "xmp") or len(v) < JPEG_SEGMENT_BYTES}
    return replace(photo, pixels=pixels, alpha=alpha, grey=grey, metadata=metadata)
