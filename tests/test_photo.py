"""The photo pipeline, on the shipped weights and the real CLIP."""

import os
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scenery import psnr, rainy_photo, scene

from derain_core import DerainError, PhotoSettings, tiling
from derain_core.photo import clip
from derain_core.photo.pipeline import PhotoDerainer

FAST, GUIDED = PhotoSettings(preset="fast"), PhotoSettings()
RAINY, CLEAN = rainy_photo()


@pytest.fixture(scope="module")
def derainer():
    return PhotoDerainer("cpu")


def outcome(derainer, **changes):
    """How much was removed, and the last step's two energies."""
    last = list(derainer.steps(RAINY, replace(GUIDED, **changes)))[-1]
    return np.abs(last.picture - RAINY.astype(float)).mean(), last.rain_energy, last.content_energy


@pytest.mark.parametrize("chosen", [FAST, GUIDED])
def test_rain_goes_and_a_dry_railing_stays(derainer, chosen):
    assert psnr(derainer.run(RAINY, chosen), CLEAN) > psnr(RAINY, CLEAN) + 7
    railing = CLEAN.copy()
    railing[60:170, 20:300:9] = railing[[60, 61, 168, 169], 20:300] = 215
    assert psnr(derainer.run(railing, chosen), railing) > 48


def test_lambda1_lowers_the_rain_energy_by_removing_more(derainer):
    (less, high, _), (more, low, _) = (outcome(derainer, lambda1=value) for value in (0, 219))
    assert more > less and low < high


def test_lambda2_lowers_the_content_energy_by_keeping_more(derainer):
    (more, _, high), (less, _, low) = (outcome(derainer, lambda2=value) for value in (0, 2.16))
    assert less < 0.98 * more and low < high


@pytest.mark.parametrize(
    "changes",
    [
        {"lambda1": 365, "lambda2": 0, "ts": 1},
        {"lambda1": 0, "lambda2": 3.6, "ts": 1, "steps": 1},
        {"ts": 0.01, "steps": 2},
    ],
)
def test_no_slider_position_gives_garbage(derainer, changes):
    assert psnr(derainer.run(RAINY, replace(GUIDED, **changes)), CLEAN) > psnr(RAINY, CLEAN) - 0.5


def test_steps_start_with_the_estimate_and_end_on_the_seeds_result(derainer):
    chosen = replace(GUIDED, steps=2)
    steps = [replace(step, picture=step.picture.copy()) for step in derainer.steps(RAINY, chosen)]
    assert [(step.done, step.total) for step in steps] == [(1, 3), (2, 3), (3, 3)]
    assert all(0 < step.rain_energy < 1 and step.content_energy > 0 for step in steps[1:])
    np.testing.assert_array_equal(steps[0].picture, derainer.run(RAINY, FAST))
    np.testing.assert_array_equal(steps[-1].picture, derainer.run(RAINY, chosen))
    assert not np.array_equal(steps[-1].picture, derainer.run(RAINY, replace(chosen, seed=1)))


def test_a_kept_estimate_is_not_used_for_another_photo(derainer):
    list(derainer.steps(RAINY, FAST))
    np.testing.assert_array_equal(next(derainer.steps(CLEAN, FAST)).picture, derainer.run(CLEAN, FAST))


@pytest.mark.parametrize("changes", [{"lambda1": 200, "lambda2": 0.1}, {"ts": 0.02}, {"seed": 5}, {"steps": 1}])
def test_tuning_gives_what_a_fresh_run_gives(derainer, changes):
    first = replace(GUIDED, ts=0.03, steps=2)
    list(derainer.steps(RAINY, first))
    *_, tuned = derainer.steps(RAINY, replace(first, **changes))
    np.testing.assert_array_equal(tuned.picture, derainer.run(RAINY, replace(first, **changes)))


def test_the_energies_are_eqs_9_and_10_on_open_clips_own_model(derainer):
    original, picture = (
        torch.from_numpy(image[:, :224] / np.float32(255)).permute(2, 0, 1)[None] for image in (RAINY, CLEAN)
    )
    rain, content = clip.Energies(derainer.encoder, derainer.prompts, original)(picture)
    visual, layers = clip.whole_model().visual.requires_grad_(False), []
    for module in (visual.avgpool, visual.layer1, visual.layer2, visual.layer3, visual.layer4):
        module.register_forward_hook(lambda _, __, features: layers.append(features))
    embedding = visual((torch.cat([picture, original]) - derainer.encoder.mean) / derainer.encoder.spread)[:1]
    negative, positive = (25 * torch.cosine_similarity(embedding, derainer.prompts.embeddings)).exp()
    distances = [(layer[0] - layer[1]).norm() / layer[0].numel() ** 0.5 for layer in layers]
    assert rain.item() == pytest.approx((negative / (negative + positive)).item(), abs=1e-3)
    assert content.item() == pytest.approx((sum(distances) - distances[0] / 2).item() / 5, rel=1e-3)
    assert rain < clip.Energies(derainer.encoder, derainer.prompts, original)(original)[0] / 2


def test_in_the_paper_preset_each_energy_lowers_itself(derainer):
    def last(**weights):
        return list(derainer.steps(RAINY, PhotoSettings(preset="paper", steps=8, **weights)))[-1]

    free = last(lambda1=0, lambda2=0)
    assert last(lambda2=0).rain_energy < free.rain_energy
    assert last(lambda1=0).content_energy < free.content_energy


def test_the_paper_preset_runs_on_a_diffusers_prior():
    small = CLEAN[:40, :56]
    result = PhotoDerainer("cpu", prior="google/ddpm-cifar10-32").run(
        small, PhotoSettings(0, 0, 0.05, 2, preset="paper")
    )
    assert 24 < psnr(result, small) < 50  # the noise alone is at 21 dB


def test_another_prior_is_refused_outside_the_paper_preset():
    with pytest.raises(DerainError, match="only with the paper preset"):
        PhotoDerainer("cpu", prior="google/ddpm-cifar10-32").run(RAINY, GUIDED)


@pytest.mark.parametrize(("height", "width", "dtype"), [(1, 1, np.uint8), (3, 250, np.uint16), (131, 17, np.uint8)])
@pytest.mark.parametrize("chosen", [FAST, replace(GUIDED, steps=2)])
def test_any_size_and_depth(derainer, chosen, height, width, dtype):
    flat = np.full((height, width, 3), np.iinfo(dtype).max // 3, dtype)
    result = derainer.run(flat, chosen)
    assert (result.shape, result.dtype) == (flat.shape, dtype)
    assert psnr(result, flat) > 50


def test_wide_streaks_in_a_large_photo_go(derainer):
    rainy, clean = (cv2.resize(image, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC) for image in (RAINY, CLEAN))
    assert psnr(derainer.run(rainy, FAST), clean) > psnr(rainy, clean) + 5
    region = np.s_[:600, :800]
    alone, as_part = (next(derainer.steps(rainy[region], FAST, whole)).picture for whole in (0, rainy[..., 0].size))
    assert psnr(as_part, clean[region]) > psnr(alone, clean[region]) + 1


def test_running_out_of_memory_gives_smaller_tiles_and_no_seams(derainer, monkeypatch):
    photo, cramped = np.tile(RAINY, (2, 2, 1)), PhotoDerainer("cpu")
    forward = cramped.estimator.forward

    def limited(rainy, *options):
        if rainy.shape[-1] > 320:
            raise torch.OutOfMemoryError
        return forward(rainy, *options)

    monkeypatch.setattr(cramped.estimator, "forward", limited)
    assert psnr(cramped.run(photo, FAST), derainer.run(photo, FAST)) > 50


def test_tiles_run_in_batches_until_memory_runs_out(derainer, monkeypatch):
    photo, batched, counts = np.tile(RAINY, (1, 4, 1)), PhotoDerainer("cpu"), []
    batched._budget = tiling.Budget(batch_pixels=10**7, side=320)
    forward = batched.estimator.forward

    def limited(rainy, *options):
        counts.append(len(rainy))
        if len(rainy) > 2:
            raise torch.OutOfMemoryError
        return forward(rainy, *options)

    monkeypatch.setattr(batched.estimator, "forward", limited)
    assert psnr(batched.run(photo, FAST), derainer.run(photo, FAST)) > 50
    assert counts == [4, 2, 2, 1]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 900), st.integers(1, 900), st.sampled_from([256, 320, 640]))
def test_tiles_are_small_enough_and_rebuild_the_picture(height, width, limit):
    picture, canvas = torch.rand(height, width), torch.zeros(height, width)
    for tile in tiling.tiles(height, width, limit):
        assert max(tile.of(picture).shape) <= limit
        tile.of(canvas).copy_(tile.fade_in(tile.of(canvas), tile.of(picture)))
    torch.testing.assert_close(canvas, picture)


def test_offline_guided_says_what_it_lacks_and_fast_works(tmp_path):
    cv2.imwrite(str(tmp_path / "in.png"), scene(0, 32, 32))

    def derain(preset):
        command = [
            sys.executable,
            "-m",
            "derain_core",
            "photo",
            tmp_path / "in.png",
            "-o",
            tmp_path / "out.png",
            "--preset",
            preset,
        ]
        offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
        return subprocess.run(command, env=offline, capture_output=True, text=True)

    failed = derain("guided")
    assert (failed.returncode, failed.stderr.count("\n"), (tmp_path / "out.png").exists()) == (1, 1, False)
    assert "could not download CLIP" in failed.stderr and "fast" in failed.stderr
    assert derain("fast").returncode == 0
