"""JPEG's segments that Pillow passes over: extended XMP, IPTC, comments and the gain map of an HDR photo."""

import hashlib
import io
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, JpegImagePlugin
from PIL.TiffTags import UNDEFINED

from derain_core.media.metadata import iptc, xmp
from derain_core.media.metadata.exif import tag_file
from derain_core.media.metadata.tags import Entry, long, pack
from derain_core.media.pixels import Orientation

SEGMENT_BYTES = 65533
XMP_BYTES = 65000  # leaves room for the declarations below
START, END = b"\xff\xd8", b"\xff\xd9"
XMP = b"http://ns.adobe.com/xap/1.0/\0"
EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
EXTENSION_HEADER = struct.Struct(f">{len(EXTENDED_XMP)}s32sII")  # then the whole's digest and length, and the offset
ISO_GAIN_MAP = b"urn:iso:std:iso:ts:21496:-1\0"
GAIN_MAP_MARKS = (b"hdrgm:", ISO_GAIN_MAP, b"HDRGainMap")  # Google's and Adobe's, ISO's, Apple's
MPF, MP_VERSION, MP_COUNT, MP_ENTRIES = b"MPF\0", 0xB000, 0xB001, 0xB002
MP_PREVIEW, MP_PRIMARY = 1, 3  # the second byte of a picture's attributes
EXTENSION_NOTE = (
    b'<rdf:Description rdf:about="" xmlns:xmpNote="http://ns.adobe.com/xmp/note/" xmpNote:HasExtendedXMP="%b"/>'
)
GAIN_MAP_NOTE = (
    b'<rdf:Description rdf:about="" xmlns:Container="http://ns.google.com/photos/1.0/container/"'
    b' xmlns:Item="http://ns.google.com/photos/1.0/container/item/"'
    b' xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"><Container:Directory><rdf:Seq>'
    b'<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="Primary" Item:Mime="image/jpeg"/></rdf:li>'
    b'<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="GainMap" Item:Mime="image/jpeg"'
    b' Item:Length="%d"/></rdf:li></rdf:Seq></Container:Directory></rdf:Description>'
)


def with_end_marker(data: bytes) -> bytes | None:
    """The file completed, if it lacks nothing else: then no filling before the marker changes a pixel."""
    first, second = (Image.open(io.BytesIO(data + filling + END)).tobytes() for filling in (b"", b"\xaa" * 256))
    return data + END if first == second else None


def read_metadata(
    image: JpegImagePlugin.JpegImageFile, file: BinaryIO | None, orientation: Orientation
) -> dict[str, Any]:
    parts = sorted(data for _, data in image.applist if data.startswith(EXTENDED_XMP))
    metadata = {
        "comment": b"\n".join(data.rstrip(b"\0") for name, data in image.applist if name == "COM"),
        "extended_xmp": b"".join(part[EXTENSION_HEADER.size :] for part in parts),
        "iptc": image.info.get("photoshop", {}).get(iptc.RESOURCE),
    }
    for picture in _further_pictures(image, file) if file else ():
        if any(mark in picture[:SEGMENT_BYTES] for mark in GAIN_MAP_MARKS):
            metadata["gain_map"] = picture if orientation == Orientation() else _turned(picture, orientation)
        else:
            metadata["left_behind"] = ["further pictures"]
    return metadata


def _further_pictures(image: Image.Image, file: BinaryIO) -> list[bytes]:
    """Those that the multi-picture index lists, but for previews."""
    index = tag_file(image.info.get("mp", b""))
    table = index.entries(index.first)[0].get(MP_ENTRIES, Entry(UNDEFINED, b"")).data
    rows = [struct.unpack_from(f"{index.order}3I", table, row) for row in range(16, len(table) - 15, 16)]
    places = [(offset, size) for attributes, size, offset in rows if attributes >> 16 & 0xFF != MP_PREVIEW]
    if not places:
        return []
    file.seek(0)
    data = file.read()
    data = data[data.index(MPF + image.info["mp"]) + len(MPF) :]  # offsets count from the index
    return [data[offset : offset + size] for offset, size in places if data.startswith(START, offset)]


def _turned(gain_map: bytes, orientation: Orientation) -> bytes:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(gain_map))
    kept = (_segment(int(name[3:]), data) for name, data in image.applist if name == "APP2" or data.startswith(XMP))
    upright = Image.fromarray(orientation.apply(np.array(image)))
    upright.save(result := io.BytesIO(), "JPEG", quality=95, subsampling="4:4:4", extra=b"".join(kept))
    return result.getvalue()


def write_jpeg(channels: np.ndarray, options: dict[str, Any], path: Path) -> None:
    gain_map = options.get("gain_map", b"")
    segments = _xmp_segments(options.get("xmp", b""), options.get("extended_xmp", b""), gain_map)
    if "iptc" in options:
        segments.append(_segment(13, b"Photoshop 3.0\0" + iptc.to_resource(options["iptc"])))
    if ISO_GAIN_MAP in gain_map:
        segments.append(_segment(2, ISO_GAIN_MAP + bytes(4)))  # the main picture states only the version
    if gain_map:
        segments.append(blank_index := _index(0, 0, 0))
    Image.fromarray(channels).save(file := io.BytesIO(), "JPEG", **options | {"xmp": None}, extra=b"".join(segments))
    data = file.getvalue()
    if gain_map:
        origin = data.index(blank_index) + 4 + len(MPF)
        data = data.replace(blank_index, _index(len(data), len(gain_map), len(data) - origin), 1) + gain_map
    path.write_bytes(data)


def _xmp_segments(packet: bytes, extension: bytes, gain_map: bytes) -> list[bytes]:
    if len(packet) > XMP_BYTES - len(GAIN_MAP_NOTE):
        packet, extension = b"", xmp.merged(packet, extension)
    digest = hashlib.md5(extension, usedforsecurity=False).hexdigest().upper().encode()
    if extension:
        packet = xmp.with_description(packet, EXTENSION_NOTE % digest)
    if b"hdrgm:" in gain_map:
        packet = xmp.with_description(packet, GAIN_MAP_NOTE % len(gain_map))
    parts = [XMP + packet] if packet else []
    for at in range(0, len(extension), XMP_BYTES):
        parts.append(EXTENSION_HEADER.pack(EXTENDED_XMP, digest, len(extension), at) + extension[at : at + XMP_BYTES])
    return [_segment(1, part) for part in parts]


def _index(main_size: int, map_size: int, map_offset: int) -> bytes:
    table = struct.pack(">8I", MP_PRIMARY << 16, main_size, 0, 0, 0, map_size, map_offset, 0)
    entries = {MP_VERSION: Entry(UNDEFINED, b"0100"), MP_COUNT: long(">", 2), MP_ENTRIES: Entry(UNDEFINED, table)}
    return _segment(2, MPF + pack(">", {**entries}))


def _segment(number: int, data: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, 0xE0 + number, len(data) + 2) + data
