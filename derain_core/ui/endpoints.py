"""`/derain_photo` and `/derain_video`, the app's only public API."""

import html
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import gradio as gr
from gradio.context import LocalContext

from derain_core.errors import DerainError
from derain_core.media.clip_reader import read_clip
from derain_core.photo.settings import PRESETS, RANGES, SETTING_HELP, PhotoSettings
from derain_core.ui.engine import Engine, Stream
from derain_core.ui.runner import Job, JobRunner, ended
from derain_core.ui.session import Session
from derain_core.ui.typed import number
from derain_core.ui.wording import clip_name, fault, photo_name
from derain_core.video.controls import MAX_STRENGTH

DEFAULTS = PhotoSettings()
CHECK_S = 0.05


def add_endpoints(engine: Engine, runner: JobRunner) -> None:
    def derain_photo(photo: str, preset: str, lambda1: float, lambda2: float, ts: float, steps: int, seed: int) -> str:
        """Takes the rain out of a photo. Returns a PNG at full resolution."""
        with _readable_faults():
            typed = zip(RANGES, (lambda1, lambda2, ts, steps, seed), strict=True)
            numbers: dict[str, Any] = {name: number(name, value) for name, value in typed}
            session, settings = Session(), PhotoSettings(preset=preset, **numbers)
            (source,) = session.files.adopt([photo])
            output = session.files.folder("result") / photo_name(source)
            _finish(runner, session, engine.restore_photo(source, output, settings))
        return str(output)

    def derain_video(clip: str, start: float | None = None, end: float | None = None, strength: float = 1) -> str:
        """Takes the rain out of a clip, or out of a part of it. Returns it with its sound."""
        with _readable_faults():
            trim = [None if value is None else number(name, value) for name, value in (("start", start), ("end", end))]
            session = Session()
            source = read_clip(session.files.adopt([clip])[0]).trimmed(*trim)
            output = session.files.folder("result") / clip_name(source.path)
            _finish(runner, session, engine.restore_clip(source, output, strength=number("strength", strength)))
        return str(output)

    # The components are never shown. They give the API its types and defaults, and pass files untouched.
    with gr.Column(visible=False):
        photo_inputs = [
            _described(_file("street.jpg"), "the rainy photo"),
            _described(gr.Radio(PRESETS, value=DEFAULTS.preset), "the method; fast ignores the numbers"),
            *(
                _described(gr.Number(getattr(DEFAULTS, name)), f"{SETTING_HELP[name]}, {low} to {high}")
                for name, (low, high) in RANGES.items()
            ),
        ]
        video_inputs = [
            _described(_file("yard.mp4"), "the rainy clip"),
            *(_described(gr.Number(), f"where the part to derain {verb}, in seconds") for verb in ("starts", "ends")),
            _described(gr.Number(1), f"how much is removed, 0 to {MAX_STRENGTH:g}"),
        ]
        for call, inputs in ((derain_photo, photo_inputs), (derain_video, video_inputs)):
            gr.Button().click(call, inputs, gr.File(label="result"), api_name=call.__name__, concurrency_id="api")


def _described(component: Any, meaning: str) -> Any:
    """Gradio takes a parameter's description from its component's schema."""
    schema = component.api_info_as_input() | {"additional_description": meaning}
    component.label, component.api_info_as_input = meaning, lambda: schema
    return component


def _file(example: str) -> Any:
    """Gradio's snippets would upload a PDF."""
    file: Any = gr.File()
    file.example_payload = lambda: {"path": example, "url": example, "meta": {"_type": "gradio.FileData"}}
    return file


@contextmanager
def _readable_faults() -> Iterator[None]:
    try:
        yield
    except DerainError as error:
        raise _error(fault(error)) from None


def _error(text: str) -> gr.Error:
    return gr.Error(html.escape(text, quote=False), print_exception=False)  # Gradio shows it as HTML


def _finish(runner: JobRunner, session: Session, steps: Stream[object]) -> None:
    """Waits for its turn and its end, unless the client goes away."""

    def job() -> Job:
        with closing(steps):
            yield from ({} for _ in steps)
        yield ended("Done.")

    runner.order(session, "call", job())
    while runner.kinds(session) and _client_is_there():
        session.seen_at = time.monotonic()
        time.sleep(CHECK_S)
    with session.lock:
        runner.cancel(session)
        if session.status.state != "done":
            raise _error(session.status.text)


def _client_is_there() -> bool:
    """Gradio marks the event of a client that has gone, but stops only a generator for it."""
    page, event_id = LocalContext.blocks.get(), LocalContext.event_id.get()
    assert page is not None
    running = [event for batch in page._queue.active_jobs for event in batch or ()]
    return not page._queue.stopped and any(event._id == event_id and event.alive for event in running)
