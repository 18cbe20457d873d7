"""Writers for the formats that hold more than 8 bits of colour, which Pillow cannot."""

import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from derain_core.media.pixels import swap_red_blue

PNG_HEADER_BYTES = 33  # the signature and IHDR, after which metadata may follow
OPENCV_METADATA = {
    "exif": cv2.IMAGE_METADATA_EXIF,
    "xmp": cv2.IMAGE_METADATA_XMP,
    "icc_profile": cv2.IMAGE_METADATA_ICCP,
}


def write_png(channels: np.ndarray, metadata: dict[str, Any], path: Path) -> None:
    """OpenCV's pixels, which take half of Pillow's time, behind the metadata chunks that Pillow gives a blank."""
    text = PngImagePlugin.PngInfo()
    if "xmp" in metadata:
        text.add_itxt("XML:com.adobe.xmp", metadata["xmp"].decode(errors="replace"))
    if channels.shape[2:] == (2,):  # OpenCV has no grey with alpha
        Image.fromarray(channels).save(path, "PNG", pnginfo=text, **metadata)
        return
    Image.new("L", (1, 1)).save(blank := io.BytesIO(), "PNG", pnginfo=text, **metadata)
    chunks = blank.getvalue()[PNG_HEADER_BYTES : blank.getvalue().rindex(b"IDAT") - 4]
    data = _encode(".png", swap_red_blue(channels), {}, [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP])
    with path.open("wb") as file:
        file.writelines([data[:PNG_HEADER_BYTES], chunks, data[PNG_HEADER_BYTES:]])


def has_deep_avif() -> bool:
    """OpenCV is built without AVIF for Windows. There it goes through Pillow, at 8 bits."""
    return cv2.haveImageWriter(".avif")


def write_deep_avif(channels: np.ndarray, options: dict[str, Any], path: Path) -> None:
    blocks = {
        kind: np.frombuffer(options[key].removeprefix(b"Exif\0\0"), np.uint8)
        for key, kind in OPENCV_METADATA.items()
        if key in options
    }
    flags = [cv2.IMWRITE_AVIF_DEPTH, 10, cv2.IMWRITE_AVIF_QUALITY, options["quality"]]
    path.write_bytes(_encode(".avif", swap_red_blue(channels >> 6), blocks, flags))


def _encode(suffix: str, bgr: np.ndarray, blocks: dict[int, np.ndarray], flags: list[int]) -> memoryview:
    done, data = cv2.imencodeWithMetadata(suffix, bgr, list(blocks), list(blocks.values()), flags)
    if not done:
        raise ValueError("the encoder refused the picture")
    return data.ravel().data


def write_tiff(channels: np.ndarray, metadata: dict[str, Any], path: Path) -> None:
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
