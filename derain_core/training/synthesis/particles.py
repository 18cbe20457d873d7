"""Things that cross a clip and are seen in frame after frame: snow and drips, which go, and fliers, which stay.

Clips are T×S×S×3, float32 in [0, 1]. Lengths are in pixels, and speeds in pixels a frame.
"""

import math

import cv2
import numpy as np
from numpy.random import Generator

SHIFT = 4  # bits of sub-pixel position in OpenCV's drawing


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _fixed(points: np.ndarray) -> np.ndarray:
    return (points * 2**SHIFT).round().astype(np.int32)


def _heading(angle: np.ndarray | float) -> np.ndarray:
    """(x, y) of a direction that leans by `angle` from straight down."""
    return np.stack([np.sin(angle), np.cos(angle)], -1)


def _paths(rng: Generator, frames: int, size: int, velocity: np.ndarray, sway: float) -> np.ndarray:
    """T×N×2 positions, on a torus twice the clip's size, so that what leaves comes back out of sight."""
    time, count = np.arange(frames)[:, None, None], len(velocity)
    swing = sway * np.sin(time * rng.uniform(0.2, 1, (count, 2)) + rng.uniform(0, 7, (count, 2)))
    return (rng.uniform(0, 2 * size, (count, 2)) + time * velocity + swing) % (2 * size) - size / 2


def _strokes(starts: np.ndarray, ends: np.ndarray, size: int, width: float, blur: float, rng: Generator) -> np.ndarray:
    """Opacity (T×S×S) of round-ended strokes, T×N×2 each, in three brightnesses."""
    canvas = np.zeros((len(starts), size, size), np.uint8)
    levels = 255 * min(width, 1) * np.array([rng.uniform(0.3, 0.7), rng.uniform(0.6, 1), 1])
    for frame, lines in zip(canvas, _fixed(np.stack([starts, ends], 2)), strict=True):
        for place, level in enumerate(levels):
            cv2.polylines(frame, lines[2 - place :: 3], False, level, max(round(width), 1), cv2.LINE_AA, SHIFT)
    return np.stack([cv2.GaussianBlur(frame / np.float32(255), (0, 0), blur) for frame in canvas])


def _flakes(rng: Generator, frames: int, size: int) -> list[np.ndarray]:
    """Layers of snow from far to near. A near flake is out of focus, so it is soft and never quite opaque."""
    wind, stray, shutter = rng.normal(0, 0.35), _log_uniform(rng, 0.04, 0.5), _log_uniform(rng, 0.08, 1.1)
    fall, cover, layers = _log_uniform(rng, 0.8, 12), _log_uniform(rng, 0.006, 0.16), []
    for depth in range(rng.integers(2, 6)):
        width = 1.75**depth * rng.uniform(0.9, 1.7)
        speed = fall * width**0.75
        count = math.ceil(cover * _log_uniform(rng, 0.4, 2) * 4 * size**2 / (width + 1) / (width + 1 + speed * shutter))
        count = min(max(count // (1 + depth // 2), 1), 2500)
        velocity = speed * rng.uniform(0.6, 1.4, (count, 1)) * _heading(rng.normal(wind, stray, count))
        heads = _paths(rng, frames, size, velocity, sway=rng.uniform(0, 0.5) * speed)
        tails = heads - shutter * velocity + rng.normal(0, 0.25 * width, velocity.shape)
        blur = rng.uniform(0.4, 0.9) + width * rng.uniform(0.08 if width < 4 else 0.16, 0.35)
        opacity = rng.uniform(0.3, 1.3) * min(6 / width, 1) ** 0.6
        layers.append(opacity * _strokes(heads, tails, size, width, blur, rng))
    return layers


def _drips(rng: Generator, frames: int, size: int) -> list[np.ndarray]:
    """Fine rain, and in front of it large drops. Those fall steeply, and the shutter draws them out."""
    wind, layers = rng.normal(0, 0.12), []
    for layer in range(rng.integers(2, 5)):
        width = _log_uniform(rng, 2, 15) if layer else rng.uniform(0.4, 1.5)
        length = width * _log_uniform(rng, 0.9, 9) + 3 if layer else rng.uniform(10, 60)
        count = round(_log_uniform(rng, 2, 60 / width**0.7) if layer else _log_uniform(rng, 8, 150))
        along = rng.uniform(0.7, 1.4, (count, 1)) * _heading(rng.normal(wind, 0.06, count))
        heads = _paths(rng, frames, size, along * length * _log_uniform(rng, 0.7, 6), sway=0)
        tails = heads - along * length
        blur = rng.uniform(0.4, 0.8) + width * _log_uniform(rng, 0.04, 0.4)
        body = _strokes(heads, tails, size, width, blur, rng)
        glint = _strokes(heads, heads + rng.uniform(0.1, 1) * (tails - heads), size, 0.5 * width, blur, rng)
        layers.append(_log_uniform(rng, 0.3, 1.5) * body + rng.choice([0, 0.4]) * glint if layer else 0.3 * body)
    return layers


def with_weather(clip: np.ndarray, rng: Generator) -> np.ndarray:
    frames, size = clip.shape[:2]
    layers = (_flakes if rng.random() < 0.55 else _drips)(rng, frames, size)
    opacity = 1 - np.prod([1 - layer.clip(max=1) for layer in layers], 0)

    def field(cells: int) -> np.ndarray:
        return cv2.resize(rng.normal(size=(cells, cells)).astype(np.float32), (size, size), None, 0, 0, cv2.INTER_CUBIC)

    opacity *= 1 + rng.uniform(0, 0.2) * field(size // 5) + rng.choice([0, 0.5]) * field(3)  # beads; a lamp's cone
    warmth = rng.normal(0, 0.2 if rng.random() < 0.3 else 0.03) * np.array([1, 0, -1])
    light = rng.uniform(0.65, 1.1) * (1 + warmth + rng.normal(0, 0.02, 3))
    if rng.random() < 0.3:  # a drop shows its surroundings
        light += rng.uniform(0, 0.6) * (clip.mean((0, 1, 2)) - clip.mean())
    gain = (light.astype(np.float32) - clip).clip(min=-0.03)
    return (clip + opacity.clip(0, 1)[..., None] * gain).clip(0, 1)


def _colour(rng: Generator, white: float) -> np.ndarray:
    if rng.random() < white:
        return rng.uniform(0.8, 1) + rng.normal(0, 0.015, 3)
    return rng.permutation([rng.uniform(0.7, 1), rng.uniform(0.1, 1), rng.uniform(0, 0.5)])


def _flight(rng: Generator, frames: int, size: int, velocity: np.ndarray) -> np.ndarray:
    """T×2 positions along an arc that crosses the picture during the clip."""
    time = np.arange(frames)[:, None] - rng.uniform(0.2, 0.8) * frames
    return rng.uniform(0.1, 0.9, 2) * size + velocity * time + np.array([0, rng.uniform(0, 0.6)]) * time**2


Shapes = list[tuple[np.ndarray, np.ndarray]]  # a colour, and its outline in each frame (T×P×2)


def _balls(rng: Generator, frames: int, size: int) -> Shapes:
    shapes, rim = [], _heading(np.linspace(0, 2 * np.pi, 16, endpoint=False))
    for _ in range(rng.integers(1, 5)):
        angle, radius, speed = rng.uniform(0, 2 * np.pi), _log_uniform(rng, 2.2, 13), _log_uniform(rng, 3, 40)
        along = _heading(angle)
        # A long, upright, white smear is a drip by any test, so only other directions are drawn out far.
        smear = min(speed * rng.uniform(0, 0.3), radius * (0.25 + 2.5 * along[0] ** 2)) * (rng.random() < 0.5)
        outline = radius * rim + smear * np.sign(rim @ along)[:, None] * along
        shapes.append((_colour(rng, white=0.6), _flight(rng, frames, size, speed * along)[:, None] + outline))
    return shapes


def _birds(rng: Generator, frames: int, size: int) -> Shapes:
    velocity = _log_uniform(rng, 2, 25) * _heading(rng.choice([-1, 1]) * rng.normal(np.pi / 2, 0.5))
    colour, shapes = np.full(3, rng.uniform(0.75, 1) if rng.random() < 0.6 else rng.uniform(0, 0.3)), []
    for _ in range(rng.integers(1, 7)):
        span, body = _log_uniform(rng, 4, 18), rng.uniform(0.15, 0.45)
        outline = np.tile([[-1, 0], [0, -body / 2], [1, 0], [1, 0.1], [0, body], [-1, 0.1]], (frames, 1, 1))
        outline[..., 1] += (
            0.6 * np.sin(rng.uniform(0.3, 1.5) * np.arange(frames) + rng.uniform(0, 7))[:, None] * abs(outline[..., 0])
        )
        shapes.append((colour, _flight(rng, frames, size, velocity * rng.uniform(0.8, 1.2))[:, None] + span * outline))
    return shapes


def _confetti(rng: Generator, frames: int, size: int) -> Shapes:
    count, radius, speed = round(_log_uniform(rng, 15, 160)), _log_uniform(rng, 2, 6), _log_uniform(rng, 1.5, 16)
    velocity = speed * rng.uniform(0.6, 1.4, (count, 1)) * _heading(rng.normal(0, 0.4, count))
    time, shapes = np.arange(frames)[:, None], []
    for path in _paths(rng, frames, size, velocity, sway=rng.uniform(0, 4)).swapaxes(0, 1):
        half = rng.uniform(0.4, 0.8)
        corners = np.array([-half, half, np.pi - half, np.pi + half]) + rng.uniform(0, 7) + rng.normal(0, 0.3) * time
        shapes.append((_colour(rng, white=0.08), path[:, None] + radius * rng.uniform(0.7, 1.3) * _heading(corners)))
    return shapes


def fliers(rng: Generator, frames: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Balls, birds or confetti: their colour times their opacity, and that opacity. Unlike flakes, they are solid."""
    canvas = np.zeros((frames, size, size, 4), np.uint8)
    for colour, outlines in (_balls, _balls, _birds, _confetti)[rng.integers(4)](rng, frames, size):
        for frame, outline in zip(canvas, _fixed(outlines), strict=True):
            cv2.fillPoly(frame, [outline], [*(255 * colour).tolist(), 255], cv2.LINE_AA, SHIFT)
    blur = _log_uniform(rng, 0.2, 1)
    layer = np.stack([cv2.GaussianBlur(frame, (0, 0), blur) for frame in canvas]) / np.float32(255)
    return layer[..., :3], layer[..., 3:]
