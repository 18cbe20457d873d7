"""The photo tab's layout."""

import gradio as gr

from derain_core.resources import shipped
from derain_core.ui import widgets
from derain_core.ui.desk import Desk
from derain_core.ui.photo_controls import DIALS, PhotoControls
from derain_core.ui.photo_visit import PhotoVisit


class PhotoView:
    def __init__(self) -> None:
        with gr.Row(equal_height=True):
            self.upload = widgets.drop_zone("Photos", file_count="multiple", elem_id="photo-upload")
            with gr.Row(scale=2, elem_classes="examples"):
                self.examples = {
                    path: gr.Button(path.stem.capitalize(), icon=path, size="sm", min_width=80)
                    for path in sorted(shipped("assets").glob("*.jpg"))
                }
        with gr.Row():
            with gr.Column(scale=5, min_width=320):
                self._result()
                self._choices()
            with gr.Column(scale=2, min_width=290):
                self.controls = PhotoControls()
        with gr.Column(visible=False) as self.details:
            self._details()
        self.outputs = [
            *(self.comparison, self.run, self.export, self.download, self.choice, self.region_panel, self.overview),
            *(self.details, self.rain, self.energies, self.sweep, self.command),
        ]

    def _result(self) -> None:
        self.comparison = gr.ImageSlider(
            label="Before and after",
            show_label=False,
            type="filepath",
            interactive=False,
            buttons=["fullscreen"],
            max_height=560,
            elem_id="comparison",
        )
        self.desk = Desk(PhotoVisit(), "Drop a rainy photo, or pick an example.")
        with gr.Row(elem_classes="actions"):
            self.run = gr.Button("Run again", size="md", interactive=False)
            self.desk.stop_button.render()
            self.export = gr.Button("Derain the whole photo", variant="primary", size="md", visible=False)
            self.download = widgets.download_button("Download PNG", variant="primary")

    def _choices(self) -> None:
        self.choice = gr.Dropdown(label="Photo to tune on", type="index", visible=False, interactive=True)
        with gr.Row(visible=False, elem_classes="card region") as self.region_panel:
            self.overview = widgets.picture("Whole photo", container=False, min_width=200, elem_id="overview")
            hint = "This photo is large, so you tune on a part of it at full size. Click the picture to move that part."
            gr.HTML(widgets.heading("Region", hint), min_width=200)

    def _details(self) -> None:
        with gr.Row(elem_classes="cards"):
            with widgets.rain_card():
                self.rain = widgets.picture("Removed rain", container=False, elem_id="removed-rain")
            with widgets.card("Energies", "How rainy CLIP finds the picture (λ1), and how far from the original (λ2)."):
                self.energies = gr.HTML(elem_id="energies")
        with widgets.card("Sweep", "Four values of one slider side by side, each with the rain that it removes."):
            with gr.Row(elem_classes="actions"):
                self.sweeps = {
                    name: gr.Button(f"{dial.symbol} · {dial.label}", size="md") for name, dial in DIALS.items()
                }
            self.sweep = gr.Gallery(
                label="Sweep",
                show_label=False,
                columns=4,
                object_fit="contain",
                visible=False,
                interactive=False,
                buttons=["fullscreen"],
                elem_id="sweep",
            )
        self.command = gr.Textbox(
            label="The same on the command line",
            buttons=["copy"],
            interactive=False,
            lines=1,
            max_lines=6,
            elem_id="command",
        )
