"""PNG's text and colour chunks, and its 16-bit colour."""

import io
import os
import struct
import zlib
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from derain_core.media.formats.opencv import encode
from derain_core.media.metadata import colour, iptc

SIGNATURE = b"\x89PNG\r\n\x1a\n"
HEADER_BYTES = 33  # the signature and IHDR, after which metadata may follow
COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")
MAX_DEFLATE_RATIO = 1032
XMP_KEY, COMMENT_KEY = "XML:com.adobe.xmp", "Comment"
PROFILE_KEY = "Raw profile type {}"  # ImageMagick's and ExifTool's way to store any block as text


def is_png(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(len(SIGNATURE)) == SIGNATURE


def with_text_inflated(file: BinaryIO) -> BinaryIO:
    """Pillow refuses compressed text over 1 MB, by a limit that is the whole process's. Plain text may have 64 MB."""
    found = _chunks(file, (b"zTXt", b"iTXt"))
    large = [chunk for chunk in found if len(chunk[2]) * MAX_DEFLATE_RATIO > PngImagePlugin.MAX_TEXT_CHUNK]
    if not large:
        return file
    copy, room = io.BytesIO(), PngImagePlugin.MAX_TEXT_MEMORY
    file.seek(0)
    for offset, kind, data in large:
        copy.write(file.read(offset - file.tell()))
        file.seek(len(data) + 12, os.SEEK_CUR)
        key, _, rest = data.partition(b"\0")
        with suppress(zlib.error, ValueError):  # damaged text costs only itself
            if kind == b"zTXt":
                kind, data = b"tEXt", key + b"\0" + zlib.decompressobj().decompress(rest[1:], max(room, 1))
            elif rest.startswith(b"\1"):
                *names, text = rest[2:].split(b"\0", 2)
                data = b"\0".join([key, b"", b"", *names, zlib.decompressobj().decompress(text, max(room, 1))])
            room -= len(data)
            PngImagePlugin.putchunk(copy, kind, data)
    copy.write(file.read())
    return copy


def read_metadata(image: PngImagePlugin.PngImageFile, file: BinaryIO | None) -> dict[str, Any]:
    text = {key: value for key, value in image.text.items() if isinstance(value, str)}
    chunks = {kind: data for _, kind, data in _chunks(file, COLOUR_CHUNKS, b"IDAT")} if file else {}
    codes = chunks.pop(b"cICP", b"")
    return {
        "exif": _pop_profile(text, "exif") or _pop_profile(text, "APP1") or image.info.get("exif"),
        "xmp": text.pop(XMP_KEY, "").encode() or _pop_profile(text, "xmp"),
        "iptc": iptc.from_resources(_pop_profile(text, "iptc")),
        "comment": text.pop(COMMENT_KEY, "").encode(),
        "png_text": text,
        "png_colour": chunks,
        "nclx_profile": colour.nclx_profile(*codes[:2]) if len(codes) == 4 else None,
    }


def _chunks(file: BinaryIO, kinds: Container[bytes], until: bytes = b"IEND") -> Iterator[tuple[int, bytes, bytes]]:
    """The offset, kind and data of each chunk of these kinds."""
    offset = file.seek(len(SIGNATURE))
    while len(header := file.read(8)) == 8 and header[4:].isalpha() and header[4:] != until:
        size, kind = struct.unpack(">I4s", header)
        if kind in kinds:
            yield offset, kind, file.read(size)
        offset = file.seek(offset + size + 12)


def _pop_profile(text: dict[str, str], name: str) -> bytes:
    with suppress(ValueError):
        return bytes.fromhex(text.pop(PROFILE_KEY.format(name), "").split("\n", 3)[-1])  # after its name and length
    return b""


def write_png(channels: np.ndarray, metadata: dict[str, Any], path: Path) -> None:
    """OpenCV's pixels, which take half of Pillow's time, behind the metadata chunks that Pillow gives a blank."""
    info = _info(metadata)
    if channels.shape[2:] == (2,):  # OpenCV has no grey with alpha
        Image.fromarray(channels).save(plain := io.BytesIO(), "PNG")
        data = memoryview(plain.getvalue())
    else:
        data = encode(".png", channels, {}, [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP])
    Image.new("L", (1, 1)).save(blank := io.BytesIO(), "PNG", pnginfo=info, **metadata)
    chunks = dict(metadata.get("png_colour", {}))
    if codes := colour.code_points(metadata):
        chunks[b"cICP"] = bytes([*codes, 0, 1])  # RGB, at full range
    with path.open("wb") as file:
        file.write(data[:HEADER_BYTES])
        for kind, content in chunks.items():
            PngImagePlugin.putchunk(file, kind, content)
        file.writelines([blank.getvalue()[HEADER_BYTES : blank.getvalue().rindex(b"IDAT") - 4], data[HEADER_BYTES:]])


def _info(metadata: dict[str, Any]) -> PngImagePlugin.PngInfo:
    info = PngImagePlugin.PngInfo()
    for key, value in metadata.get("png_text", {}).items():
        info.add_text(key, value)
    if "xmp" in metadata:
        info.add_itxt(XMP_KEY, metadata["xmp"].decode(errors="replace"))
    if comment := metadata.get("comment"):  # JPEG names no encoding, so what is not UTF-8 keeps its bytes
        text = comment.decode(errors="ignore")
        info.add_text(COMMENT_KEY, text if text.encode() == comment else comment)
    if "iptc" in metadata:
        resource = iptc.to_resource(metadata["iptc"])
        lines = resource.hex("\n", -36)
        info.add_text(PROFILE_KEY.format("iptc"), f"\niptc\n{len(resource):8}\n{lines}\n")
    return info
