"""The photo tab's layout."""

import gradio as gr

from derain_core.runtime.resources import shipped
from derain_core.ui import widgets
from derain_core.ui.brush import TINTS
from derain_core.ui.photo.controls import SLIDERS, PhotoControls


class PhotoView:
    def __init__(self) -> None:
        with gr.Row(equal_height=True):
            self.upload = widgets.drop_zone("Photos", file_count="multiple", elem_id="photo-upload")
            with gr.Row(scale=2, elem_classes="examples"):
                self.examples = {
                    path: gr.Button(path.stem.capitalize(), icon=path, size="sm", min_width=80)
                    for path in sorted(shipped("assets").glob("*.jpg"))
                }
        with gr.Row(elem_classes="bar"):
            self.status = gr.HTML(elem_classes="status-line")
            with gr.Row(elem_classes="actions"):
                self.run = widgets.button("Run again", interactive=False)
                self.stop = widgets.button("Stop", variant="stop", interactive=False)
                self.clear = widgets.button("Clear", interactive=False)
                self.export = widgets.button("Derain the whole photo", variant="primary", visible=False)
                self.download_export = widgets.download_button("Download ZIP", variant="primary")
                self.download = widgets.button("Download PNG", variant="primary", interactive=False)
        with gr.Row():
            with gr.Column(scale=5, min_width=300):
                self._result()
                self._brush()
                self._choices()
            with gr.Column(scale=2, min_width=290):
                self.controls = PhotoControls()
        with gr.Column(visible=False) as self.details:
            self._details()

    def _result(self) -> None:
        self.caption = gr.HTML(elem_classes="caption")
        self.comparison = gr.ImageSlider(
            label="Before and after",
            show_label=False,
            type="filepath",
            interactive=False,
            buttons=["fullscreen"],
            elem_id="comparison",
            elem_classes="paintable",
        )
        self.delivery = gr.HTML(elem_classes="wiring")

    def _brush(self) -> None:
        """static/brush.js reads the tool and the size."""
        with gr.Row(visible=False, elem_classes="brush") as self.brush:
            tools = [("Compare", "compare"), *((tool.capitalize(), tool) for tool in TINTS)]
            hint = "Keep restores the original. Erase fills from around."
            self.tool = gr.Radio(
                tools,
                value="compare",
                label="Brush",
                info=hint,
                interactive=True,
                elem_classes="segments",
                min_width=280,
            )
            widgets.brush_size()
        with gr.Row(visible=False, elem_classes="actions") as self.painted:
            self.undo = widgets.button("Undo stroke")
            self.masks = {tool: widgets.download_button(f"Download {tool} mask") for tool in TINTS}

    def _choices(self) -> None:
        self.choice = gr.Dropdown(label="Photo to tune on", visible=False, interactive=True)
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
        with widgets.card(
            "Sweep", "Four values of one slider, close up where they differ most. Click one to apply it."
        ):
            with gr.Row(elem_classes="actions"):
                self.sweeps = {
                    name: gr.Button(f"{spec.symbol} · {spec.label}", size="md") for name, spec in SLIDERS.items()
                }
            self.sweep = gr.Gallery(
                label="Sweep",
                show_label=False,
                columns=4,
                object_fit="contain",
                visible=False,
                interactive=False,
                allow_preview=False,
                buttons=[],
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
