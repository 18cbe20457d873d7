"""Draws things that look like rain and must stay: railings, fences, wires, grass, hair and text."""

import string

import cv2
import numpy as np
from numpy.random import Generator

SIZE = 256
FINE = 3  # drawn this much larger, then shrunk, for smooth edges
SPAN = SIZE * FINE


def _line(mask: np.ndarray, points: np.ndarray, width: float, value: float = 255) -> None:
    cv2.polylines(mask, [points.round().astype(np.int32)], False, value, max(round(width * FINE), 1))


def _railing(mask: np.ndarray, rng: Generator) -> None:
    """Evenly spaced bars between rails, with more or less of a mesh across them, in perspective."""
    gap = FINE * np.exp(rng.uniform(np.log(3.5), np.log(36)))
    width = min(rng.uniform(0.5, 3.5), 0.45 * gap / FINE)
    left, top = rng.uniform(-0.3, 0.5, 2) * SPAN
    right, bottom = left + rng.uniform(0.35, 1.2) * SPAN, top + rng.uniform(0.15, 1) * SPAN
    for x in np.arange(left, right, gap):
        _line(mask, np.array([[x, top], [x, bottom]]), width, rng.uniform(200, 255))
    for y in np.linspace(top, bottom, rng.choice([2, 2, 3, 5, 14])):
        _line(mask, np.array([[left, y], [right, y]]), width * rng.uniform(0.7, 2.5))
    corners = np.array([[0, 0], [SPAN, 0], [SPAN, SPAN], [0, SPAN]], np.float32)
    moved = corners + rng.normal(0, SPAN, (4, 2)) * [rng.choice([0.01, 0.12]), 0.1]
    mask[:] = cv2.warpPerspective(mask, cv2.getPerspectiveTransform(corners, moved.astype(np.float32)), (SPAN, SPAN))


def _wires(mask: np.ndarray, rng: Generator) -> None:
    """Poles and cables: unlike a streak, they cross the whole picture."""
    for _ in range(rng.integers(1, 5)):
        x, lean = rng.uniform(0, SPAN), rng.normal(0, rng.choice([0.02, 0.5])) * SPAN
        _line(mask, np.array([[x - lean, 0], [x + lean, SPAN]]), rng.uniform(0.6, 4))


def _strands(mask: np.ndarray, rng: Generator) -> None:
    """Tufts of curved blades or hairs."""
    steps = np.linspace(0, 1, 8)
    for _ in range(rng.integers(1, 5)):
        root, length, heading = rng.uniform(0, SPAN, 2), rng.uniform(0.1, 0.5) * SPAN, rng.normal(0, 0.4)
        for _ in range(rng.integers(10, 70)):
            angle = heading + rng.normal(0, 0.35) + rng.normal(0, 0.8) * steps
            path = (
                np.cumsum(np.stack([np.sin(angle), -np.cos(angle)], 1), 0) * length * rng.uniform(0.5, 1) / len(steps)
            )
            _line(
                mask,
                root + rng.normal(0, [0.06 * SPAN, 0.015 * SPAN]) + path,
                rng.uniform(0.4, 1.6),
                rng.uniform(90, 255),
            )


def _text(mask: np.ndarray, rng: Generator) -> None:
    letters = list(string.ascii_letters + string.digits + "  Ill1|/!:")
    for _ in range(rng.integers(1, 6)):
        x, y = rng.integers(0, SPAN, 2)
        words, scale = "".join(rng.choice(letters, rng.integers(4, 24))), rng.uniform(0.3, 1.3) * FINE
        cv2.putText(mask, words, (int(x) // 2, int(y)), int(rng.integers(0, 5)), scale, 255, int(rng.integers(2, 7)))


def with_decoys(photo: np.ndarray, rng: Generator) -> np.ndarray:
    """A crop of the photo with one kind of decoy drawn on it, mostly pale, as rain is."""
    top, left = (rng.integers(max(side - SIZE, 0) + 1) for side in photo.shape[:2])
    crop = cv2.resize(photo[top : top + SIZE, left : left + SIZE], (SIZE, SIZE)).astype(np.float32)
    mask = np.zeros((SPAN, SPAN), np.uint8)
    (_railing, _railing, _railing, _wires, _strands, _text)[rng.integers(6)](mask, rng)
    small = cv2.resize(mask, (SIZE, SIZE), interpolation=cv2.INTER_AREA) / np.float32(255)
    opacity = cv2.GaussianBlur(small, (0, 0), rng.uniform(0.3, 0.9))[..., None] * rng.uniform(0.5, 1)
    crop *= 1 - rng.choice([0, 0.3, 0.6]) * np.roll(opacity, rng.choice([-2, -1, 1, 2]), 1)  # the shaded side
    colour = rng.uniform(110, 255) + rng.normal(0, rng.choice([4, 30]), 3)
    return (crop + opacity * (colour - crop)).clip(0, 255).astype(np.uint8)
