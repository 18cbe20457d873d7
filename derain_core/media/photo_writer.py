"""Writes a photo in the format that its suffix names, with all that the format can hold."""

import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, TiffImagePlugin

from derain_core.media.atomic import atomic_output, check_output
from derain_core.media.faults import FileError, blame
from derain_core.media.photo import PHOTO_FORMATS, Photo
from derain_core.media.pixels import swap_red_blue, to_depth


class Format(NamedTuple):
    options: dict[str, Any]
    alpha: bool = True
    deep: bool = True
    max_side: int = 2**31 - 1


FORMATS = {
    "JPEG": Format({"quality": 95, "subsampling": "4:4:4"}, alpha=False, deep=False, max_side=65500),
    "PNG": Format({"compress_type": zlib.Z_RLE}),  # on photos, about the default's size in a fraction of its time
    "WEBP": Format({"lossless": True, "exact": True, "method": 1, "quality": 25}, deep=False, max_side=16383),
    "TIFF": Format({}),
    "BMP": Format({}, alpha=False, deep=False),
    # Tiles bound the encoder's memory.
    "HEIF": Format({"quality": 80, "chroma": 444, "tile_size": 1024, "enc_params": {"preset": "veryfast"}}),
    "AVIF": Format({"quality": 92, "subsampling": "4:4:4", "speed": 8}, max_side=32768),
}
JPEG_SEGMENT_BYTES = 65500
OPENCV_METADATA = {
    "exif": cv2.IMAGE_METADATA_EXIF,
    "xmp": cv2.IMAGE_METADATA_XMP,
    "icc_profile": cv2.IMAGE_METADATA_ICCP,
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
    if name == "TIFF":
        _write_tiff(channels, photo.metadata, path)
    elif name == "HEIF":
        mode = ("L" if photo.grey else "RGB") + ("" if photo.alpha is None else "A") + (";16" if deep else "")
        pillow_heif.encode(mode, channels.shape[1::-1], channels.tobytes(), path, **options)
    elif deep or (name == "PNG" and not photo.metadata and not photo.grey):
        _write_with_opencv(channels, photo.metadata, path)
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
    deep = FORMATS[name].deep and pixels.dtype == np.uint16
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


def _write_with_opencv(channels: np.ndarray, metadata: dict[str, Any], path: Path) -> None:
    """16-bit PNG and 10-bit AVIF, which Pillow cannot write in colour, and bare PNG, in half of Pillow's time."""
    options = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP]
    if path.suffix.lower() == ".avif":
        channels = channels >> 6
        options = [cv2.IMWRITE_AVIF_DEPTH, 10, cv2.IMWRITE_AVIF_QUALITY, FORMATS["AVIF"].options["quality"]]
    blocks = {
        kind: np.frombuffer(metadata[key].removeprefix(b"Exif\0\0"), np.uint8)
        for key, kind in OPENCV_METADATA.items()
        if key in metadata
    }
    done, data = cv2.imencodeWithMetadata(
        path.suffix, swap_red_blue(channels), list(blocks), list(blocks.values()), options
    )
    if not done:
        raise ValueError("the encoder refused the picture")
    path.write_bytes(data.data)


def _write_tiff(channels: np.ndarray, metadata: dict[str, Any], path: Path) -> None:
    """One uncompressed strip behind a directory that Pillow lays out, as no encoder takes both 16 bits and EXIF."""
    height, width, count = np.atleast_3d(channels).shape
    tag = ExifTags.Base
    exif = Image.Exif()
    exif.load(metadata.get("exif", b""))
    tags: dict[int, Any] = {
        **exif,
        **{pointer: exif.get_ifd(pointer) for pointer in (tag.ExifOffset, tag.GPSInfo) if pointer in exif},
        tag.ImageWidth: width,
        tag.ImageLength: height,
        tag.BitsPerSample: (8 * channels.itemsize,) * count,
        tag.SamplesPerPixel: count,
        tag.Compression: 1,
        tag.PhotometricInterpretation: 2 if count > 2 else 1,
        tag.ExtraSamples: None if count % 2 else 2,  # alpha, not premultiplied
        tag.RowsPerStrip: height,
        tag.StripOffsets: 0,  # Pillow adds the directory's length
        tag.StripByteCounts: channels.nbytes,
        tag.InterColorProfile: metadata.get("icc_profile"),
        tag.XMLPacket: metadata.get("xmp"),
    }
    if dpi := metadata.get("dpi"):
        tags |= {tag.XResolution: dpi[0], tag.YResolution: dpi[1], tag.ResolutionUnit: 2}
    tags.get(tag.ExifOffset, {}).pop(tag.ExifInteroperabilityOffset, None)  # an offset into the old file
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    directory.update({key: value for key, value in tags.items() if value is not None})
    with path.open("wb") as file:
        directory.save(file)
        file.write(np.ascontiguousarray(channels, channels.dtype.newbyteorder("<")).data)
