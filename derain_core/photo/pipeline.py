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

from derain_core import runtime, tiling
from derain_core.errors import DerainError
from derain_core.photo import sde
from derain_core.photo.clip import Prompts
from derain_core.photo.clip_encoder import ImageEncoder
from derain_core.photo.estimate import LARGE, rain_layers
from derain_core.photo.guidance import Guided, Paper, Prior
from derain_core.photo.hub_prior import HubPrior
from derain_core.photo.networks import CleanPrior, RainEstimator
from derain_core.photo.settings import PhotoSettings

# Large tiles waste less on their overlap. Sampled ones are smaller, as each gets its own look from CLIP.
FAST_TILE, SAMPLED_TILE = 2112, 1344


@dataclass(frozen=True)
class PhotoStep:
    """`picture` is one array that later steps write into: copy it to keep it."""

    picture: np.ndarray
    done: int
    total: int
    time: float = math.nan  # this and the energies are NaN for the estimator's pass, which opens each tile
    rain_energy: float = math.nan
    content_energy: float = math.nan


class PhotoDerainer:
    """Photos are H×W×3 RGB arrays, uint8 or uint16. Each network is loaded when it is first needed."""

    def __init__(self, device: str | None = None, weights: str | Path | None = None, prior: str | None = None) -> None:
        runtime.keep_freed_memory()
        self.device, self._folder = runtime.choose_device(device), runtime.weights_folder(weights)
        self._prior_name, self._budget = prior, tiling.Budget(runtime.batch_pixels(self.device), FAST_TILE)
        self._kept: tuple[Tensor, tuple[bool, bool], Tensor] | None = None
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
                return
            except torch.OutOfMemoryError:
                self._budget.shrink(math.prod(tiles[0].shape), len(tiles))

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
            layers = self._layers(rainy, large, settings.preset != "guided", keep=every_step and len(tiles) == 1)
            for tile, area, own, own_layers in zip(batch, areas, rainy.split(1), layers, strict=True):
                earlier = runtime.to_tensor(canvas[area], self.device)
                for picture, time, energies in self._pictures(own, own_layers, settings, generator):
                    done += 1
                    if every_step or done % stages == 0:  # fetching a picture makes the host wait for the device
                        canvas[area] = runtime.to_levels(tile.fade_in(earlier, picture)[0], pixels.dtype).cpu().numpy()
                        yield PhotoStep(canvas, done, len(tiles) * stages, time, *energies.tolist())

    def _layers(self, rainy: Tensor, large: bool, balanced_only: bool, keep: bool) -> Tensor:
        """Someone who is tuning sends the same photo again and again, so its estimate is worth keeping."""
        kept, how = self._kept, (large, balanced_only)
        if keep and kept and kept[1] == how and torch.equal(kept[0], rainy):
            return kept[2]
        layers = rain_layers(self.estimator, rainy, *how)
        self._kept = (rainy, how, layers) if keep else None
        return layers

    def _pictures(
        self, rainy: Tensor, layers: Tensor, settings: PhotoSettings, generator: torch.Generator
    ) -> Iterator[tuple[Tensor, float, Tensor]]:
        """One tile's picture, time and energies at each stage."""
        yield rainy - layers[len(layers) // 2], math.nan, torch.full((2,), math.nan)
        if settings.preset == "fast":
            return
        parts = self.prior, self.encoder, self.prompts, settings
        denoiser = (
            Guided(rainy, layers, *parts, generator if self.noised_reference else None)
            if settings.preset == "guided"
            else Paper(rainy, *parts, generator)
        )
        y = sde.perturb(2 * denoiser.start - 1, denoiser.times[0], generator)  # Algorithm 1, line 1
        for time, denoised in zip(denoiser.times, sde.sample(denoiser, y, denoiser.times, generator), strict=False):
            yield denoised / 2 + 0.5, time, denoiser.energies
