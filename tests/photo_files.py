"""Photos as cameras and editors write them, built byte by byte so that they owe nothing to the product's writers."""

import io
import struct
import zlib

import numpy as np
from media_files import picture
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

XMP = b"http://ns.adobe.com/xap/1.0/\0"
NOTE_AT = 600
NOTE = b"Acme\0\0" + struct.pack(">I", NOTE_AT + 10) + b"lens 7"  # it points into itself, counting from the header


def packet(attributes="", body=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" {attributes}>{body}</rdf:Description>'
        "</rdf:RDF></x:xmpmeta>"
    ).encode()


def segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def jpeg(*segments, pixels=None, **options):
    Image.fromarray(picture() if pixels is None else pixels).save(file := io.BytesIO(), "JPEG", quality=95, **options)
    return file.getvalue()[:2] + b"".join(segments) + file.getvalue()[2:]


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(*chunks, pixels=None):
    Image.fromarray(picture() if pixels is None else pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()[:33] + b"".join(chunks) + file.getvalue()[33:]


def exif_with_text_and_note(artist, lens):
    """Big-endian, with a turn, as most cameras write it."""
    artist, lens = artist + b"\0", lens + b"\0"
    main = struct.pack(">HHHIHHHHII", 3, Tag.Orientation, 3, 1, 6, 0, Tag.Artist, 2, len(artist), 200)
    main += struct.pack(">HHIII", Tag.ExifOffset, 4, 1, 100, 0)
    camera = struct.pack(">HHHIIHHIII", 2, Tag.MakerNote, 7, len(NOTE), NOTE_AT, Tag.LensModel, 2, len(lens), 300, 0)
    block = b"MM\0*\0\0\0\x08" + main
    for offset, data in ((100, camera), (200, artist), (300, lens), (NOTE_AT, NOTE)):
        block = block.ljust(offset, b"\0") + data
    return b"Exif\0\0" + block


def ultra_hdr(gain, orientation=1):
    namespace = 'xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"'
    gain_map = jpeg(segment(0xE1, XMP + packet(f'{namespace} hdrgm:GainMapMax="2.5"')), pixels=gain)
    items = f'<Container:Item Item:Semantic="GainMap" Item:Length="{len(gain_map)}"/>'
    declared = packet(f'{namespace} xmp:Rating="4"', f"<Container:Directory>{items}</Container:Directory>")
    (exif := Image.Exif())[Tag.Orientation] = orientation

    def main(size):
        rows = struct.pack(">HHHI4sHHIIHHIII", 3, 0xB000, 7, 4, b"0100", 0xB001, 4, 1, 2, 0xB002, 7, 32, 50, 0)
        table = struct.pack(">8I", 0x30000, size, 0, 0, 0, len(gain_map), size - 10, 0)
        return jpeg(segment(0xE2, b"MPF\0MM\0*\0\0\0\x08" + rows + table), xmp=declared, exif=exif)

    return main(len(main(10))) + gain_map


def tiff_page(pixels, at, tags, types=None):
    """A directory for offset `at`, followed by its samples."""
    height, width, count = np.atleast_3d(pixels).shape
    page = TiffImagePlugin.ImageFileDirectory_v2()
    page.tagtype.update(types or {})
    page.update({Tag.ImageWidth: width, Tag.ImageLength: height, Tag.BitsPerSample: (8 * pixels.itemsize,) * count})
    page.update({Tag.Compression: 1, Tag.PhotometricInterpretation: 2, Tag.SamplesPerPixel: count})
    page.update({Tag.RowsPerStrip: height, Tag.StripOffsets: 0, Tag.StripByteCounts: pixels.nbytes, **tags})
    return page.tobytes(at) + pixels.tobytes()


def thumbnail_first(pixels, tags, main_tags=None, chained=False):
    """A TIFF whose picture is a sub-directory of its thumbnail, or the page after it."""
    at, tags = 2048, {Tag.NewSubfileType: 1, Tag.Make: "Acme", Tag.Model: "One", **tags}
    types = {Tag.ColorMatrix1: 10, Tag.AsShotNeutral: 5}
    first = bytearray(tiff_page(picture(8, 8), 8, tags if chained else {**tags, Tag.SubIFDs: at}, types))
    if chained:
        struct.pack_into("<I", first, 2 + 12 * first[0], at)
    main = tiff_page(pixels, at, {Tag.NewSubfileType: 0, **(main_tags or {})})
    return (b"II*\0\x08\0\0\0" + first).ljust(at, b"\0") + main


def dng(linear_rgb, height=64, width=96, orientation=1):
    """One colour, as a Bayer sensor with sRGB's primaries records it."""
    red, green, blue = (round(value * 65535) for value in linear_rgb)
    mosaic = np.tile(np.array([[red, green], [green, blue]], "<u2"), (height // 2, width // 2))
    xyz_to_srgb = (3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.204, 1.057)
    tags = {Tag.DNGVersion: b"\1\4\0\0", Tag.ColorMatrix1: xyz_to_srgb, Tag.AsShotNeutral: (1, 1, 1)}
    sensor = {Tag.PhotometricInterpretation: 32803, Tag.CFARepeatPatternDim: (2, 2), 33422: b"\0\1\1\2"}
    return thumbnail_first(mosaic, {**tags, Tag.Orientation: orientation}, sensor)
