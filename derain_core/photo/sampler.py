"""The `guided` preset: UPID-EDM's Algorithm 1, with rain-shaped noise and the estimator as its denoiser.

Pictures and layers are 1×3×H×W.
"""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.photo import sde
from derain_core.photo.denoiser import Denoiser, View
from derain_core.photo.energies import Reading
from derain_core.photo.estimate import Estimator, octaves
from derain_core.photo.evidence import Evidence
from derain_core.photo.guidance import Guide
from derain_core.photo.settings import PhotoSettings

USUAL = PhotoSettings()
PACE, FARTHEST = 0.45, 1.3  # the share of a step that a unit of force accepts at the usual start, and the most
AVERAGED, MOST_ROUNDS = 4, 4  # steps that fill a round, and rounds of one octave
SQUEEZE = 4  # of the octaves that have the rows for it, but not of the finest, where streaks may be short


class Sample(NamedTuple):
    """What is taken from the photo: a `share` of the rain that the estimator found by itself, and `more`."""

    share: Tensor  # 1×1×H×W
    more: Tensor

    def rain(self, estimated: Tensor) -> Tensor:
        return torch.addcmul(self.more, self.share, estimated)


class Seen(NamedTuple):
    """A picture that CLIP has read."""

    picture: Tensor
    reading: Reading


class Round(NamedTuple):
    """Steps that start from one picture and are averaged, so more of them leave less trace of the noise."""

    view: View
    times: list[float]
    length: float  # as a share of a step's usual one


def schedule(picture: Tensor, settings: PhotoSettings) -> Iterator[Round]:
    """Lines 2 to 5. As time runs back, the noise gets finer, and a later start is a coarser one.

    Fine octaves get more of the steps. An octave with many steps goes in several shorter rounds, and the
    energies are read anew for each.
    """
    top = octaves(picture) + 1  # for the widest drips. Without the energies, that octave would harm dry photos.
    coarsest, last = top * min(settings.ts / USUAL.ts, 1), max(settings.steps - 1, 1)
    times = sde.even_times(settings.ts, settings.steps)
    for octave, group in groupby(range(settings.steps), lambda step: round(coarsest * (1 - step / last) ** 1.5)):
        steps, view = list(group), View(octave, min(SQUEEZE, 2 ** (top - octave)) if octave else 1)
        count = min(math.ceil(len(steps) / AVERAGED), MOST_ROUNDS)
        for part in np.array_split(steps, count):
            yield Round(view, [times[step] for step in part], count**-0.5)


def sample(
    guide: Guide, estimator: Estimator, evidence: Evidence, settings: PhotoSettings
) -> Iterator[tuple[Sample, float]]:
    """The sample and the time, after each step."""
    trust, doubt, drops = evidence
    rainy, rain, lateness = guide.rainy, guide.rain, settings.ts / USUAL.ts
    # No more than a whole step can be accepted, so a λ1 that asks for more lengthens the steps.
    strength = lateness * max(settings.lambda1 / USUAL.lambda1, 1) ** 0.7
    denoiser = Denoiser(estimator, rainy, rain, strength, settings.seed)

    def spread(quarters: Tensor) -> Tensor:
        return F.interpolate(quarters[None, None], rainy.shape[-2:], mode="bilinear")

    def see(picture: Tensor) -> Seen:
        return Seen(picture, guide.read(picture))

    def accepted(before: Seen, step: Tensor, most: float) -> tuple[Tensor, Seen]:
        """Each quarter goes as far along a step as the energies' slope takes it (Eqs. 4 and 5).

        CLIP is most of the work, so the next slope is read from whichever end of this step is nearer the result.
        """
        after = see(before.picture - step)
        reach = (PACE * lateness * guide.force(before.reading, after.reading, settings, -doubt)).clamp(0, most)
        return spread(reach), after if reach.mean() > 0.5 else before

    # Start from the estimate, in so far as the energies prefer it to the original.
    share = guide.force(guide.original, guide.estimated, settings, trust).clamp(0, 1)
    current, nearest = Sample(spread(share), torch.zeros_like(rainy)), Seen(rainy - rain, guide.estimated)
    if drops is not None:
        reach, nearest = accepted(nearest, drops, 1)
        current.more.addcmul_(drops, current.share * reach)
    known = nearest if share.min() == 1 else None
    for view, times, length in schedule(rainy, settings):
        start, picture = current, rainy - current.rain(rain)
        before = known = known or see(picture)
        steps = denoiser.steps(picture, view, guide.raininess(before.reading), len(times))  # lines 1 and 8
        for count, (time, step) in enumerate(zip(times, steps, strict=False), 1):
            if step.any():
                reach, nearest = accepted(before, step, FARTHEST)
                step, known = step * length * reach, nearest if len(times) == 1 else None  # a mean is near neither
            current = Sample(start.share, current.more.lerp(start.more + step, 1 / count))
            yield current, time
