"""Dry stretches are skipped, and nothing that the networks would have taken is mistaken for dry."""

import cv2
import numpy as np
import pytest
from scenery import psnr, rainy_clip, with_rain

from derain_core.video import dryness, windows
from derain_core.video.pipeline import VideoDerainer

HEIGHT, WIDTH = 128, 160


@pytest.fixture
def derainer():
    return VideoDerainer("cpu")


@pytest.fixture
def work(derainer):
    """Frames' worth of pixels that each U-Net has been given."""
    totals = {}

    def count(module, inputs):
        totals[module] += len(inputs[0]) * inputs[0][0, 0].numel() / (HEIGHT * WIDTH)

    for module in (derainer.network.decoder, derainer.network.fusion.chooser):
        totals[module] = 0
        module.register_forward_pre_hook(count)
    return totals.values()


def clip(count, seed=0):
    return rainy_clip(np.arange(count), 1.3 * np.arange(2 * count).reshape(-1, 2), seed, HEIGHT, WIDTH)


def restored(derainer, frames):
    return np.array([frame.pixels for frame in derainer.stream(frames)])


@pytest.mark.parametrize("level", [np.uint8(1), np.uint16(256)])
def test_a_dry_clip_comes_back_exactly_for_a_quarter_of_the_first_pass(derainer, work, level):
    clean = np.array(clip(6)[1]) * level
    frames = list(derainer.stream(clean))
    np.testing.assert_array_equal([frame.pixels for frame in frames], clean)
    np.testing.assert_allclose([frame.angle_deg for frame in frames], np.arange(6), atol=0.1)
    assert list(work) == [6 / 4, 0]


def test_steady_rain_is_seldom_probed(derainer, work):
    restored(derainer, clip(8)[0])
    first, second = work
    assert second == 8 <= first <= 8 + 8 / windows.PROBED / 4


def test_a_shower_is_removed_from_its_first_frame_to_its_last(derainer, work):
    rainy, clean = clip(16)
    frames = clean[:5] + rainy[5:8] + clean[8:]
    for result, wet, truth in zip(restored(derainer, frames)[5:8], rainy[5:8], clean[5:8], strict=True):
        assert psnr(result, truth) > psnr(wet, truth) + 6
    assert list(work)[1] == 3 + windows.PROBED - 1


def test_a_cut_between_dry_shots_is_no_roll(derainer):
    frames = list(derainer.stream(clip(3)[1] + clip(3, seed=1)[1]))
    assert frames[3].velocity_deg == 0 < frames[4].velocity_deg


def faint(clean, time):
    return clean + (with_rain(clean, time) - clean) // 8


def windblown(clean, time):
    return clean + (with_rain(clean, time, 50) - clean) // 4


def one_streak(clean, time):
    streak = cv2.line(np.zeros_like(clean), (30 + 20 * time, 40), (33 + 20 * time, 65), [30] * 3, 1, cv2.LINE_AA)
    return clean + streak


def few_flakes(clean, time):
    layer = np.zeros_like(clean)
    for x, y in ((30, 20), (90, 60), (130, 35)):
        cv2.circle(layer, (x, y + 7 * time), 1, [110] * 3, -1)
    return cv2.add(clean, cv2.GaussianBlur(layer, (0, 0), 0.7))


@pytest.mark.parametrize("weather", [faint, windblown, one_streak, few_flakes])
def test_the_lightest_weather_is_not_taken_for_dry(derainer, monkeypatch, weather):
    clean = np.array(clip(5)[1])
    frames = np.array([weather(frame, time) for time, frame in enumerate(clean)])
    result = restored(derainer, frames)
    assert psnr(result, clean) > psnr(frames, clean) + 1
    monkeypatch.setattr(dryness, "plainly_rains", lambda *_: True)
    np.testing.assert_array_equal(result, restored(derainer, frames))
