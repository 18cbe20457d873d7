"""The two passes over a batch of frames, on the device. Frames are held by their number, among those that differ."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.runtime import devices, heap, tiling, transfer
from derain_core.video import dryness, flow, fusion, motion, planes, warping, windows
from derain_core.video.fusion import Choice, Views
from derain_core.video.network import MULTIPLE, NEIGHBOURS, Aligned, Embedded, VideoNetwork
from derain_core.video.warping import Motion

Pairs = list[tuple[int, int | None]]  # a frame, and another that it looks at
LARGE = 1_500_000  # pixels. In such a frame drips and flakes are large too, and the second pass runs at half size.
HUGE = 3_000_000  # pixels, above which some time is given up for memory
BEFORE = windows.NEAR.index(-1)


@dataclass(frozen=True)
class Draft:
    """One frame after the first pass."""

    rainy: Tensor  # packed
    restored: Tensor
    step: Tensor  # 3: the pose of the frame before; zero across a cut
    cut: Tensor  # whether that frame is of another shot
    wetness: Tensor | None = None  # 1×1×1. This and `grid` are None for a dry frame, which neither pass changes.
    grid: Tensor | None = None  # coarse: where it lies in the frames of `fusion.FOLLOWED`

    def halved(self) -> "Draft":
        rainy, restored = (planes.pack(planes.halved(planes.unpack([each])))[0] for each in (self.rainy, self.restored))
        grid = None if self.grid is None else warping.halved_grid(self.grid)
        return Draft(rainy, restored, torch.cat([self.step[:1], self.step[1:] / 2]), self.cut, self.wetness, grid)


@dataclass
class Held:
    """One frame near the first pass's batch, and what is known of it so far."""

    frame: Tensor  # packed
    pyramid: list[Tensor]
    step: Tensor  # 3: the pose of the frame before
    embedded: dict[bool, tuple[Tensor, Tensor]] = field(default_factory=dict)  # pixels and tokens, squeezed or not
    rains: bool | None = None


def _tidy(frame: Tensor) -> None:
    """Between the stages of a huge frame, or the gaps that they leave in the heap would add half to the memory."""
    if frame.is_cpu and frame[0].numel() > HUGE:
        heap.release_freed_memory()


def _tiled(work: Callable[[tiling.Tile], Tensor], frame: Tensor, side: int) -> Tensor:
    """The N×3×H×W that `work` makes of the tiles of frames like this one."""
    first, *rest = tiling.tiles(frame.shape[-2], frame.shape[-1], side)
    with devices.half_precision(frame.device):
        result = work(first)
        if not rest:
            return result
        whole = result.new_zeros(len(result), *frame.shape)
        first.of(whole).copy_(result)
        for tile in rest:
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
    """Restores frames from their nearest neighbours. It embeds each frame, and solves each step of the camera, once.

    With `skip_dry`, which is for a CPU, it leaves dry frames as they are.
    """

    def __init__(self, network: VideoNetwork, device: torch.device, skip_dry: bool = False) -> None:
        self.network, self.device, self.skip_dry = network, device, skip_dry
        self._held: dict[int, Held] = {}

    def _pyramid(self, indices: Sequence[int], levels: int) -> list[Tensor]:
        return [torch.cat(parts) for parts in zip(*(self._held[i].pyramid[:levels] for i in indices), strict=True)]

    def take_in(self, frames: Mapping[int, np.ndarray]) -> None:
        """These replace the frames that were held."""
        self._held = {index: held for index, held in self._held.items() if index in frames}
        if not (new := sorted(set(frames) - set(self._held))):
            return
        packed = [planes.upload(frames[index], self.device, MULTIPLE) for index in new]
        if packed[0][0].numel() <= HUGE:  # planes are quicker to read, but a second copy of the frame
            packed = [frame.contiguous() for frame in packed]
        pyramids = [motion.pyramid(planes.unpack([frame])) for frame in packed]
        before = self._held[new[0] - 1].pyramid if self._held else pyramids[0]
        levels = [torch.cat(parts) for parts in zip(before, *pyramids, strict=True)]
        self._size = packed[0].shape[-2:]
        steps = self.network.pose([level[1:] for level in levels], [level[:-1] for level in levels], self._size)
        self._held |= zip(new, map(Held, packed, pyramids, steps), strict=True)

    def _embedded(self, indices: Sequence[int], squeezed: bool) -> Embedded:
        for held in (self._held[index] for index in indices):
            if squeezed not in held.embedded:
                frame = dryness.squeezed(held.frame) if squeezed else held.frame
                with devices.half_precision(self.device):
                    held.embedded[squeezed] = frame, self.network.tokenise(planes.unpack([frame]))[0]
        frames, tokens = zip(*(self._held[index].embedded[squeezed] for index in indices), strict=True)
        return Embedded(frames, tokens)

    def _neighbours(self, batch: Sequence[int], offsets: Sequence[int]) -> tuple[list[int], Tensor, Tensor]:
        """Their numbers, whether they are present, and their poses."""
        held = sorted(self._held)
        others, here, there, present = _locate(_pairs(batch, held[-1] + 1, offsets), held[0], self.device)
        return others, present, motion.composed(torch.stack([self._held[i].step for i in held]), here, there)

    def align(self, batch: Sequence[int], squeezed: bool = False) -> Aligned:
        others, present, poses = self._neighbours(batch, windows.NEAR)
        pyramid = self._held[batch[0]].pyramid
        levels = len(pyramid)
        if squeezed:
            levels = max(sum(min(level.shape[-2:]) <= dryness.FLOW_SIDE for level in pyramid[:-1]), 1)
        # Huge frames go one pair at a time, to spare memory.
        owners, count = [own for own in batch for _ in windows.NEAR], 1 if self._size.numel() > HUGE else len(others)
        flows = []
        for part in (slice(start, start + count) for start in range(0, len(others), count)):
            pyramids = self._pyramid(owners[part], levels), self._pyramid(others[part], levels)
            flows.append(flow.dense_motion(*pyramids, poses[part], self._size).flow)
        found = Motion(poses, torch.cat(flows), self._size)
        own, other = (torch.cat([flow.cut_level(self._held[i].pyramid) for i in each]) for each in (owners, others))
        usable = flow.same_shot(own, other, found) & present
        return self.network.arrange(self._embedded(batch, squeezed), self._embedded(others, squeezed), found, usable)

    def _shows_rain(self, index: int, side: int) -> bool:
        others, _, poses = self._neighbours([index], (-1, 1))
        grey, views = (torch.cat([self._held[i].pyramid[-1][:, :1] for i in each]) for each in ([index], others))
        if dryness.plainly_rains(grey, views, Motion.rigid(poses, self._size)):
            return True
        aligned = self.align([index], squeezed=True)
        with devices.half_precision(self.device):
            return dryness.finds_rain(self.network, aligned, side)

    def _is_dry(self, index: int, side: int) -> bool:
        """No rain shows in this frame or shortly before it. In steady rain, few frames need to be looked at."""
        recent = {i: self._held[i] for i in range(index, max(index - windows.PROBED, -1), -1)}
        if any(held.rains for held in recent.values()):
            return False
        for i, held in recent.items():
            if held.rains is None:
                held.rains = self._shows_rain(i, side)
            if held.rains:
                return False
        return True

    def _restored(self, batch: Sequence[int], side: int) -> list[Draft]:
        aligned, rainy = self.align(batch), [self._held[i].frame for i in batch]
        _tidy(rainy[0])
        rain = _tiled(lambda tile: self.network.restore(aligned.within(tile)), rainy[0], side)
        _tidy(rainy[0])
        restored, joined = planes.pack(aligned.centre.sub_(rain)), aligned.usable[BEFORE::NEIGHBOURS]
        steps = torch.stack([self._held[i].step for i in batch]) * joined[:, None]
        grids = aligned.grid.unflatten(0, (-1, NEIGHBOURS))[:, BEFORE : BEFORE + len(fusion.FOLLOWED)]
        parts = rainy, restored, steps, ~joined, rain.abs_().mean((1, 2, 3), keepdim=True), grids
        return [Draft(*each) for each in zip(*parts, strict=True)]

    def _untouched(self, index: int) -> Draft:
        held = self._held[index]
        return Draft(held.frame, held.frame, held.step, torch.tensor(False))

    @torch.no_grad()
    def __call__(self, frames: Mapping[int, np.ndarray], batch: range, side: int) -> list[Draft]:
        self.take_in(frames)
        wet = [index for index in batch if not (self.skip_dry and self._is_dry(index, side))]
        drafts = dict(zip(wet, self._restored(wet, side) if wet else [], strict=True))
        for index, held in self._held.items():
            if index < batch.stop + min(windows.NEAR):  # only a probe can still ask for it
                held.embedded.pop(False, None)
        return [drafts.get(index) or self._untouched(index) for index in batch]


def _stacked(drafts: Mapping[int, Draft], indices: Sequence[int], name: str) -> Tensor:
    return torch.stack([getattr(drafts[i], name) for i in indices])


def _rigid_views(drafts: Mapping[int, Draft], pairs: Pairs) -> Views:
    """Aligned by the composed steps of the camera. Nothing is seen across a cut."""
    steps, cuts = (_stacked(drafts, sorted(drafts), name) for name in ("step", "cut"))
    others, here, there, present = _locate(pairs, min(drafts), steps.device)
    frames, shots = [drafts[i].restored for i in others], cuts.int().cumsum(0)
    found = Motion.rigid(motion.composed(steps, here, there), frames[0].shape[-2:])
    return Views(frames, found.coarse_grid(present & (shots[here] == shots[there])))


def choice_for(drafts: Mapping[int, Draft], batch: Sequence[int]) -> Choice:
    """For frames that are not dry."""
    rainy, restored = [drafts[i].rainy for i in batch], [drafts[i].restored for i in batch]
    near, far = (_pairs(batch, max(drafts) + 1, offsets) for offsets in (fusion.FOLLOWED, fusion.FAR))
    frames = [drafts[own if i is None else i].restored for own, i in near]
    views = Views(frames, _stacked(drafts, batch, "grid").flatten(0, 1)), _rigid_views(drafts, far)
    return Choice(rainy, restored, _stacked(drafts, batch, "wetness"), *views)


class SecondPass:
    """Clears what the first pass left, from farther frames. A checkpoint without a fusion network skips that."""

    def __init__(self, network: VideoNetwork, strength: float) -> None:
        self.fusion, self.extra = network.fusion, max(float(strength) - 1, 0)
        self.reach = fusion.STILL_REACH if self.extra else max(fusion.FAR) if self.fusion else 0
        self._halved: dict[int, Draft] = {}

    def _at_half_size(self, drafts: Mapping[int, Draft]) -> Mapping[int, Draft]:
        self._halved = {i: self._halved.get(i) or draft.halved() for i, draft in drafts.items()}
        return self._halved

    def spent(self, drafts: Mapping[int, Draft], index: int) -> Draft:
        """All that is still needed of a frame whose result is out."""
        return drafts[index] if self.extra else self._halved.get(index, drafts[index])

    def _fused(self, drafts: Mapping[int, Draft], batch: range, side: int) -> Tensor:
        restored = [drafts[i].restored for i in batch]
        wet = [index for index in batch if drafts[index].wetness is not None]
        if (network := self.fusion) is None:
            return planes.unpack(restored)
        if large := restored[0][0].numel() > LARGE:
            drafts = self._at_half_size(drafts)
        if not wet:
            return planes.unpack(restored)
        choice = choice_for(drafts, wet)
        changes = _tiled(lambda tile: network(choice.within(tile))[0], choice.rainy[0], side)
        if large:
            _tidy(restored[0])
            changes = F.interpolate(changes, scale_factor=2, mode="bilinear")
        fused = planes.unpack(restored)
        for index, change in zip(wet, changes, strict=True):
            fused[index - batch.start] += change
        return fused

    @torch.no_grad()
    def __call__(self, drafts: Mapping[int, Draft], batch: range, side: int) -> Tensor:
        """N×3×H×W, still padded."""
        _tidy(drafts[batch.start].rainy)
        fused = self._fused(drafts, batch, side)
        _tidy(fused[0])
        if not self.extra:
            return fused
        pairs: Pairs = [(own, i) for own in batch for i in windows.spread(own, max(drafts) + 1, self.reach)]
        views = _rigid_views(drafts, pairs)
        return _tiled(lambda tile: fusion.still_scene(tile.of(fused), views.within(tile), self.extra), fused[0], side)
