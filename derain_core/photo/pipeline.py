"""Runs a preset over a photo of any size, tile by tile."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from derain_core import heap, runtime, tiling
from derain_core.errors import DerainError
from derain_core.photo import sde
from derain_core.photo.clip import Prompts
from derain_core.photo.clip_encoder import ImageEncoder
from derain_core.photo.estimate import LARGE, rain_layers
from derain_core.photo.guidance import Guided, Openings, Paper, Prior
from derain_core.photo.hub_prior import HubPrior
from derain_core.photo.networks import CleanPrior, RainEstimator
from derain_core.photo.settings import PhotoSettings

# Large tiles waste less on their overlap. Sampled ones are smaller, as each gets its own look from CLIP.
FAST_TILE, SAMPLED_TILE = 1600, 1344


@dataclass(frozen=True)
class PhotoStep:
    """`picture` is one array that later steps write into: copy it to keep it."""

    picture: np.ndarray
    done: int
    total: int
    time: float = math.nan  # this and the energies are NaN for the estimator's pass, which opens each tile
    rain_energy: float = math.nan
    content_energy: float = math.nan


@dataclass(frozen=True)
class Estimate:
    """What a batch of tiles gives before the sliders come into it."""

    rainy: Tensor
    options: tuple[bool, bool]  # of `rain_layers`
    layers: Tensor
    openings: list[Openings]  # one a tile


class PhotoDerainer:
    """Photos are H×W×3 RGB arrays, uint8 or uint16. Each network is loaded when it is first needed."""

    def __init__(self, device: str | None = None, weights: str | Path | None = None, prior: str | None = None) -> None:
        heap.keep_freed_memory()
        self.device, self._folder = runtime.choose_device(device), runtime.weights_folder(weights)
        self._prior_name, self._budget = prior, tiling.Budget(runtime.batch_pixels(self.device), FAST_TILE)
        self._kept: Estimate | None = None
        self.noised_reference = False  # compare with x_t, not x_0, in `guided`: the paper's Table 7

    @cached_property
    def estimator(self) -> RainEstimator:
        return runtime.ready(RainEstimator, self._folder, self.device)

    @cached_property
    def prompts(self) -> Prompts:
        return runtime.ready(Prompts, self._folder, self.device)

    @cached_property
    def encoder(self) -> ImageEncoder:
        return ImageEncoder(self.device)

    @cached_property
    def prior(self) -> Prior:
        if self._prior_name:
            return HubPrior(self._prior_name, self.device)
        network = runtime.ready(CleanPrior, self._folder, self.device)

        def denoise(noisy: Tensor, sigma: float) -> Tensor:
            with runtime.half_precision(self.device):
                return network(noisy, noisy.new_full((1, 1, 1, 1), sigma))

        return denoise

    def run(self, pixels: np.ndarray, settings: PhotoSettings) -> np.ndarray:
        return deque(self._run(pixels, settings, 0, every_step=False), maxlen=1)[0].picture

    def steps(self, pixels: np.ndarray, settings: PhotoSettings, whole: int = 0) -> Iterator[PhotoStep]:
        """The picture after the estimator and after each sampling step. The last is the same as `run`'s.

        For a region of a photo, `whole` is that photo's number of pixels, so that the region is treated alike.
        """
        return self._run(pixels, settings, whole, every_step=True)

    def _run(self, pixels: np.ndarray, settings: PhotoSettings, whole: int, every_step: bool) -> Iterator[PhotoStep]:
        if self._prior_name and settings.preset != "paper":
            raise DerainError(f"{self._prior_name}: another prior works only with the paper preset")
        large = max(pixels[..., 0].size, whole) > LARGE
        while True:
            side = self._budget.side if settings.preset == "fast" else min(self._budget.side, SAMPLED_TILE)
            tiles = tiling.tiles(pixels.shape[0], pixels.shape[1], side)
            try:
                yield from self._tiles(pixels, tiles, settings, large, every_step)
                break
            except torch.OutOfMemoryError:
                self._budget.shrink(math.prod(tiles[0].shape), len(tiles))
        if len(tiles) > 1:
            heap.release_freed_memory()

    @torch.no_grad()
    def _tiles(
        self, pixels: np.ndarray, tiles: list[tiling.Tile], settings: PhotoSettings, large: bool, every_step: bool
    ) -> Iterator[PhotoStep]:
        canvas = pixels.copy()
        generator = torch.Generator(self.device).manual_seed(settings.seed)
        stages, done = 1 if settings.preset == "fast" else settings.steps + 1, 0
        for batch in self._budget.batches(tiles):
            areas = [(tile.rows, tile.columns) for tile in batch]
            rainy = runtime.to_tensor(np.stack([pixels[area] for area in areas]), self.device)
            estimate = self._estimate(rainy, (large, settings.preset != "guided"), keep=every_step and len(tiles) == 1)
            for index, (tile, area) in enumerate(zip(batch, areas, strict=True)):
                earlier = runtime.to_tensor(canvas[area], self.device)
                for picture, time, energies in self._pictures(estimate, index, settings, generator):
                    done += 1
                    if every_step or done % stages == 0:  # fetching a picture makes the host wait for the device
                        canvas[area] = runtime.to_levels(tile.fade_in(earlier, picture)[0], pixels.dtype).cpu().numpy()
                        yield PhotoStep(canvas, done, len(tiles) * stages, time, *energies.tolist())

    def _estimate(self, rainy: Tensor, options: tuple[bool, bool], keep: bool) -> Estimate:
        """Someone who is tuning sends the same photo again and again, so its estimate is worth keeping."""
        estimate = self._kept
        if not (keep and estimate and estimate.options == options and torch.equal(estimate.rainy, rainy)):
            estimate = Estimate(rainy, options, rain_layers(self.estimator, rainy, *options), [{} for _ in rainy])
        self._kept = estimate if keep else None
        return estimate

    def _pictures(
        self, estimate: Estimate, index: int, settings: PhotoSettings, generator: torch.Generator
    ) -> Iterator[tuple[Tensor, float, Tensor]]:
        """One tile's picture, time and energies at each stage."""
        rainy, layers = estimate.rainy[index : index + 1], estimate.layers[index]
        yield rainy - layers[len(layers) // 2], math.nan, torch.full((2,), math.nan)
        if settings.preset == "fast":
            return
        parts = self.prior, self.encoder, self.prompts, settings
        denoiser = (
            Guided(rainy, layers, *parts, estimate.openings[index], generator if self.noised_reference else None)
            if settings.preset == "guided"
            else Paper(rainy, *parts, generator)
        )
        y = sde.perturb(2 * denoiser.start - 1, denoiser.times[0], generator)  # Algorithm 1, line 1
        for time, denoised in zip(denoiser.times, sde.sample(denoiser, y, denoiser.times, generator), strict=False):
            yield denoised / 2 + 0.5, time, denoiser.energies
