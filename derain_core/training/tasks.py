"""What each network learns from: a batch from the scenes, and a loss on it."""

from copy import copy
from typing import ClassVar, Self

import torch
from torch import Tensor
from torchvision.transforms.functional import center_crop

from derain_core.photo.networks import BALANCED, EXPECTILES, CleanPrior, RainEstimator
from derain_core.runtime.checkpoint import Network
from derain_core.runtime.vgg import Features
from derain_core.training.losses import patch_rmse, perceptual_error, structure_error
from derain_core.training.mining import mine
from derain_core.training.scenes import Scenes
from derain_core.training.synthesis.camera import luma
from derain_core.training.synthesis.draws import Draws
from derain_core.video import lie
from derain_core.video.network import CENTRE, FRAMES, VideoNetwork


class Task[N: Network]:
    """`step` returns the loss, and pictures (input, output, target; each N×3×H×W) that show how training goes."""

    network_type: ClassVar[type[Network]]
    shapes: ClassVar[dict[str, tuple[int, int]]]  # batch and crop size, by device type
    graphable = True
    prepare_steps = 0  # how often `prepare` is called again, if at all
    VALIDATION_SAMPLES = 384

    def __init__(self, network: N, scenes: Scenes) -> None:
        self.network, self.scenes = network, scenes
        self.count, self.size = self.shapes[scenes.device.type]
        self.cuda = self.bfloat16 = scenes.device.type == "cuda"
        self.draws = Draws(self.count, scenes.device)

    def half(self) -> torch.autocast:
        return torch.autocast(self.scenes.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)

    def compile(self) -> None:
        self.network.compile()

    def prepare(self) -> None:
        """Readies the material for the network as it is now."""

    def step(self) -> tuple[Tensor, list[Tensor]]:
        raise NotImplementedError

    def held_out(self, network: N) -> Self:
        """The same task for another network, on the scenes that training leaves out."""
        twin = copy(self)
        twin.network, twin.scenes = network, Scenes(self.scenes.sources, self.scenes.device, 0, held_out=True)
        return twin

    @torch.no_grad()
    def validate(self) -> float:
        """The mean loss on samples that are the same at every call."""
        with torch.random.fork_rng([self.scenes.device] if self.cuda else []):
            torch.manual_seed(0)
            return torch.stack([self.step()[0] for _ in range(self.VALIDATION_SAMPLES // self.count)]).mean().item()

    def finish(self) -> None:
        """Brings the network into the state in which it is stored."""


class EstimatorTask(Task[RainEstimator]):
    network_type = RainEstimator
    shapes: ClassVar = {"cuda": (96, 192), "cpu": (16, 160)}
    prepare_steps = 1000  # by then it has learned its hard negatives, and makes other mistakes
    LAYER_WEIGHTS, STRUCTURE_WEIGHT = (0.08, 0.67, 0.25), 0.12
    PERCEIVED_SHARE, PERCEIVED_SIZE = 0.25, 96  # of the samples, and of each one's middle: VGG is slow

    def __init__(self, network: RainEstimator, scenes: Scenes, perceptual: float = 0) -> None:
        """`perceptual` is the weight of that loss."""
        super().__init__(network, scenes)
        self.perceptual, self.features = perceptual, Features(scenes.device) if perceptual else None
        self.prepare_steps *= 2 if self.cuda else 1  # mining keeps a GPU waiting for the host's drawings
        network.config["repeatable"] = bool(scenes.sources.clean or scenes.sources.clips)  # pairs hold no dry input

    def prepare(self) -> None:
        if self.scenes.held_out:  # scored on their own mistakes, the starting weights would lose to any others
            return
        with self.half():
            mine(self.scenes, self.network, self.size + 32)

    def step(self) -> tuple[Tensor, list[Tensor]]:
        rainy, clean = (clips[:, 0] for clips in self.scenes.photos(self.count, self.size))
        with self.half():
            layers = self.network(rainy)
        errors = []
        for layer, level in zip(layers.unbind(1), EXPECTILES, strict=True):
            left = rainy - layer - clean
            # Expectile regression: the aggressive layer pays more for rain left behind, the cautious for overshoot.
            errors.append(patch_rmse(left, torch.where(luma(left) > 0, 2 * level, 2 - 2 * level)))
        # The aggressive layer is the rain given that it rains. Whether it does is for the sampler's energies to say.
        errors[2] = errors[2] * (rainy != clean).flatten(1).any(1)
        terms = [weight * error.mean() for weight, error in zip(self.LAYER_WEIGHTS, errors, strict=True)]
        restored = rainy - layers[:, BALANCED]
        terms.append(self.STRUCTURE_WEIGHT * structure_error(restored, clean))
        if self.features:
            # Only heavy rain hides detail that must be guessed. In light rain, this loss would cost accuracy.
            worst = errors[BALANCED].topk(round(self.PERCEIVED_SHARE * self.count)).indices
            middles = (center_crop(pictures[worst], [self.PERCEIVED_SIZE]) for pictures in (restored, clean))
            with self.half():
                terms.append(self.perceptual * perceptual_error(self.features, *middles))
        return torch.stack(terms).sum(), [rainy, restored, clean]


class PriorTask(Task[CleanPrior]):
    network_type = CleanPrior
    shapes: ClassVar = {"cuda": (64, 128), "cpu": (8, 64)}

    def step(self) -> tuple[Tensor, list[Tensor]]:
        clean = self.scenes.clean(self.count, self.size)[:, 0]
        sigma = torch.where(self.draws.chance(0.1), self.draws.log_uniform(1, 80), self.draws.log_uniform(0.004, 1))[
            :, 0
        ]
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
        draws = self.draws
        offset = torch.arange(FRAMES, device=draws.device) - CENTRE
        kind, side = draws.uniform().view(-1, 1), torch.where(draws.chance(0.5), 1, -1).view(-1, 1)
        order = torch.where(kind < 0.06, offset.abs() * side, offset)
        order = torch.where((kind > 0.06) & (kind < 0.11), (offset * side) // 2 * side, order)
        reach = torch.where(draws.chance(0.6), 0, 1).view(-1, 1)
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
        foreign = ~present & self.draws.chance(0.5).view(-1, 1)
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
        return paper + supervised + 2 * patch_rmse(restored - clean).mean(), [aligned.centre, restored, clean]
