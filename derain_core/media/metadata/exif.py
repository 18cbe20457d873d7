"""EXIF, restated for a photo's upright pixels."""

import io

from PIL import TiffTags
from PIL.ExifTags import Base as Tag

from derain_core.media.metadata.tags import Directory, Entry, TagFile, long, pack

PREFIX = b"Exif\0\0"
# The main directory's other tags say how the old file stored its pixels, which would be false of the new one.
KEPT_TAGS = (
    *(Tag.ImageDescription, Tag.Make, Tag.Model, Tag.Software, Tag.DateTime, Tag.Artist, Tag.Copyright),
    *(Tag.DocumentName, Tag.HostComputer, Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit),
    *(Tag.Rating, Tag.RatingPercent, Tag.XPTitle, Tag.XPComment, Tag.XPAuthor, Tag.XPKeywords, Tag.XPSubject),
    *(Tag.ExifOffset, Tag.GPSInfo),
)


def tag_file(exif: bytes) -> TagFile:
    return TagFile(io.BytesIO(exif.removeprefix(PREFIX)))


def upright_exif(order: str, source: Directory, size: tuple[int, int]) -> bytes | None:
    kept = {tag: value for tag, value in source.items() if tag in KEPT_TAGS and not _is_mistyped(tag, value)}
    camera = kept.get(Tag.ExifOffset)
    if isinstance(camera, dict) and Tag.ExifImageWidth in camera:
        sides: Directory = {Tag.ExifImageWidth: long(order, size[0]), Tag.ExifImageHeight: long(order, size[1])}
        kept[Tag.ExifOffset] = camera | sides
    return PREFIX + pack(order, kept) if kept else None


def _is_mistyped(tag: int, value: Entry | Directory) -> bool:
    """Some editors write the resolution as text, on which TIFF readers fail."""
    return isinstance(value, Entry) and value.kind == TiffTags.ASCII and TiffTags.lookup(tag).type == TiffTags.RATIONAL
