"""Runs a preset over a photo of any size."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from derain_core.errors import DerainError
from derain_core.photo import paper, pyramid, sampler
from derain_core.photo.energies import Critic, Prompts
from derain_core.photo.estimate import TILE, Estimator
from derain_core.photo.guidance import Guide
from derain_core.photo.hub_prior import HubPrior
from derain_core.photo.image_encoder import ImageEncoder
from derain_core.photo.networks import CleanPrior, RainEstimator
from derain_core.photo.sampler import Sample
from derain_core.photo.settings import SAMPLED_PIXELS, PhotoSettings
from derain_core.runtime import checkpoint, devices, heap, tiling, transfer

FAINTEST = 0.6 / 255  # a smaller change is the network's own noise, which would show in a dry 16-bit sky


@dataclass(frozen=True)
class PhotoStep:
    picture: np.ndarray | None  # None while there is nothing new to show
    share: float  # of the work that is done
    step: int = 0  # of the sampler; 0 is the estimate
    time: float = math.nan  # this and the energies are NaN unless a sampling step's picture is shown
    rain_energy: float = math.nan
    content_energy: float = math.nan


@dataclass
class Estimate:
    """What a photo gives before the sliders come into it."""

    pixels: np.ndarray
    photo: Tensor  # 1×3×H×W, still in the pixels' type
    rain: Tensor  # in half precision
    guide: Guide | None = None

    @property
    def factor(self) -> int:
        return pyramid.factor_within(self.photo, SAMPLED_PIXELS)

    def picture(self, area: tiling.Tile, sample: Sample | None = None) -> np.ndarray:
        """That area of the result, at full size. With no sample, it is the estimate itself."""
        canvas, top = np.empty((*area.shape, 3), self.pixels.dtype), area.rows.start
        for strip in pyramid.strips(area):
            rain = strip.of(self.rain).float()
            if sample:
                rain = Sample(*(pyramid.enlarged(maps, self.factor, strip) for maps in sample)).rain(rain)
            levels = transfer.to_levels(_less(pyramid.unit(strip.of(self.photo)), rain)[0], canvas.dtype)
            canvas[strip.rows.start - top : strip.rows.stop - top] = levels.cpu().numpy()
        return canvas

    def sampled(self, sample: Sample, guide: Guide) -> Tensor:
        """The result at the size that it was sampled at, rounded as it is delivered."""
        white = np.iinfo(self.pixels.dtype).max
        return _less(guide.rainy, sample.rain(guide.rain)).mul_(white).round_().div_(white)


def _less(picture: Tensor, rain: Tensor) -> Tensor:
    visible = rain.mean(1, keepdim=True).abs_().div_(FAINTEST).sub_(1).clamp_(0, 1)
    return torch.addcmul(picture, rain, visible, value=-1)


class PhotoDerainer:
    """Photos are H×W×3 RGB arrays, uint8 or uint16. Each network is loaded when it is first needed."""

    def __init__(self, device: str | None = None, weights: str | Path | None = None, prior: str | None = None) -> None:
        self.device, self._folder = devices.choose_device(device), checkpoint.weights_folder(weights)
        self._prior_name = prior
        self._kept: Estimate | None = None

    @cached_property
    def estimator(self) -> RainEstimator:
        return checkpoint.ready(RainEstimator, self._folder, self.device)

    @cached_property
    def prompts(self) -> Prompts:
        return checkpoint.ready(Prompts, self._folder, self.device)

    @cached_property
    def encoder(self) -> ImageEncoder:
        return ImageEncoder(self.device)

    @cached_property
    def prior(self) -> paper.Prior:
        if self._prior_name:
            return HubPrior(self._prior_name, self.device)
        network = checkpoint.ready(CleanPrior, self._folder, self.device)

        def denoise(noisy: Tensor, sigma: float) -> Tensor:
            with devices.half_precision(self.device):
                return network(noisy, noisy.new_full((1, 1, 1, 1), sigma))

        return denoise

    def guide(self, rainy: Tensor, rain: Tensor) -> Guide:
        return Guide(rainy, rain, Critic(self.encoder, self.prompts))

    def run(self, pixels: np.ndarray, settings: PhotoSettings) -> np.ndarray:
        return cast(np.ndarray, deque(self.steps(pixels, settings, watch=False), maxlen=1)[0].picture)

    @torch.no_grad()
    def steps(
        self, pixels: np.ndarray, settings: PhotoSettings, region: tuple[slice, slice] | None = None, watch: bool = True
    ) -> Iterator[PhotoStep]:
        """The run's progress. The last step holds the result, or exactly that `region` (rows, columns) of it.

        With `watch`, the estimate and each sampling step are shown too. Someone who watches sends the same photo again
        and again, so what no setting changes is kept for the next call.
        """
        if self._prior_name and settings.preset != "paper":
            raise DerainError(f"{self._prior_name}: another prior works only with the paper preset")
        if self._kept and not _same(self._kept.pixels, pixels):
            self._kept = None
        estimator = Estimator(self.estimator, tiling.Budget(devices.batch_pixels(self.device), TILE))
        count = 0 if settings.preset == "fast" else settings.steps
        ready = 1 / (1 + count * min(SAMPLED_PIXELS / pixels[..., 0].size, 1))  # roughly the estimate's share
        try:
            estimate = self._kept or (yield from self._estimate(pixels.copy() if watch else pixels, estimator, ready))
            area = tiling.Tile(*region) if region else pyramid.whole(estimate.photo)
            if watch:
                self._kept = estimate
            if not (count and estimate.guide):  # else the first sampling step is only a moment away
                yield PhotoStep(estimate.picture(area) if watch or not count else None, ready)
            if count:
                yield from self._sample(estimate, estimator, settings, area, watch, ready)
        except torch.OutOfMemoryError as error:
            raise DerainError("the GPU is out of memory for this photo; free some, or use --device cpu") from error

    def _estimate(self, pixels: np.ndarray, estimator: Estimator, share: float) -> Generator[PhotoStep, None, Estimate]:
        photo = transfer.upload(pixels, self.device)[None].permute(0, 3, 1, 2)
        estimate = Estimate(pixels, photo, torch.zeros_like(photo, dtype=torch.float16))
        for done in estimator.search(estimate.rain, photo):
            yield PhotoStep(None, share * done)
        if estimate.factor > 1:
            heap.release_freed_memory()
        return estimate

    def _sample(
        self,
        estimate: Estimate,
        estimator: Estimator,
        settings: PhotoSettings,
        area: tiling.Tile,
        watch: bool,
        ready: float,
    ) -> Iterator[PhotoStep]:
        if estimate.guide is None:
            estimate.guide = self.guide(*(pyramid.shrunk(m, estimate.factor) for m in (estimate.photo, estimate.rain)))
        guide = estimate.guide
        paper_run = settings.preset == "paper"
        samples = paper.sample(guide, self.prior, settings) if paper_run else sampler.sample(guide, estimator, settings)
        for step, (sample, time) in enumerate(samples, 1):
            share = 1 - (1 - ready) * (1 - step / settings.steps)
            if watch:
                energies = guide.read(estimate.sampled(sample, guide)).energies(guide.original)
                yield PhotoStep(estimate.picture(area, sample), share, step, time, *energies.tolist())
            else:
                yield PhotoStep(estimate.picture(area, sample) if step == settings.steps else None, share, step)


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return first.dtype == second.dtype and np.array_equal(first, second)
