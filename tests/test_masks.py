"""--keep, --erase and --rain-layer. They act after the network, so a stand-in does for it."""

import cv2
import numpy as np
import pytest
from PIL import Image
from scenery import psnr, scene

from derain_core import DerainError, derain_photo
from derain_core.cli import main

PHOTO = scene()
AREA = np.zeros(PHOTO.shape[:2], bool)
AREA[40:120, 100:108] = True


def strokes_on_an_empty_layer():
    return Image.fromarray(np.dstack([np.full_like(PHOTO, 255), AREA * np.uint8(255)]))


@pytest.mark.parametrize(
    "mask", [AREA, AREA * np.uint8(255), AREA * np.uint16(65535), Image.fromarray(AREA), strokes_on_an_empty_layer()]
)
def test_keep_leaves_its_area_and_no_other(inverter, mask):
    deep = PHOTO.astype(np.uint16) * 251
    np.testing.assert_array_equal(derain_photo(deep, keep=mask), np.where(AREA[..., None], deep, ~deep))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_erase_fills_from_the_surroundings(inverter, dtype):
    clean = cv2.GaussianBlur(PHOTO, (0, 0), 3).astype(dtype) * dtype(np.iinfo(dtype).max // 255)
    dripping = np.where(AREA[..., None], np.iinfo(dtype).max, clean).astype(dtype)
    result = ~derain_photo(dripping, erase=AREA)
    np.testing.assert_array_equal(result[~AREA], clean[~AREA])
    assert psnr(result[AREA], clean[AREA]) > 32


def test_keep_wins_over_erase(inverter):
    np.testing.assert_array_equal(derain_photo(PHOTO, keep=AREA, erase=AREA)[AREA], PHOTO[AREA])


@pytest.mark.parametrize(
    ("source", "output", "layer"), [("in/a.png", "out/a.png", "rain/a.png"), ("in", "out", "rain")]
)
def test_the_command_writes_what_it_removed(inverter, tmp_path, monkeypatch, source, output, layer):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    Image.fromarray(PHOTO).save("in/a.png")
    Image.fromarray(AREA).save("keep.png")
    assert main(["photo", source, "-o", output, "--keep", "keep.png", "--rain-layer", layer]) == 0
    result, rain = (np.array(Image.open(f"{folder}/a.png")) for folder in ("out", "rain"))
    np.testing.assert_array_equal(PHOTO - rain, np.minimum(result, PHOTO))
    assert rain.any() and not rain[AREA].any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": AREA.T}, "keep mask is 224×320, but the photo is 320×224"),
        ({"erase": np.ones_like(AREA)}, "nothing to fill from"),
        ({"erase": "missing.png"}, "missing.png"),
        ({"rain_layer": "in.png"}, "is the input"),
        ({"rain_layer": "./out.png"}, "both the result and the rain layer"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(inverter, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("in.png")
    with pytest.raises(DerainError, match=cause):
        derain_photo("in.png", "out.png", overwrite=True, **options)
    assert not inverter.settings and [path.name for path in tmp_path.iterdir()] == ["in.png"]
