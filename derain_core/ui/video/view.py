"""The video tab's layout."""

from pathlib import Path

import gradio as gr

from derain_core.runtime.resources import shipped
from derain_core.ui import widgets
from derain_core.video.controls import MAX_STRENGTH

PREVIEW_S = 3


class VideoView:
    def __init__(self) -> None:
        with gr.Row(equal_height=True):
            self.upload = widgets.drop_zone("Clip", elem_id="video-upload")
            with gr.Row(scale=2, elem_classes="examples"):
                self.examples = {
                    path: gr.Button(path.stem.replace("_", " ").capitalize(), icon=path.with_suffix(".webp"), size="sm")
                    for path in sorted(shipped("assets").glob("*.mp4"))
                }
        with gr.Row(elem_classes="bar"):
            self.status = gr.HTML(elem_classes="status-line")
            with gr.Row(elem_classes="actions"):
                self.preview = widgets.button(f"Preview {PREVIEW_S} s", interactive=False)
                self.run = widgets.button("Derain the clip", variant="primary", interactive=False)
                self.stop = widgets.button("Stop", variant="stop", interactive=False)
                self.clear = widgets.button("Clear", interactive=False)
                self.download = widgets.download_button("Download clip", variant="primary")
        self.caption = gr.HTML(elem_classes="caption")
        self.player = gr.HTML(empty_player(), elem_id="player")
        with gr.Column(visible=False) as self.settings:
            self._settings()
        with gr.Column(visible=False) as self.details:
            self._details()

    def _settings(self) -> None:
        with gr.Row(elem_id="trim"):
            self.first_frame, self.start = _trim_end("Start (s)")
            self.last_frame, self.end = _trim_end("End (s)")
            hint = "Above 1, passing things go too."
            self.strength = gr.Slider(
                0, MAX_STRENGTH, 1, step=0.05, label="Strength", info=hint, buttons=[], min_width=260
            )
        with gr.Accordion("Keep area", open=False), gr.Row():
            self.keep = widgets.picture(
                "Keep area", container=False, elem_id="keep-area", elem_classes="paintable", min_width=260
            )
            with gr.Column(min_width=260):
                gr.HTML(widgets.note("Paint where every frame should stay as it is, then preview or derain again."))
                widgets.brush_size()
                with gr.Row(elem_classes="actions"):
                    self.undo = widgets.button("Undo stroke", interactive=False)
                    self.mask = widgets.download_button("Download keep mask")

    def _details(self) -> None:
        with gr.Row(elem_classes="actions"):
            self.download_preview = widgets.download_button("Download preview")
            self.download_report = widgets.download_button("Download report")
        with gr.Row(elem_classes="cards"):
            with widgets.card("Inside the network", "Pick a frame, then click a point in it."):
                self.index = gr.Slider(0, 1, 0, step=1, label="Frame", buttons=[], elem_id="frame-index")
                self.frame = widgets.picture("Frame", container=False, elem_id="frame")
            hint = "Counter-clockwise is positive; the camera turned the other way. The red line marks the frame."
            with widgets.card("Roll of the picture", hint):
                self.roll = gr.HTML(elem_id="roll")
                self.motion = gr.HTML(elem_id="motion")
        with widgets.card("Attention", "Where the clicked point looked, in its own frame and two on each side."):
            self.attention = gr.HTML(elem_id="attention")
            with gr.Row(elem_classes="actions"):
                self.download_maps = widgets.download_button("Download maps")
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
    return f'<video src="{widgets.address(path)}" {attributes} loop playsinline preload="auto"></video>'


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


def empty_player(first_frame: str | None = None) -> str:
    return _pair(f'<img src="{widgets.address(Path(first_frame))}" alt="The first frame">' if first_frame else "", "")
