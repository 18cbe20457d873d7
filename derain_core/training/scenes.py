"""Batches of rainy and clean photos and clips, made on the device from the folders that the user names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from derain_core.datasets import material
from derain_core.errors import DerainError
from derain_core.training.synthesis import camera, lifting
from derain_core.training.synthesis.crops import CropBank, view
from derain_core.training.synthesis.decoys import with_decoys
from derain_core.training.synthesis.draws import Draws, portions
from derain_core.training.synthesis.rain import back_lit_rain, natural_rain, plain_rain

PLAIN_CLIPS, DRY_CLIPS = 0.3, 0.08  # shares of clips with plain rain, and with none
PAIRED = 0.09  # share taken from ready-made pairs, when there is clean material too
PLAIN, BACK_LIT, DRY_PHOTOS = 0.35, 0.05, 0.14  # shares of photos with plain rain, with back-lit rain, and with none
NATURAL = {1.0: 0.27, 0.7: 0.07, 0.5: 0.03}  # shares with natural rain, by the size that they are enlarged from
HELD_OUT = 20  # one photo or pair in so many is kept for validation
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
    """Every batch is N×T×3×size×size in [0, 1]. Folders are read when first needed.

    With `held_out`, the batches come from the scenes that are otherwise left out.
    """

    def __init__(self, sources: Sources, device: torch.device, seed: int, held_out: bool = False) -> None:
        self.sources, self.device, self.rng, self.held_out = sources, device, np.random.default_rng(seed), held_out
        self.hard: CropBank | None = None  # dry crops that `mining` found

    def own(self, paths: list[Path]) -> list[Path]:
        """Those of the files that are on this side of the split."""
        return [path for count, path in enumerate(paths, 1) if (count % HELD_OUT == 0) == self.held_out]

    @property
    def empty(self) -> bool:
        return not (self.clean_paths or self._clips or self._pairs)

    @cached_property
    def clean_paths(self) -> list[Path]:
        return self.own(material.picture_paths(self.sources.clean)) if self.sources.clean else []

    @cached_property
    def _clips(self) -> list[list[np.ndarray]]:
        return material.clips(self.sources.clips) if self.sources.clips and not self.held_out else []

    @cached_property
    def _pairs(self) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        groups = material.pairs(self.sources.pairs) if self.sources.pairs else []
        cuts = [(group, len(group) - len(group) // HELD_OUT) for group in groups]  # at the end: a group may be a clip
        return [part for group, cut in cuts if (part := group[cut:] if self.held_out else group[:cut])]

    @cached_property
    def _photos(self) -> CropBank:
        photos = material.read_all(self.clean_paths)
        photos += [clip[0] for clip in self._clips] + [clean for group in self._pairs for _, clean in group]
        if not photos:
            raise DerainError("training needs clean material: give --clean, --clips or --pairs")
        photos = [_shrunk(photo, PHOTO_SIDE / max(photo.shape)) for photo in photos]
        # Shrunk copies are sharper and freer of compression than any original, and are what coarse octaves see.
        smaller = [_shrunk(photo, 0.8 * 0.2 ** self.rng.uniform()) for photo in photos[::2]]
        decoys = [with_decoys(photo, self.rng) for photo in photos[::3]]
        return CropBank([[photo] for photo in photos + smaller + decoys], self.device)

    @property
    def photo_count(self) -> int:
        """Shrunk copies and drawn lookalikes included."""
        return len(self._photos.table)

    @cached_property
    def _footage(self) -> CropBank:
        return CropBank(self._clips, self.device)

    @cached_property
    def _streaks(self) -> CropBank | None:
        if not self.sources.streaks:
            return None
        return CropBank(
            [[layer[..., 1:2]] for layer in material.read_all(material.picture_paths(self.sources.streaks))],
            self.device,
        )

    @cached_property
    def _lifted(self) -> CropBank | None:
        if not self.sources.rainy:
            return None
        photos, clips = material.photos_and_clips(self.sources.rainy)
        layers = [layer for photo in material.read_all(self.own(photos)) for layer in lifting.from_photo(photo)]
        shots = (shot for clip in self.own(clips) for shot in material.video_shots(clip))
        layers += [layer for shot in shots for layer in lifting.from_shot(shot)]
        # Repeated, since mirroring them to fill a crop would turn the slant round.
        return CropBank([[np.tile(layer, (2, 2, 1))] for layer in layers], self.device) if layers else None

    @cached_property
    def _paired_photos(self) -> CropBank:
        return CropBank([[np.dstack(pair)] for group in self._pairs for pair in group], self.device)

    @cached_property
    def _paired_clips(self) -> CropBank:
        if any(len({rainy.shape for rainy, _ in group}) > 1 for group in self._pairs):
            raise DerainError(f"{self.sources.pairs}: the video network needs one clip a folder, but sizes differ")
        return CropBank([[np.dstack(pair) for pair in group] for group in self._pairs], self.device)

    def clean(self, count: int, size: int, hard: float = 0) -> Tensor:
        """A share `hard` of them are mined ones."""
        mined, enlarged, _ = portions(count, [hard if self.hard else 0, 0.2 * (1 - hard), 0.8 * (1 - hard)])
        draws = Draws(count, self.device)
        crops = self._photos.crops(draws, size)
        crops = torch.where(draws.chance(0.2), crops.transpose(-1, -2), crops)  # turns ripples and wires upright
        if enlarged:
            near = Draws(enlarged, self.device)
            crops[-enlarged:] = view(
                crops[-enlarged:], size, near.normal(0.1), near.log_uniform(1.1, 5), near.uniform(channels=2)
            )
        crops = camera.grade(crops)
        if mined and self.hard:
            crops[:mined] = self.hard.crops(Draws(mined, self.device), size)
        return crops[torch.rand(count, device=self.device).argsort()]  # rain's styles go by place in the batch

    def _paired_share(self) -> float:
        return 0 if not self._pairs else PAIRED if self.sources.clean or self.sources.clips else 1

    def natural(self, count: int, size: int, source_size: int) -> tuple[Tensor, Tensor]:
        """Rainy and clean, shot at `source_size` and then resized."""
        clean = self.clean(count, source_size, hard=0.1)
        return camera.record(natural_rain(clean, self._lifted), clean, size, worn=1)

    def plain(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        clean = self.clean(count, size, hard=0.05)
        return camera.record(plain_rain(clean, self._streaks), clean, size, worn=0.2)

    def back_lit(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        return camera.record(*back_lit_rain(self.clean(count, size)), size, worn=1)

    def dry(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        clean = self.clean(count, size, hard=0.65)
        return camera.record(clean, clean, size, worn=0.3)

    def _paired(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        return self._paired_photos.crops(Draws(count, self.device), size).split(3, 2)

    def photos(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        """Rainy and clean."""
        rendered: dict[Callable[[int, int], tuple[Tensor, Tensor]], float] = {self.plain: PLAIN, self.dry: DRY_PHOTOS}
        rendered[self.back_lit] = BACK_LIT
        for factor, share in NATURAL.items():
            rendered[partial(self.natural, source_size=16 * round(factor * size / 16))] = share
        paired = self._paired_share()
        counts = portions(count, [paired, *((1 - paired) / (1 - PAIRED) * share for share in rendered.values())])
        batches = [kind(number, size) for kind, number in zip([self._paired, *rendered], counts, strict=True) if number]
        rainy, clean = (torch.cat(parts) for parts in zip(*batches, strict=True))
        return rainy, clean

    def clips(self, count: int, size: int, frames: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Rainy, clean, each frame's roll against the centre frame (N×T), and whether that roll is known (N)."""
        draws = Draws(count, self.device)
        margin = size * 4 // 3
        time = (torch.arange(frames, device=self.device) - frames // 2).view(1, -1, 1, 1, 1)

        def path(speed: Tensor, channels: int = 1) -> Tensor:
            """Steady motion plus shake, zero at the centre frame."""
            shake = draws.normal(frames=frames, channels=channels) * draws.uniform(0, 0.7) * (time != 0)
            return speed * (draws.normal(channels=channels) * time + shake)

        source = self._photos.crops(draws, margin)
        filmed = draws.chance(0.45 if self._clips else 0)
        if self._clips:
            source = torch.where(filmed, self._footage.crops(draws, margin, frames), source)
        moving = draws.chance(0.85) & ~(filmed & draws.chance(0.5))
        roll = path(draws.log_uniform(0.0005, 0.04) * moving)
        zoom = torch.where(moving, draws.log_uniform(0.85, 1.2), 1) * torch.where(
            draws.chance(0.15), draws.uniform(1.3, 2.5), 1
        )
        clean = view(
            source,
            size,
            roll,
            zoom * path(draws.log_uniform(0.0005, 0.012) * moving).exp(),
            path(draws.log_uniform(0.2, 7) * moving, 2),
        )

        # Something nearer crosses the scene, for parallax and occlusion.
        outline = torch.sigmoid((draws.clouds(margin, 7) - draws.uniform(0.4, 1.2)) * draws.log_uniform(10, 80))
        thing = torch.cat([self._photos.crops(draws, margin), outline * (draws.chance(0.55) & ~filmed)], 2)
        thing = view(
            thing,
            size,
            path(draws.log_uniform(0.002, 0.06)),
            torch.ones_like(zoom),
            path(draws.log_uniform(0.7, 12), 2),
        )
        clean = torch.lerp(clean, thing[:, :, :3], thing[:, :, 3:])
        clean = _with_ball(clean, draws, time)
        clean = (camera.grade(clean) * (1 + path(0.012 * draws.chance(0.3)))).clamp(0, 1)

        plain = portions(count, [PLAIN_CLIPS, 1 - PLAIN_CLIPS])[0]
        rainy = torch.cat([plain_rain(clean[:plain], self._streaks), natural_rain(clean[plain:], self._lifted)])
        rainy, clean = camera.record(torch.where(draws.chance(DRY_CLIPS), clean, rainy), clean, size, worn=0.7)
        known = ~filmed
        if self._pairs:
            swapped = draws.chance(self._paired_share())
            rainy, clean = _pick(swapped, self._paired_clips.crops(draws, size, frames).split(3, 2), (rainy, clean))
            known = known & ~swapped
        return rainy, clean, roll.flatten(1), known.flatten()


def _with_ball(clips: Tensor, draws: Draws, time: Tensor) -> Tensor:
    """Adds a small, fast, bright thing to some clips. Unlike a drop it is solid, and is seen again along its path."""
    size = clips.shape[-1]
    across, along = draws.axes(size, draws.uniform(0, 6.3))
    radius, speed = draws.log_uniform(2, 12), draws.log_uniform(4, 45)
    across = across - draws.uniform(-0.35, 0.35) * size - draws.normal(0.7) * time**2
    along = along - draws.uniform(-0.35, 0.35) * size - speed * time
    distance = torch.hypot(across, (along.abs() - speed * draws.uniform(0, 0.15)).relu())
    opacity = torch.sigmoid((radius - distance) * draws.uniform(1.2, 4)) * draws.chance(0.3)
    colour = draws.uniform(0.7, 1) * (1 - draws.uniform(0, 0.7, channels=3) * draws.chance(0.5))
    return clips + opacity * (colour * (1 + draws.normal(0.1) * across / radius).clamp(0.6, 1.2) - clips)
