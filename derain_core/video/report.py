"""A clip's report: its motion and its rain as tables and plots, the removed rain as a clip, and an attention figure."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import cv2
import numpy as np
from matplotlib.figure import Figure

from derain_core.media.clip import Clip, Frame
from derain_core.media.clip_writer import write_clip
from derain_core.media.coding import Coding
from derain_core.media.faults import as_file_error
from derain_core.media.text import write_csv
from derain_core.video import plots, windows

if TYPE_CHECKING:
    from derain_core.video.pipeline import RestoredFrame, VideoDerainer

MOTION, DIRECTION, RAIN_CLIP, ATTENTION = "motion.csv", "rain_direction.csv", "removed_rain.mp4", "attention.png"
REACH = 8  # frames on each side that hold attention's two, even if each is shown three times
DPI = 200


class Row(NamedTuple):
    time_s: float
    angle_deg: float
    velocity_deg: float
    lean_deg: float


class Report:
    """Give it each frame in order. The files in `folder` are complete when the block ends cleanly."""

    def __init__(self, folder: Path, clip: Clip, derainer: "VideoDerainer") -> None:
        self.folder, self.clip, self.derainer = folder, clip, derainer
        self._rows: list[Row] = []
        self._middle = clip.frame_count // 2
        self._window: dict[int, np.ndarray] = {}  # the only pixels that are kept
        self._point: tuple[int, int] | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._write_rain = self._stack.enter_context(write_clip(rain_clip(self.clip), self.folder / RAIN_CLIP))
        return self

    def add(self, time_s: float, frame: "RestoredFrame") -> None:
        index, (row, rain) = len(self._rows), observe(time_s, frame)
        self._rows.append(row)
        self._write_rain(rain)
        if abs(index - self._middle) <= REACH:
            self._window[index] = frame.source
        if index == self._middle + REACH:
            seen = _numbered(self._window, windows.attended(list(self._window.values()), len(self._window) - 1 - REACH))
            self._window = {number: pixels for number, pixels in self._window.items() if number in seen}
        if index == self._middle:
            self._point = rainiest_point(rain.pixels)

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)
        if error[0] is not None:
            return
        with as_file_error(self.folder, "cannot be written"):
            write_tables(self.folder, self._rows)
            if self._point is not None:  # a file may decode to far fewer frames than it has packets
                figure = draw_attention(self.derainer, self._window, self._middle, *self._point)
                figure.savefig(self.folder / ATTENTION, dpi=DPI)


def rain_clip(clip: Clip) -> Clip:
    """The rain has the clip's shape and timing, but neither its sound nor its colours."""
    coding = Coding(pixel_aspect=clip.coding.pixel_aspect, display_matrix=clip.coding.display_matrix)
    return replace(clip, coding=coding, tracks=())


def observe(time_s: float, frame: "RestoredFrame") -> tuple[Row, Frame]:
    """What a frame adds to the tables, and to the clip of the rain."""
    from derain_core.video.diagnostics import rain_direction  # imports torch, which reading a report does without

    row = Row(time_s, frame.angle_deg, frame.velocity_deg, rain_direction(cv2.absdiff(frame.source, frame.pixels)))
    return row, Frame(plots.removed_rain(frame.source, frame.pixels), time_s=time_s)


def write_tables(folder: Path, rows: list[Row]) -> None:
    """And their plots."""
    _write_table(folder / MOTION, ("time_s", "angle_deg", "velocity_deg"), rows)
    _write_table(folder / DIRECTION, ("time_s", "lean_deg"), rows)
    for name, figure in time_figures(folder).items():
        figure.savefig(folder / f"{name}.png", dpi=DPI)


def time_figures(folder: Path, marked_s: float | None = None) -> dict[str, Figure]:
    """The plots of a report's tables, by name."""
    motion, direction = (
        np.loadtxt(folder / name, delimiter=",", skiprows=1, ndmin=2).T for name in (MOTION, DIRECTION)
    )
    return {
        "motion": plots.motion_figure(motion[1], motion[2], motion[3], marked_s),
        "rain_direction": plots.direction_figure(direction[1], direction[2], marked_s),
    }


def draw_attention(derainer: "VideoDerainer", window: dict[int, np.ndarray], index: int, x: int, y: int) -> Figure:
    """`window` holds the frames within `REACH` of frame `index`, in order and by their number in the clip."""
    maps = derainer.attention(list(window.values()), list(window).index(index), x, y)
    return plots.attention_figure(replace(maps, frames=_numbered(window, maps.frames)), window, x, y)


def _numbered(window: dict[int, np.ndarray], places: list[int | None]) -> list[int | None]:
    return [None if place is None else list(window)[place] for place in places]


def _write_table(path: Path, columns: tuple[str, ...], rows: list[Row]) -> None:
    numbered = ([index, *(round(getattr(row, name), 6) for name in columns)] for index, row in enumerate(rows))
    write_csv(path, ("frame", *columns), numbered)


def rainiest_point(rain: np.ndarray) -> tuple[int, int]:
    """Within the middle of the frame, so that the figure's panels are filled."""
    top, left = rain.shape[0] // 4, rain.shape[1] // 4
    middle = rain[top : rain.shape[0] - top, left : rain.shape[1] - left].sum(2, dtype=np.float32)
    x, y = cv2.minMaxLoc(cv2.blur(middle, (8, 8)))[3]
    return left + x, top + y
