"""The two passes over a batch of frames, on the device. Frames are held by their number, among those that differ."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from derain_core.runtime import devices, tiling, transfer
from derain_core.runtime.unet import pad_to_multiple
from derain_core.video import fusion, motion, windows
from derain_core.video.fusion import Choice, Views
from derain_core.video.network import MULTIPLE, NEIGHBOURS, Aligned, Embedded, VideoNetwork

Pairs = list[tuple[int, int | None]]  # a frame, and another that it looks at
BEFORE = windows.NEAR.index(-1)


@dataclass(frozen=True)
class Draft:
    """One frame after the first pass. Each tensor is a batch of one, but for `grid`."""

    rainy: Tensor
    restored: Tensor
    wetness: Tensor
    grid: Tensor  # coarse: where it lies in the frames of `fusion.FOLLOWED`
    step: Tensor  # the pose of the frame before; zero across a cut
    cut: Tensor  # whether that frame is of another shot


def _low_precision(device: torch.device) -> ExitStack:
    """As on a GPU, and in bfloat16 on a CPU that has instructions for it. The picture itself stays in single."""
    native = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    stack = ExitStack()
    stack.enter_context(torch.autocast("cpu", torch.bfloat16, enabled=native))
    stack.enter_context(devices.half_precision(device))
    return stack


def _tiled(work: Callable[[tiling.Tile], Tensor], like: Tensor, side: int) -> Tensor:
    first, *rest = tiling.tiles(like.shape[-2], like.shape[-1], side)
    with _low_precision(like.device):
        if not rest:
            return work(first)
        whole = torch.zeros_like(like)
        for tile in (first, *rest):
            tile.of(whole).copy_(tile.fade_in(tile.of(whole), work(tile)))
    return whole


def _pairs(batch: Sequence[int], count: int, offsets: Sequence[int]) -> Pairs:
    return [(own, other) for own in batch for other in windows.neighbours(own, count, offsets)]


def _locate(pairs: Pairs, first: int, device: torch.device) -> tuple[list[int], Tensor, Tensor, Tensor]:
    """The other frames' numbers; both frames' places counted from `first`; and whether there is another frame."""
    others = [own if other is None else other for own, other in pairs]
    table = np.array([[own for own, _ in pairs], others, [other is not None for _, other in pairs]])
    here, there, present = transfer.upload(table, device)
    return others, here - first, there - first, present.bool()


class FirstPass:
    """Restores frames from their nearest neighbours. It embeds each frame, and solves each step of the camera, once."""

    REACH = max(windows.NEAR)

    def __init__(self, network: VideoNetwork, device: torch.device) -> None:
        self.network, self.device = network, device
        self._embedded: dict[int, Embedded] = {}
        self._steps: dict[int, Tensor] = {}

    def _gathered(self, indices: Sequence[int], start: int = 0) -> Embedded:
        return [torch.cat(parts) for parts in zip(*(self._embedded[i][start:] for i in indices), strict=True)]

    def _take_in(self, frames: Mapping[int, np.ndarray]) -> None:
        for index in set(self._embedded) - set(frames):
            del self._embedded[index], self._steps[index]
        for index in sorted(set(frames) - set(self._embedded)):
            frame = pad_to_multiple(transfer.to_tensor(frames[index], self.device), MULTIPLE)
            self._embedded[index] = self.network.embed(frame.contiguous())
        if new := sorted(set(frames) - set(self._steps)):
            pyramids = (self._gathered(each, start=2) for each in (new, [max(i - 1, min(frames)) for i in new]))
            self._steps |= zip(new, self.network.pose(*pyramids, self._embedded[new[0]][0].shape[-2:]), strict=True)

    def align(self, frames: Mapping[int, np.ndarray], batch: range) -> Aligned:
        self._take_in(frames)
        pairs = _pairs(batch, max(frames) + 1, windows.NEAR)
        others, here, there, present = _locate(pairs, min(frames), self.device)
        poses = motion.composed(torch.stack([self._steps[i] for i in sorted(frames)]), here, there)
        return self.network.align(self._gathered(batch), self._gathered(others), present, poses)

    @torch.no_grad()
    def __call__(self, frames: Mapping[int, np.ndarray], batch: range, side: int) -> list[Draft]:
        aligned = self.align(frames, batch)
        rain = _tiled(lambda tile: self.network.restore(aligned.within(tile)), aligned.centre, side)
        grids = aligned.grid.unflatten(0, (-1, NEIGHBOURS))[:, BEFORE : BEFORE + len(fusion.FOLLOWED)]
        parts = (
            aligned.centre.split(1),
            (aligned.centre - rain).clamp_(0, 1).split(1),
            rain.abs().mean((1, 2, 3), keepdim=True).split(1),
            grids.unbind(),
            (aligned.poses * aligned.usable[:, None])[BEFORE::NEIGHBOURS].split(1),
            (~aligned.usable[BEFORE::NEIGHBOURS]).split(1),
        )
        return [Draft(*each) for each in zip(*parts, strict=True)]


def _rigid_views(drafts: Mapping[int, Draft], pairs: Pairs) -> Views:
    """Aligned by the composed steps of the camera. Nothing is seen across a cut."""
    steps, cuts = (torch.cat([getattr(drafts[i], name) for i in sorted(drafts)]) for name in ("step", "cut"))
    others, here, there, present = _locate(pairs, min(drafts), steps.device)
    frames, shots = torch.cat([drafts[i].restored for i in others]), cuts.int().cumsum(0)
    grid = motion.Motion.rigid(motion.composed(steps, here, there), frames.shape[-2:]).coarse_grid()
    usable = present & (shots[here] == shots[there])
    return Views(frames, torch.where(usable[:, None, None, None], grid, motion.OUT_OF_VIEW))


def choice_for(drafts: Mapping[int, Draft], batch: Sequence[int]) -> Choice:
    rainy, restored, wetness, grid = (
        torch.cat([getattr(drafts[i], name) for i in batch]) for name in ("rainy", "restored", "wetness", "grid")
    )
    near, far = (_pairs(batch, max(drafts) + 1, offsets) for offsets in (fusion.FOLLOWED, fusion.FAR))
    followed = Views(torch.cat([drafts[own if i is None else i].restored for own, i in near]), grid)
    return Choice(rainy, restored, wetness, followed, _rigid_views(drafts, far))


class SecondPass:
    """Clears what the first pass left, from farther frames. A checkpoint without a fusion network skips that."""

    def __init__(self, network: VideoNetwork, strength: float) -> None:
        self.fusion, self.extra = network.fusion, max(float(strength) - 1, 0)
        self.reach = fusion.STILL_REACH if self.extra else max(fusion.FAR) if self.fusion else 0

    def _fused(self, drafts: Mapping[int, Draft], batch: range, side: int) -> Tensor:
        if (network := self.fusion) is None:
            return torch.cat([drafts[i].restored for i in batch])
        choice = choice_for(drafts, batch)
        return _tiled(lambda tile: network(choice.within(tile))[0], choice.restored, side).add_(choice.restored)

    @torch.no_grad()
    def __call__(self, drafts: Mapping[int, Draft], batch: range, side: int) -> Tensor:
        """N×3×H×W, still padded."""
        fused = self._fused(drafts, batch, side)
        if not self.extra:
            return fused
        pairs: Pairs = [(own, i) for own in batch for i in windows.spread(own, max(drafts) + 1, self.reach)]
        views = _rigid_views(drafts, pairs)
        return _tiled(lambda tile: fusion.still_scene(tile.of(fused), views.within(tile), self.extra), fused, side)
