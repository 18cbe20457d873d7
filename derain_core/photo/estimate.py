"""The estimator's rain layers, and the continuous range of layers between them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.photo.networks import RainEstimator
from derain_core.runtime import half_precision
from derain_core.unet import pad_to_multiple

LARGE = 2_000_000  # pixels
SHRINK = 4
MIX_RANGE = (-2.0, 1.5)


def rain_layers(estimator: RainEstimator, rainy: Tensor, large: bool, balanced_only: bool = False) -> Tensor:
    """The layers (N×3×3×h×w, or N×1×3×h×w) of tiles (N×3×h×w) of a photo.

    Streaks in a `large` photo can be wider than any that the estimator knows. A shrunk copy brings them back into
    range, and adds only what the full-size pass missed.
    """
    with half_precision(rainy.device):
        layers = estimator(rainy, balanced_only)
        if not large:
            return layers
        from_afar = estimator(_shrunk(rainy), balanced_only)
    missed = from_afar - _shrunk(layers.flatten(1, 2)).view_as(from_afar)
    missed *= missed.mean(2, keepdim=True) > 0
    enlarged = F.interpolate(missed.flatten(1, 2), scale_factor=SHRINK, mode="bilinear").unflatten(1, (-1, 3))
    return layers.add_(enlarged[..., : rainy.shape[-2], : rainy.shape[-1]])


def _shrunk(maps: Tensor) -> Tensor:
    return F.avg_pool2d(pad_to_multiple(maps, SHRINK), SHRINK)


def spread(layers: Tensor) -> Tensor:
    """How unsure the estimator is of each pixel (h×w)."""
    return (layers[2] - layers[0]).mean(0).abs()


def mixed(layers: Tensor, mix: Tensor) -> Tensor:
    """The rain layer at `mix`: -2 is none at all, -1 the cautious layer, 0 the balanced, 1 the aggressive."""
    cautious, balanced, aggressive = layers
    below = torch.where(mix < -1, cautious * (mix + 2), torch.lerp(balanced, cautious, -mix))
    return torch.where(mix < 0, below, torch.lerp(balanced, aggressive, mix))  # clamps would have no gradient at 0
