"""Clips for the second pass: weather that lasts several frames, and the moving things that could be taken for it."""

from functools import cached_property

import cv2
import numpy as np
import torch

from derain_core.datasets import material
from derain_core.training.scenes import Scenes
from derain_core.training.synthesis import particles
from derain_core.training.synthesis.codec import through_h264
from derain_core.training.synthesis.rain import natural_rain

FRAMES, SIDE = 12, 160
BUSY = 0.4  # share of clips that are cut from where real footage moves most
TRIES = 3  # crops, of which the busiest is taken


class Footage:
    """Works on the host, on T×S×S×3 clips in [0, 1]."""

    def __init__(self, scenes: Scenes) -> None:
        self.scenes, self.rng = scenes, scenes.rng

    @cached_property
    def _shots(self) -> list[list[np.ndarray]]:
        folder = None if self.scenes.held_out else self.scenes.sources.clips
        return [shot for shot in material.clips(folder) if len(shot) > 1] if folder else []

    def _chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def _crop(self) -> np.ndarray:
        """Of real footage, at any scale and way up, sometimes at twice its speed. It plays to and fro."""
        rng = self.rng
        shot = self._shots[rng.integers(len(self._shots))]
        side = min(round(SIDE * rng.uniform(0.8, 2.4)), *shot[0].shape[:2])
        top, left = (rng.integers(length - side + 1) for length in shot[0].shape[:2])
        last, times = (
            len(shot) - 1,
            rng.integers(max(len(shot) - FRAMES, 0) + 1) + rng.choice([1, 1, 2]) * np.arange(FRAMES),
        )
        crops = (shot[abs(time % (2 * last) - last)][top : top + side, left : left + side] for time in times)
        clip = np.stack([cv2.resize(crop, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for crop in crops])
        return np.rot90(clip[:: rng.choice([-1, 1]), :, :: rng.choice([-1, 1])], rng.choice([0, 0, 0, 1, 2]), (1, 2))

    def _busy(self) -> np.ndarray:
        """Spokes, limbs and gaps between branches also show bright for one frame, and have to stay."""
        crops = (self._crop() for _ in range(TRIES))
        clip = max(crops, key=lambda crop: cv2.absdiff(crop[5], crop[6]).mean()) / np.float32(255)
        if self._chance(0.35):  # something near sweeps past
            cells = self.rng.normal(size=self.rng.integers(4, 18, 2).tolist()).astype(np.float32)
            field = cv2.resize(cells, (2 * SIDE, 2 * SIDE), interpolation=cv2.INTER_CUBIC) - self.rng.uniform(-0.5, 1)
            texture = cv2.copyMakeBorder(self._crop()[0], 0, SIDE, 0, SIDE, cv2.BORDER_REFLECT) / np.float32(255)
            thing = np.dstack([texture, (field * self.rng.uniform(3, 15)).clip(0, 1)]).astype(np.float32)
            velocity = self.rng.normal(0, [14, 5])
            near = np.stack(
                [np.roll(thing, tuple((t * velocity).astype(int)), (1, 0))[:SIDE, :SIDE] for t in range(FRAMES)]
            )
            clip += near[..., 3:] * (near[..., :3] - clip)
        return np.ascontiguousarray(clip[..., self.rng.permutation(3)] if self._chance(0.3) else clip)

    def _scene(self) -> tuple[np.ndarray, np.ndarray, float]:
        """A clean clip, rain to add to it, and how often it should get snow or drips too."""
        if self._shots and self._chance(BUSY):
            clean = self._busy()
            if self._chance(0.35):
                return clean, np.zeros_like(clean), 0.3
            rainy = natural_rain(torch.from_numpy(clean).movedim(-1, 1)[None].contiguous(), None)[0].movedim(1, -1)
            return clean, rainy.numpy() - clean, 0.25
        rendered = self.scenes.clips(1, SIDE, FRAMES)[:2]
        wet, clean = (clips[0].movedim(1, -1).contiguous().cpu().numpy() for clips in rendered)
        rain = (wet - clean) * self._chance(0.55)
        if self._chance(0.25):  # a tripod, and nothing moves
            grain = self.rng.uniform(0, 0.008) * self.rng.standard_normal((*clean.shape[:3], 1), np.float32)
            clean = clean[FRAMES // 2] + grain
        return clean, rain, 0.72

    def draw(self) -> tuple[np.ndarray, np.ndarray]:
        """Rainy and clean, in uint8."""
        clean, rain, weather = self._scene()
        if self._chance(0.3):  # over vivid colours, the first pass leaves tinted marks
            clean = (clean + self.rng.uniform(0.4, 1.5) * (clean - clean.mean(-1, keepdims=True))).clip(0, 1)
        if self._chance(0.4):
            colour, opacity = particles.fliers(self.rng, FRAMES, SIDE)
            clean, rain = clean * (1 - opacity) + colour, rain * (1 - 0.7 * opacity)
        rainy = particles.with_weather(clean + rain, self.rng) if self._chance(weather) else clean + rain
        rainy, clean = ((255 * clip).clip(0, 255).round().astype(np.uint8, order="C") for clip in (rainy, clean))
        if self._chance(0.4):
            crf = int(self.rng.integers(14, 28))
            return through_h264(rainy, crf), through_h264(clean, crf)
        return rainy, clean
