"""What lasts several frames: snow and drips go, other things stay, and the controls move the line between them."""

import cv2
import numpy as np
import pytest
from PIL import Image
from scenery import psnr, rainy_clip, scene, with_rain

from derain_core import DerainError, jobs
from derain_core.media.clip_reader import read_clip
from derain_core.runtime import checkpoint
from derain_core.video import passes
from derain_core.video.network import VideoNetwork
from derain_core.video.passes import FirstPass
from derain_core.video.pipeline import VideoDerainer

HEIGHT, WIDTH, COUNT = 128, 160, 9
STILL = scene(0, HEIGHT, WIDTH)


@pytest.fixture(scope="module")
def derainer():
    return VideoDerainer("cpu")


@pytest.fixture(scope="module")
def first_pass_only(tmp_path_factory):
    """From a checkpoint that has no second pass, as `derain train video` writes it."""
    network, folder = checkpoint.load(VideoNetwork), tmp_path_factory.mktemp("weights")
    network.fusion = None
    del network.config["fusion"]
    checkpoint.store(network, folder)
    return VideoDerainer("cpu", folder)


def restored(derainer, frames, **controls):
    return np.array([frame.pixels for frame in derainer.stream(frames, **controls)])


def falling(count, speed, width, length, opacity, behind=STILL):
    """White, soft-edged strokes that each keep their course."""
    rng = np.random.default_rng(0)
    starts, speeds = rng.uniform(0, (WIDTH, 2 * HEIGHT), (count, 2)), speed * rng.uniform(0.8, 1.2, count)
    frames = []
    for time in range(COUNT):
        layer = np.zeros((HEIGHT, WIDTH), np.uint8)
        for x, y in zip(starts[:, 0], (starts[:, 1] + time * speeds) % (2 * HEIGHT) - HEIGHT // 2, strict=True):
            cv2.line(layer, (int(x), int(y)), (int(x), int(y) + length), 255, width)
        soft = cv2.GaussianBlur(opacity * layer / 255, (0, 0), 0.5 + width / 8)[..., None]
        frames.append((behind + soft * (255 - behind)).round().astype(np.uint8))
    return np.array(frames)


def share_left(results, frames, behind=STILL):
    """Of the contrast that `frames` have against the scene."""
    contrast = frames - behind.astype(float)
    return ((results - behind.astype(float)) * contrast).sum() / (contrast**2).sum()


def ball(frame, time):
    return cv2.circle(frame, (20 + 4 * time, 15 + 12 * time), 5, (245, 245, 245), -1, cv2.LINE_AA)


def birds(frame, time):
    for x, y, level in ((10 + 14 * time, 30, 240), (150 - 9 * time, 90, 10)):
        lift = round(5 * np.sin(time))
        cv2.polylines(frame, [np.array([(x - 9, y - lift), (x, y), (x + 9, y - lift)])], False, [level] * 3, 2)
    return frame


def confetti(frame, time):
    colours = [(250, 40, 40), (250, 230, 30), (40, 220, 250), (250, 60, 230)]
    for piece, (x, y) in enumerate(np.random.default_rng(0).integers((0, -40), (WIDTH, HEIGHT), (24, 2))):
        frame[max(y + 5 * time, 0) : max(y + 5 * time + 5, 0), x : x + 5] = colours[piece % 4]
    return frame


def crossing(thing):
    return np.array([thing(STILL.copy(), time) for time in range(COUNT)])


def in_rain(frames):
    return [with_rain(frame, seed) for seed, frame in enumerate(frames)]


def test_slow_snow_goes(derainer, first_pass_only):
    frames = falling(250, speed=3, width=2, length=2, opacity=0.6)
    both, first = (share_left(restored(each, frames), frames) for each in (derainer, first_pass_only))
    assert both < min(first / 2, 0.05)


def test_drips_go_from_a_large_frame_too(derainer, first_pass_only, monkeypatch):
    monkeypatch.setattr(passes, "LARGE", 0)
    frames = falling(8, speed=30, width=8, length=18, opacity=0.9)
    both, first = (share_left(restored(each, in_rain(frames)), frames) for each in (derainer, first_pass_only))
    assert both < min(first / 2, 0.15)


def test_even_snow_is_not_taken_for_the_scene(derainer):
    frames = falling(500, speed=3, width=2, length=2, opacity=0.6, behind=STILL // 3)
    drafts = FirstPass(derainer.network, derainer.device)(dict(enumerate(frames[:5])), range(2, 3), 256)
    assert drafts[0].step[1:].abs().max() < 0.25
    assert share_left(restored(derainer, frames), frames, STILL // 3) < 0.03  # nor does the flow fall with it


def test_wide_drips_go_from_every_frame_and_their_tint_with_them(derainer, first_pass_only):
    leaves = (STILL * [0.6, 1.3, 0.2]).astype(np.uint8)
    frames = falling(8, speed=30, width=6, length=18, opacity=0.9, behind=leaves)
    results = restored(derainer, in_rain(frames))
    assert max(share_left(result, frame, leaves) for result, frame in zip(results, frames, strict=True)) < 0.1

    def pinkness(results):
        red, green, _ = (results - leaves.astype(float))[(frames - leaves).min(3) > 30].T
        return np.abs(red - green).mean()

    assert pinkness(results) < min(pinkness(restored(first_pass_only, in_rain(frames))) / 5, 8)


@pytest.mark.parametrize("thing", [ball, birds, confetti])
@pytest.mark.parametrize("weather", [list, in_rain])
def test_other_things_keep_their_contrast(derainer, first_pass_only, thing, weather):
    frames = crossing(thing)
    both, first = (share_left(restored(each, weather(frames)), frames) for each in (derainer, first_pass_only))
    assert both > max(first - 0.03, 0.85)


@pytest.mark.parametrize("weather", [list, in_rain])
def test_nothing_ghosts_under_parallax(derainer, first_pass_only, weather):
    far, near = scene(0, HEIGHT, 2 * WIDTH), cv2.add(scene(1, HEIGHT, 2 * WIDTH), (60, 60, 60, 0))
    posts = (np.arange(2 * WIDTH) % 70 < 22)[:, None]
    frames = np.array(
        [
            np.where(posts[9 * t :][:WIDTH], near[:, 9 * t :][:, :WIDTH], far[:, 2 * t :][:, :WIDTH])
            for t in range(COUNT)
        ]
    )
    both, first = (psnr(restored(each, weather(frames)), frames) for each in (derainer, first_pass_only))
    assert both > min(first - 0.1, 55)


def test_a_checkpoint_without_a_second_pass_works_at_any_strength(first_pass_only):
    frames = np.array(in_rain([STILL] * 5))
    for strength in (1, 2):
        assert psnr(restored(first_pass_only, frames, strength=strength), STILL) > psnr(frames, STILL) + 6


@pytest.mark.parametrize("level", [np.uint8(1), np.uint16(257)])
def test_strength_runs_from_the_input_to_the_default(derainer, level):
    frames = np.repeat(rainy_clip(np.arange(3), height=64, width=96)[0], 2, 0) * level
    none, quarter, full = (restored(derainer, frames, strength=strength) for strength in (0, 0.25, 1))
    np.testing.assert_array_equal(none, frames)
    np.testing.assert_array_equal(full, restored(derainer, frames))
    np.testing.assert_allclose(quarter, 0.75 * frames + 0.25 * full, atol=0.51)


@pytest.mark.parametrize("thing", [ball, birds, confetti])
def test_full_strength_clears_a_tripod_shot(derainer, thing):
    frames = crossing(thing)
    left = [share_left(restored(derainer, in_rain(frames), strength=each), frames) for each in (1.25, 2)]
    assert abs(left[1]) < 0.03 < 0.3 < left[0] < 0.8


def test_full_strength_follows_a_moving_camera(derainer):
    rainy, clean = map(np.array, rainy_clip(np.arange(COUNT), np.arange(2 * COUNT).reshape(-1, 2), 0, HEIGHT, WIDTH))
    assert psnr(restored(derainer, rainy, strength=2), clean) > psnr(restored(derainer, rainy), clean) - 1


def test_keep_protects_its_area_and_no_other_through_the_job(derainer, tmp_path):
    frames, keep = np.repeat(rainy_clip(np.arange(3), height=64, width=96)[0], 2, 0), np.zeros((64, 96), bool)
    keep[10:40, 20:70] = True
    (tmp_path / "in").mkdir()
    for index, pixels in enumerate(frames):
        Image.fromarray(pixels).save(tmp_path / f"in/{index}.png")
    job = jobs.restore_clip(read_clip(tmp_path / "in"), tmp_path / "out", derainer, strength=1.5, keep=keep)
    results = np.array([progress.frame.pixels for progress in job])
    np.testing.assert_array_equal(results, np.where(keep[..., None], frames, restored(derainer, frames, strength=1.5)))
    with pytest.raises(DerainError, match="64×96, not 96×64"):
        next(jobs.restore_clip(read_clip(tmp_path / "in"), tmp_path / "refused", derainer, keep=keep.T))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


@pytest.mark.parametrize(
    ("controls", "fault"),
    [
        *(({"strength": value}, "strength must be from 0 to 2") for value in (-0.1, 2.1, float("nan"), "1", None)),
        ({"keep": np.zeros((HEIGHT, WIDTH), np.uint8)}, "array of bool"),
        ({"keep": np.zeros((HEIGHT, WIDTH, 3), bool)}, "array of bool"),
        ({"keep": np.zeros((4, 5), bool)}, "is 5×4, not 160×128"),
    ],
)
def test_bad_controls_are_refused(derainer, controls, fault):
    with pytest.raises(DerainError, match=fault):
        next(derainer.stream([STILL], **controls))


@pytest.mark.parametrize("strength", [1, 2])
def test_tiles_agree_in_the_second_pass(derainer, monkeypatch, strength):
    frames = rainy_clip(np.arange(3), height=64, width=400)[0]
    whole = restored(derainer, frames, strength=strength)
    monkeypatch.setattr(derainer._budget, "side", 256)
    assert psnr(restored(derainer, frames, strength=strength), whole) > 50
