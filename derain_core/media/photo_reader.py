"""Reads a photo. Pillow identifies and checks every file; samples deeper than it can hold are decoded again."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageSequence, UnidentifiedImageError

from derain_core.errors import DerainError
from derain_core.media.deep_formats import has_deep_avif
from derain_core.media.faults import FileError, blame, check_input
from derain_core.media.photo import MAX_PHOTO_PIXELS, PHOTO_FORMATS, Photo
from derain_core.media.photo_metadata import read_metadata
from derain_core.media.pixels import swap_red_blue

PILLOW_FORMATS = [name for name in dict.fromkeys(PHOTO_FORMATS.values()) if name != "HEIF"]


def read_photo(path: str | Path) -> Photo:
    path = Path(path)
    with open_image(path) as image:
        if _picture_count(image) > 1:
            raise FileError(path, "holds several pictures, and all but one would be lost")
        if image.mode in ("I", "F"):
            raise FileError(path, "has signed or 32-bit samples; save it with 8 or 16 bits")
        image.load()
        return from_image(image, _deep_channels(image, path))


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Reads only the header. A failure inside the block is reported as damage to the file."""
    check_input(path)
    with blame(path, "is damaged or cut short"):
        try:
            image = _open(path)
        except (UnidentifiedImageError, SyntaxError):
            raise FileError(path, "is not a readable JPEG, PNG, WebP, TIFF, BMP, HEIC or AVIF photo") from None
        except Image.DecompressionBombError:
            raise _too_large(path, 2 * (Image.MAX_IMAGE_PIXELS or 0)) from None
        with image:
            if image.width * image.height > MAX_PHOTO_PIXELS:
                raise _too_large(path, MAX_PHOTO_PIXELS)
            yield image


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        if not pillow_heif.is_supported(path):
            raise
        return pillow_heif.HeifImageFile(path)  # registering it would change `Image.open` for the whole process


def _too_large(path: Path, limit: int) -> FileError:
    whose = " that PIL.Image.MAX_IMAGE_PIXELS sets" if limit < MAX_PHOTO_PIXELS else ""
    return FileError(path, f"is over the limit of {min(limit, MAX_PHOTO_PIXELS) / 10**6:.3g} megapixels{whose}")


def from_image(image: Image.Image, channels: np.ndarray | None = None) -> Photo:
    """The upright photo in a Pillow image. `channels` stands in for the image's own pixels."""
    if channels is None:
        channels = _channels(image)
    orientation, metadata = read_metadata(image)
    return Photo.from_channels(orientation.apply(channels), metadata)


def _picture_count(image: Image.Image) -> int:
    if image.format == "TIFF":  # the lowest bit marks a thumbnail
        count = sum(
            not page.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1 for page in ImageSequence.Iterator(image)
        )
        image.seek(0)
        return count
    # A camera's JPEG or HEIC has one main picture; the others are previews, gain maps and depth.
    return 1 if image.format in ("MPO", "HEIF") else getattr(image, "n_frames", 1)


def _channels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):
        return np.array(image, np.uint16)
    if image.mode in ("I", "F"):
        raise DerainError(f"pixels must have 8 or 16 bits, not Pillow's mode {image.mode}")
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        return np.array(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))
    mode = ("L" if _is_grey(image) else "RGB") + ("A" if image.has_transparency_data else "")
    return np.array(image if image.mode == mode else image.convert(mode))


def _is_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA", "La")


def _deep_channels(image: Image.Image, path: Path) -> np.ndarray | None:
    """The file's samples at 16 bits, where Pillow has cut them to 8."""
    bits = _bit_depth(image, path)
    if bits <= 8 or image.mode == "CMYK" or image.mode.startswith("I;16"):
        return None
    if image.format == "AVIF" and not has_deep_avif():
        loss = FileError(path, f"is read at 8 of its {bits} bits, as this system's OpenCV has no AVIF")
        logging.getLogger(__name__).warning("%s", loss)
        return None
    if image.format == "HEIF":
        channels = np.array(pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False))
    else:
        decoded = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if decoded is None:
            raise FileError(path, f"has {bits}-bit samples in a layout that cannot be read")
        channels = swap_red_blue(decoded)
    if bits < 16:  # repeating the top bits below takes white to 65535
        channels = (channels << (16 - bits)) | (channels >> (2 * bits - 16))
    return channels


def _bit_depth(image: Image.Image, path: Path) -> int:
    if image.format == "TIFF":
        return int(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1)))
    with path.open("rb") as file:
        header = file.read(1 << 16)
    if image.format == "PNG":
        return header[24]
    if image.format == "AVIF":
        flags = header[header.index(b"av1C") + 6]
        return 12 if flags & 0x20 else 10 if flags & 0x40 else 8
    return image.info.get("bit_depth", 8)
