"""What a photo says about itself, restated for its upright pixels."""

import re
import struct
from contextlib import suppress
from typing import Any, BinaryIO

from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from derain_core.media.formats import heif, jpeg, jpeg_xl, png, tiff
from derain_core.media.metadata import xmp
from derain_core.media.metadata.exif import tag_file, upright_exif
from derain_core.media.metadata.tags import Directory, TagFile
from derain_core.media.pixels import Orientation

# What Pillow raises on the malformed EXIF that editors leave behind. That costs a tag, not the photo.
MALFORMED = (SyntaxError, TypeError, ValueError, AttributeError, struct.error)
PILLOWS = ("icc_profile", "nclx_profile", "dpi", "xmp", "exif", "comment")


def orientation_of(image: Image.Image) -> Orientation:
    with suppress(*MALFORMED):
        return Orientation.from_exif(image.getexif().get(ExifTags.Base.Orientation))
    return Orientation()


def read_metadata(
    image: Image.Image, file: BinaryIO | None = None, original: BinaryIO | None = None
) -> tuple[Orientation, dict[str, Any]]:
    """How to turn the image upright, and the metadata to save with it once it is.

    `file` is what Pillow read, and `original` the user's file, from which that may have been made.
    """
    metadata: dict[str, Any] = {key: image.info.get(key) for key in PILLOWS}
    orientation = orientation_of(image)
    with suppress(*MALFORMED):
        if image.format == "TIFF" and file is None:
            metadata["exif"] = image.getexif().tobytes()
    metadata |= _of_format(image, file, original, orientation)
    for key in ("exif", "xmp", "comment"):
        metadata[key] = metadata[key] if isinstance(metadata[key], bytes) else b""

    blocks = (file, original) if image.format == "TIFF" and file and original else ()
    page: Directory = {}
    for tags in map(TagFile, reversed(blocks)) if blocks else [tag_file(metadata["exif"])]:
        page |= tags.directory(tags.first)  # a thumbnail that comes first carries the file's tags
    if blocks:
        metadata |= tiff.read_metadata(tags.order, page)
    metadata["exif"] = upright_exif(tags.order, page, orientation.size(*image.size))

    promised = {"gain map": xmp.GAIN_MAP, "motion video": xmp.MOTION}
    missing = [name for name, mark in promised.items() if re.search(mark, metadata["xmp"])]
    if "gain_map" in metadata:
        missing = [name for name in missing if name != "gain map"]
    metadata["left_behind"] = [*metadata.get("left_behind", ()), *missing]
    metadata["xmp"] = xmp.restated(metadata["xmp"])
    if image.mode in ("CMYK", "LAB"):  # the pixels are converted to sRGB
        metadata["icc_profile"] = None
    if metadata["dpi"] in ((0, 0), (1, 1)):  # what Pillow makes of none
        metadata["dpi"] = None
    return orientation, {key: value for key, value in metadata.items() if value}


def _of_format(
    image: Image.Image, file: BinaryIO | None, original: BinaryIO | None, orientation: Orientation
) -> dict[str, Any]:
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        return jpeg.read_metadata(image, file, orientation)
    if isinstance(image, PngImagePlugin.PngImageFile):
        converted = original and jpeg_xl.is_jpeg_xl(original)
        return png.read_metadata(image, file) | (jpeg_xl.read_metadata(original) if original and converted else {})
    if file and image.format == "GIF":
        file.seek(0)
        return {"xmp": xmp.find(file.read())}
    return heif.read_metadata(file) if file and image.format in ("HEIF", "AVIF") else {}
