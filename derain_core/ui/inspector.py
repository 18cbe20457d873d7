"""Looks inside a finished video run: the plots with one frame marked, and attention at a clicked point."""

from contextlib import closing
from pathlib import Path

import cv2
import gradio as gr
import numpy as np

from derain_core import plots
from derain_core.errors import DerainError
from derain_core.media.clip import Clip
from derain_core.media.photo import Photo
from derain_core.report import REACH, time_figures
from derain_core.ui import widgets
from derain_core.ui.desk import PAGE_JOB, PAGE_ONLY, Updates
from derain_core.ui.engine import Engine
from derain_core.ui.pictures import OUTLINE, show, shrunk
from derain_core.ui.scratch import check_kept
from derain_core.ui.video_view import VideoView, VideoVisit
from derain_core.ui.wording import readable_faults

FRAME_SIDE = 960


class Inspector:
    def __init__(self, engine: Engine, view: VideoView) -> None:
        self.engine, self.view = engine, view
        inputs, outputs = [view.desk.visit, view.index], [view.frame, view.motion, view.direction, view.attention]
        view.index.release(self.pick, inputs, outputs, **PAGE_ONLY)
        view.frame.select(self.attend, inputs, outputs, show_progress_on=view.attention, **PAGE_JOB)

    def opening(self, visit: VideoVisit) -> Updates:
        count = _result(visit)[0].frame_count
        slider = gr.Slider(0, max(count - 1, 1), count // 2, interactive=count > 1)
        return self.pick(visit, count // 2) | {self.view.index: slider, self.view.details: gr.Column(visible=True)}

    def pick(self, visit: VideoVisit, index: int) -> Updates:
        with readable_faults():
            clip, report = _result(visit)
            figures = time_figures(report, clip.times[clip.span][index])
            return {
                self.view.frame: still(clip, index, FRAME_SIDE, visit.files.folder("frame")),
                self.view.motion: widgets.figure(plots.to_svg(figures["motion"]), "Angle and velocity over time"),
                self.view.direction: widgets.figure(
                    plots.to_svg(figures["rain_direction"]), "Rain direction over time"
                ),
                self.view.attention: widgets.note("Click a point in the frame above.", "placeholder"),
            }

    def attend(self, visit: VideoVisit, index: int, click: gr.SelectData) -> Updates:
        with readable_faults():
            clip = _result(visit)[0]
            window = _frames(clip, index - REACH, index + REACH + 1)
            index = min(index, max(window))
            shown = shrunk(window[index], FRAME_SIDE, clip.shown_size)
            size = np.array([clip.width, clip.height])
            x, y = np.clip(np.multiply(click.index, size) // shown.shape[1::-1], 0, size - 1).astype(int).tolist()
            svg = self.engine.attention(window, index, x, y)
        radius = max(shown.shape) // 60 + 2
        cv2.circle(shown, [round(place) for place in click.index], radius, OUTLINE, radius // 4 + 1, cv2.LINE_AA)
        return {
            self.view.frame: show(Photo(shown), visit.files.folder("frame") / "marked.jpg"),
            self.view.attention: widgets.figure(svg, f"Attention of frame {index} at x {x}, y {y}"),
        }


def still(clip: Clip, index: int, side: int, folder: Path) -> str:
    """A picture of one frame, for the page."""
    pixels = [*_frames(clip, index - 1, index + 1).values()][-1]  # the one before stands in if the last is undecodable
    return show(Photo(shrunk(pixels, side, clip.shown_size)), folder / f"{index}.jpg")


def _frames(clip: Clip, first: int, stop: int) -> dict[int, np.ndarray]:
    """Those of the frames from `first` until before `stop` that the clip has, by number."""
    times = clip.times[clip.span.start : clip.span.stop + 1]
    first, stop = max(first, 0), min(stop, clip.frame_count)
    with closing(clip.trimmed(times[first], times[stop]).frames()) as frames:
        window = {index: frame.pixels for index, frame in enumerate(frames, first)}
    if not window:
        raise DerainError(f"frame {first} of {clip.path.name} cannot be decoded")
    return window


def _result(visit: VideoVisit) -> tuple[Clip, Path]:
    if visit.result is None:
        raise DerainError("derain a clip first")
    check_kept(visit.result[0].path)
    return visit.result
