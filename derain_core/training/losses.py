"""How far a restored picture is from its target. Both are N×3×H×W in [0, 1]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.runtime.vgg import Features
from derain_core.training.synthesis.camera import luma


def patch_rmse(error: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """The root is taken per patch, so that a faint error on a dry patch counts beside a large one in a downpour.

    Brightness errors weigh more than colour errors, as they do for the eye.
    """
    squared = 0.5 * error.square().mean(-3) + 0.5 * luma(error).square()
    return ((weight * squared).mean((-2, -1)) + 2e-6).sqrt()


def structure_error(pictures: Tensor, targets: Tensor) -> Tensor:
    """One less SSIM's contrast and structure term. It counts a faint streak on a plain sky, and texture gone flat."""

    def variance(grey: Tensor) -> Tensor:
        return F.avg_pool2d(grey.square(), 8, 4) - F.avg_pool2d(grey, 8, 4).square()

    ours, theirs = luma(pictures), luma(targets)
    return (variance(ours - theirs) / (variance(ours) + variance(theirs) + 0.03**2)).mean()


def perceptual_error(features: Features, pictures: Tensor, targets: Tensor) -> Tensor:
    """The distance between VGG's features (Johnson et al. 2016). It counts blur, which costs little in pixels."""
    pairs = zip(features(pictures), features(targets), strict=True)
    return torch.stack([(ours - theirs).square().sum(1, dtype=torch.float32).mean() for ours, theirs in pairs]).mean()
