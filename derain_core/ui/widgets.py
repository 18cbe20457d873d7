"""Parts of the page that both tabs use."""

import html
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gradio as gr

from derain_core.video.plots import RAIN_GAIN


def drop_zone(name: str, **options: Any) -> gr.File:
    """Takes any file untouched: our readers judge it by its content, and say why when they refuse it."""
    return gr.File(label=name, show_label=False, elem_classes="drop-zone", scale=3, min_width=300, **options)


def picture(label: str, **options: Any) -> gr.Image:
    return gr.Image(label=label, show_label=False, type="filepath", interactive=False, buttons=[], **options)


def button(label: str, **options: Any) -> gr.Button:
    return gr.Button(label, size="md", **options)


def download_button(label: str, **options: Any) -> gr.DownloadButton:
    return gr.DownloadButton(label, size="md", visible=False, **options)


def brush_size() -> gr.Slider:
    return gr.Slider(2, 80, 20, step=1, label="Brush size", buttons=[], interactive=True, elem_classes="brush-size")


def offered(path: Path | None, **properties: Any) -> dict[str, Any]:
    """How a download button is drawn."""
    return {"value": path and str(path), "visible": path is not None, **properties}


def address(path: Path) -> str:
    return html.escape(f"gradio_api/file={quote(str(path))}")


def status(text: str, state: str, share: float, refusal: str, notices: Sequence[str]) -> str:
    bar = f'<progress value="{share:.3f}" aria-label="Progress"></progress>'
    lines = "".join([*(note(each, "notice") for each in notices), note(refusal, "refusal") if refusal else ""])
    return f'<div class="status" data-state="{state}" role="status"><p>{html.escape(text)}</p>{bar}{lines}</div>'


def figure(svg: str, description: str) -> str:
    return f'<div class="figure" role="img" aria-label="{html.escape(description)}">{svg}</div>'


def note(text: str, style: str = "") -> str:
    return f'<p class="note {style}">{html.escape(text)}</p>'


def caption(text: str, flags: Sequence[str] = ()) -> str:
    """What made a result. `flags` are the ways in which it is not what one would take it for."""
    marks = "".join(f" <mark>{html.escape(flag)}</mark>" for flag in flags)
    return f'<p class="note">{html.escape(text)}{marks}</p>'


def faults(texts: Sequence[str]) -> str:
    return f'<div class="faults">{"".join(note(text, "refusal") for text in texts)}</div>'


def heading(title: str, hint: str) -> str:
    return f"<h2>{title}</h2>{note(hint)}"


@contextmanager
def card(title: str, hint: str) -> Iterator[None]:
    with gr.Column(elem_classes="card", min_width=300):
        gr.HTML(heading(title, hint))
        yield


def rain_card() -> AbstractContextManager[None]:
    return card("Removed rain", f"All that changed, brightened {RAIN_GAIN} times.")


def delivery(path: Path, ticket: str) -> str:
    return f'<a class="delivery" data-ticket="{ticket}" href="{address(path)}" download="{html.escape(path.name)}"></a>'
