"""Rainy photos and clips for the benchmark, drawn without torch so that its memory is not counted twice."""

from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from derain_core.media.ffmpeg import run_ffmpeg, url

Size = tuple[int, int]  # width, height
PAN = 2  # pixels a frame


def _scene(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Clouds with detail at every scale, so that the codecs have about as much to do as with a photo."""
    picture: np.ndarray = rng.integers(30, 200, (4, 4, 3), np.uint8)
    for shrink, contrast in ((64, 60), (16, 40), (4, 20), (1, 6)):
        picture = cv2.resize(picture, [max(side // shrink, 4) for side in size], interpolation=cv2.INTER_CUBIC)
        grain = rng.integers(0, contrast, (*picture.shape[:2], 1), np.uint8).repeat(3, 2)
        picture = cv2.addWeighted(picture, 1, grain, 1, -contrast / 2)
    return picture


def _save_rainy(scene: np.ndarray, path: Path, rng: np.random.Generator) -> None:
    height, width = scene.shape[:2]
    tops = rng.integers(0, (width, height), (width * height // 600, 1, 2), np.int32)
    streaks = np.concatenate([tops, tops + np.array([4, 24], np.int32)], 1)
    rain = cv2.polylines(np.zeros_like(scene), list(streaks), False, (60, 60, 60), 1, cv2.LINE_AA)
    cv2.imencode(".jpg", cv2.add(scene, rain))[1].tofile(path)


def draw_photo(folder: Path, size: Size, seed: int) -> Path:
    rng, path = np.random.default_rng(seed), folder / f"{seed}.jpg"
    _save_rainy(_scene(size, rng), path, rng)
    return path


def draw_clip(folder: Path, size: Size, seed: int, frames: int) -> Path:
    """H.264, with the camera panning. The index comes first, so that a pipe can carry it."""
    rng, path = np.random.default_rng(seed), folder / f"{seed}.mp4"
    scene = _scene((size[0] + PAN * frames, size[1]), rng)
    with TemporaryDirectory(dir=folder) as stills:
        for index in range(frames):
            _save_rainy(scene[:, PAN * index :][:, : size[0]], Path(stills, f"{index}.jpg"), rng)
        coding = "-vf", "scale=out_range=tv", "-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"
        run_ffmpeg("-i", url(Path(stills, "%d.jpg")), *coding, "-movflags", "+faststart", url(path))
    return path
