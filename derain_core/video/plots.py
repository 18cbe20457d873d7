"""Figures from plain data. They touch none of pyplot's global state, so any thread may draw one."""

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import AutoMinorLocator, MaxNLocator
from numpy.typing import ArrayLike

from derain_core.media.pixels import to_depth

if TYPE_CHECKING:
    from derain_core.video.diagnostics import AttentionMaps

# Mid-tones, which read on a light and on a dark page.
BLUE, ORANGE, GREEN, RED = "#2b8ad6", "#e07b1f", "#1fa187", "#e5484d"
HEAT = LinearSegmentedColormap.from_list("heat", [(1, 0.2, 0.1, 0), (1, 0.45, 0.1, 0.65), (1, 0.95, 0.3, 0.9)])
WIDTH = 4.8  # inches: narrow enough that the type stays readable across a phone
RAIN_GAIN = 3  # most rain is too faint to see against black
CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


def removed_rain(rainy: np.ndarray, restored: np.ndarray) -> np.ndarray:
    """What changed, as an 8-bit picture, brightened by `RAIN_GAIN`."""
    return cv2.convertScaleAbs(cv2.absdiff(rainy, restored), alpha=RAIN_GAIN * 255 / np.iinfo(rainy.dtype).max)


def energy_figure(rain: Sequence[float], content: Sequence[float]) -> Figure:
    figure, (top, bottom) = _stacked(2, 3.2, "Sampling step")
    steps = np.arange(1, len(rain) + 1)
    _line(top, steps, rain, BLUE, "Rain energy", "probability")
    _line(bottom, steps, content, ORANGE, "Content energy", "RMS distance")
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def motion_figure(
    time_s: ArrayLike, angle_deg: ArrayLike, velocity_deg: ArrayLike, marked_s: float | None = None
) -> Figure:
    """The angle is the picture's, counter-clockwise. The camera turned the other way."""
    figure, (top, bottom) = _stacked(2, 4.4, "Time (s)", marked_s)
    _line(top, time_s, angle_deg, BLUE, "Roll of the picture since the first frame", "degrees")
    _line(
        bottom,
        time_s,
        velocity_deg,
        ORANGE,
        "Lie velocity: roll since the frame before",
        "degrees / frame",
    )
    # A least range, or a still camera's rounding errors would fill the plot and look like shaking.
    top.set_ylim(min(top.get_ylim()[0], -0.5), max(top.get_ylim()[1], 0.5))
    bottom.set_ylim(0, max(bottom.get_ylim()[1], 0.2))
    return figure


def direction_figure(time_s: ArrayLike, lean_deg: ArrayLike, marked_s: float | None = None) -> Figure:
    """`lean_deg` is NaN in frames whose rain has no direction."""
    figure, (axes,) = _stacked(1, 3.0, "Time (s)", marked_s)
    _line(axes, time_s, lean_deg, GREEN, "Rain direction: lean from vertical", "degrees")
    times = np.asarray(time_s, float)
    axes.update_datalim([(times.min(), -10), (times.max(), 10)])
    axes.autoscale_view()
    if np.isnan(np.asarray(lean_deg, float)).all():
        axes.text(0.5, 0.5, "No streaks with a clear direction", ha="center", va="center", transform=axes.transAxes)
    return figure


def attention_figure(maps: "AttentionMaps", frames: Mapping[int, np.ndarray], x: int, y: int) -> Figure:
    """Where the query at (x, y) looked, with and without the Lie bias. `frames` holds those that `maps` names."""
    figure = Figure(figsize=(8.4, 3.5), layout="constrained")
    scale = Normalize(0, 100 * max(maps.biased.max(), maps.unbiased.max()))
    rows = {"With": (maps.biased, maps.biased_entropy), "Without": (maps.unbiased, maps.unbiased_entropy)}
    grid = figure.subplots(len(rows), len(maps.frames))
    for row, (word, (weights, entropy)) in zip(grid, rows.items(), strict=True):
        row[0].set_ylabel(f"{word} the Lie bias\nentropy {entropy:.2f} bits")
        for axes, index, cells, shares in zip(row, maps.frames, maps.cells, 100 * weights, strict=True):
            axes.set(xticks=[], yticks=[], frame_on=False, box_aspect=1)
            if index is None:
                axes.set_title("No frame", fontsize=10)
                continue
            axes.set_title(f"Frame {index}: {shares.sum():.0f}%", fontsize=10)
            squares = cells[:, None] + CORNERS * maps.cell_size
            heat = PolyCollection(list(squares), array=shares, cmap=HEAT, norm=scale, linewidths=0)
            axes.add_collection(heat)
            _show_around(axes, frames[index], cells.mean(0), np.ptp(cells, axis=0).max() / 2 + 2 * maps.cell_size)
        row[len(row) // 2].plot(x + 0.5, y + 0.5, "o", color="white", markerfacecolor="none", markersize=9, mew=2)
    figure.colorbar(heat, ax=grid, label="Attention on a patch (%)", shrink=0.85, pad=0.02)
    return figure


def to_svg(figure: Figure) -> str:
    """For use inside a page, whose text colour it takes."""
    text = io.StringIO()
    figure.savefig(text, format="svg", transparent=True, metadata={"Creator": None, "Date": None})
    body = text.getvalue().partition("<svg")[2].replace("#000000", "currentColor")
    return f'<svg fill="currentColor"{body}'


def _stacked(count: int, height: float, x_label: str, marked: float | None = None) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="black", alpha=0.12)
        if marked is not None:
            axes.axvline(marked, color=RED, linewidth=1.2, gid="marked")
    panels[-1].set_xlabel(x_label)
    return figure, panels


def _line(axes: Axes, x: ArrayLike, y: ArrayLike, colour: str, title: str, unit: str) -> None:
    axes.plot(x, y, color=colour, marker="o" if np.size(x) <= 60 else "", markersize=3)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set_ylabel(unit)
    axes.ticklabel_format(useOffset=False)
    # By default a low panel gets two or three ticks, too few to read a value from.
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10], min_n_ticks=4))
    axes.yaxis.set_minor_locator(AutoMinorLocator(2))


def _show_around(axes: Axes, frame: np.ndarray, centre: np.ndarray, reach: float) -> None:
    """Draws only the part in view, as a whole frame would be resampled for every panel."""
    (left, top), (right, bottom) = np.floor(centre - reach).astype(int), np.ceil(centre + reach).astype(int)
    part = frame[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    if part.size:  # a fast pan can carry the whole window out of a neighbouring frame
        x, y = max(left, 0), max(top, 0)
        axes.imshow(to_depth(part, deep=False), extent=(x, x + part.shape[1], y + part.shape[0], y), aspect="auto")
    axes.set(xlim=(left, right), ylim=(bottom, top))
