"""Parts of the page that both tabs use."""

import html
from pathlib import Path
from typing import Any

import gradio as gr

from derain_core.plots import RAIN_GAIN
from derain_core.ui.desk import PAGE_ONLY


def drop_zone(name: str, **options: Any) -> gr.File:
    """Takes any file untouched: our readers judge it by its content, and say why when they refuse it."""
    return gr.File(label=name, show_label=False, elem_classes="drop-zone", scale=3, **options)


def empty_after_upload(zone: gr.File) -> None:
    """So that the next file can be dropped without clearing the last."""
    zone.upload(lambda: None, outputs=zone, queue=False, **PAGE_ONLY)


def picture(label: str, **options: Any) -> gr.Image:
    return gr.Image(label=label, type="filepath", interactive=False, buttons=[], **options)


def download_button(label: str, **options: Any) -> gr.DownloadButton:
    return gr.DownloadButton(label, size="md", interactive=False, **options)


def offered(path: Path | None) -> gr.DownloadButton:
    """The update that arms or disarms a download button."""
    return gr.DownloadButton(value=path and str(path), interactive=path is not None)


def figure(svg: str, description: str) -> str:
    return f'<div class="figure" role="img" aria-label="{html.escape(description)}">{svg}</div>'


def note(text: str, style: str = "") -> str:
    return f'<p class="note {style}">{html.escape(text)}</p>'


def heading(title: str, hint: str) -> str:
    return f"<h2>{title}</h2>{note(hint)}"


RAIN_HEADING = heading("Removed rain", f"All that changed, brightened {RAIN_GAIN} times.")
