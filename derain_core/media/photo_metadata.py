"""What a photo says about itself, restated for its upright pixels."""

import re
import struct
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

from derain_core.media.pixels import Orientation

Tag = ExifTags.Base
# The main directory's other tags say how the old file stored its pixels, which would be false of the new one.
KEPT_TAGS = (
    *(Tag.ImageDescription, Tag.Make, Tag.Model, Tag.Software, Tag.DateTime, Tag.Artist, Tag.Copyright),
    *(Tag.DocumentName, Tag.HostComputer, Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit),
    *(Tag.Rating, Tag.RatingPercent, Tag.XPTitle, Tag.XPComment, Tag.XPAuthor, Tag.XPKeywords, Tag.XPSubject),
    *(Tag.ExifOffset, Tag.GPSInfo),
)
# What Pillow raises on the malformed EXIF that editors leave behind. That costs a tag, not the photo.
MALFORMED = (SyntaxError, TypeError, ValueError, AttributeError, struct.error)


def read_metadata(image: Image.Image) -> tuple[Orientation, dict[str, Any]]:
    """How to turn the image upright, and the metadata to save with it once it is."""
    exif = Image.Exif()
    with suppress(*MALFORMED):
        exif = image.getexif()
    orientation = Orientation.from_exif(exif.get(Tag.Orientation))
    metadata = {key: image.info.get(key) for key in ("icc_profile", "nclx_profile", "dpi", "xmp")}
    metadata["exif"] = _upright_exif(exif, orientation.size(*image.size))
    if image.mode in ("CMYK", "LAB"):  # the pixels are converted to sRGB
        metadata["icc_profile"] = None
    if metadata["dpi"] in ((0, 0), (1, 1)):  # what Pillow makes of none
        metadata["dpi"] = None
    xmp = metadata["xmp"] if isinstance(metadata["xmp"], bytes) else b""
    metadata["xmp"] = re.sub(rb'(tiff:Orientation(?:="|>))[2-8]', rb"\g<1>1", xmp)
    return orientation, {key: value for key, value in metadata.items() if value}


def _upright_exif(source: Image.Exif, size: tuple[int, int]) -> bytes | None:
    kept = Image.Exif()
    for tag in source.keys() & KEPT_TAGS:
        with suppress(*MALFORMED):
            trial = Image.Exif()
            trial[tag] = _value(source, tag, size)
            trial.tobytes()
            kept[tag] = trial[tag]
    return kept.tobytes() if kept else None


def _value(source: Image.Exif, tag: int, size: tuple[int, int]) -> Any:
    """A tag's value, with directories in place of the offsets that point to them."""
    if tag not in (Tag.ExifOffset, Tag.GPSInfo):
        return source[tag]
    directory = dict(source.get_ifd(tag))
    if directory.pop(ExifTags.IFD.Interop, None):
        with suppress(*MALFORMED):  # in a TIFF it lies in the file, which is closed by now
            directory[ExifTags.IFD.Interop] = source.get_ifd(ExifTags.IFD.Interop)
    if Tag.ExifImageWidth in directory:
        directory[Tag.ExifImageWidth], directory[Tag.ExifImageHeight] = size
    return directory
