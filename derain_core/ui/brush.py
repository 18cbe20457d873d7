"""Brush strokes, and the masks that they make."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from derain_core.ui.typed import number
from derain_core.ui.wording import mask_name

TINTS = {"keep": (34, 197, 94), "erase": (244, 63, 94)}  # static/brush.js has them too


@dataclass(frozen=True)
class Stroke:
    """In pixels, from the corner of its area."""

    tool: str
    width: int
    points: tuple[tuple[int, int], ...]
    area: tuple[slice, slice]  # that was on show; the stroke marks nothing outside it

    @classmethod
    def read(cls, sent: dict[str, Any], rows: slice, columns: slice) -> "Stroke":
        """From static/brush.js, which measures in shares of the part that is on show."""
        size = [columns.stop - columns.start, rows.stop - rows.start]
        points = np.floor(np.clip(sent["points"], -1, 2) * size).astype(int).tolist()
        width = round(min(number("the brush's size", sent["width"], 0), 1) * size[0])
        tool = "erase" if sent["tool"] == "erase" else "keep"
        return cls(tool, max(width, 1), tuple(map(tuple, points)), (rows, columns))


Strokes = tuple[Stroke, ...]


def masks(strokes: Strokes, height: int, width: int) -> dict[str, np.ndarray]:
    """H×W booleans, for each tool that was used. A later stroke covers an earlier one."""
    tools = [tool for tool in TINTS if any(stroke.tool == tool for stroke in strokes)]
    canvas = np.zeros((height, width), np.uint8)
    for stroke in strokes:
        line = np.array([stroke.points[0], *stroke.points], np.int32)  # so that a single point is a dot
        cv2.polylines(canvas[stroke.area], [line], False, 1 + tools.index(stroke.tool), stroke.width)
    return {tool: canvas == 1 + index for index, tool in enumerate(tools)}


def write_masks(by_tool: dict[str, np.ndarray], source: Path, folder: Path) -> dict[str, Path]:
    paths = {tool: folder / mask_name(source, tool) for tool in by_tool}
    for tool, path in paths.items():
        path.write_bytes(cv2.imencode(".png", by_tool[tool].view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes())
    return paths


def tinted(pixels: np.ndarray, by_tool: dict[str, np.ndarray]) -> np.ndarray:
    marked, scale = pixels.copy(), np.iinfo(pixels.dtype).max / 255
    for tool, mask in by_tool.items():
        marked[mask] = 0.6 * marked[mask] + 0.4 * scale * np.array(TINTS[tool])
    return marked
