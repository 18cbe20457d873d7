"""Writes a photo in the format that its suffix names, with all that the format can hold, and says what it cannot."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from derain_core.media.atomic import atomic_output, check_output
from derain_core.media.faults import FileError, as_file_error, warn_of_losses
from derain_core.media.formats.heif import has_deep_avif, write_avif, write_heic
from derain_core.media.formats.jpeg import SEGMENT_BYTES, write_jpeg
from derain_core.media.formats.png import write_png
from derain_core.media.formats.tiff import write_tiff
from derain_core.media.metadata import colour, xmp
from derain_core.media.photo import PHOTO_FORMATS, Photo
from derain_core.media.pixels import to_depth


class Format(NamedTuple):
    write: Callable[[np.ndarray, dict[str, Any], Path], None]
    options: dict[str, Any]
    holds: tuple[str, ...]  # keys of the metadata
    alpha: bool = True
    deep: bool = True
    max_side: int = 2**31 - 1


def _write_with_pillow(name: str, channels: np.ndarray, options: dict[str, Any], path: Path) -> None:
    """Through memory: given a file, Pillow does not notice when a full disk cuts its last write short."""
    Image.fromarray(channels).save(file := io.BytesIO(), name, **options)
    path.write_bytes(file.getvalue())


USUAL = ("exif", "xmp", "icc_profile")
# Slower WebP and AVIF settings, or HEIC without tiles, take gigabytes for a large photo.
FORMATS = {
    "JPEG": Format(
        write_jpeg,
        {"quality": 95, "subsampling": "4:4:4"},
        (*USUAL, "extended_xmp", "iptc", "comment", "gain_map"),
        alpha=False,
        deep=False,
        max_side=65500,
    ),
    "PNG": Format(write_png, {}, (*USUAL, "iptc", "comment", "png_text", "png_colour", "nclx_profile")),
    "WEBP": Format(
        partial(_write_with_pillow, "WEBP"),
        {"lossless": True, "exact": True, "method": 0, "quality": 25},
        USUAL,
        deep=False,
        max_side=16383,
    ),
    "TIFF": Format(write_tiff, {}, (*USUAL, "iptc", "geotiff")),
    "BMP": Format(partial(_write_with_pillow, "BMP"), {}, (), alpha=False, deep=False),
    "HEIF": Format(
        write_heic,
        {"quality": 80, "chroma": 444, "tile_size": 1024, "enc_params": {"preset": "veryfast"}},
        (*USUAL, "nclx_profile", "light_levels"),
    ),
    "AVIF": Format(write_avif, {"quality": 92, "speed": 9}, (*USUAL, "nclx_profile"), max_side=32768),
}
LOSS_NAMES = {
    "exif": "EXIF",
    "xmp": "XMP",
    "icc_profile": "colour profile",
    "iptc": "IPTC",
    "comment": "comment",
    "png_text": "PNG text",
    "geotiff": "GeoTIFF tags",
    "gain_map": "gain map",
    "light_levels": "HDR light levels",
}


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
    with as_file_error(path, "cannot be written"), atomic_output(path, overwrite) as draft:
        lost = encode_photo(photo, draft)
    warn_of_losses(path, lost)


def encode_photo(photo: Photo, path: Path) -> list[str]:
    """Writes straight to `path`, for callers that already work in a draft. Returns the names of what is lost."""
    name = PHOTO_FORMATS[path.suffix.lower()]
    fitted = _fit_pixels(photo, name)
    metadata, lost = _fit_metadata(fitted, name)
    if fitted.pixels.dtype != photo.pixels.dtype:
        lost.append("depth beyond 8 bits")
    if fitted.alpha is None and photo.is_transparent:
        lost.append("transparency")
    FORMATS[name].write(fitted.channels(), FORMATS[name].options | metadata, path)
    return lost


def to_image(photo: Photo) -> Image.Image:
    """The photo as a Pillow image, which holds 16 bits only in plain grey."""
    channels = photo.channels()
    image = Image.fromarray(channels if channels.ndim == 2 else to_depth(channels, deep=False))
    image.info.update(photo.metadata.items())
    return image


def _fit_pixels(photo: Photo, name: str) -> Photo:
    pixels, alpha, grey = photo.pixels, photo.alpha, photo.grey
    deep = pixels.dtype == np.uint16 and (has_deep_avif() if name == "AVIF" else FORMATS[name].deep)
    pixels, alpha = to_depth(pixels, deep), None if alpha is None else to_depth(alpha, deep)
    if alpha is not None and not FORMATS[name].alpha:  # over white, or the colours under clear pixels would show
        pixels, alpha = 255 - cv2.multiply(255 - pixels, cv2.merge([alpha] * 3), scale=1 / 255), None
    if name == "WEBP" or (alpha is not None and (deep or name == "AVIF")):
        grey = False
    return replace(photo, pixels=pixels, alpha=alpha, grey=grey)


def _fit_metadata(photo: Photo, name: str) -> tuple[dict[str, Any], list[str]]:
    metadata, holds = dict(photo.metadata), set(FORMATS[name].holds)
    lost = list(metadata.pop("left_behind", ()))
    if "extended_xmp" in metadata.keys() - holds:
        metadata["xmp"] = xmp.merged(metadata.get("xmp", b""), metadata.pop("extended_xmp"))
    tags = "nclx_profile" if "nclx_profile" in metadata else "png_colour"
    if tags in metadata.keys() - holds:
        del metadata[tags]
        space = colour.stated_space(photo.metadata)
        if space is None and "icc_profile" not in metadata:
            lost.append("colour tags, so it will look wrong (.png, .heic and .avif hold them)")
        elif space and (profile := colour.icc_profile(space)):
            metadata.setdefault("icc_profile", profile)
    if metadata.get("icc_profile", b"")[16:20] != (b"GRAY" if photo.grey else b"RGB "):
        holds.discard("icc_profile")
    if name == "JPEG":  # each of these must fit one segment
        holds -= {key for key in ("exif", "iptc", "comment") if len(metadata.get(key, b"")) > SEGMENT_BYTES - 30}
    unheld = [key for key in LOSS_NAMES if key in metadata and key not in holds]
    return {key: metadata[key] for key in metadata if key not in unheld}, [*map(LOSS_NAMES.__getitem__, unheld), *lost]
