"""TIFF's pages and its own tags. No encoder takes both 16 bits and EXIF, so the file is laid out here."""

import io
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL.ExifTags import Base as Tag
from PIL.TiffTags import BYTE, LONG, UNDEFINED

from derain_core.media.metadata.exif import tag_file
from derain_core.media.metadata.tags import Directory, Entry, TagFile, long, pack, rational, shorts

GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113, 50844)  # GeoTIFF's, GDAL's and the RPC model
PHOTOSHOP_LAYERS = 37724
PREVIEW_OR_MASK = 0b101  # bits of NewSubfileType


def pages(tags: TagFile) -> dict[int, dict[int, Entry]]:
    """Every directory that holds a picture, by its offset."""
    found: dict[int, dict[int, Entry]] = {}
    waiting = [tags.first]
    while waiting:
        if (offset := waiting.pop()) and offset not in found:
            found[offset], following = tags.entries(offset)
            waiting += [following, *tags.integers(found[offset].get(Tag.SubIFDs))]
    return {offset: page for offset, page in found.items() if Tag.ImageWidth in page}


def full_pages(tags: TagFile) -> list[int]:
    kinds = {offset: sum(tags.integers(page.get(Tag.NewSubfileType))) for offset, page in pages(tags).items()}
    return [offset for offset, kind in kinds.items() if not kind & PREVIEW_OR_MASK]


def starting_at(tags: TagFile, offset: int) -> BinaryIO:
    """The file with the page at `offset` as its first, which is the one that decoders read."""
    if offset == tags.first:
        return tags.file
    tags.file.seek(0)
    copy = io.BytesIO(tags.file.read())
    tags.pointer.pack_into(copy.getbuffer(), tags.pointer.size, offset)
    return copy


def read_metadata(order: str, page: Directory) -> dict[str, Any]:
    geo = {tag: page[tag] for tag in GEO_TAGS if tag in page}
    blocks = {"iptc": page.get(Tag.IPTCNAA), "xmp": page.get(Tag.XMLPacket)}
    return {
        **{key: entry.data for key, entry in blocks.items() if isinstance(entry, Entry)},
        "geotiff": geo and pack(order, geo),
        "left_behind": ["Photoshop layers"] if PHOTOSHOP_LAYERS in page else [],
    }


def write_tiff(channels: np.ndarray, metadata: dict[str, Any], path: Path) -> None:
    """One uncompressed strip, in the byte order of the tags, which a maker note depends on."""
    height, width, count = np.atleast_3d(channels).shape
    order = "<"
    tags: Directory = {}
    for source in (tag_file(metadata[key]) for key in ("exif", "geotiff") if key in metadata):
        order = source.order
        tags |= source.directory(source.first)
    tags |= {
        Tag.ImageWidth: long(order, width),
        Tag.ImageLength: long(order, height),
        Tag.BitsPerSample: shorts(order, *[8 * channels.itemsize] * count),
        Tag.SamplesPerPixel: shorts(order, count),
        Tag.Compression: shorts(order, 1),
        Tag.PhotometricInterpretation: shorts(order, 2 if count > 2 else 1),
        Tag.RowsPerStrip: long(order, height),
        Tag.StripOffsets: long(order, 0),
        Tag.StripByteCounts: long(order, channels.nbytes),
    }
    if count % 2 == 0:
        tags[Tag.ExtraSamples] = shorts(order, 2)  # alpha, not premultiplied
    if "icc_profile" in metadata:
        tags[Tag.InterColorProfile] = Entry(UNDEFINED, metadata["icc_profile"])
    if "xmp" in metadata:
        tags[Tag.XMLPacket] = Entry(BYTE, metadata["xmp"])
    if records := metadata.get("iptc"):  # Photoshop reads them only as whole words
        tags[Tag.IPTCNAA] = Entry(LONG, records + bytes(-len(records) % 4))
    if dpi := metadata.get("dpi"):
        tags |= {Tag.XResolution: rational(order, dpi[0]), Tag.YResolution: rational(order, dpi[1])}
        tags[Tag.ResolutionUnit] = shorts(order, 2)
    tags[Tag.StripOffsets] = long(order, len(pack(order, tags)))
    with path.open("wb") as file:
        file.writelines([pack(order, tags), np.ascontiguousarray(channels, f"{order}u{channels.itemsize}").data])
