"""Parts of the page that both tabs use."""

import html
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import gradio as gr

from derain_core.plots import RAIN_GAIN


def drop_zone(name: str, **options: Any) -> gr.File:
    """Takes any file untouched: our readers judge it by its content, and say why when they refuse it."""
    return gr.File(label=name, show_label=False, elem_classes="drop-zone", scale=3, min_width=300, **options)


def picture(label: str, **options: Any) -> gr.Image:
    return gr.Image(label=label, show_label=False, type="filepath", interactive=False, buttons=[], **options)


def download_button(label: str, **options: Any) -> gr.DownloadButton:
    return gr.DownloadButton(label, size="md", interactive=False, **options)


def offered(path: Path | None, **options: Any) -> gr.DownloadButton:
    """The update that arms or disarms a download button."""
    return gr.DownloadButton(value=path and str(path), interactive=path is not None, **options)


def figure(svg: str, description: str) -> str:
    return f'<div class="figure" role="img" aria-label="{html.escape(description)}">{svg}</div>'


def note(text: str, style: str = "") -> str:
    return f'<p class="note {style}">{html.escape(text)}</p>'


def heading(title: str, hint: str) -> str:
    return f"<h2>{title}</h2>{note(hint)}"


@contextmanager
def card(title: str, hint: str) -> Iterator[None]:
    with gr.Column(elem_classes="card", min_width=300):
        gr.HTML(heading(title, hint))
        yield


def rain_card() -> AbstractContextManager[None]:
    return card("Removed rain", f"All that changed, brightened {RAIN_GAIN} times.")
