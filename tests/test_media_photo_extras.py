"""What real photos hold besides their pixels. It is kept, or its loss is said."""

import hashlib
import io
import struct
import sys
import zlib
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
from media_files import cut_short, difference, ffmpeg, picture
from photo_files import (
    NOTE,
    NOTE_AT,
    XMP,
    chunk,
    exif_with_text_and_note,
    jpeg,
    packet,
    png,
    segment,
    thumbnail_first,
    tiff_page,
    ultra_hdr,
)
from PIL import Image, ImageCms, IptcImagePlugin, MpoImagePlugin, PngImagePlugin
from PIL.ExifTags import Base as Tag

from derain_core import DerainError
from derain_core.media.formats.heif import has_deep_avif
from derain_core.media.photo import Photo
from derain_core.media.photo_reader import read_photo
from derain_core.media.photo_writer import write_photo

pillow_heif.register_heif_opener()
TAGGED = [".jpg", ".png", ".webp", ".tif", ".heic", ".avif"]
CAPTION = "Pluie d'été".encode()
IPTC = b"\x1c\2\x78" + struct.pack(">H", len(CAPTION)) + CAPTION
IPTC_SEGMENT = segment(0xED, b"Photoshop 3.0\0" + b"8BIM\4\4\0\0" + struct.pack(">I", len(IPTC)) + IPTC)
EXTENSION = b"http://ns.adobe.com/xmp/extension/\0"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux's FFmpeg binary has JPEG XL")


@pytest.fixture
def through(tmp_path):
    """Copies a file's bytes to each suffix in turn, and gives the last copy."""

    def copy(data, *suffixes):
        (path := tmp_path / "in").write_bytes(data)
        for number, suffix in enumerate(suffixes):
            write_photo(read_photo(path), path := tmp_path / f"out{number}{suffix}")
        return path

    return copy


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def in_srgb(path):
    image = Image.open(path)
    profile = io.BytesIO(image.info["icc_profile"])
    return ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB")).getpixel((4, 4))


@pytest.mark.parametrize("suffix", TAGGED)
def test_exif_text_keeps_its_bytes_and_a_maker_note_its_place(through, suffix, caplog):
    artist, lens = "Zoë © 山".encode(), "50 mm ƒ/2".encode()
    result = Image.open(through(jpeg(exif=exif_with_text_and_note(artist, lens)), suffix, ".jpg"))
    exif = result.getexif()
    assert exif[Tag.Artist].encode("latin-1") == artist
    assert exif.get_ifd(Tag.ExifOffset)[Tag.LensModel].encode("latin-1") == lens
    assert exif.get_ifd(Tag.ExifOffset)[Tag.MakerNote] == NOTE
    block = result.info["exif"][6:]
    assert (block[:2], block.index(NOTE), result.size, caplog.messages) == (b"MM", NOTE_AT, (40, 56), [])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_iptc_is_kept(through, suffix):
    result = Image.open(through(jpeg(IPTC_SEGMENT), suffix, ".jpg"))
    assert IptcImagePlugin.getiptcinfo(result) == {(2, 120): CAPTION}


def test_iptc_is_read_from_a_png_as_exiftool_writes_it(through):
    resource = IPTC_SEGMENT.partition(b"3.0\0")[2]
    text = f"Raw profile type iptc\0\nIPTC profile\n{len(resource):8}\n{resource.hex()}\n"
    assert read_photo(through(png(chunk(b"tEXt", text.encode())))).metadata == {"iptc": IPTC}


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_every_comment_is_kept(through, suffix):
    source = jpeg(segment(0xFE, "Zoë".encode()), segment(0xFE, "山".encode()))
    assert Image.open(through(source, suffix, ".jpg")).info["comment"].decode() == "Zoë\n山"


@pytest.mark.parametrize("channels", [2, 3])
def test_png_keeps_its_text_and_colour_chunks(through, channels, caplog):
    colour = [chunk(b"gAMA", struct.pack(">I", 55555)), chunk(b"cICP", b"\x09\x10\0\1"), chunk(b"cLLI", bytes(8))]
    text = [chunk(b"tEXt", b"Author\0Zo\xeb"), chunk(b"iTXt", "Title\0\0\0\0\0山".encode())]
    output = through(png(*colour, *text, pixels=picture(channels=channels)), ".png")
    assert [output.read_bytes().count(data) for data in colour] == [1, 1, 1]
    assert (Image.open(output).text, caplog.messages) == ({"Author": "Zoë", "Title": "山"}, [])


@pytest.mark.parametrize("suffix", TAGGED)
def test_extended_xmp_is_kept(through, suffix):
    extension = packet(f'xmp:Label="{"rain" * 40000}"')
    digest = hashlib.md5(extension).hexdigest().upper()
    header = EXTENSION + digest.encode() + struct.pack(">I", len(extension))
    parts = [segment(0xE1, header + struct.pack(">I", at) + extension[at : at + 60000]) for at in (60000, 0, 120000)]
    main = packet(f'xmp:Rating="4" xmlns:xmpNote="http://ns.adobe.com/xmp/note/" xmpNote:HasExtendedXMP="{digest}"')
    output = through(jpeg(segment(0xE1, XMP + main), *parts), suffix, ".webp")
    found = ElementTree.fromstring(Image.open(output).info["xmp"]).iter()
    said = {key.partition("}")[2]: value for element in found for key, value in element.items() if value}
    assert said == {"Rating": "4", "Label": "rain" * 40000}


@pytest.mark.parametrize("header", [b"iTXt\1\0\0\0", b"iTXt\0\0\0\0", b"zTXt\0"])
def test_a_png_with_megabytes_of_xmp_is_read_and_fits_a_jpeg(through, header):
    large = packet(f'xmp:Label="{"rain" * 400_000}"')
    body = large if header == b"iTXt\0\0\0\0" else zlib.compress(large)
    result = Image.open(through(png(chunk(header[:4], b"XML:com.adobe.xmp\0" + header[4:] + body)), ".jpg"))
    extension = b"".join(data[len(EXTENSION) + 40 :] for _, data in result.applist if data.startswith(EXTENSION))
    assert extension == large
    assert hashlib.md5(extension).hexdigest().upper().encode() in result.info["xmp"]
    assert PngImagePlugin.MAX_TEXT_CHUNK == 1 << 20


GEO = {33550: (0.5, 0.5, 0.0), 33922: (0.0, 0.0, 0.0, 440720.25, 3751320.5, 0.0), 34735: (1, 1, 0, 0), 34737: "WGS 84|"}


@pytest.mark.parametrize("big_tiff", [False, True])
def test_geotiff_tags_are_kept(through, big_tiff):
    result = Image.open(through(saved(Image.fromarray(picture()), "TIFF", tiffinfo=GEO, big_tiff=big_tiff), ".tif"))
    assert {tag: result.tag_v2[tag] for tag in GEO} == GEO


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_gain_map_is_kept_and_turned_with_its_photo(through, orientation, caplog):
    gain = picture(20, 28, channels=1)
    result = MpoImagePlugin.MpoImageFile(output := through(ultra_hdr(gain, orientation), ".jpg"))
    declared = result.info["xmp"]
    result.seek(1)
    assert difference(np.array(result), gain if orientation == 1 else np.rot90(gain, -1)) < 1
    assert b'GainMapMax="2.5"' in result.info["xmp"]
    assert declared.count(b"Item:Length") == declared.count(b"hdrgm:Version") == declared.count(b'Rating="4"') == 1
    assert b'Item:Length="%d"' % (output.stat().st_size - result.offset) in declared
    assert caplog.messages == []


def test_what_is_dropped_is_no_longer_declared(through):
    motion = jpeg(xmp=packet('xmp:Rating="4" GCamera:MotionPhoto="1"', "<GCamera:MicroVideo>1</GCamera:MicroVideo>"))
    assert Image.open(through(motion, ".jpg")).info["xmp"] == packet('xmp:Rating="4"')
    assert Image.open(through(ultra_hdr(picture(channels=1)), ".png")).info["xmp"] == packet('xmp:Rating="4"')


def several(kind):
    return saved(Image.fromarray(picture()), kind, save_all=True, append_images=[Image.fromarray(~picture())])


@pytest.mark.parametrize(
    ("make", "suffix", "lost"),
    [
        (lambda: jpeg(IPTC_SEGMENT, comment="wet"), ".webp", "IPTC, comment"),
        (lambda: jpeg(exif=exif_with_text_and_note(b"Zoe E", b"50 mm")), ".bmp", "EXIF"),
        (lambda: png(chunk(b"tEXt", b"Author\0Zoe")), ".jpg", "PNG text"),
        (lambda: saved(Image.fromarray(picture()), "TIFF", tiffinfo=GEO), ".png", "GeoTIFF tags"),
        (lambda: ultra_hdr(picture(channels=1)), ".png", "gain map"),
        (lambda: jpeg(xmp=packet('GCamera:MotionPhoto="1"')), ".jpg", "motion video"),
        (lambda: several("HEIF"), ".heic", "further pictures"),
        (lambda: several("MPO"), ".jpg", "further pictures"),
        (lambda: png(pixels=picture(channels=4)), ".jpg", "transparency"),
        (lambda: png(pixels=picture(channels=1, dtype=np.uint16)), ".jpg", "depth beyond 8 bits"),
        (lambda: png(chunk(b"cICP", b"\x09\x10\0\1")), ".tif", "colour tags, so it will look wrong"),
    ],
)
def test_a_loss_is_said_in_one_line(through, make, suffix, lost, caplog):
    output = through(make(), suffix)
    assert [line.partition(" (")[0] for line in caplog.messages] == [
        f"{output}: is written without the source's {lost}"
    ]


def tagged_avif(folder, primaries, transfer, pixel_format="yuv444p"):
    tags = f"format={pixel_format},setparams=color_primaries={primaries}:color_trc={transfer}:colorspace=smpte170m"
    ffmpeg(f"-f lavfi -i color=0xC83C28:s=16x16,format=rgb24 -frames 1 -vf {tags} -crf 0", folder / "tagged.avif")
    return (folder / "tagged.avif").read_bytes()


@pytest.mark.parametrize("suffix", [".avif", ".heic", ".png"])
@pytest.mark.parametrize(
    ("tags", "codes"), [(("smpte432", "iec61966-2-1"), (12, 13)), (("bt2020", "smpte2084", "yuv444p10le"), (9, 16))]
)
def test_colour_tags_are_kept(through, tmp_path, tags, codes, suffix):
    output = through(tagged_avif(tmp_path, *tags), suffix)
    expected = b"cICP" + bytes(codes) if suffix == ".png" else b"colrnclx" + struct.pack(">HH", *codes)
    assert expected in output.read_bytes()
    assert read_photo(output).metadata["nclx_profile"]["transfer_characteristics"] == codes[1]
    assert Image.open(output).getpixel((4, 4)) == pytest.approx((200, 60, 40), abs=3)


@pytest.mark.parametrize("dtype", [np.uint8, *([np.uint16] if has_deep_avif() else [])])
def test_avif_takes_colour_tags_beside_a_profile(tmp_path, dtype):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    (source := tmp_path / "in.png").write_bytes(png(chunk(b"cICP", b"\x09\x10\0\1")))
    metadata = read_photo(source).metadata | {"icc_profile": profile}
    write_photo(Photo(picture(dtype=dtype), metadata=metadata), tmp_path / "out.avif")
    assert b"colrnclx\0\x09\0\x10" in (tmp_path / "out.avif").read_bytes()


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".webp"])
def test_display_p3_becomes_a_profile_where_there_are_no_tags(through, tmp_path, suffix):
    output = through(tagged_avif(tmp_path, "smpte432", "iec61966-2-1"), suffix)
    assert in_srgb(output) == pytest.approx((217, 42, 23), abs=3)  # P3's (200, 60, 40), by the standard's matrix


def test_pngs_gamma_becomes_a_profile_unless_it_is_the_usual_one(through):
    grey = np.full((8, 8, 3), 128, np.uint8)
    linear, usual = (png(chunk(b"gAMA", struct.pack(">I", gamma)), pixels=grey) for gamma in (100000, 45455))
    assert in_srgb(through(linear, ".tif")) == pytest.approx((188, 188, 188), abs=1)
    assert "icc_profile" not in Image.open(through(usual, ".jpg")).info


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("chained", [False, True])
def test_a_tiffs_thumbnail_is_not_its_picture(through, chained, dtype):
    photo = read_photo(through(thumbnail_first(picture(dtype=dtype), {}, chained=chained), ".png"))
    assert np.array_equal(photo.pixels, picture(dtype=dtype))
    assert b"Acme" in photo.metadata["exif"]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero_is_no_negative(through, dtype):
    grey = picture(channels=1, dtype=dtype)
    source = through(b"II*\0\x08\0\0\0" + tiff_page(~grey, 8, {Tag.PhotometricInterpretation: 0}))
    assert np.array_equal(read_photo(source).channels(), grey)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(through, progressive, caplog):
    whole = jpeg(
        pixels=np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8), progressive=progressive
    )
    assert np.array_equal(read_photo(through(whole[:-2])).pixels, Image.open(io.BytesIO(whole)))
    assert "lacks its end marker" in caplog.text
    with pytest.raises(DerainError, match="cut short"):
        read_photo(through(whole[:-40]))


def test_a_still_gif_is_a_photo_and_an_animated_one_is_not(through):
    still = saved(Image.fromarray(picture()), "GIF")
    assert np.array_equal(read_photo(through(still)).pixels, Image.open(io.BytesIO(still)).convert("RGB"))
    with pytest.raises(DerainError, match=r"several pictures.*derain video"):
        read_photo(through(several("GIF")))


@linux_only
@pytest.mark.parametrize(("channels", "dtype"), [(1, np.uint8), (4, np.uint8), (3, np.uint16)])
def test_jpeg_xl_is_read_exactly(tmp_path, channels, dtype):
    write_photo(Photo.from_channels(pixels := picture(channels=channels, dtype=dtype)), tmp_path / "in.png")
    ffmpeg("-i", tmp_path / "in.png", "-distance 0 -effort 1", source := tmp_path / "in.jxl")
    assert np.array_equal(read_photo(source).channels(), pixels)
    with pytest.raises(DerainError, match=r"in\.jxl: is a JPEG XL that"):
        read_photo(cut_short(source))


@linux_only
def test_jpeg_xl_keeps_its_colour_space(through, tmp_path):
    tags = "-vf setparams=color_primaries=smpte432:color_trc=iec61966-2-1"
    ffmpeg(f"-f lavfi -i color=0xC83C28:s=16x16,format=rgb24 -frames 1 {tags}", source := tmp_path / "in.jxl")
    assert in_srgb(through(source.read_bytes(), ".jpg")) == pytest.approx((217, 42, 23), abs=3)


@linux_only
def test_an_animated_jpeg_xl_is_refused(tmp_path):
    ffmpeg("-f lavfi -i testsrc2=s=32x32:d=0.1 -c:v libjxl_anim -f rawvideo", source := tmp_path / "in.jxl")
    with pytest.raises(DerainError, match="as a still"):
        read_photo(source)
