"""The second pass: each pixel chooses among its own restored value and the aligned views of other restored frames.

A result is always a weighted mean of those, so the pass can neither invent a colour nor leave a dark mark.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from derain_core.runtime.tiling import Tile
from derain_core.runtime.unet import UNet
from derain_core.video import planes, warping
from derain_core.video.planes import Frames

FOLLOWED = (-1, 1)  # aligned by dense motion, which holds under parallax but also follows a slow flake
FAR = (-4, -2, 2, 4)  # aligned by the camera's pose alone, so they show what a slow flake hides
VIEWS = len(FOLLOWED) + len(FAR)
UNREST = 400  # logits lost in `_guard`, were every pixel far darker than all of its views
STILL_REACH = 8  # frames on each side from which a still scene is rebuilt
AGREEMENT = 12 / 255  # how far the views of a still scene typically lie from their median, at most


@dataclass(frozen=True)
class Views:
    """V restored frames for each of N others."""

    frames: Frames  # VN, as they were filmed
    grid: Tensor  # coarse: where each part of the frame that they serve lies in them

    def within(self, tile: Tile) -> "Views":
        return Views(self.frames, tile.of(self.grid, warping.FLOW_STRIDE, margin=1))

    def minus(self, restored: Tensor, mode: str) -> tuple[Tensor, Tensor]:
        """Each aligned view's difference from its frame (N×V×3×H×W), zero where it is out of view; and where not."""
        warped, seen = (maps.unflatten(0, (len(restored), -1)) for maps in warping.warp(self.frames, self.grid, mode))
        return warped.sub_(restored[:, None]).mul_(seen), seen


@dataclass(frozen=True)
class Choice:
    """N frames after the first pass, and what they may draw on."""

    rainy: Frames
    restored: Frames
    wetness: Tensor  # N×1×1×1: the mean of what the first pass took from the whole frame
    followed: Views
    far: Views

    def within(self, tile: Tile) -> "Choice":
        rainy, restored = ([tile.of(frame) for frame in frames] for frames in (self.rainy, self.restored))
        return Choice(rainy, restored, self.wetness, self.followed.within(tile), self.far.within(tile))


def _squashed(values: Tensor, gain: float) -> Tensor:
    """3·tanh(gain·values), in place, by the sigmoid, which is several times quicker on a CPU."""
    return values.mul_(2 * gain).sigmoid_().mul_(6).sub_(3)


def _darker(differences: Tensor, seen: Tensor) -> Tensor:
    """Steep near zero, where noise is told from misalignment. What is out of view counts as much brighter."""
    return _squashed(differences.sum(2).sub_(seen[:, :, 0]).add_(1), -4)


def _guard(darker: Tensor, removed: Tensor) -> Tensor:
    """To add to the logits: a little where the scene is at rest for 72 pixels around, and far below zero elsewhere.

    A fast limb or a gap between branches is also bright for one frame, and the network alone mistakes a few. But
    weather hardly ever leaves a pixel darker than all of its views, and motion often does.
    At rest, the views also count for more the more was `removed`: under a thick drip, the colour is a guess.
    """
    unrest = F.avg_pool2d((darker.amax(1, keepdim=True).clamp(max=0) / 3).square(), 8)
    unrest = F.avg_pool2d(unrest, 9, 1, 4, count_include_pad=False)
    rest = F.interpolate(1 - UNREST * unrest, scale_factor=8, mode="bilinear")
    return rest + (rest + 1).clamp_(0, 1) * (3 * removed).clamp_(0, 4)


class Fusion(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.chooser = UNet(VIEWS + 10, VIEWS, widths, [1 + level // 2 for level in range(len(widths))], head=2)

    def forward(self, choice: Choice, guarded: bool = True) -> tuple[Tensor, Tensor]:
        """The change to the restored frames, and each view's logit. Local, so it can run on tiles.

        Training is not `guarded`, or the network would learn to undo the guard.
        """
        rainy, restored = planes.unpack(choice.rainy), planes.unpack(choice.restored)
        followed, far = choice.followed.minus(restored, "bicubic"), choice.far.minus(restored, "bilinear")
        removed, near = (rainy - restored).sum(1, keepdim=True), followed[0].sum(1)
        darker = torch.cat([_darker(*followed), _darker(*far)], 1)
        evidence = [
            restored.mul(4).sub_(2),
            darker,
            (near[:, ::2] - near[:, 1:2]).mul_(8),  # in colour: a mark that the first pass left has no twin
            far[0].sum(1).mul_(2),
            _squashed(removed.clone(), 4),
            ((choice.wetness + 1e-4).log() / 2 + 3).expand_as(removed),  # in dry weather, a white speck is no flake
        ]
        # Against the frame itself, which an untrained network prefers.
        logits = self.chooser(planes.interleaved(evidence)).contiguous().mul_(4).sub_(4)
        odds = (logits + _guard(darker, removed) if guarded else logits).clamp(-30, 30).exp_()
        change = torch.zeros_like(restored)
        for difference, weight in zip([*followed[0].unbind(1), *far[0].unbind(1)], odds.split(1, 1), strict=True):
            change.addcmul_(difference, weight)
        return change / (1 + odds.sum(1, keepdim=True)), logits


def still_scene(fused: Tensor, views: Views, amount: float) -> Tensor:
    """Moves `fused` towards the views' median, by `amount` from 0 to 1: bright things go first, and then dark ones.

    Where most views disagree with their median, the scene itself moves, and the median would be a ghost.
    """
    differences, _ = views.minus(fused, "bicubic")
    median = differences.median(1, keepdim=True).values
    scatter = (differences - median).abs().amax(2).median(1, keepdim=True).values
    still = (2 - 2 * F.avg_pool2d(scatter, 9, 1, 4, count_include_pad=False) / AGREEMENT).clamp(0, 1)
    change = median[:, 0]
    return fused + change * still * torch.where(change.mean(1, keepdim=True) < 0, min(2 * amount, 1), amount)
