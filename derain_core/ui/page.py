"""The page: its theme, its header and its tabs."""

import html
from pathlib import Path

import gradio as gr

from derain_core.ui.endpoints import add_endpoints
from derain_core.ui.engine import Engine
from derain_core.ui.link import PAGE_ONLY, Link
from derain_core.ui.photo.tab import PhotoTab
from derain_core.ui.runner import JobRunner
from derain_core.ui.video.tab import VideoTab

STATIC = Path(__file__).with_name("static")
# The system's fonts: nothing to fetch, and they have the Greek letters.
THEME = gr.themes.Base(
    primary_hue="sky",
    neutral_hue="slate",
    radius_size="lg",
    font=[gr.themes.Font(name) for name in ("system-ui", "Segoe UI", "Roboto", "sans-serif")],
    font_mono=[gr.themes.Font(name) for name in ("ui-monospace", "Consolas", "monospace")],
).set(
    body_background_fill="*neutral_50",
    body_text_color_subdued="*neutral_500",
    block_title_text_color="*body_text_color",
    block_title_text_color_dark="*body_text_color",
    block_title_text_weight="600",
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_dark="*primary_700",
    button_primary_background_fill_hover="*primary_800",
    button_primary_background_fill_hover_dark="*primary_600",
    button_cancel_background_fill="#c53030",
    button_cancel_background_fill_dark="#c53030",
    button_cancel_background_fill_hover="#9b2c2c",
    button_cancel_background_fill_hover_dark="#9b2c2c",
    button_cancel_text_color="white",
    button_cancel_text_color_dark="white",
    input_border_width="1px",
)


def build_page(engine: Engine, runner: JobRunner) -> tuple[gr.Blocks, list[Link]]:
    with gr.Blocks(title="Derain", analytics_enabled=False) as page:
        header = gr.HTML(_header("Starting…"))
        with gr.Tab("Photo", elem_id="photo-tab"):
            photo = PhotoTab(engine, runner)
        with gr.Tab("Video", elem_id="video-tab", render_children=True):
            video = VideoTab(engine, runner)
        with gr.Tab("How it works"):
            about = (STATIC / "about.html").read_text(encoding="utf-8")
            gr.HTML(about.format(upload_limit_mb=engine.upload_limit_mb))
        add_endpoints(engine, runner)
        # This imports torch: after the page is up, and while the visitor looks for a file.
        page.load(lambda: _header(engine.describe()), outputs=header, **PAGE_ONLY)
        page.load(None, js="() => derain.reopenTab()", **PAGE_ONLY)
    return page, [photo.link, video.link]


def _header(device: str) -> str:
    return (
        '<header class="masthead"><h1>Derain</h1><p>Takes the rain out of photos and clips.</p>'
        f'<span id="device" title="The device in use">{html.escape(device)}</span></header>'
    )
