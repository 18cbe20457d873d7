"""Camera RAW."""

import numpy as np
import pytest
from media_files import cut_short
from photo_files import dng, jpeg
from PIL import ExifTags, Image

from derain_core import DerainError, derain_photo
from derain_core.media.photo_reader import open_image, read_photo


@pytest.mark.parametrize("name", ["in.dng", "in.tif"])
def test_the_sensor_is_developed_and_not_the_thumbnail(tmp_path, name):
    (source := tmp_path / name).write_bytes(dng((0.5, 0.2, 0.05)))
    pixels = read_photo(source).pixels
    assert (pixels.shape, pixels.dtype) == ((64, 96, 3), np.uint16)
    assert (pixels[30, 40] / 257).tolist() == pytest.approx([188, 124, 63], abs=3)  # those values in sRGB
    with open_image(source) as image:
        assert image.size == (96, 64)


def test_a_raw_comes_out_upright_with_its_exif(tmp_path, inverter):
    (source := tmp_path / "in.dng").write_bytes(dng((0.2, 0.2, 0.2), orientation=6))
    result = Image.open(derain_photo(source, tmp_path / "out.tif"))
    assert (result.size, result.getexif()[ExifTags.Base.Make]) == ((64, 96), "Acme")
    assert ExifTags.Base.DNGVersion not in result.getexif()


def test_a_jpeg_named_as_a_raw_is_a_jpeg(tmp_path):
    (source := tmp_path / "in.dng").write_bytes(jpeg())
    assert read_photo(source).pixels.shape == (40, 56, 3)


def test_a_cut_raw_is_refused(tmp_path):
    (source := tmp_path / "in.dng").write_bytes(dng((0.2, 0.2, 0.2)))
    with pytest.raises(DerainError, match=r"in\.dng: is a camera RAW that cannot be developed"):
        read_photo(cut_short(source))
