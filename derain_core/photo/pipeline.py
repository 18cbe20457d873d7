"""Runs a preset over a photo of any size."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from derain_core.errors import DerainError
from derain_core.photo import paper, sampler
from derain_core.photo.composite import Composite
from derain_core.photo.energies import Critic, Prompts
from derain_core.photo.estimate import TILE, Estimator
from derain_core.photo.evidence import Evidence, gather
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
    """What a photo gives before the sliders come into it. A run fills it in, and later runs start from there."""

    composite: Composite
    is_searched: bool = False
    guide: Guide | None = None
    evidence: Evidence | None = None


class Stage(NamedTuple):
    """How far a run is."""

    share: float
    step: int | None = None  # None while the estimator searches
    sample: Sample | None = None
    time: float = math.nan


class PhotoDerainer:
    """Pixels are H×W×3 RGB arrays, uint8 or uint16. Each network is loaded when it is first needed."""

    def __init__(self, device: str | None = None, weights: str | Path | None = None, prior: str | None = None) -> None:
        self.device, self._folder = devices.choose_device(device), checkpoint.weights_folder(weights)
        self._prior_name = prior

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
        return lambda noisy, sigma: network(noisy, noisy.new_full((1, 1, 1, 1), sigma))

    def guide(self, rainy: Tensor, rain: Tensor) -> Guide:
        return Guide(rainy, rain, Critic(self.encoder, self.prompts))

    def prepare(self, pixels: np.ndarray) -> Prepared:
        """For `watch`. On a CPU it shares the array's memory."""
        with _memory_explained():
            return Prepared(Composite(self._upload(pixels)))

    def run(self, pixels: np.ndarray, settings: PhotoSettings, guide: GuideMaker | None = None) -> np.ndarray:
        with _memory_explained():
            return _to_pixels(self.restore(self._upload(pixels), settings, guide))

    @torch.no_grad()
    def restore(self, photo: Tensor, settings: PhotoSettings, guide: GuideMaker | None = None) -> Tensor:
        """From 1×3×H×W to the same, of the same type and on our device. `guide` replaces ours, for an ablation."""
        with _memory_explained():
            prepared = Prepared(Composite(photo.to(self.device)))
            (last,) = deque(self._stages(prepared, settings, guide or self.guide), 1)
            return prepared.composite.result(last.sample)

    @torch.no_grad()
    def steps(self, pixels: np.ndarray, settings: PhotoSettings) -> Iterator[PhotoStep]:
        """The run's progress. Only the last step holds a picture."""
        with _memory_explained():
            prepared = self.prepare(pixels)
            for share, step, sample, _ in self._stages(prepared, settings, self.guide):
                picture = _to_pixels(prepared.composite.result(sample)) if step == _count(settings) else None
                yield PhotoStep(picture, share, step or 0)

    @torch.no_grad()
    def watch(
        self, prepared: Prepared, settings: PhotoSettings, region: tuple[slice, slice] | None = None
    ) -> Iterator[PhotoStep]:
        """As `steps`, with the energies and picture of each, or exactly that `region` (rows, columns) of it."""
        composite, area = prepared.composite, tiling.Tile(*region) if region else None
        with _memory_explained():
            for share, step, sample, time in self._stages(prepared, settings, self.guide):
                if step is None:
                    yield PhotoStep(None, share)
                    continue
                picture, energies = _to_pixels(composite.result(sample, area)), []
                if sample and (guide := prepared.guide):
                    energies = guide.read(composite.sampled(sample, guide)).energies(guide.original).tolist()
                yield PhotoStep(picture, share, step, time, *energies)

    def _stages(self, prepared: Prepared, settings: PhotoSettings, make_guide: GuideMaker) -> Iterator[Stage]:
        """Every run: the estimate, a second look, and the sampler's steps, less what is `prepared` already."""
        estimator, composite, count = self._estimator(settings), prepared.composite, _count(settings)
        ready = 1 / (1 + count * min(SAMPLED_PIXELS / composite.photo[0, 0].numel(), 1))  # about the estimate's share
        if not prepared.is_searched:
            yield from (Stage(ready * done) for done in composite.search(estimator))
            prepared.is_searched = True
        if not (count and prepared.guide):  # else the first sampling step is only a moment away
            yield Stage(ready, 0)
        if not count:
            return
        guide = prepared.guide = prepared.guide or make_guide(*composite.for_sampling(estimator))
        if settings.preset == "paper":
            samples = paper.sample(guide, self.prior, settings)
        else:
            prepared.evidence = prepared.evidence or gather(estimator, guide, composite.discord)
            samples = sampler.sample(guide, estimator, prepared.evidence, settings)
        for step, (sample, time) in enumerate(samples, 1):
            yield Stage(1 - (1 - ready) * (1 - step / count), step, sample, time)

    def _upload(self, pixels: np.ndarray) -> Tensor:
        return transfer.upload(pixels, self.device)[None].movedim(-1, 1)

    def _estimator(self, settings: PhotoSettings) -> Estimator:
        if self._prior_name and settings.preset != "paper":
            raise DerainError(f"{self._prior_name}: another prior works only with the paper preset")
        return Estimator(self.estimator, tiling.Budget(devices.batch_pixels(self.device), TILE))


def _count(settings: PhotoSettings) -> int:
    """Of sampling steps."""
    return 0 if settings.preset == "fast" else settings.steps


@contextmanager
def _memory_explained() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise DerainError("the GPU is out of memory for this photo; free some, or use --device cpu") from error


def _to_pixels(picture: Tensor) -> np.ndarray:
    return picture[0].movedim(0, -1).cpu().numpy()
