"""The photo pipeline, on the shipped weights and the real CLIP."""

import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scenery import psnr, rainy_photo, scene, with_rain
from torch.nn.functional import mse_loss
from torchvision.transforms.functional import gaussian_blur

from derain_core import DerainError, PhotoSettings
from derain_core.media.photo_reader import read_photo
from derain_core.photo import composite, denoiser, direction, energies, noise, pipeline, sampler
from derain_core.photo.pipeline import PhotoDerainer
from derain_core.runtime import devices, tiling, transfer
from derain_core.runtime.resources import shipped
from derain_core.ui.tuner import Tuner, tuner_of

FAST, GUIDED = PhotoSettings(preset="fast"), PhotoSettings()
RAINY, CLEAN = rainy_photo()


@pytest.fixture(scope="module")
def derainer():
    return PhotoDerainer("cpu")


def stubborn_rain():
    """A dull, wet scene under fine, dense rain with dark rims, some of which the estimator misses."""
    clean = (cv2.GaussianBlur(scene(3, 256, 320), (0, 0), 1.2) * 0.6 + 25).astype(np.uint8)
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(size=clean.shape[:2]), (0, 0), 0.5, sigmaY=9)
    grain -= cv2.GaussianBlur(grain, (0, 0), 1)
    return (with_rain(clean, lean_deg=0) + 7 * (grain / grain.std())[..., None]).clip(0, 255).astype(np.uint8), clean


def starry_sky():
    rng, sky = np.random.default_rng(0), np.linspace([5, 10, 35], [30, 50, 100], 256)[:, None].repeat(320, 1)
    stars = cv2.GaussianBlur(
        (rng.uniform(size=sky.shape[:2]) < 0.008) * rng.uniform(size=sky.shape[:2]) ** 3, (0, 0), 0.7
    )
    sky = (sky + 700 * stars[..., None]).clip(0, 255).astype(np.uint8)
    return cv2.fillPoly(sky, [np.array([[0, 256], [0, 200], [90, 170], [170, 215], [320, 185], [320, 256]])], (4, 4, 8))


WET, BEHIND = stubborn_rain()


def example(name):
    return read_photo(shipped("assets") / f"{name}.jpg").pixels


def outcome(derainer, photo=WET, **changes):
    return list(tuner_of(derainer).steps(photo, replace(GUIDED, **changes)))[-1]


def taken(step, photo=WET):
    return np.abs(step.picture - photo.astype(float)).mean()


def share_changed(first, second):
    return (np.abs(first.picture.mean(2) - second.picture.mean(2)) > 5).mean()


@pytest.mark.parametrize("chosen", [FAST, GUIDED])
def test_rain_goes_and_a_dry_railing_stays(derainer, chosen):
    assert psnr(derainer.run(RAINY, chosen), CLEAN) > psnr(RAINY, CLEAN) + 7
    railing = CLEAN.copy()
    railing[60:170, 20:300:9] = railing[[60, 61, 168, 169], 20:300] = 215
    assert psnr(derainer.run(railing, chosen), railing) > 48


def test_guided_spares_stars(derainer):
    assert psnr(derainer.run(starry_sky(), GUIDED), starry_sky()) > 55


def test_guided_takes_rain_that_fast_leaves(derainer):
    def streakiness(picture):
        return np.diff((picture - BEHIND.astype(float)).mean(2), axis=1).std()

    assert streakiness(derainer.run(WET, GUIDED)) < 0.9 * streakiness(derainer.run(WET, FAST))


def test_lambda1_lowers_the_rain_energy_by_removing_more(derainer):
    photo = example("cat")  # the prompts judge photographs, and have no opinion of drawn discs
    none, usual, most = (outcome(derainer, photo, lambda1=value) for value in (0, 73, 219))
    assert 0 == taken(none, photo) < taken(usual, photo) < taken(most, photo)
    assert max(most.rain_energy, usual.rain_energy) < none.rain_energy - 0.25
    assert share_changed(none, most) > 0.03


def test_lambda2_lowers_the_content_energy_by_keeping_more(derainer):
    free, usual, held = (outcome(derainer, lambda2=value) for value in (0, 0.72, 2.88))
    assert taken(free) > taken(usual) > 10 * taken(held) and held.content_energy < free.content_energy
    assert share_changed(free, held) > 0.03


def test_a_later_start_takes_more_of_the_rain_and_of_the_detail(derainer):
    early, late = (outcome(derainer, ts=value) for value in (0.05, 1))
    assert cv2.Laplacian(late.picture, cv2.CV_32F).std() < 0.9 * cv2.Laplacian(early.picture, cv2.CV_32F).std()
    assert share_changed(early, late) > 0.03


def test_more_steps_leave_less_trace_of_the_noise(derainer):
    def agreement(steps):
        return psnr(*(outcome(derainer, steps=steps, seed=seed, ts=0.7).picture for seed in (0, 1)))

    assert agreement(8) > agreement(2) + 3


@pytest.mark.parametrize("count", [2, 3, 4, 7])
def test_a_rounds_grains_are_equally_strong_and_cancel(count):
    draws = noise.cancelling(torch.empty(256, 256), torch.tensor(0.2), torch.Generator().manual_seed(0), count)
    grains = torch.stack(list(draws))
    assert grains.std((1, 2)).tolist() == pytest.approx([1] * count, abs=0.05) and grains.sum(0).abs().max() < 1e-4


def test_the_prompts_decide_what_goes(derainer):
    contrary, photo = PhotoDerainer("cpu"), example("coffee")
    contrary.encoder, contrary.prompts.embeddings = derainer.encoder, derainer.prompts.embeddings.flip(0)
    assert taken(outcome(contrary, photo, steps=1), photo) < 0.5 * taken(outcome(derainer, photo, steps=1), photo)
    assert (
        psnr(contrary.run(starry_sky(), GUIDED), starry_sky())
        < 60
        < psnr(derainer.run(starry_sky(), GUIDED), starry_sky())
    )


def test_a_quarter_that_looks_dry_accepts_less(derainer):
    photo = np.hstack([example("coffee")[:, 140:460], np.tile(starry_sky(), (2, 1, 1))[:400]])
    outcome(derainer, photo, steps=1)
    guide = tuner_of(derainer).prepared(photo).guide
    force = guide.force(guide.original, guide.estimated, GUIDED)
    assert force[:, 0].min() > force[:, 1].max()


def test_the_schedule_runs_from_coarse_to_fine_and_a_later_start_is_coarser():
    photo = torch.empty(1, 3, 480, 640)
    rounds = [(each.view, each.times) for each in sampler.schedule(photo, GUIDED)]
    assert [view.factors for view, _ in rounds] == [(8, 8), (8, 4), (8, 2), (1, 1)]
    assert [time for _, (time,) in rounds] == pytest.approx([0.4, 0.3, 0.2, 0.1])
    assert {each.view.octave for each in sampler.schedule(photo, replace(GUIDED, ts=0.05))} == {0}


@pytest.mark.parametrize("shape", [(64, 64), (61, 67), (1, 3)])
def test_a_view_goes_back_to_where_it_came_from(shape):
    view, ramp = denoiser.View(1, 4), torch.linspace(0, 0.2, shape[0])[:, None] + torch.linspace(0, 0.2, shape[1])
    back = view.back(view.of(ramp[None, None]), ramp)[0, 0]
    assert back.shape == shape and torch.allclose(back[12:-12, 12:-12], ramp[12:-12, 12:-12], atol=0.002)


@pytest.mark.parametrize(("share", "strength", "is_taken"), [(0.1, 1, False), (0.6, 1, True), (0.1, 2, True)])
def test_a_step_needs_the_balanced_layer_to_agree_or_a_high_strength(share, strength, is_taken, monkeypatch):
    monkeypatch.setattr(denoiser, "OPACITY", 0)
    picture, streak = torch.full((1, 3, 64, 64), 0.5), torch.zeros(1, 3, 64, 64).index_fill(3, torch.tensor(30), 0.1)
    estimator = SimpleNamespace(layers=lambda *_: torch.cat([share * streak, streak]))
    step = next(denoiser.Denoiser(estimator, picture, 0 * picture, strength, 0).steps(picture, denoiser.View(0, 1), 1))
    assert (step.max() > 3 / 255) == is_taken and (is_taken or not step.any())


@pytest.mark.parametrize("lean_deg", [-30, 0, 20])
def test_the_noise_falls_the_way_that_the_rain_does(lean_deg):
    rain = transfer.to_tensor(with_rain(np.zeros_like(CLEAN), lean_deg=lean_deg), torch.device("cpu"))
    curtain = noise.rained_on(0 * rain, 0.1, noise.grain(rain, direction.slant(rain), torch.Generator().manual_seed(0)))
    assert np.degrees([direction.slant(rain).item(), direction.slant(curtain).item()]) == pytest.approx(
        [-lean_deg] * 2, abs=4
    )


@pytest.mark.parametrize("chosen", [FAST, replace(GUIDED, ts=1)])
def test_grey_stays_grey_even_beside_a_red_umbrella(derainer, chosen):
    photo = WET[..., 1:2].repeat(3, 2)
    photo[:30, :30, 0] = 220
    result = derainer.run(photo, chosen)
    assert psnr(result, photo) < 40 and not np.ptp(result[110:], axis=2).any()


@pytest.mark.parametrize("chosen", [FAST, GUIDED])
def test_the_dry_part_of_a_deep_photo_keeps_its_values(derainer, chosen):
    sky = np.linspace([30000, 36000, 45000], [39000, 42000, 47000], 448).astype(np.uint16)[:, None].repeat(320, 1)
    photo = np.vstack([sky, RAINY * np.uint16(257)])
    result = derainer.run(photo, chosen)
    np.testing.assert_array_equal(result[:256], photo[:256])
    assert psnr(result[448:], CLEAN * np.uint16(257)) > psnr(RAINY, CLEAN) + 5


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


def test_steps_start_with_the_estimate_and_end_on_the_seeds_result():
    chosen, derainer = replace(GUIDED, steps=2), PhotoDerainer("cpu")
    expected = derainer.run(WET, FAST), derainer.run(WET, chosen)
    steps = list(Tuner(derainer).steps(WET, chosen))
    assert [(step.step, step.share) for step in steps] == [(0, 1 / 3), (1, pytest.approx(2 / 3)), (2, 1)]
    assert all(0 < step.rain_energy < 1 and step.content_energy > 0 for step in steps[1:])
    np.testing.assert_array_equal([steps[0].picture, steps[-1].picture], expected)
    assert not np.array_equal(steps[-1].picture, derainer.run(WET, replace(chosen, seed=np.int64(1))))


def test_the_last_energies_are_the_delivered_pictures(derainer):
    last, guide = outcome(derainer), tuner_of(derainer).prepared(WET).guide
    measured = guide.read(transfer.to_tensor(last.picture, derainer.device)).energies(guide.original)
    assert measured.tolist() == pytest.approx([last.rain_energy, last.content_energy], rel=1e-3)


def test_a_kept_estimate_is_not_used_for_another_photo(derainer):
    tuner = Tuner(derainer)
    list(tuner.steps(RAINY, FAST))
    np.testing.assert_array_equal(next(tuner.steps(CLEAN, FAST)).picture, derainer.run(CLEAN, FAST))


def test_a_search_that_was_stopped_starts_afresh_and_fast_is_the_same_after_guided(derainer, monkeypatch):
    monkeypatch.setattr(pipeline, "TILE", 256)
    monkeypatch.setattr(devices, "batch_pixels", lambda _: 0)
    tuner, photo = Tuner(derainer), np.tile(RAINY, (2, 1, 1))
    assert next(tuner.steps(photo, GUIDED)).picture is None
    list(tuner.steps(photo, replace(GUIDED, steps=1)))
    np.testing.assert_array_equal(next(tuner.steps(photo, FAST)).picture, derainer.run(photo, FAST))


def test_guided_starts_from_two_looks_which_err_less_than_one(derainer):
    start = replace(GUIDED, ts=0.01, steps=1)
    assert psnr(derainer.run(RAINY, start), CLEAN) > psnr(derainer.run(RAINY, FAST), CLEAN) + 0.15


@pytest.mark.parametrize("changes", [{"lambda1": 200, "lambda2": 0.1}, {"ts": 0.02}, {"seed": 5}, {"steps": 1}])
def test_tuning_gives_what_a_fresh_run_gives(derainer, changes):
    first, tuner = replace(GUIDED, ts=0.03, steps=2), Tuner(derainer)
    list(tuner.steps(RAINY, first))
    *_, tuned = tuner.steps(RAINY, replace(first, **changes))
    np.testing.assert_array_equal(tuned.picture, derainer.run(RAINY, replace(first, **changes)))


def test_the_energies_are_eqs_9_and_10_on_open_clips_own_model(derainer):
    original, picture = (
        torch.from_numpy(image[:, :224] / np.float32(255)).permute(2, 0, 1)[None] for image in (RAINY, CLEAN)
    )
    critic = energies.Critic(derainer.encoder, derainer.prompts)
    reading, rainy = critic(picture, original)
    rain, content = reading.energies(rainy)
    visual, layers = energies.whole_model().visual.requires_grad_(False), []
    for module in (visual.avgpool, visual.layer1, visual.layer2, visual.layer3, visual.layer4):
        module.register_forward_hook(lambda _, __, features: layers.append(features))
    embedding = visual((torch.cat([picture, original]) - derainer.encoder.mean) / derainer.encoder.spread)[:1]
    negative, positive = (100 * torch.cosine_similarity(embedding, derainer.prompts.embeddings)).double().exp()
    distances = []
    for layer in layers:
        change, half = layer[0] - layer[1], (layer.shape[-1] + 1) // 2
        sides = slice(half), slice(-half, None)
        distances.append(
            sum(change[:, rows, columns].square().mean().sqrt() for rows in sides for columns in sides) / 4
        )
    assert rain.item() == pytest.approx((negative / (negative + positive)).item(), abs=1e-3)
    assert content.item() == pytest.approx((sum(distances) - distances[0] / 2).item() / 5, rel=1e-3)
    assert rain < rainy.odds[0].sigmoid() / 2


def test_in_the_paper_preset_each_energy_lowers_itself(derainer):
    def last(**weights):
        return outcome(derainer, RAINY, preset="paper", steps=8, **weights)

    free = last(lambda1=0, lambda2=0)
    assert last(lambda2=0).rain_energy < free.rain_energy
    assert last(lambda1=0).content_energy < free.content_energy
    assert psnr(last().picture, CLEAN) > 24 > psnr(free.picture, CLEAN)


@pytest.mark.parametrize("sigma", [0.05, 0.3])
def test_the_prior_denoises_a_photo_better_than_any_blur(derainer, sigma):
    clean = transfer.to_tensor(example("coffee")[100:356, 150:406], derainer.device)
    noisy = clean + sigma * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    blurs = (gaussian_blur(noisy, 15, width) for width in (0.7, 1, 1.5, 2, 3))
    assert mse_loss(derainer.prior(noisy, sigma), clean) < min(mse_loss(blur, clean) for blur in blurs)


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


def test_a_coarse_octaves_streak_reaches_the_result_at_full_strength(derainer, monkeypatch):
    def forward(rainy, *_):
        layer = torch.zeros_like(rainy)
        if rainy.shape[-1] == 112:
            layer[..., 54:58] = 0.1
        return layer[:, None]

    monkeypatch.setattr(derainer.estimator, "forward", forward)
    result = derainer.run(np.full((896, 896, 3), 128, np.uint8), FAST)
    assert 128 - result[400, 448, 0] > 0.9 * 25.5


def test_a_region_is_exactly_that_part_of_the_result(monkeypatch):
    monkeypatch.setattr(composite, "SAMPLED_PIXELS", 100_000)
    monkeypatch.setattr(pipeline, "TILE", 320)
    photo, region, derainer = cv2.resize(WET, (641, 513)), np.s_[101:400, 333:641], PhotoDerainer("cpu")
    whole = derainer.run(photo, GUIDED)
    steps = list(Tuner(derainer).steps(photo, GUIDED, region))
    np.testing.assert_array_equal(steps[-1].picture, whole[region])
    assert steps[0].picture is None and [step.share for step in steps] == sorted(step.share for step in steps)
    assert psnr(whole, derainer.run(photo, FAST)) < 55


def test_running_out_of_memory_gives_smaller_tiles_and_no_seams(derainer, monkeypatch):
    photo, cramped = np.tile(RAINY, (2, 2, 1)), PhotoDerainer("cpu")
    forward = cramped.estimator.forward

    def limited(rainy, *options):
        if rainy.shape[-1] > 320:
            raise torch.OutOfMemoryError
        return forward(rainy, *options)

    monkeypatch.setattr(cramped.estimator, "forward", limited)
    assert psnr(cramped.run(photo, FAST), derainer.run(photo, FAST)) > 50
    monkeypatch.undo()  # the shortage ends, and must leave nothing behind
    np.testing.assert_array_equal(cramped.run(photo, FAST), derainer.run(photo, FAST))


def test_tiles_run_in_batches_until_memory_runs_out(derainer, monkeypatch):
    photo, batched, counts = np.tile(RAINY, (1, 4, 1)), PhotoDerainer("cpu"), []
    expected = derainer.run(photo, FAST)
    monkeypatch.setattr(pipeline, "TILE", 320)
    forward = batched.estimator.forward

    def limited(rainy, *options):
        counts.append(len(rainy))
        if len(rainy) > 2:
            raise torch.OutOfMemoryError
        return forward(rainy, *options)

    monkeypatch.setattr(batched.estimator, "forward", limited)
    assert psnr(batched.run(photo, FAST), expected) > 50
    assert counts[:4] == [4, 2, 2, 1]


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
