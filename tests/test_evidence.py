"""What the sampler learns of a photo before it starts: how far to trust the estimate, and the short drops."""

from itertools import repeat
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from scenery import rainy_photo, scene

from derain_core import PhotoSettings
from derain_core.photo import denoiser, direction, evidence, short_drops
from derain_core.photo.composite import Composite
from derain_core.photo.energies import Critic
from derain_core.photo.estimate import Estimator
from derain_core.photo.guidance import Guide
from derain_core.photo.pipeline import PhotoDerainer
from derain_core.runtime import tiling, transfer

SURE = torch.tensor(5.0)


@pytest.fixture(scope="module")
def derainer():
    return PhotoDerainer("cpu")


@pytest.fixture(scope="module")
def estimator(derainer):
    return Estimator(derainer.estimator, tiling.Budget(0, 640))


def tensor(pixels):
    return transfer.to_tensor(pixels, torch.device("cpu"))


def guide_of(rainy, rain, odds=SURE):
    return SimpleNamespace(rainy=rainy, rain=rain, odds=odds, estimated=SimpleNamespace(odds=odds[None]))


def dashes():
    """Back-lit drops, a few pixels long and packed closely, before a dark scene."""
    clean = cv2.GaussianBlur(scene(1), (0, 0), 2) // 3
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(size=clean.shape[:2]), (0, 0), 1.6, sigmaY=2)
    drops = 90 * (grain / grain.std() - 0.7).clip(0)
    return tensor((clean + drops[..., None]).clip(0, 255).astype(np.uint8)), tensor(clean)


def test_elongation_is_one_for_dots_and_the_same_at_any_slant():
    grain = np.random.default_rng(0).normal(size=(400, 400)).astype(np.float32)

    def measured(length, turn):
        layer = cv2.GaussianBlur(grain, (0, 0), 2, sigmaY=length)
        layer = cv2.warpAffine(layer, cv2.getRotationMatrix2D((200, 200), turn, 1), (400, 400))
        return direction.elongation(torch.from_numpy(layer)[None, None, 70:330, 70:330]).item()

    assert [measured(2, 0), measured(8, 0), measured(8, 30)] == pytest.approx([1, 3.6, 3.6], rel=0.12)


def test_short_drops_that_the_estimate_leaves_go(estimator):
    rainy, clean = dashes()
    rain = estimator.rain(rainy)
    drops = short_drops.missed(estimator, guide_of(rainy, rain), SURE)
    assert (rainy - rain - drops - clean).diff().std() < 0.8 * (rainy - rain - clean).diff().std()


def test_a_windows_bars_stay_where_it_rains_less(estimator):
    rainy, _ = dashes()
    window = torch.full_like(rainy, 0.2)
    for top in range(20, 200, 16):
        window[..., top : top + 10, 120:300:7] = 0.7
    photo = torch.cat([rainy, window], -1)
    drops = short_drops.missed(estimator, guide_of(photo, estimator.rain(photo)), SURE)
    assert drops[..., 440:].abs().max() < 2 / 255 and drops[..., :320].max() > 10 / 255


def test_there_is_no_stretched_look_at_long_rain_or_at_a_photo_that_looks_dry(estimator):
    long, short = tensor(rainy_photo()[0]), dashes()[0]
    assert short_drops.missed(None, guide_of(long, estimator.rain(long)), SURE) is None
    assert short_drops.missed(None, guide_of(short, estimator.rain(short), -SURE), -SURE) is None


@pytest.mark.parametrize(("changes", "is_taken"), [({}, True), ({"lambda1": 0}, False), ({"lambda2": 2.88}, False)])
def test_short_drops_go_only_as_far_as_the_energies_accept(derainer, monkeypatch, changes, is_taken):
    def result(depth):
        monkeypatch.setattr(short_drops, "missed", lambda _, guide, __: depth * guide.rain)
        return derainer.run(rainy_photo()[0], PhotoSettings(steps=1, **changes))

    assert (np.abs(result(0.2) - result(0).astype(float)).max() > 5) == is_taken


def test_doubt_of_the_estimate_holds_the_steps_back_too(derainer, monkeypatch):
    def result(doubt):
        found = evidence.Evidence(SURE, torch.tensor(doubt), None)
        monkeypatch.setattr("derain_core.photo.pipeline.gather", lambda *_: found)
        return derainer.run(rainy_photo()[0], PhotoSettings(steps=2)).mean()

    assert result(0.0) < result(9.0) - 0.1


def test_a_step_costs_one_reading(derainer, monkeypatch):
    readings, read = [], Guide.read
    monkeypatch.setattr(Guide, "read", lambda guide, picture: readings.append(1) or read(guide, picture))
    monkeypatch.setattr(denoiser.Denoiser, "steps", lambda _, picture, *__: repeat(0.01 * picture))
    derainer.run(np.tile(rainy_photo()[0], (2, 2, 1)), PhotoSettings())
    assert len(readings) == PhotoSettings().steps


def test_a_downpour_is_trusted_up_to_a_limit_and_discord_counts_only_where_clip_sees_no_rain(monkeypatch):
    monkeypatch.setattr(short_drops, "missed", lambda *_: None)

    def trust(rms=0.01, discord=0.0, odds=-3.0):
        guide = guide_of(None, torch.tensor(rms), torch.tensor(odds))
        return evidence.gather(None, guide, torch.tensor(discord)).trust

    assert trust(discord=0.5) < 0 < trust() == trust(discord=0.5, odds=1.0) < trust(rms=0.05) == trust(rms=0.5)


@pytest.mark.parametrize(("find", "discord"), [(lambda picture: picture / 4, 0), (lambda picture: picture.triu(), 1)])
def test_discord_is_high_where_the_mirror_image_gives_another_estimate(find, discord):
    composite = Composite(torch.ones(1, 3, 16, 16))
    composite.rain.copy_(find(composite.photo))
    composite.for_sampling(SimpleNamespace(rain=find))
    assert (composite.discord > evidence.DISCORD[1]) == discord


def test_a_step_that_takes_nothing_costs_no_pass_through_clip(derainer, monkeypatch):
    passes, read = [], Critic.__call__
    monkeypatch.setattr(Critic, "__call__", lambda *arguments: passes.append(1) or read(*arguments))
    monkeypatch.setattr(denoiser.Denoiser, "steps", lambda _, picture, *__: repeat(0 * picture))
    derainer.run(rainy_photo()[0], PhotoSettings(steps=8))
    assert len(passes) <= 2
