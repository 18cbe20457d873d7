"""Looks inside a finished run: the plots with one frame marked, and attention at a clicked point."""

from dataclasses import replace

import cv2
import numpy as np

from derain_core.media.photo import Photo
from derain_core.ui.engine import Engine
from derain_core.ui.pictures import OUTLINE, show
from derain_core.ui.runner import Job, busy, ended
from derain_core.ui.scratch import Workspace
from derain_core.ui.video.session import Maps, Pick, Run
from derain_core.ui.video.stills import frames, still
from derain_core.video import plots
from derain_core.video.report import MOTION, REACH, time_figures

FRAME_SIDE = 960


def pick_frame(run: Run, index: int, files: Workspace) -> Pick:
    report = run.folder / "report"
    motion = np.loadtxt(report / MOTION, delimiter=",", skiprows=1, ndmin=2)
    _, time_s, angle, velocity = motion[min(index, len(motion) - 1)]
    roll = f"Frame {index}, at {time_s:.2f} s: angle {angle:z.2f}°, velocity {velocity:.2f}° a frame"
    figures = {name: plots.to_svg(figure) for name, figure in time_figures(report, time_s).items()}
    frame = show(Photo(still(run.part, index, FRAME_SIDE)), files.folder("frame") / f"{index}.jpg")
    return Pick(run, index, None, frame, roll, figures)


def pick_point(pick: Pick, click: list[float], files: Workspace) -> Pick:
    """`click` is in pixels of the frame's picture on the page."""
    clip = pick.run.part
    shown, size = still(clip, pick.index, FRAME_SIDE), np.array([clip.width, clip.height])
    x, y = np.clip(np.multiply(click, size) // shown.shape[1::-1], 0, size - 1).astype(int).tolist()
    radius = max(shown.shape) // 60 + 2
    cv2.circle(shown, [round(place) for place in click], radius, OUTLINE, radius // 4 + 1, cv2.LINE_AA)
    return replace(pick, point=(x, y), frame=show(Photo(shown), files.folder("frame") / "marked.jpg"))


def attend(engine: Engine, pick: Pick, files: Workspace) -> Job:
    assert pick.point is not None
    yield busy("Drawing the attention maps…")
    clip, (x, y) = pick.run.part, pick.point
    window = frames(clip, pick.index - REACH, pick.index + REACH + 1)
    png = files.folder("maps") / f"{pick.run.output.stem}_attention_{pick.index}_x{x}_y{y}.png"
    svg = engine.attention(window, min(pick.index, max(window)), x, y, png)
    yield ended(f"The attention maps of frame {pick.index} are drawn.") | {"maps": Maps(pick, svg, png)}
