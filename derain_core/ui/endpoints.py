"""`/derain_photo` and `/derain_video`, the app's only public API."""

from contextlib import closing
from threading import Event

import gradio as gr

from derain_core.media.clip_reader import read_clip
from derain_core.photo.settings import PRESETS, PhotoSettings
from derain_core.ui.desk import NETWORK_QUEUE
from derain_core.ui.engine import Count, Engine, Stream
from derain_core.ui.scratch import Workspace
from derain_core.ui.wording import clip_name, photo_name, readable_faults

DEFAULTS = PhotoSettings()
closing_down = Event()  # the process cannot end while a call still runs


def add_endpoints(engine: Engine) -> None:
    def derain_photo(
        photo: str,
        preset: str = DEFAULTS.preset,
        lambda1: float = DEFAULTS.lambda1,
        lambda2: float = DEFAULTS.lambda2,
        ts: float = DEFAULTS.ts,
        steps: int = DEFAULTS.steps,
        seed: int = DEFAULTS.seed,
    ) -> str:
        """Takes the rain out of a photo. Returns a PNG at full resolution."""
        with readable_faults():
            files, settings = Workspace(), PhotoSettings(lambda1, lambda2, ts, steps, seed, preset)
            (source,) = files.adopt([photo])
            output = files.folder("result") / photo_name(source)
            _finish(engine.restore_photo(source, output, settings))
        return str(output)

    def derain_video(clip: str, start: float | None = None, end: float | None = None) -> str:
        """Takes the rain out of a clip, or of its part from `start` to `end` in seconds. Returns it with its sound."""
        with readable_faults():
            files = Workspace()
            source = read_clip(files.adopt([clip])[0]).trimmed(start, end)
            output = files.folder("result") / clip_name(source.path)
            _finish(engine.restore_clip(source, output))
        return str(output)

    # The components are never shown. They give the API its types, and take files in and out untouched.
    with gr.Column(visible=False):
        numbers = [gr.Number(precision=precision) for precision in (None, None, None, 0, 0)]
        for call, options in (
            (derain_photo, [gr.Radio(PRESETS), *numbers]),
            (derain_video, [gr.Number(), gr.Number()]),
        ):
            gr.Button().click(call, [gr.File(), *options], gr.File(), api_name=call.__name__, **NETWORK_QUEUE)


def _finish(job: Stream[Count]) -> None:
    with closing(job):
        for _ in job:
            if closing_down.is_set():
                raise gr.Error("The server is shutting down.", print_exception=False)
