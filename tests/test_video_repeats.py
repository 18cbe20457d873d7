"""Clips that show each frame more than once."""

import itertools

import numpy as np
import pytest
from scenery import psnr, rainy_clip, scene, with_rain

from derain_core.video import repeats
from derain_core.video.pipeline import VideoDerainer


def repeated(frames, counts):
    """Copies get noise, as from a codec."""
    rng = np.random.default_rng(0)
    return [
        (frame + rng.normal(0, 2, frame.shape) * bool(copy)).round().clip(0, 255).astype(np.uint8)
        for frame, count in zip(frames, counts, strict=True)
        for copy in range(count)
    ]


def lengths(frames):
    return [len(run) for run in repeats.runs(frames)]


def drizzle(count):
    clean = scene(0, 64, 96)
    return [clean + (with_rain(clean, seed) - clean) // 5 for seed in range(count)]


@pytest.mark.parametrize("counts", [[2] * 5, [3] * 5, [1, 1, 2, 1, 1], [8, 1, 6, 1, 8]])
@pytest.mark.parametrize("level", [np.uint8(1), np.uint16(257)])
def test_copies_are_found(counts, level):
    frames = repeated(rainy_clip(np.zeros(5), height=64, width=96)[0], counts)
    assert lengths(frame * level for frame in frames) == counts


def test_drizzle_is_no_copy_nor_is_a_still_scene_or_a_pause_between_jolts():
    assert lengths(drizzle(12)) == [1] * 12
    assert lengths([scene()] * 12) == [1] * 12
    assert lengths(rainy_clip([0, 5, 0, 0, -5, 0, 0, 5], height=64, width=96)[0]) == [1] * 8


def test_drizzle_between_large_drips_is_no_copy():
    frames = drizzle(10)
    for frame in frames[::3]:
        frame[20:28, 40:43] = 255
    assert lengths(frames) == [1] * 10


def test_a_frozen_stream_is_not_hoarded():
    frames = rainy_clip(np.zeros(2), height=64, width=96)[0]
    runs = repeats.runs(itertools.chain(frames, itertools.repeat(frames[-1])))
    assert max(map(len, itertools.islice(runs, 30))) == 1


@pytest.mark.parametrize("times", [2, 3])
def test_repeats_cost_neither_quality_nor_a_pass_through_the_network(monkeypatch, times):
    derainer, (rainy, clean) = VideoDerainer("cpu"), rainy_clip(np.arange(5), height=96, width=128)
    plain, restore, restored = list(derainer.stream(rainy)), derainer.network.restore, []

    def counted(aligned):
        restored.append(len(aligned.centre) * (aligned.centre.shape[-2] == 96))  # not a probe
        return restore(aligned)

    monkeypatch.setattr(derainer.network, "restore", counted)
    sources = repeated(rainy, [times] * 5)
    for index, (frame, source) in enumerate(zip(derainer.stream(sources), sources, strict=True)):
        twin, truth = plain[index // times], clean[index // times]
        assert frame.source is source
        assert psnr(frame.pixels, truth) > psnr(twin.pixels, truth) - 0.3
        assert (frame.angle_deg, frame.velocity_deg) == (twin.angle_deg, 0 if index % times else twin.velocity_deg)
    assert sum(restored) == 5


def test_a_copy_keeps_its_own_pixels_away_from_the_rain():
    restored = scene(0, 64, 96)
    twin, copy = restored.copy(), restored + 2
    twin[10:30, 10] = copy[10:30, 10] = 255
    result = repeats.restore_copy(copy, twin, restored)
    np.testing.assert_array_equal(result[10:30, 10], restored[10:30, 10])
    np.testing.assert_array_equal(result[:, 50:], copy[:, 50:])
