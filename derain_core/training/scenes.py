"""Batches of rainy and clean photos and clips, made on the device from the folders that the user names."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from derain_core.errors import DerainError
from derain_core.training import camera, folders
from derain_core.training.atlas import Atlas, view
from derain_core.training.chance import Dice
from derain_core.training.decoys import with_decoys
from derain_core.training.rain import add_rain

DRY = 0.08  # share of samples with no rain at all
PAIRED = 0.09  # share taken from ready-made pairs, when there is clean material too
PHOTO_SIDE = 2048  # larger photos are shrunk to this, to bound memory


@dataclass(frozen=True)
class Sources:
    clean: Path | None = None
    clips: Path | None = None
    pairs: Path | None = None
    streaks: Path | None = None
    rainy: Path | None = None


def _shrunk(photo: np.ndarray, factor: float) -> np.ndarray:
    size = [max(round(side * min(factor, 1)), 1) for side in photo.shape[1::-1]]
    return cv2.resize(photo, size, interpolation=cv2.INTER_AREA)


def _pick(condition: Tensor, first: tuple[Tensor, ...], second: tuple[Tensor, ...]) -> list[Tensor]:
    return [torch.where(condition, a, b) for a, b in zip(first, second, strict=True)]


class Scenes:
    """Every batch is N×T×3×size×size in [0, 1]. Folders are read when first needed."""

    def __init__(self, sources: Sources, device: torch.device, seed: int) -> None:
        self.sources, self.device, self.rng = sources, device, np.random.default_rng(seed)

    @cached_property
    def _clips(self) -> list[list[np.ndarray]]:
        return folders.clips(self.sources.clips) if self.sources.clips else []

    @cached_property
    def _pairs(self) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        return folders.pairs(self.sources.pairs) if self.sources.pairs else []

    @cached_property
    def _photos(self) -> Atlas:
        photos = folders.read_all(folders.picture_paths(self.sources.clean)) if self.sources.clean else []
        photos += [clip[0] for clip in self._clips] + [clean for group in self._pairs for _, clean in group]
        if not photos:
            raise DerainError("training needs clean material: give --clean, --clips or --pairs")
        photos = [_shrunk(photo, PHOTO_SIDE / max(photo.shape)) for photo in photos]
        # Shrunk copies are sharper and freer of compression than any original.
        smaller = [_shrunk(photo, self.rng.uniform(0.55, 0.85)) for photo in photos[::2]]
        decoys = [with_decoys(photo, self.rng) for photo in photos[::3]]
        return Atlas([[photo] for photo in photos + smaller + decoys], self.device)

    @cached_property
    def _footage(self) -> Atlas:
        return Atlas(self._clips, self.device)

    @cached_property
    def _streaks(self) -> Atlas | None:
        if not self.sources.streaks:
            return None
        return Atlas(
            [[layer[..., 1:2]] for layer in folders.read_all(folders.picture_paths(self.sources.streaks))], self.device
        )

    @cached_property
    def _paired_photos(self) -> Atlas:
        return Atlas([[np.dstack(pair)] for group in self._pairs for pair in group], self.device)

    @cached_property
    def _paired_clips(self) -> Atlas:
        if any(len({rainy.shape for rainy, _ in group}) > 1 for group in self._pairs):
            raise DerainError(f"{self.sources.pairs}: the video network needs one clip a folder, but sizes differ")
        return Atlas([[np.dstack(pair) for pair in group] for group in self._pairs], self.device)

    def clean(self, count: int, size: int) -> Tensor:
        dice = Dice(count, self.device)
        crops = self._photos.crops(dice, size)
        crops = torch.where(dice.chance(0.2), crops.transpose(-1, -2), crops)  # turns ripples and wires upright
        enlarged = view(crops, size, dice.normal(0.1), dice.log_uniform(1.1, 5), dice.uniform(channels=2))
        return camera.grade(torch.where(dice.chance(0.28), enlarged, crops))

    def rained_on(self, clean: Tensor, dry: float = DRY) -> tuple[Tensor, Tensor]:
        return camera.record(add_rain(clean, self._streaks, dry), clean)

    def _with_pairs(self, atlas: Atlas, rendered: tuple[Tensor, Tensor], dice: Dice) -> tuple[Tensor, Tensor, Tensor]:
        """Swaps in ready-made pairs, all of the batch if they are the only material. Also says which it swapped."""
        rainy, clean = atlas.crops(dice, rendered[0].shape[-1], rendered[0].shape[1]).split(3, 2)
        swapped = dice.chance(PAIRED if self.sources.clean or self.sources.clips else 1)
        rainy, clean = _pick(swapped, (rainy, clean), rendered)
        return rainy, clean, swapped

    def photos(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        """Rainy and clean."""
        rendered = self.rained_on(self.clean(count, size))
        return (
            self._with_pairs(self._paired_photos, rendered, Dice(count, self.device))[:2] if self._pairs else rendered
        )

    def clips(self, count: int, size: int, frames: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Rainy, clean, each frame's roll against the centre frame (N×T), and whether that roll is known (N)."""
        dice = Dice(count, self.device)
        margin = size * 4 // 3
        time = (torch.arange(frames, device=self.device) - frames // 2).view(1, -1, 1, 1, 1)

        def path(speed: Tensor, channels: int = 1) -> Tensor:
            """Steady motion plus shake, zero at the centre frame."""
            shake = dice.normal(frames=frames, channels=channels) * dice.uniform(0, 0.7) * (time != 0)
            return speed * (dice.normal(channels=channels) * time + shake)

        source = self._photos.crops(dice, margin)
        filmed = dice.chance(0.45 if self._clips else 0)
        if self._clips:
            source = torch.where(filmed, self._footage.crops(dice, margin, frames), source)
        moving = dice.chance(0.85) & ~(filmed & dice.chance(0.5))
        roll = path(dice.log_uniform(0.0005, 0.04) * moving)
        zoom = torch.where(moving, dice.log_uniform(0.85, 1.2), 1) * torch.where(
            dice.chance(0.15), dice.uniform(1.3, 2.5), 1
        )
        clean = view(
            source,
            size,
            roll,
            zoom * path(dice.log_uniform(0.0005, 0.012) * moving).exp(),
            path(dice.log_uniform(0.2, 7) * moving, 2),
        )

        # Something nearer crosses the scene, for parallax and occlusion.
        outline = torch.sigmoid((dice.clouds(margin, 7) - dice.uniform(0.4, 1.2)) * dice.log_uniform(10, 80))
        thing = torch.cat([self._photos.crops(dice, margin), outline * (dice.chance(0.55) & ~filmed)], 2)
        thing = view(
            thing, size, path(dice.log_uniform(0.002, 0.06)), torch.ones_like(zoom), path(dice.log_uniform(0.7, 12), 2)
        )
        clean = torch.lerp(clean, thing[:, :, :3], thing[:, :, 3:])
        clean = _with_ball(clean, dice, time)
        clean = (camera.grade(clean) * (1 + path(0.012 * dice.chance(0.3)))).clamp(0, 1)

        rainy, clean = self.rained_on(clean)
        known = ~filmed
        if self._pairs:
            rainy, clean, swapped = self._with_pairs(self._paired_clips, (rainy, clean), dice)
            known = known & ~swapped
        return rainy, clean, roll.flatten(1), known.flatten()


def _with_ball(clips: Tensor, dice: Dice, time: Tensor) -> Tensor:
    """Adds a small, fast, bright thing to some clips. Unlike a drop it is solid, and is seen again along its path."""
    size = clips.shape[-1]
    across, along = dice.axes(size, dice.uniform(0, 6.3))
    radius, speed = dice.log_uniform(2, 12), dice.log_uniform(4, 45)
    across = across - dice.uniform(-0.35, 0.35) * size - dice.normal(0.7) * time**2
    along = along - dice.uniform(-0.35, 0.35) * size - speed * time
    distance = torch.hypot(across, (along.abs() - speed * dice.uniform(0, 0.15)).relu())
    opacity = torch.sigmoid((radius - distance) * dice.uniform(1.2, 4)) * dice.chance(0.3)
    colour = dice.uniform(0.7, 1) * (1 - dice.uniform(0, 0.7, channels=3) * dice.chance(0.5))
    return clips + opacity * (colour * (1 + dice.normal(0.1) * across / radius).clamp(0.6, 1.2) - clips)
