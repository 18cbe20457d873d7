"""What each network learns from: a batch from the scenes, and a loss on it."""

from typing import ClassVar, Generic

import torch
from torch import Tensor

from derain_core.checkpoint import N, Network
from derain_core.photo.networks import EXPECTILES, CleanPrior, RainEstimator
from derain_core.training.camera import luma
from derain_core.training.chance import Dice
from derain_core.training.scenes import Scenes
from derain_core.video import lie
from derain_core.video.network import CENTRE, FRAMES, VideoNetwork


class Task(Generic[N]):
    """`step` returns the loss, and pictures (input, output, target; each N×3×H×W) that show how training goes."""

    network_type: ClassVar[type[Network]]
    shapes: ClassVar[dict[str, tuple[int, int]]]  # batch and crop size, by device type
    graphable = True

    def __init__(self, network: N, scenes: Scenes) -> None:
        self.network, self.scenes = network, scenes
        self.count, self.size = self.shapes[scenes.device.type]
        self.cuda = scenes.device.type == "cuda"
        self.dice = Dice(self.count, scenes.device)

    def half(self) -> torch.autocast:
        return torch.autocast("cuda", torch.bfloat16, enabled=self.cuda, cache_enabled=False)

    def compile(self) -> None:
        self.network.compile()

    def step(self) -> tuple[Tensor, list[Tensor]]:
        raise NotImplementedError

    def finish(self) -> None:
        """Brings the network into the state in which it is stored."""


def _rmse(error: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """The root is taken per patch, so that a faint error on a dry patch counts beside a large one in a downpour.

    Brightness errors weigh more than colour errors, as they do for the eye.
    """
    squared = 0.5 * error.square().mean(-3) + 0.5 * luma(error).square()
    return ((weight * squared).mean((-2, -1)) + 2e-6).sqrt().mean()


class EstimatorTask(Task[RainEstimator]):
    network_type = RainEstimator
    shapes: ClassVar = {"cuda": (32, 192), "cpu": (4, 96)}

    def step(self) -> tuple[Tensor, list[Tensor]]:
        rainy, clean = (clips[:, 0] for clips in self.scenes.photos(self.count, self.size))
        with self.half():
            layers = self.network(rainy)
        loss = rainy.new_zeros(())
        for layer, level in zip(layers.unbind(1), EXPECTILES, strict=True):
            left = rainy - layer - clean
            # Expectile regression: the aggressive layer pays more for rain left behind, the cautious for overshoot.
            loss = loss + _rmse(left, torch.where(luma(left) > 0, 2 * level, 2 - 2 * level)) * (
                0.7 if level == 0.5 else 0.15
            )
        return loss, [rainy, rainy - layers[:, 1], clean]


class PriorTask(Task[CleanPrior]):
    network_type = CleanPrior
    shapes: ClassVar = {"cuda": (64, 128), "cpu": (8, 64)}

    def step(self) -> tuple[Tensor, list[Tensor]]:
        clean = self.scenes.clean(self.count, self.size)[:, 0]
        sigma = torch.where(self.dice.chance(0.1), self.dice.log_uniform(1, 80), self.dice.log_uniform(0.004, 1))[:, 0]
        noisy = clean + sigma * torch.randn_like(clean)
        with self.half():
            denoised = self.network(noisy, sigma)
        weight = 1 / sigma**2 + 1 / CleanPrior.SPREAD**2  # makes every noise level count alike
        return (weight * (denoised - clean) ** 2).mean(), [noisy, denoised, clean]


def _neighbours(windows: Tensor) -> Tensor:
    return torch.cat([windows[:, :CENTRE], windows[:, CENTRE + 1 :]], 1).flatten(0, 1)


class VideoTask(Task[VideoNetwork]):
    network_type = VideoNetwork
    shapes: ClassVar = {"cuda": (24, 160), "cpu": (3, 96)}
    REGULARISER = 0.02  # λθ and λv

    def compile(self) -> None:
        self.network.decoder.compile()

    def _window(self) -> tuple[Tensor, Tensor]:
        """Frame indices and presence (N×5) that imitate a clip's ends, repeated frames, cuts and very short clips."""
        dice = self.dice
        offset = torch.arange(FRAMES, device=dice.device) - CENTRE
        kind, side = dice.uniform().view(-1, 1), torch.where(dice.chance(0.5), 1, -1).view(-1, 1)
        order = torch.where(kind < 0.06, offset.abs() * side, offset)
        order = torch.where((kind > 0.06) & (kind < 0.11), (offset * side) // 2 * side, order)
        reach = torch.where(dice.chance(0.6), 0, 1).view(-1, 1)
        present = torch.where(kind > 0.95, offset == 0, (kind < 0.87) | (offset * side <= reach))
        return order + CENTRE, present

    def step(self) -> tuple[Tensor, list[Tensor]]:
        rainy, clean, roll, known = self.scenes.clips(self.count, self.size, FRAMES)
        order, present = self._window()
        rainy, roll, clean = (
            rainy.take_along_dim(order[..., None, None, None], 1),
            roll.gather(1, order),
            clean[:, CENTRE],
        )
        # Half of the missing frames show another scene instead, since the network has to find cuts by itself.
        foreign = ~present & self.dice.chance(0.5).view(-1, 1)
        rainy = torch.where(foreign[..., None, None, None], rainy.roll(1, 0), rainy)
        with self.half():
            aligned = self.network.align(
                self.network.embed(rainy[:, CENTRE]),
                self.network.embed(_neighbours(rainy)),
                _neighbours(present | foreign),
            )
            restored = aligned.centre - self.network.restore(aligned)
        angles = aligned.tokens.angles
        paper = (restored - clean).abs().mean() + self.REGULARISER * (
            angles.abs().mean() + lie.velocity_penalty(angles)
        )
        # Alone, the paper's loss lets the angles collapse to zero, and leaves the cores of faint streaks.
        supervised = ((angles - roll).abs() * (known[:, None] & present)).mean()
        return paper + supervised + 2 * _rmse(restored - clean), [aligned.centre, restored, clean]
