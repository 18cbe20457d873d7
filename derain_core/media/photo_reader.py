"""Reads a photo. Pillow identifies and checks every file; samples deeper than it can hold are decoded again."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from derain_core.errors import DerainError
from derain_core.media.faults import FileError, as_file_error, check_input, warn
from derain_core.media.formats import heif, jpeg, jpeg_xl, png, raw, tiff
from derain_core.media.metadata.tags import TagFile
from derain_core.media.photo import MAX_PHOTO_PIXELS, Photo
from derain_core.media.photo_metadata import orientation_of, read_metadata
from derain_core.media.pixels import swap_red_blue, to_depth

PILLOW_FORMATS = ["JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF"]
DAMAGED = "is damaged or cut short"
SEVERAL = "holds several pictures, and all but one would be lost"

Picture = Path | Image.Image | np.ndarray


def read_photo(path: str | Path) -> Photo:
    return _read(Path(path), with_metadata=True)


def read_picture(picture: Picture) -> Photo:
    if isinstance(picture, np.ndarray):
        return Photo.from_channels(picture)
    return from_image(picture) if isinstance(picture, Image.Image) else read_photo(picture)


def file_of(picture: Picture) -> Path | None:
    name = picture if isinstance(picture, Path) else getattr(picture, "filename", None)
    return Path(name) if name and Path(name).exists() else None


def read_pixels(path: Path) -> np.ndarray:
    """Only the upright picture, as H×W×3 uint8."""
    return to_depth(_read(path, with_metadata=False).pixels, deep=False)


def _read(path: Path, with_metadata: bool) -> Photo:
    with _open_file(path) as original:
        if raw.is_raw(original, path):
            with _raw_header(original, path), as_file_error(path, raw.UNREADABLE):
                return raw.develop(original)
        file = _for_pillow(original, path)
        with _open_image(file, path) as image:
            # A camera's JPEG or HEIC has one main picture, and a TIFF's pages have been counted.
            if image.format not in ("MPO", "HEIF", "TIFF") and getattr(image, "is_animated", False):
                raise FileError(path, f"{SEVERAL}{'; derain video takes it' if image.format == 'GIF' else ''}")
            if image.mode in ("I", "F"):
                raise FileError(path, "has signed or 32-bit samples; save it with 8 or 16 bits")
            loaded = _loaded(image, file, path)
            deep = _deep_channels(loaded, file, path)
            orientation, metadata = (
                read_metadata(loaded, file, original) if with_metadata else (orientation_of(loaded), {})
            )
            return Photo.from_channels(orientation.apply(_channels(loaded) if deep is None else deep), metadata)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """For the size, from the header where it can be. A failure inside the block is reported as damage to the file."""
    with _open_file(path) as file:
        is_raw = raw.is_raw(file, path)
        with _raw_header(file, path) if is_raw else _open_image(_for_pillow(file, path), path) as image:
            yield image


def from_image(image: Image.Image) -> Photo:
    """The upright photo in a Pillow image."""
    with as_file_error(Path(getattr(image, "filename", "") or "the image"), DAMAGED):
        channels = _channels(image)
        orientation, metadata = read_metadata(image)
    return Photo.from_channels(orientation.apply(channels), metadata)


def is_animation(path: Path) -> bool:
    """Whether a file that is named as a GIF is a clip. One that cannot be read is left for its reader to report."""
    try:
        with open_image(path) as image:
            return getattr(image, "is_animated", False)
    except FileError:
        return False


@contextmanager
def _open_file(path: Path) -> Iterator[BinaryIO]:
    check_input(path)
    with as_file_error(path, DAMAGED), path.open("rb") as file:
        yield file


def _for_pillow(file: BinaryIO, path: Path) -> BinaryIO:
    """The file, or a copy in a form from which Pillow reads the right picture."""
    if jpeg_xl.is_jpeg_xl(file):
        return jpeg_xl.to_png(path)
    if png.is_png(file):
        return png.with_text_inflated(file)
    tags = TagFile(file)
    pages = tiff.full_pages(tags)
    if len(pages) > 1:
        raise FileError(path, SEVERAL)
    return tiff.starting_at(tags, pages[0]) if pages else file


def _open_image(file: BinaryIO, path: Path) -> Image.Image:
    try:
        return _within_limit(_identify(file, path), path)
    except (UnidentifiedImageError, SyntaxError):
        kinds = "JPEG, PNG, WebP, TIFF, BMP, GIF, HEIC, AVIF, JPEG XL or RAW"
        raise FileError(path, f"is not a readable {kinds} photo") from None
    except Image.DecompressionBombError:
        raise _too_large(path, 2 * (Image.MAX_IMAGE_PIXELS or 0)) from None


def _identify(file: BinaryIO, path: Path) -> Image.Image:
    try:
        return Image.open(file, formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        import pillow_heif  # only now: a training host may lack it

        if not pillow_heif.is_supported(path):
            raise
        return pillow_heif.HeifImageFile(path)  # registering it would change `Image.open` for the whole process


def _raw_header(file: BinaryIO, path: Path) -> Image.Image:
    """An image of the right size, with no pixels."""
    with as_file_error(path, raw.UNREADABLE):
        return _within_limit(Image.new("1", raw.raw_size(file), None), path)


def _within_limit(image: Image.Image, path: Path) -> Image.Image:
    if image.width * image.height > MAX_PHOTO_PIXELS:
        raise _too_large(path, MAX_PHOTO_PIXELS)
    return image


def _too_large(path: Path, limit: int) -> FileError:
    whose = " that PIL.Image.MAX_IMAGE_PIXELS sets" if limit < MAX_PHOTO_PIXELS else ""
    return FileError(path, f"is over the limit of {min(limit, MAX_PHOTO_PIXELS) / 10**6:.3g} megapixels{whose}")


def _loaded(image: Image.Image, file: BinaryIO, path: Path) -> Image.Image:
    try:
        image.load()
    except OSError:
        file.seek(0)
        if image.format != "JPEG" or not (whole := jpeg.with_end_marker(file.read())):
            raise
        warn(path, "lacks its end marker, but its picture is whole")
        return Image.open(io.BytesIO(whole))
    return image


def _channels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):
        grey = np.array(image, np.uint16)
        if image.format != "TIFF":
            return grey
        # At this depth Pillow neither scales a TIFF nor heeds WhiteIsZero.
        grey = _full_scale(grey, _tiff_depth(image))
        return ~grey if image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0 else grey
    if image.mode in ("I", "F"):
        raise DerainError(f"pixels must have 8 or 16 bits, not Pillow's mode {image.mode}")
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        return np.array(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))
    mode = ("L" if _is_grey(image) else "RGB") + ("A" if image.has_transparency_data else "")
    return np.array(image if image.mode == mode else image.convert(mode))


def _is_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA", "La")


def _deep_channels(image: Image.Image, file: BinaryIO, path: Path) -> np.ndarray | None:
    """The file's samples at 16 bits, where Pillow has cut them to 8."""
    bits = _bit_depth(image, file)
    if bits <= 8 or image.mode == "CMYK" or image.mode.startswith("I;16"):
        return None
    if image.format == "AVIF" and not heif.has_deep_avif():
        warn(path, f"is read at 8 of its {bits} bits, as this system's OpenCV has no AVIF")
        return None
    if image.format == "HEIF":
        import pillow_heif

        return _full_scale(np.array(pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)), bits)
    file.seek(0)
    decoded = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if decoded is None:
        raise FileError(path, f"has {bits}-bit samples in a layout that cannot be read")
    return _full_scale(swap_red_blue(decoded), bits)


def _full_scale(channels: np.ndarray, bits: int) -> np.ndarray:
    """Repeating the top bits below takes white to 65535."""
    return channels if bits == 16 else (channels << (16 - bits)) | (channels >> (2 * bits - 16))


def _tiff_depth(image: Image.Image) -> int:
    return int(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1)))


def _bit_depth(image: Image.Image, file: BinaryIO) -> int:
    if image.format == "TIFF":
        return _tiff_depth(image)
    file.seek(0)
    header = file.read(heif.HEADER_BYTES)
    if image.format == "PNG":
        return header[24]
    if image.format == "AVIF":
        flags = header[header.index(b"av1C") + 6]
        return 12 if flags & 0x20 else 10 if flags & 0x40 else 8
    return image.info.get("bit_depth", 8)
