"""The video pipeline, on the shipped weights."""

import itertools
import weakref

import cv2
import numpy as np
import pytest
import torch
from scenery import psnr, rainy_clip, scene, with_rain

from derain_core import DerainError
from derain_core.runtime import tiling
from derain_core.video import lie, motion, repeats
from derain_core.video.diagnostics import rain_direction
from derain_core.video.pipeline import VideoDerainer


@pytest.fixture(scope="module")
def derainer():
    return VideoDerainer("cpu")


def restored(derainer, frames):
    return [frame.pixels for frame in derainer.stream(frames)]


def gains(derainer, rainy, clean):
    return [
        psnr(out, truth) - psnr(wet, truth)
        for out, wet, truth in zip(restored(derainer, rainy), rainy, clean, strict=True)
    ]


def test_the_network_is_no_larger_than_the_papers(derainer):
    assert sum(p.numel() for p in derainer.network.parameters()) <= 2_640_000


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7])
def test_every_frame_of_any_clip_loses_its_rain(derainer, count):
    assert min(gains(derainer, *rainy_clip(0.8 * np.arange(count)))) > 6


def test_neighbours_help(derainer):
    rainy, clean = rainy_clip(np.arange(5))
    assert gains(derainer, rainy, clean)[2] > gains(derainer, rainy[2:3], clean[2:3])[0] + 1


def test_repeated_frames_lose_their_rain(derainer):
    rainy, clean = (np.repeat(frames, 2, 0) for frames in rainy_clip(np.arange(4)))
    assert min(gains(derainer, rainy, clean)) > 6


def test_a_dry_clip_is_left_alone(derainer):
    clean = rainy_clip(np.arange(5), shifts=3 * np.arange(10).reshape(5, 2))[1]
    assert min(map(psnr, restored(derainer, clean), clean)) > 50


def test_known_rolls_and_pans_are_measured(derainer):
    rng = np.random.default_rng(0)
    angles = np.cumsum([0, *rng.uniform(-3, 4, 9)])
    frames = list(derainer.stream(rainy_clip(angles, shifts=rng.uniform(-6, 6, (10, 2)))[0]))
    np.testing.assert_allclose([frame.angle_deg for frame in frames], angles, atol=0.2)
    np.testing.assert_allclose([frame.velocity_deg for frame in frames], [0, *np.abs(np.diff(angles))], atol=0.1)


@pytest.mark.parametrize("turn", [10, -15, 20])
def test_fast_rolls_are_measured_and_lose_their_rain(derainer, turn):
    rainy, clean = rainy_clip(turn * np.arange(5))
    frames = list(derainer.stream(rainy))
    np.testing.assert_allclose(np.diff([frame.angle_deg for frame in frames]), turn, atol=0.1)
    assert psnr(frames[2].pixels, clean[2]) > psnr(restored(derainer, rainy[2:3])[0], clean[2]) + 1


def test_composed_steps_lead_where_the_steps_do_one_by_one():
    steps = torch.tensor([[9.0, 9, 9], [0.3, 4, -2], [-0.1, 0, 7], [0.5, -3, 1]])  # the first leads out of the clip

    def moved(point, pose):
        return lie.rotate(point, -pose[0]) + pose[1:]

    back, forth = motion.composed(steps, torch.tensor([3, 0]), torch.tensor([0, 3]))
    point = torch.tensor([20.0, -10.0])
    torch.testing.assert_close(moved(point, back), moved(moved(moved(point, steps[3]), steps[2]), steps[1]))
    torch.testing.assert_close(moved(moved(point, back), forth), point)


@pytest.mark.parametrize("mode", ["bicubic", "bilinear"])
def test_the_cpus_warp_equals_the_gpus(mode):
    frames = torch.from_numpy(np.stack([scene(seed, 48, 80) for seed in range(2)])).movedim(-1, 1).contiguous() / 255
    flow = torch.randn(2, 2, 6, 10, generator=torch.Generator().manual_seed(0))
    coarse = motion.Motion(torch.tensor([[0.2, 3.0, -5.0], [0, 0.5, 0]]), flow, (48, 80)).coarse_grid()
    (warped, seen), grid = motion.warp(frames, coarse, mode), motion.fine_grid(coarse)
    torch.testing.assert_close(warped, motion.sample(frames, grid, mode), atol=1.5 / 255, rtol=0)
    assert torch.equal(seen, motion.inside(grid))


def test_a_still_camera_reads_zero(derainer):
    assert max(abs(frame.angle_deg) for frame in derainer.stream(rainy_clip(np.zeros(8))[0])) < 0.05


def test_nothing_crosses_a_cut(derainer):
    first = rainy_clip(np.arange(3), seed=0)[0]
    endings = [list(derainer.stream(first + rainy_clip(np.arange(3), seed=seed)[0])) for seed in (1, 2)]
    for one, other in zip(endings[0][:3], endings[1], strict=False):
        np.testing.assert_array_equal(one.pixels, other.pixels)
    assert endings[0][3].velocity_deg == 0


@pytest.mark.parametrize("velocity", [(30, 4), (6, 24)])
def test_a_small_fast_bright_ball_survives(derainer, velocity):
    centres = [(60 + velocity[0] * t, 40 + velocity[1] * t) for t in range(5)]
    frames = [
        with_rain(cv2.circle(scene(), centre, 5, (245, 245, 245), -1, cv2.LINE_AA), t)
        for t, centre in enumerate(centres)
    ]
    for frame, (x, y) in zip(restored(derainer, frames), centres, strict=True):
        assert frame[y - 2 : y + 3, x - 2 : x + 3].mean() > 225


@pytest.mark.parametrize(("height", "width"), [(1, 1), (2, 37), (33, 17), (70, 131)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_any_size_and_depth(derainer, height, width, dtype):
    flat = np.full((height, width, 3), np.iinfo(dtype).max // 3, dtype)
    for frame in derainer.stream([flat] * 3):
        assert (frame.pixels.shape, frame.pixels.dtype, frame.angle_deg) == (flat.shape, dtype, 0)
        assert psnr(frame.pixels, flat) > 48  # within one 8-bit level


@pytest.mark.parametrize("batch", [1, 16])
def test_an_endless_clip_is_streamed_and_forgotten(derainer, monkeypatch, batch):
    monkeypatch.setattr(derainer._budget, "batch_pixels", batch * 32 * 32)
    alive = []

    def endless():
        for _ in itertools.count():
            frame = scene(0, 32, 32)
            alive.append(weakref.ref(frame))
            yield frame

    held = [sum(ref() is not None for ref in alive) for _ in itertools.islice(derainer.stream(endless()), 100)]
    assert max(held[20:]) <= batch + 7  # the two passes see 2 and 4 frames ahead, and one more could have been a copy
    assert max(held) <= batch + 7 + repeats.MOST_COPIES  # a clip that opens unchanged is searched for its first change


def test_running_out_of_memory_gives_smaller_tiles_and_the_same_frames(derainer, monkeypatch):
    frames, cramped = rainy_clip([0, 1], height=200, width=600)[0], VideoDerainer("cpu")
    restore = cramped.network.restore

    def limited(aligned):
        if aligned.centre.shape[-1] > 300:
            raise torch.OutOfMemoryError
        return restore(aligned)

    monkeypatch.setattr(cramped.network, "restore", limited)
    for tiled, whole in zip(restored(cramped, frames), restored(derainer, frames), strict=True):
        assert psnr(tiled, whole) > 50
    monkeypatch.undo()  # the shortage is over, and the next clip is whole again
    np.testing.assert_array_equal(restored(cramped, frames), restored(derainer, frames))


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_batches_queued_ahead_as_on_a_gpu_give_the_same_frames(count):
    frames = rainy_clip(np.arange(7), height=64, width=96)[0][:count]
    single, queued = VideoDerainer("cpu"), VideoDerainer("cpu")
    single._budget.batch_pixels, queued._budget.batch_pixels, queued._ahead = 0, 3 * 64 * 96, 1
    for source, one, other in zip(frames, single.stream(frames), queued.stream(frames), strict=True):
        assert other.source is source
        assert psnr(one.pixels, other.pixels) > 55
        assert other.angle_deg == pytest.approx(one.angle_deg, abs=1e-3)


def test_the_warp_of_a_tile_is_exact_up_to_the_frames_edge():
    size, pose = (64, 192), torch.tensor([[0.2, 3.0, -5.0]])
    coarse = motion.Motion(pose, torch.zeros(1, 2, 8, 24), size).coarse_grid()
    exact = motion.to_grid(motion.rigid_positions(pose, torch.empty(size), size), size)
    for tile in tiling.tiles(*size, 128):
        torch.testing.assert_close(motion.fine_grid(tile.of(coarse, motion.FLOW_STRIDE, margin=1)), tile.of(exact))


def test_attention_follows_the_scene_and_depends_on_the_bias(derainer):
    maps = derainer.attention(rainy_clip(np.zeros(5), shifts=[(5 * t, 0) for t in range(5)])[0], 2, 100, 90)
    assert maps.frames == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(maps.cells.mean(1), [(96 + 5 * k, 96) for k in range(-2, 3)], atol=1)
    assert (maps.biased.sum(), maps.unbiased.sum()) == pytest.approx((1, 1), abs=1e-4)
    assert maps.biased_entropy == pytest.approx(-(maps.biased * np.log2(maps.biased + 1e-30)).sum(), abs=1e-3)
    assert np.abs(maps.biased - maps.unbiased).sum() > 0.02


def test_attention_refuses_a_point_outside_the_frame(derainer):
    with pytest.raises(DerainError, match="outside"):
        derainer.attention([scene()], 0, 320, 0)


@pytest.mark.parametrize("lean", [-30, 0, 15])
def test_rain_direction(lean):
    assert rain_direction(with_rain(np.zeros((200, 200, 3), np.uint8), lean_deg=lean)) == pytest.approx(lean, abs=2)


def test_no_rain_has_no_direction():
    assert np.isnan(rain_direction(np.zeros((50, 50, 3), np.uint8)))
