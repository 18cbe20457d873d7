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
from derain_core.video import attention, flow, lie, motion, network, passes, pipeline, planes, warping, windows
from derain_core.video.diagnostics import rain_direction
from derain_core.video.fusion import FAR
from derain_core.video.pipeline import FIRST_RESULT, VideoDerainer


@pytest.fixture(scope="module")
def derainer():
    return VideoDerainer("cpu")


def restored(derainer, frames):
    return [frame.pixels for frame in derainer.stream(frames)]


def drizzled(clean, seed):
    return clean + (with_rain(clean, seed) - clean) // 5


def parallax_clip():
    far, near = scene(0, 128, 200), scene(1, 128, 200)
    clean = [np.vstack([far[:64, t : t + 160], near[64:, 20 - 4 * t : 180 - 4 * t]]) for t in range(5)]
    return [with_rain(frame, seed) for seed, frame in enumerate(clean)], clean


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
    vectors = torch.randn(2, 2, 6, 10, generator=torch.Generator().manual_seed(0))
    found = warping.Motion(torch.tensor([[0.2, 3.0, -5.0], [0, 0.5, 0]]), vectors, (48, 80))
    whole = found.coarse_grid(torch.tensor([True, True]))
    for coarse in (whole, whole[..., 2:6, 3:8]):
        (warped, seen), grid = warping.warp(planes.pack(frames.clone()), coarse, mode), warping.fine_grid(coarse)
        torch.testing.assert_close(warped, warping.sample(frames, grid, mode), atol=1.5 / 255, rtol=0)
        assert torch.equal(seen, warping.inside(grid).float())


def test_the_pose_heads_trust_is_trained(derainer, monkeypatch):
    angles = np.arange(6) * 1.5
    frames = rainy_clip(angles, height=96, width=128)[0]
    for time, frame in enumerate(frames):  # something large drifts by
        frame[10:50, 10 + time : 70 + time] = scene(1, 40, 60)

    def error():
        return np.abs([frame.angle_deg for frame in derainer.stream(frames)] - angles).mean()

    trained = error()
    monkeypatch.setattr(derainer.network.pose.trust, "forward", lambda evidence: 0 * evidence[:, :1])
    assert trained < error()


def test_the_flow_follows_what_the_pose_cannot(derainer, monkeypatch):
    rainy, clean = parallax_clip()
    followed = gains(derainer, rainy, clean)[2]
    monkeypatch.setattr(flow, "dense_motion", lambda _, __, pose, size: warping.Motion.rigid(pose, size))
    assert followed > gains(derainer, rainy, clean)[2] + 0.5


def test_attention_helps(derainer, monkeypatch):
    rainy, clean = parallax_clip()
    attended = np.mean(gains(derainer, rainy, clean))
    monkeypatch.setattr(attention.LieBlock, "forward", lambda _, middle, tokens: middle)
    assert attended > np.mean(gains(derainer, rainy, clean)) + 0.1


def test_a_second_pass_at_half_size_keeps_the_fine_detail(monkeypatch):
    derainer = VideoDerainer("cpu")
    clip = rainy_clip(np.arange(5), shifts=3.3 * np.arange(10).reshape(5, 2), height=96, width=128)
    monkeypatch.setattr(passes, "LARGE", 0)
    halved = np.mean(gains(derainer, *clip))
    derainer.network.fusion = None
    assert halved > np.mean(gains(derainer, *clip))


def test_the_ways_of_sparing_memory_give_the_same_frames(derainer, monkeypatch):
    rainy, clean = rainy_clip(3 * np.arange(9), height=64, width=96)
    monkeypatch.setattr(passes, "LARGE", 0)
    monkeypatch.setattr(derainer._budget, "batch_pixels", 0)
    frames = clean[:4] + rainy[4:]
    with monkeypatch.context() as patch:
        patch.setattr(passes.SecondPass, "spent", lambda _, drafts, index: drafts[index])
        roomy = np.array(restored(derainer, frames))
    monkeypatch.setattr(passes, "HUGE", 0)
    assert psnr(np.array(restored(derainer, frames)), roomy) > 60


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
    behind = windows.BEHIND - max(FAR)  # what the first pass holds beyond the frames that wait for the second
    assert max(held) <= FIRST_RESULT + max(behind, 0)


@pytest.mark.parametrize("device_like", ["cpu", "gpu"])
@pytest.mark.parametrize("weather", [with_rain, drizzled, lambda frame, _: frame])
@pytest.mark.parametrize("batch", [1, 3, 16])
def test_the_first_frame_is_out_after_ten(monkeypatch, device_like, weather, batch):
    derainer, clean, read = VideoDerainer("cpu"), scene(0, 32, 48), itertools.count()
    derainer._budget.batch_pixels = batch * 32 * 48
    if device_like == "gpu":
        monkeypatch.setattr(pipeline, "CPU_BATCH", 16)
        derainer._ahead = 1
    next(derainer.stream(weather(clean, index) for index in read))
    assert next(read) <= 10


def test_a_feed_stays_at_most_nine_frames_behind(derainer):
    clean, read = scene(0, 32, 48), []
    frames = (read.append(index) or with_rain(clean, index) for index in itertools.count())
    assert max(read[-1] - index for index, _ in zip(range(20), derainer.stream(frames), strict=False)) <= 9


def test_a_result_depends_only_on_the_frames_around_it(derainer):
    rainy, clean = rainy_clip(4 * np.arange(24), height=64, width=96)
    frames, (before, after) = (
        rainy[:5] + clean[5:15] + rainy[15:],
        (windows.BEHIND + max(FAR), windows.AHEAD + max(FAR)),
    )
    whole = restored(derainer, frames)
    for index in (10, 12, 13, 16):
        part = restored(derainer, frames[index - before : index + after + 1])
        assert psnr(part[before], whole[index]) > 60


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
    coarse = warping.Motion.rigid(pose, size).coarse_grid(torch.tensor([True]))
    exact = warping.to_grid(warping.rigid_positions(pose, torch.empty(size), size), size)
    for tile in tiling.tiles(*size, 128):
        torch.testing.assert_close(warping.fine_grid(tile.of(coarse, warping.FLOW_STRIDE, margin=1)), tile.of(exact))
    torch.testing.assert_close(warping.fine_grid(warping.halved_grid(coarse)), planes.halved(exact))


def test_attention_follows_the_scene_and_depends_on_the_bias(derainer):
    maps = derainer.attention(rainy_clip(np.zeros(5), shifts=[(5 * t, 0) for t in range(5)])[0], 2, 100, 90)
    assert maps.frames == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(maps.cells.mean(1), [(96 + 5 * k, 96) for k in range(-2, 3)], atol=1)
    assert (maps.biased.sum(), maps.unbiased.sum()) == pytest.approx((1, 1), abs=1e-4)
    assert maps.biased_entropy == pytest.approx(-(maps.biased * np.log2(maps.biased + 1e-30)).sum(), abs=1e-3)
    assert np.abs(maps.biased - maps.unbiased).sum() > 0.02


def test_the_lie_bias_turns_attention_away_from_a_rolled_frame(derainer, monkeypatch):
    frames = rainy_clip([0, 0, 0, 20, 0])[0]

    def odds():
        """Of the rolled frame against its unrolled twin, which is as far from the centre in time."""
        shares = derainer.attention(frames, 2, 100, 90).biased.sum(1)
        return shares[3] / shares[1]

    biased = odds()
    monkeypatch.setattr(network, "Tokens", lambda *parts: attention.Tokens(*parts[:2], 0 * parts[2]))
    assert biased < 0.85 * odds()


def test_attention_refuses_a_point_outside_the_frame(derainer):
    with pytest.raises(DerainError, match="outside"):
        derainer.attention([scene()], 0, 320, 0)


@pytest.mark.parametrize("lean", [-30, 0, 15])
def test_rain_direction(lean):
    assert rain_direction(with_rain(np.zeros((200, 200, 3), np.uint8), lean_deg=lean)) == pytest.approx(lean, abs=2)


def test_no_rain_has_no_direction():
    assert np.isnan(rain_direction(np.zeros((50, 50, 3), np.uint8)))
