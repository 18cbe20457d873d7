"""The sampler against a Gaussian, whose score is known."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from derain_core.photo import sde

MEAN, SPREAD = 0.3, 0.4


def gaussian_denoiser(pull=0.0):
    """For N(MEAN, SPREAD²). `pull` adds the score of an energy that is linear in the clean value."""

    def denoise(y, t):
        weight = SPREAD**2 / (SPREAD**2 + sde.sigma(t) ** 2)
        return MEAN + weight * (y / sde.signal(t) - MEAN) - pull * (1 - weight) * SPREAD**2

    return denoise


def draw(denoiser, times, mean=MEAN):
    generator = torch.Generator().manual_seed(0)
    y = sde.perturb(mean + SPREAD * torch.randn(40_000, generator=generator), times[0], generator)
    return list(sde.sample(denoiser, y, times, generator))[-1]


@pytest.mark.parametrize("times", [sde.even_times(0.4, 400), sde.even_times(1, 900)])
def test_samples_have_the_priors_mean_and_spread(times):
    samples = draw(gaussian_denoiser(), times)
    assert samples.mean().item() == pytest.approx(MEAN, abs=0.01)
    assert samples.std().item() == pytest.approx(SPREAD, rel=0.03)


def test_an_energy_tilts_the_distribution():
    samples = draw(gaussian_denoiser(pull=2.0), sde.even_times(1, 300))
    assert samples.mean().item() == pytest.approx(MEAN - 2.0 * SPREAD**2, abs=0.01)


def test_a_short_step_is_eq_13_as_printed():
    n, h, y, seen = 0.4, 1e-5, torch.linspace(-2, 2, 50, dtype=torch.float64), []

    def spy(y, t):
        seen.append(y)
        return gaussian_denoiser()(y, t)

    list(sde.sample(spy, y, [n, n - h, 0], torch.Generator().manual_seed(1)))
    beta = 0.1 + n * (20 - 0.1)
    score = -(y - sde.signal(n) * MEAN) / (sde.signal(n) ** 2 * SPREAD**2 + sde.variance(n))
    noise = sde.noise_like(y, torch.Generator().manual_seed(1))
    printed = (y + beta * h * score) / math.sqrt(1 - beta * h) + math.sqrt(beta * h) * noise
    torch.testing.assert_close(seen[1], printed, atol=3e-6, rtol=0)


@settings(derandomize=True, max_examples=50)
@given(st.floats(0.01, 1), st.integers(1, 1000))
def test_times_fall_from_ts_to_zero(start, steps):
    times = sde.even_times(start, steps)
    assert (len(times), times[0], times[-1]) == (steps + 1, pytest.approx(start), 0)
    assert times == sorted(set(times), reverse=True)
