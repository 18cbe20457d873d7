"""JPEG XL, which the FFmpeg binary turns into a PNG with the same depth, colour and EXIF."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from derain_core.media.faults import as_file_error
from derain_core.media.metadata import xmp
from derain_core.media.photo import MAX_PHOTO_PIXELS

SIGNATURES = (b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n")


def is_jpeg_xl(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(12).startswith(SIGNATURES)


def to_png(path: Path) -> BinaryIO:
    from derain_core.media.ffmpeg import run_ffmpeg, url  # imports PyAV, which no other photo needs

    with (
        as_file_error(path, "is a JPEG XL that this system's FFmpeg cannot read as a still"),
        TemporaryDirectory() as folder,
    ):
        png = Path(folder, "picture.png")
        run_ffmpeg(
            *("-xerror", "-format_whitelist", "jpegxl_pipe", "-max_pixels", str(MAX_PHOTO_PIXELS), "-i", url(path)),
            *("-compression_level", "0", "-f", "image2pipe", "-codec", "png", url(png)),
        )
        return io.BytesIO(png.read_bytes())


def read_metadata(file: BinaryIO) -> dict[str, Any]:
    """FFmpeg passes over the XMP box, which may be compressed."""
    file.seek(0)
    data = file.read()
    return {"xmp": xmp.find(data), "left_behind": ["XMP"] if b"brobxml " in data else []}
