"""Teaches the video network's second pass, on what its first pass leaves of rain, snow and drips."""

from collections import deque
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from derain_core.runtime import transfer
from derain_core.runtime.tiling import Tile
from derain_core.training.footage import FRAMES, SIDE, Footage
from derain_core.training.losses import patch_rmse
from derain_core.training.scenes import Scenes
from derain_core.training.synthesis.camera import luma
from derain_core.training.tasks import Task
from derain_core.video import planes
from derain_core.video.fusion import Choice, Views
from derain_core.video.network import MULTIPLE, VideoNetwork
from derain_core.video.passes import Draft, FirstPass, choice_for

WIDTHS = (16, 32, 32, 48)
REUSE = 6  # steps for each new clip: the first pass costs far more than a step does
POOL = 1000  # clips that are kept, at 3.7 MB each
LEFTOVER = 1.3  # the cost of leaving a pixel too bright, against too dark
SURE = 10.0  # a logit beyond which nothing changes
HARM, HARMLESS = 2.0, 8 / 255  # the added cost of making a pixel worse, by more than this


@dataclass(frozen=True)
class Clip:
    drafts: dict[int, Draft]
    clean: np.ndarray


def _joined(choices: list[Choice]) -> Choice:
    def views(each: list[Views]) -> Views:
        return Views([frame for view in each for frame in view.frames], torch.cat([view.grid for view in each]))

    return Choice(
        [frame for choice in choices for frame in choice.rainy],
        [frame for choice in choices for frame in choice.restored],
        torch.cat([choice.wetness for choice in choices]),
        views([choice.followed for choice in choices]),
        views([choice.far for choice in choices]),
    )


class FusionTask(Task[VideoNetwork]):
    """The first pass stays as it is. A network that has no second pass gets one."""

    network_type = VideoNetwork
    shapes: ClassVar = {"cuda": (32, 128), "cpu": (16, 96)}
    graphable = False  # its clips are drawn and compressed on the host
    VALIDATION_SAMPLES = 192

    def __init__(self, network: VideoNetwork, scenes: Scenes) -> None:
        super().__init__(network, scenes)
        if network.fusion is None:
            network.add_fusion(WIDTHS)
        network.to(scenes.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(name.startswith("fusion."))
        self.pool: deque[Clip] = deque(maxlen=POOL)
        self.footage, self.steps = Footage(scenes), 0

    def held_out(self, network: VideoNetwork) -> Self:
        twin = super().held_out(network)
        twin.pool, twin.footage = deque(), Footage(twin.scenes)
        return twin

    def _clip(self) -> Clip:
        rainy, clean = self.footage.draw()
        drafts = FirstPass(self.network, self.scenes.device)(dict(enumerate(rainy)), range(FRAMES), SIDE)
        return Clip(dict(enumerate(drafts)), clean)

    def _top_up(self) -> None:
        """Training has a new clip every few steps. Validation keeps its first."""
        self.steps += 1
        due = not self.scenes.held_out and self.steps % REUSE == 0
        with torch.random.fork_rng([], enabled=self.scenes.held_out):
            self.pool.extend(self._clip() for _ in range(max(2 * self.count - len(self.pool), due)))

    def step(self) -> tuple[Tensor, list[Tensor]]:
        self._top_up()
        clips = [self.pool[index] for index in torch.randint(len(self.pool), (self.count,)).tolist()]
        # Mostly from a clip's middle, where no view is mirrored.
        frames = (FRAMES * torch.rand(2, self.count).mean(0)).int().tolist()
        corner = (MULTIPLE * torch.randint((SIDE - self.size) // MULTIPLE + 1, (2,))).tolist()
        tile, picks = (
            Tile(*(slice(start, start + self.size) for start in corner)),
            list(zip(clips, frames, strict=True)),
        )
        choice = _joined([choice_for(clip.drafts, [frame]).within(tile) for clip, frame in picks])
        clean = tile.of(transfer.to_tensor(np.stack([clip.clean[frame] for clip, frame in picks]), self.scenes.device))
        assert self.network.fusion is not None
        with self.half():
            change, logits = self.network.fusion(choice, guarded=False)
        restored, clean = planes.unpack(choice.restored), clean.contiguous()
        fused = restored + change
        error, before = fused - clean, restored - clean
        harmed = (error.abs() - before.abs()).mean(1) > HARMLESS
        weight = torch.where(luma(error) > 0, LEFTOVER, 1) + HARM * harmed
        # A sure choice has almost no gradient, which Muon scales up all the same, until the logits overflow.
        runaway = (logits.abs() - SURE).relu().square().mean()
        return patch_rmse(error, weight).mean() + 1e-3 * runaway, [planes.unpack(choice.rainy), fused, clean]
