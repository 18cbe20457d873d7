"""Puts a result together from a photo, the estimator's rain in it and a sample of what else goes."""

from collections.abc import Iterator

import torch
from torch import Tensor

from derain_core.photo import pyramid
from derain_core.photo.estimate import Estimator
from derain_core.photo.guidance import Guide
from derain_core.photo.sampler import Sample
from derain_core.photo.settings import SAMPLED_PIXELS
from derain_core.runtime import heap, tiling

FAINTEST = 0.6 / 255  # a smaller change is the network's own noise, which would show in a dry 16-bit sky


class Composite:
    """The photo and each result are 1×3×H×W of one type: integers at full scale, or floats in [0, 1]."""

    def __init__(self, photo: Tensor) -> None:
        self.photo, self.rain = photo, torch.zeros_like(photo, dtype=torch.float16)
        self.factor = pyramid.factor_within(photo, SAMPLED_PIXELS)  # by which the sampler sees it shrunk
        self._sampled_rain = self.rain  # what a sample takes its share of
        self.discord: Tensor | None = None  # the difference of two looks at the photo, against their sum

    def search(self, estimator: Estimator) -> Iterator[float]:
        """Finds the rain, and yields the share done."""
        yield from estimator.search(self.rain, self.photo)
        if self.factor > 1:
            heap.release_freed_memory()

    def for_sampling(self, estimator: Estimator) -> tuple[Tensor, Tensor]:
        """The photo and its rain, shrunk. Where that is quick, the rain is the mean of two looks at the photo."""
        if self.factor == 1:
            # The estimator errs differently on the mirror image, so the mean errs less.
            mirrored = estimator.rain(pyramid.unit(self.photo).flip(-1)).flip(-1)
            self.discord = (mirrored - self.rain).norm() / ((mirrored + self.rain).norm() + 1e-6)
            self._sampled_rain = mirrored.add_(self.rain).div_(2)
        return pyramid.shrunk(self.photo, self.factor), pyramid.shrunk(self._sampled_rain, self.factor)

    def result(self, sample: Sample | None = None, area: tiling.Tile | None = None) -> Tensor:
        """At full size. With no sample, it is the photo less the estimated rain."""
        area = area or pyramid.whole(self.photo)
        canvas, top = self.photo.new_empty((1, *area.shape, 3)).movedim(-1, 1), area.rows.start
        for strip in pyramid.strips(area):
            rain = strip.of(self._sampled_rain if sample else self.rain).float()
            if sample:
                rain = Sample(*(pyramid.enlarged(maps, self.factor, strip) for maps in sample)).rain(rain)
            canvas[:, :, strip.rows.start - top : strip.rows.stop - top] = self._less(strip.of(self.photo), rain)
        return canvas

    def sampled(self, sample: Sample, guide: Guide) -> Tensor:
        """The result in [0, 1] at the size that it was sampled at, rounded as it is delivered."""
        return pyramid.unit(self._less(guide.rainy, sample.rain(guide.rain)))

    def _less(self, picture: Tensor, rain: Tensor) -> Tensor:
        visible = rain.mean(1, keepdim=True).abs_().div_(FAINTEST).sub_(1).clamp_(0, 1)
        picture = picture if picture.is_floating_point() else pyramid.unit(picture)  # doubles keep their last bits
        result = torch.addcmul(picture, rain, visible, value=-1).clamp_(0, 1)
        if not self.photo.is_floating_point():
            result.mul_(torch.iinfo(self.photo.dtype).max).round_()
        return result.to(self.photo.dtype)
