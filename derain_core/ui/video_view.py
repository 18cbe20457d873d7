"""The video tab's layout."""

import html
from pathlib import Path
from urllib.parse import quote

import gradio as gr

from derain_core.media.clip import Clip
from derain_core.resources import shipped
from derain_core.ui import widgets
from derain_core.ui.desk import Desk, Visit

PREVIEW_S = 3


class VideoVisit(Visit):
    def __init__(self) -> None:
        super().__init__()
        self.clip: Clip | None = None
        self.result: tuple[Clip, Path] | None = None  # the part that is on show, and its report


class VideoView:
    def __init__(self) -> None:
        with gr.Row(equal_height=True):
            self.upload = widgets.drop_zone("Clip", elem_id="video-upload")
            with gr.Row(scale=2, elem_classes="examples"):
                self.examples = {
                    path: gr.Button(path.stem.replace("_", " ").capitalize(), icon=path.with_suffix(".webp"), size="sm")
                    for path in sorted(shipped("assets").glob("*.mp4"))
                }
        with gr.Row(visible=False, elem_id="trim") as self.trim:
            self.first_frame, self.start = _trim_end("Start (s)")
            self.last_frame, self.end = _trim_end("End (s)")
        self.player = gr.HTML(EMPTY_PLAYER, elem_id="player")
        self.desk = Desk(VideoVisit(), "Drop a rainy clip, or pick the example.")
        with gr.Row(elem_classes="actions"):
            self.preview = gr.Button(f"Preview {PREVIEW_S} s", size="md", interactive=False)
            self.run = gr.Button("Derain the clip", variant="primary", size="md", interactive=False)
            self.desk.stop_button.render()
            self.download = widgets.download_button("Download clip", variant="primary")
            self.download_report = widgets.download_button("Download report")
        with gr.Column(visible=False) as self.details:
            self._details()
        self.outputs = [
            *(self.trim, self.first_frame, self.start, self.last_frame, self.end, self.player),
            *(self.preview, self.run, self.download, self.download_report),
            *(self.details, self.index, self.frame, self.motion, self.direction, self.attention, self.rain),
        ]

    def _details(self) -> None:
        with gr.Row(elem_classes="cards"):
            with widgets.card("Inside the network", "Pick a frame, then click a point in it."):
                self.index = gr.Slider(0, 1, 0, step=1, label="Frame", buttons=[], elem_id="frame-index")
                self.frame = widgets.picture("Frame", container=False, elem_id="frame")
            with widgets.card("Camera roll", "Counter-clockwise is positive. The red line marks the frame."):
                self.motion = gr.HTML(elem_id="motion")
        with widgets.card("Attention", "Where the clicked point looked, in its own frame and two on each side."):
            self.attention = gr.HTML(elem_id="attention")
        with gr.Row(elem_classes="cards"):
            with widgets.rain_card():
                self.rain = gr.HTML(elem_id="rain-clip")
            with widgets.card("Rain direction", "Measured on the removed rain. Counter-clockwise is positive."):
                self.direction = gr.HTML()


def _trim_end(label: str) -> tuple[gr.Image, gr.Slider]:
    with gr.Row(elem_classes="trim-end"):
        return (
            widgets.picture(label, container=False, height=84, scale=0, min_width=110),
            gr.Slider(0, 1, step=0.01, label=label, buttons=[], min_width=170),
        )


def video(path: Path, attributes: str) -> str:
    address = html.escape(f"gradio_api/file={quote(str(path))}")
    return f'<video src="{address}" {attributes} loop playsinline preload="auto"></video>'


def _pair(before: str, after: str, shape: str = "wide") -> str:
    sides = (
        f"<figure>{side}<figcaption>{name}</figcaption></figure>"
        for name, side in (("Before", before), ("After", after))
    )
    return f'<div class="pair {shape}">{"".join(sides)}</div>'


def player(before: Path, after: Path, size: tuple[float, float]) -> str:
    """page.js makes the follower do whatever the leader does."""
    shape = "wide" if size[0] > size[1] else "tall"
    return _pair(video(before, 'class="follower" muted'), video(after, 'class="leader" controls'), shape)


EMPTY_PLAYER = _pair("", "")
