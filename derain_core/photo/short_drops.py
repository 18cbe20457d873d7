"""Rain that a short exposure leaves as dashes and grains, which the estimator takes for glints and texture.

With the photo stretched to twice its height they are streaks, and it finds them. It then finds true glints and the
bars of a window too, so only a part of that layer is kept. Pictures and layers are 1×3×H×W.
"""

import torch.nn.functional as F
from torch import Tensor

from derain_core.photo import direction, pyramid
from derain_core.photo.estimate import Estimator, colourfulness, ramp, streaks_only, within_colour
from derain_core.photo.guidance import Guide

STRETCH = 2
WORTHWHILE = 0.15  # share of the layer that could be kept. The look adds half to a photo's time.
# Each pair is the value at which nothing is kept, and that at which all is. For the whole photo:
RAINY, STILL_RAINY = (0.5, 2.0), (-1.0, 0.5)  # log-odds of rain, before and after the estimate
ELONGATION = 4.0, 3.4  # of the rain that was found
# Around each pixel:
DENSITY = 2 / 255, 5 / 255  # RMS of the rain that was found
DETAIL_LEFT = 0.85, 0.65  # by the new layer, as a share. Glints sit among other detail.
KINSHIP = 0.25, 0.5  # the new layer's correlation with that rain: these are drops that were only dimmed
PLAINNESS = 6 / 255, 3.5 / 255  # or else, the RMS of the detail that is left: nothing but drops was there


def missed(estimator: Estimator, guide: Guide, odds: Tensor) -> Tensor | None:
    """What to take from the photo besides its estimated rain, or None if its rain is long, gone or doubtful."""
    rainy, rain = guide.rainy, guide.rain
    chance = ramp(odds, *RAINY) * ramp(guide.estimated.odds[0], *STILL_RAINY)
    chance *= ramp(direction.elongation(rain), *ELONGATION)
    chance = chance * ramp(_rms(rain.mean(1, keepdim=True), 24), *DENSITY)
    if not chance.mean() > WORTHWHILE:
        return None
    stretched = estimator.rain(F.interpolate(rainy, scale_factor=(STRETCH, 1), mode="bicubic"))
    layer = streaks_only(F.interpolate(stretched, rainy.shape[-2:], mode="bicubic", antialias=True).sub_(rain))
    return within_colour(layer.mul_(chance * _belief(rainy, rain, layer)), colourfulness(rainy))


def _belief(rainy: Tensor, rain: Tensor, layer: Tensor) -> Tensor:
    """That the layer is more of the rain, from 0 to 1 at each pixel."""
    scene, found, new = _detail(rainy - rain), _detail(rain), _detail(layer)
    before, after = _rms(scene, 8), _rms(scene - new, 8)
    kinship = pyramid.local_mean(found * new, 12) / (_rms(found, 12) * _rms(new, 12) + 1e-6)
    belief = ramp(kinship, *KINSHIP).maximum(ramp(after, *PLAINNESS))
    return belief * ramp(after / (before + 0.003), *DETAIL_LEFT)


def _detail(picture: Tensor) -> Tensor:
    grey = picture.mean(1, keepdim=True)
    return grey - pyramid.local_mean(grey, 4)


def _rms(grey: Tensor, cell: int) -> Tensor:
    return pyramid.local_mean(grey.square(), cell).sqrt_()
