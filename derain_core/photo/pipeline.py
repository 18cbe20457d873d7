"""Runs a preset over a photo of any size."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from derain_core.errors import DerainError
from derain_core.photo import paper, sampler
from derain_core.photo.composite import Composite
from derain_core.photo.energies import Critic, Prompts
from derain_core.photo.estimate import TILE, Estimator
from derain_core.photo.guidance import Guide
from derain_core.photo.hub_prior import HubPrior
from derain_core.photo.image_encoder import ImageEncoder
from derain_core.photo.networks import CleanPrior, RainEstimator
from derain_core.photo.sampler import Sample
from derain_core.photo.settings import SAMPLED_PIXELS, PhotoSettings
from derain_core.runtime import checkpoint, devices, tiling, transfer

GuideMaker = Callable[[Tensor, Tensor], Guide]  # from a photo and its rain


@dataclass(frozen=True)
class PhotoStep:
    picture: np.ndarray | None  # None while there is nothing new to show
    share: float  # of the work that is done
    step: int = 0  # of the sampler; 0 is the estimate
    time: float = math.nan  # this and the energies are NaN unless a sampling step's picture is shown
    rain_energy: float = math.nan
    content_energy: float = math.nan


@dataclass
class Prepared:
    """What a photo gives before the sliders come into it."""

    pixels: np.ndarray
    composite: Composite
    guide: Guide | None = None


class PhotoDerainer:
    """Pixels are H×W×3 RGB arrays, uint8 or uint16. Each network is loaded when it is first needed."""

    def __init__(self, device: str | None = None, weights: str | Path | None = None, prior: str | None = None) -> None:
        self.device, self._folder = devices.choose_device(device), checkpoint.weights_folder(weights)
        self._prior_name = prior
        self._kept: Prepared | None = None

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

    def run(self, pixels: np.ndarray, settings: PhotoSettings, guide: GuideMaker | None = None) -> np.ndarray:
        with _memory_explained():
            return _to_pixels(self.restore(self._upload(pixels), settings, guide))

    @torch.no_grad()
    def restore(self, photo: Tensor, settings: PhotoSettings, guide: GuideMaker | None = None) -> Tensor:
        """From 1×3×H×W to the same, of the same type and on our device. `guide` replaces ours, for an ablation."""
        with _memory_explained():
            estimator, composite = self._estimator(settings), Composite(photo.to(self.device))
            deque(composite.search(estimator), 0)
            if settings.preset == "fast":
                return composite.result()
            samples = self._samples((guide or self.guide)(*composite.shrunk()), estimator, settings)
            return composite.result(deque(samples, 1)[0][0])

    @torch.no_grad()
    def steps(
        self, pixels: np.ndarray, settings: PhotoSettings, region: tuple[slice, slice] | None = None, watch: bool = True
    ) -> Iterator[PhotoStep]:
        """The run's progress. The last step holds the result, or exactly that `region` (rows, columns) of it.

        With `watch`, the estimate and each sampling step are shown too. Someone who watches sends the same photo again
        and again, so what no setting changes is kept for the next call.
        """
        if self._kept and not _same(self._kept.pixels, pixels):
            self._kept = None
        estimator, area = self._estimator(settings), tiling.Tile(*region) if region else None
        count = 0 if settings.preset == "fast" else settings.steps
        ready = 1 / (1 + count * min(SAMPLED_PIXELS / pixels[..., 0].size, 1))  # roughly the estimate's share
        with _memory_explained():
            prepared = self._kept or (yield from self._prepare(pixels.copy() if watch else pixels, estimator, ready))
            composite = prepared.composite
            if watch:
                self._kept = prepared
            if not (count and prepared.guide):  # else the first sampling step is only a moment away
                yield PhotoStep(_to_pixels(composite.result(area=area)) if watch or not count else None, ready)
            if not count:
                return
            guide = prepared.guide = prepared.guide or self.guide(*composite.shrunk())
            for step, (sample, time) in enumerate(self._samples(guide, estimator, settings), 1):
                share = 1 - (1 - ready) * (1 - step / count)
                picture = _to_pixels(composite.result(sample, area)) if watch or step == count else None
                if watch:
                    energies = guide.read(composite.sampled(sample, guide)).energies(guide.original)
                    yield PhotoStep(picture, share, step, time, *energies.tolist())
                else:
                    yield PhotoStep(picture, share, step)

    def _upload(self, pixels: np.ndarray) -> Tensor:
        return transfer.upload(pixels, self.device)[None].movedim(-1, 1)

    def _estimator(self, settings: PhotoSettings) -> Estimator:
        if self._prior_name and settings.preset != "paper":
            raise DerainError(f"{self._prior_name}: another prior works only with the paper preset")
        return Estimator(self.estimator, tiling.Budget(devices.batch_pixels(self.device), TILE))

    def _prepare(self, pixels: np.ndarray, estimator: Estimator, share: float) -> Generator[PhotoStep, None, Prepared]:
        composite = Composite(self._upload(pixels))
        for done in composite.search(estimator):
            yield PhotoStep(None, share * done)
        return Prepared(pixels, composite)

    def _samples(self, guide: Guide, estimator: Estimator, settings: PhotoSettings) -> Iterator[tuple[Sample, float]]:
        if settings.preset == "paper":
            return paper.sample(guide, self.prior, settings)
        return sampler.sample(guide, estimator, settings)


@contextmanager
def _memory_explained() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise DerainError("the GPU is out of memory for this photo; free some, or use --device cpu") from error


def _to_pixels(picture: Tensor) -> np.ndarray:
    return picture[0].movedim(0, -1).cpu().numpy()


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return first.dtype == second.dtype and np.array_equal(first, second)
