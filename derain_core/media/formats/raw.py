"""Camera RAW, developed by LibRaw. It is imported late, as most runs never need it."""

from pathlib import Path
from typing import BinaryIO

from PIL.ExifTags import Base as Tag

from derain_core.media.formats import tiff
from derain_core.media.metadata import xmp
from derain_core.media.metadata.exif import upright_exif
from derain_core.media.metadata.tags import TagFile
from derain_core.media.photo import RAW_SUFFIXES, Photo

# Offset and bytes: Canon's CR2, CR3 and CRW, Fujifilm, Olympus, Panasonic and Minolta.
SIGNATURES = (
    (8, b"CR\2"),
    (4, b"ftypcrx "),
    (6, b"HEAPCCDR"),
    (0, b"FUJIFILM"),
    (0, b"IIR"),
    (0, b"IIU"),
    (0, b"\0MRM"),
)
SENSOR_DATA = {32803, 34892}  # as a TIFF page's PhotometricInterpretation
SRGB_CURVE = (2.4, 12.92)
UNREADABLE = "is a camera RAW that cannot be developed"


def is_raw(file: BinaryIO, path: Path) -> bool:
    """Most are TIFFs whose first page is a thumbnail, and some of those differ from a TIFF only by name."""
    file.seek(0)
    header = file.read(16)
    if any(header.startswith(signature, offset) for offset, signature in SIGNATURES):
        return True
    tags = TagFile(file)
    return (bool(tags.first) and path.suffix.lower() in RAW_SUFFIXES) or any(
        Tag.DNGVersion in page or SENSOR_DATA & {*tags.integers(page.get(Tag.PhotometricInterpretation))}
        for page in tiff.pages(tags).values()
    )


def raw_size(file: BinaryIO) -> tuple[int, int]:
    import rawpy

    file.seek(0)
    with rawpy.RawPy() as raw:
        raw.open_buffer(file)
        return raw.sizes.width, raw.sizes.height


def develop(file: BinaryIO) -> Photo:
    """Upright 16-bit sRGB, at the camera's white balance. It is not brightened, which would clip highlights."""
    import rawpy

    file.seek(0)
    with rawpy.imread(file) as raw:
        pixels = raw.postprocess(output_bps=16, use_camera_wb=True, no_auto_bright=True, gamma=SRGB_CURVE)
    tags = TagFile(file)
    page = tags.directory(tags.first)
    camera = page.get(Tag.ExifOffset)
    # A RAW's maker note holds previews, and would take the rest of the EXIF over JPEG's limit.
    note = camera.pop(Tag.MakerNote, None) if isinstance(camera, dict) else None
    found = tiff.read_metadata(tags.order, page)
    metadata = {
        "exif": upright_exif(tags.order, page, pixels.shape[1::-1]),
        "xmp": xmp.restated(found.get("xmp", b"")),
        "iptc": found.get("iptc"),
        "left_behind": ["maker note"] if note else [] if page else ["EXIF"],
    }
    return Photo.from_channels(pixels, {key: value for key, value in metadata.items() if value})
