import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from media_files import cut_short, difference, make_clip, names, picture
from PIL import ExifTags, Image, ImageCms, ImageOps

from derain_core import DerainError
from derain_core.media.formats.heif import has_deep_avif
from derain_core.media.photo import Photo
from derain_core.media.photo_reader import read_photo
from derain_core.media.photo_writer import write_photo

pillow_heif.register_heif_opener()  # to make and check files; test_guest.py does without
Tag = ExifTags.Base
LOSSLESS = [".png", ".webp", ".tif", ".bmp"]
SUFFIXES = [*LOSSLESS, ".jpg", ".heic", ".avif"]
DEEP = [".png", ".tif", ".heic", *([".avif"] if has_deep_avif() else [])]
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif.update({Tag.Make: "Acme", Tag.Orientation: orientation})
    exif[Tag.ExifOffset] = {Tag.DateTimeOriginal: "2020:01:02 03:04:05"}
    exif[Tag.ExifOffset][Tag.ExifInteroperabilityOffset] = {1: "R98"}
    exif[Tag.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return exif.tobytes()


def copied(source, suffix):
    output = source.with_name(f"out{suffix}")
    write_photo(read_photo(source), output)
    return output


def tolerance(suffix):
    return 0 if suffix in LOSSLESS else 3


@pytest.mark.parametrize("size", [(1, 1), (37, 53)])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_pixels_survive_every_format(tmp_path, suffix, size):
    source = tmp_path / f'-l\'été "50%d"{suffix.upper()}'
    Image.fromarray(picture(*size)).save(source)
    expected = np.array(Image.open(source))
    assert np.array_equal(read_photo(source).pixels, expected)
    assert difference(np.array(Image.open(copied(source, suffix))), expected) <= tolerance(suffix)


@pytest.mark.parametrize(
    ("suffix", "flag"), [(".jpg", flag) for flag in range(2, 9)] + [(s, 6) for s in SUFFIXES if s != ".bmp"]
)
def test_rotation_is_applied_once(tmp_path, suffix, flag):
    image = Image.fromarray(picture())
    image.info["exif"] = camera_exif(flag)
    image.save(source := tmp_path / f"in{suffix}", exif=image.info["exif"], quality=95 if suffix != ".tif" else None)
    upright = np.array(ImageOps.exif_transpose(image))
    assert difference(read_photo(source).pixels, upright) < 2
    assert difference(np.array(ImageOps.exif_transpose(Image.open(copied(source, suffix)))), upright) < 2


@pytest.mark.parametrize(
    ("suffix", "dtype"), [(s, np.uint8) for s in SUFFIXES if s != ".bmp"] + [(s, np.uint16) for s in DEEP]
)
def test_metadata_is_kept(tmp_path, suffix, dtype):
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><d xmp:Rating="4" tiff:Orientation="6"/></x:xmpmeta>'
    Image.fromarray(picture()).save(source := tmp_path / "in.jpg", exif=camera_exif(6), icc_profile=SRGB, xmp=xmp)
    write_photo(Photo(picture(dtype=dtype), metadata=read_photo(source).metadata), first := tmp_path / f"a{suffix}")
    result = Image.open(copied(first, suffix))
    exif = result.getexif()
    assert (exif[Tag.Make], exif.get(Tag.Orientation, 1)) == ("Acme", 1)
    assert exif.get_ifd(Tag.ExifOffset)[Tag.DateTimeOriginal] == "2020:01:02 03:04:05"
    assert exif.get_ifd(Tag.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] == "N"
    assert result.info["icc_profile"] == SRGB
    assert b'Rating="4" tiff:Orientation="1"' in result.info["xmp"]


def test_malformed_exif_costs_only_itself(tmp_path):
    entries = [(Tag.Make, 2, 3, b"Ok"), (Tag.Orientation, 3, 1, b"\6"), (Tag.XResolution, 2, 3, b"72")]  # as text
    exif = b"Exif\0\0II*\0\x08\0\0\0\3\0" + b"".join(struct.pack("<HHI4s", *entry) for entry in entries) + bytes(4)
    Image.fromarray(picture()).save(tmp_path / "in.jpg", exif=exif)
    Image.fromarray(picture()).save(tmp_path / "junk.png", exif=b"Exif\0\0no directory")
    result = Image.open(copied(tmp_path / "in.jpg", ".png"))
    assert (result.size, dict(result.getexif())) == ((40, 56), {Tag.Make: "Ok"})
    assert np.array_equal(read_photo(tmp_path / "junk.png").pixels, picture())


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp"])
def test_print_resolution_is_kept(tmp_path, suffix):
    Image.fromarray(picture()).save(source := tmp_path / "in.png", dpi=(300, 300))
    assert float(Image.open(copied(source, suffix)).info["dpi"][0]) == pytest.approx(300, abs=0.1)


@pytest.mark.parametrize("suffix", [".png", ".webp", ".tif", ".heic", ".avif"])
def test_alpha_is_kept(tmp_path, suffix):
    Image.fromarray(rgba := picture(channels=4)).save(source := tmp_path / "in.png")
    assert difference(np.array(Image.open(copied(source, suffix))), rgba) <= tolerance(suffix)


def test_palette_transparency_becomes_alpha(tmp_path):
    image = Image.fromarray(np.array([[0, 1]], np.uint8))
    image.putpalette([255, 0, 0, 0, 0, 255])
    image.save(source := tmp_path / "in.png", transparency=1)
    assert np.array(Image.open(copied(source, ".png"))).tolist() == [[[255, 0, 0, 255], [0, 0, 255, 0]]]


def test_clear_pixels_turn_white_where_there_is_no_alpha(tmp_path):
    Image.fromarray(np.array([[[9, 9, 9, 0], [10, 20, 30, 255]]], np.uint8)).save(source := tmp_path / "in.png")
    assert np.array(Image.open(copied(source, ".bmp"))).tolist() == [[[255, 255, 255], [10, 20, 30]]]


@pytest.mark.parametrize(
    ("suffix", "channels"), [(s, 1) for s in SUFFIXES if s != ".webp"] + [(".png", 2), (".tif", 2)]
)
def test_grey_stays_grey(tmp_path, suffix, channels):
    Image.fromarray(grey := picture(channels=channels)).save(source := tmp_path / "in.png")
    assert read_photo(source).pixels.shape == (40, 56, 3)
    assert difference(np.array(Image.open(copied(source, suffix))), grey) <= tolerance(suffix)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("suffix", DEEP)
def test_depth_is_kept(tmp_path, suffix, channels):
    deep = picture(channels=channels, dtype=np.uint16)
    cv2.imwrite(source := tmp_path / "in.png", deep if channels == 1 else deep[..., [2, 1, 0, 3][:channels]])
    result = read_photo(copied(source, suffix)).channels()
    assert result.dtype == np.uint16
    assert difference(result, deep) <= tolerance(suffix)


needs_deep_avif = pytest.mark.skipif(not has_deep_avif(), reason="needs an OpenCV with AVIF")


@needs_deep_avif
def test_deep_files_are_read_at_full_scale(tmp_path):
    pillow_heif.encode("RGB;16", (16, 16), b"\xff" * 16 * 16 * 6, tmp_path / "white.heic", quality=-1)
    lossless = [cv2.IMWRITE_AVIF_DEPTH, 12, cv2.IMWRITE_AVIF_QUALITY, 100]
    cv2.imwrite(tmp_path / "white.avif", np.full((16, 16, 3), 4095, np.uint16), lossless)
    assert [read_photo(file).pixels.min() for file in tmp_path.iterdir()] == [65535] * 2


@needs_deep_avif
def test_deep_avif_passes_at_8_bits_where_opencv_has_none(tmp_path, monkeypatch, caplog):
    deep = Photo(picture(dtype=np.uint16), metadata={"exif": camera_exif()})
    write_photo(deep, source := tmp_path / "in.avif")
    monkeypatch.setattr(cv2, "haveImageWriter", lambda _: False)
    monkeypatch.delattr(cv2, "imdecode")
    monkeypatch.delattr(cv2, "imencodeWithMetadata")
    write_photo(deep, output := tmp_path / "out.avif")
    for file in (source, output):
        assert difference(read_photo(file).pixels, deep.pixels) <= tolerance(".avif")
        assert b"Acme" in read_photo(file).metadata["exif"]
    assert set(caplog.messages) == {
        f"{source}: is read at 8 of its 10 bits, as this system's OpenCV has no AVIF",
        f"{output}: is written without the source's depth beyond 8 bits",
    }


def test_deep_rotated_tiff_is_turned_once(tmp_path):
    deep = picture(dtype=np.uint16)
    write_photo(Photo(deep, metadata={"exif": camera_exif(6)}), source := tmp_path / "in.tif")
    assert np.array_equal(read_photo(source).pixels, np.rot90(deep, -1))


def test_deep_pixels_are_scaled_for_8_bit_formats(tmp_path):
    write_photo(Photo(np.array([[[0, 128 * 257, 65535]]], np.uint16)), tmp_path / "out.bmp")
    assert Image.open(tmp_path / "out.bmp").getpixel((0, 0)) == (0, 128, 255)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk_has_the_right_colours(tmp_path, suffix):
    Image.new("CMYK", (16, 16), (0, 255, 255, 0)).save(source := tmp_path / f"in{suffix}")
    assert Image.open(copied(source, ".png")).getpixel((8, 8)) == pytest.approx((255, 0, 0), abs=2)


def test_cmyk_goes_through_its_profile(tmp_path):
    """A press profile that prints only greys: bare paper is white, black ink is black, any other mix has L* = 50."""
    ramp = bytes(range(256))
    identity = struct.pack(">9i", *np.eye(3, dtype=int).ravel() << 16)
    corners = bytes(value for inks in range(16) for value in (0 if inks & 1 else 128 if inks else 255, 128, 128))
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity + ramp * 4 + corners + ramp * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp")
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    Image.new("CMYK", (16, 16), (0, 255, 255, 0)).save(source := tmp_path / "in.jpg", icc_profile=profile)
    result = Image.open(copied(source, ".png"))
    assert result.getpixel((8, 8)) == pytest.approx((119, 119, 119), abs=2)
    assert "icc_profile" not in result.info


def test_content_decides_the_format(tmp_path):
    Image.fromarray(picture()).save(tmp_path / "really-png.jpg", "PNG")
    assert np.array_equal(read_photo(tmp_path / "really-png.jpg").pixels, picture())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_cut_photo_is_refused_quietly(tmp_path, suffix, capfd):
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(source := tmp_path / f"cut{suffix}")
    with pytest.raises(DerainError, match=rf"cut\{suffix}: is (damaged or cut short|not a readable)"):
        read_photo(cut_short(source))
    assert capfd.readouterr().err == ""


def huge_png(path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 20000, 20000, 8, 2, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT")


def two_pages(path):
    Image.new("L", (8, 8)).save(path, "TIFF", save_all=True, append_images=[Image.new("L", (8, 8))])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9"), "is not a readable JPEG"),
        (lambda path: make_clip(path, "-f mp4"), "is not a readable JPEG"),
        (lambda path: Image.new("F", (8, 8)).save(path, "TIFF"), "32-bit"),
        (two_pages, "several pictures"),
    ],
)
def test_what_is_no_photo_is_refused_by_name(tmp_path, make, cause):
    make(tmp_path / "bad.jpg")
    with pytest.raises(DerainError, match=f"bad.jpg: .*{cause}"):
        read_photo(tmp_path / "bad.jpg")


@pytest.mark.parametrize(
    ("pillows", "limit"),
    [
        (None, "250 megapixels"),
        (125_000_000, "250 megapixels"),
        (10**9, "250 megapixels"),
        (89_478_485, "179 megapixels that PIL.Image.MAX_IMAGE_PIXELS sets"),
    ],
)
def test_a_huge_photo_is_refused_by_the_lower_of_our_limit_and_pillows(tmp_path, monkeypatch, pillows, limit):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows)
    huge_png(tmp_path / "bad.jpg")
    with pytest.raises(DerainError, match=f"bad.jpg: is over the limit of {limit}$"):
        read_photo(tmp_path / "bad.jpg")


@pytest.mark.parametrize(("name", "cause"), [("out.txt", "must end in"), ("out.webp", "at most 16383")])
def test_an_impossible_output_is_refused(tmp_path, name, cause):
    with pytest.raises(DerainError, match=cause):
        write_photo(Photo(picture(1, 17000)), tmp_path / name)
    assert names(tmp_path) == []
