"""Draws things that look like rain and must stay: railings, wires, grass, fur, stars, cloth, charts and text."""

import string
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

SIZE = 256
FINE = 3  # drawn this much larger, then shrunk, for smooth edges
SPAN = SIZE * FINE


def _line(mask: np.ndarray, points: np.ndarray, width: float, value: float = 255) -> None:
    cv2.polylines(mask, [points.round().astype(np.int32)], False, value, max(round(width * FINE), 1))


def _smooth_field(rng: Generator, cells: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (SPAN, SPAN), interpolation=cv2.INTER_CUBIC)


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


def _fur(mask: np.ndarray, rng: Generator) -> None:
    """Hairs that follow one winding flow and cover everything."""
    flow = _smooth_field(rng, 5) * rng.uniform(0.3, 1)
    heading, stride, width = rng.uniform(0, np.pi), rng.uniform(5, 18), rng.uniform(0.5, 2.2)
    paths = [rng.uniform(0, SPAN, (rng.integers(500, 1500), 2))]
    stray = rng.normal(0, 0.2, len(paths[0]))
    for _ in range(7):
        x, y = paths[-1].clip(0, SPAN - 1).astype(int).T
        angle = heading + stray + flow[y, x]
        paths.append(paths[-1] + stride * np.stack([np.sin(angle), np.cos(angle)], 1))
    for path in np.stack(paths, 1):
        _line(mask, path, width, rng.uniform(0, 255))


def _stars(mask: np.ndarray, rng: Generator) -> None:
    """Round points, most of them faint: stars, fairy lights, glitter."""
    largest, faintness = rng.uniform(0.6, 3), rng.uniform(1, 5)
    for x, y, size in rng.uniform(0, 1, (int(np.exp(rng.uniform(4, 9.3))), 3)):
        radius = round(FINE * (0.4 + largest * size ** (3 * faintness)))
        cv2.circle(mask, (int(x * SPAN), int(y * SPAN)), radius, 50 + 205 * size**faintness, -1)


def _arcs(mask: np.ndarray, rng: Generator) -> None:
    """Trails of a long exposure, which curve round one point as no rain does."""
    centre, sweep, width = rng.uniform(-0.7, 1.7, 2) * SPAN, rng.uniform(0.15, 0.6), rng.uniform(0.4, 1.6)
    for x, y, size in rng.uniform(0, 1, (rng.integers(30, 400), 3)):
        start = complex(x * SPAN - centre[0], y * SPAN - centre[1]) * np.exp(1j * np.linspace(0, sweep, 16))
        _line(mask, centre + np.stack([start.real, start.imag], 1), width * (0.6 + size**4), 25 + 230 * size**4)


def _stripes(mask: np.ndarray, rng: Generator) -> None:
    """A repeating set of unbroken lines, more or less folded: cloth, cladding, blinds. Crossed, they are a plaid."""
    y, x = np.mgrid[:SPAN, :SPAN].astype(np.float32)
    folds = _smooth_field(rng, 4) * rng.choice([1, 8, 25])
    angle, period = rng.normal(0, 0.6), FINE * np.exp(rng.uniform(np.log(4), np.log(50)))
    levels = rng.uniform(0.4, 1, 16) * (rng.uniform(size=16) < rng.uniform(0.05, 0.5))
    levels[0] = 1
    profile = np.repeat(levels[:4], 4) if period < 10 * FINE else levels
    layers = [
        profile[((x * np.cos(turn) + y * np.sin(turn) + folds) / period % 1 * 16).astype(int) % 16]
        for turn in (angle, angle + np.pi / 2)[: rng.integers(1, 3)]
    ]
    mask[:] = 255 * np.mean(layers, 0)


def _chart(mask: np.ndarray, rng: Generator) -> None:
    """Jagged curves and a grid."""
    for _ in range(rng.integers(1, 4)):
        x = np.linspace(0, SPAN, rng.integers(30, 300))
        y = rng.uniform(0, SPAN) + np.cumsum(rng.normal(0, 10, len(x))) + rng.normal(0, rng.uniform(2, 35), len(x))
        _line(mask, np.stack([x, y], 1), rng.uniform(0.5, 1.5))
    _railing(grid := np.zeros_like(mask), rng)
    np.maximum(mask, grid // rng.integers(1, 8, dtype=np.uint8), out=mask)


KINDS = (_railing, _railing, _wires, _strands, _text, _fur, _stars, _stars, _arcs, _arcs, _stripes, _stripes, _chart)


def _backdrop(crop: np.ndarray, kind: Callable[..., None], rng: Generator) -> np.ndarray:
    """Where such things are mostly seen: on a night sky, on paper, or on something plain."""
    plain = cv2.resize(cv2.resize(crop, (2, 2), interpolation=cv2.INTER_AREA), (SIZE, SIZE))
    if kind in (_stars, _arcs) and rng.uniform() < 0.75:
        nebula = cv2.resize(_smooth_field(rng, 4) + 0.3 * _smooth_field(rng, 20), (SIZE, SIZE))[..., None]
        sky = plain * rng.uniform(0.1, 1) * rng.uniform([0.2, 0.5, 0.9], [1, 1.1, 1.4]) + 0.1 * (crop - plain)
        return sky + rng.choice([0, 0, 20, 50]) * nebula.clip(min=0)
    if kind is _chart:
        return np.full_like(crop, 255 if rng.uniform() < 0.8 else rng.uniform(0, 60))
    return plain * rng.uniform(0.2, 1.3) if kind in (_stripes, _fur) and rng.uniform() < 0.6 else crop


def with_decoys(photo: np.ndarray, rng: Generator) -> np.ndarray:
    """A crop of the photo with one kind of decoy drawn on it, mostly pale, as rain is."""
    top, left = (rng.integers(max(side - SIZE, 0) + 1) for side in photo.shape[:2])
    kind = KINDS[rng.integers(len(KINDS))]
    crop = _backdrop(
        cv2.resize(photo[top : top + SIZE, left : left + SIZE], (SIZE, SIZE)).astype(np.float32), kind, rng
    )
    kind(mask := np.zeros((SPAN, SPAN), np.uint8), rng)
    small = cv2.resize(mask, (SIZE, SIZE), interpolation=cv2.INTER_AREA) / np.float32(255)
    opacity = cv2.GaussianBlur(small, (0, 0), rng.uniform(0.2, 0.8))[..., None] * rng.uniform(0.5, 1)
    shade = 0 if kind in (_stars, _arcs, _chart) else rng.choice([0, 0.3, 0.6])
    crop *= 1 - shade * np.roll(opacity, rng.choice([-2, -1, 1, 2]), 1)
    colour = rng.uniform(110, 255) + rng.normal(0, rng.choice([4, 30]), 3)
    if kind in (_stars, _arcs):  # lights, of which the brightest burn out
        colour, opacity = colour + 100, (opacity * rng.uniform(0.7, 2)).clip(max=1)
    elif crop.mean() > 200:  # ink: the paper between its lines is what looks like rain
        colour = rng.uniform(0, 200, 3)
    return (crop + opacity * (colour - crop)).clip(0, 255).astype(np.uint8)
