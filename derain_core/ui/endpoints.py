"""`/derain_photo` and `/derain_video`, the app's only public API."""

import gradio as gr

from derain_core.media.clip_reader import read_clip
from derain_core.photo.settings import PRESETS, RANGES, PhotoSettings
from derain_core.ui.desk import NETWORK_QUEUE
from derain_core.ui.engine import Engine, Stream
from derain_core.ui.photo_controls import read_settings
from derain_core.ui.scratch import Workspace
from derain_core.ui.shutdown import interruptible
from derain_core.ui.wording import clip_name, photo_name, readable_faults

DEFAULTS = PhotoSettings()


def add_endpoints(engine: Engine) -> None:
    def derain_photo(photo: str, preset: str, lambda1: float, lambda2: float, ts: float, steps: int, seed: int) -> str:
        """Takes the rain out of a photo. Returns a PNG at full resolution."""
        with readable_faults():
            files, settings = Workspace(), read_settings((lambda1, lambda2, ts, steps, seed, preset))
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

    # The components are never shown. They give the API its types and defaults, and pass files untouched.
    with gr.Column(visible=False):
        defaults = [getattr(DEFAULTS, name) for name in RANGES]
        numbers = [gr.Number(value, precision=0 if isinstance(value, int) else None) for value in defaults]
        for call, options in (
            (derain_photo, [gr.Radio(PRESETS, value=DEFAULTS.preset), *numbers]),
            (derain_video, [gr.Number(), gr.Number()]),
        ):
            gr.Button().click(
                call, [gr.File(), *options], gr.File(label="result"), api_name=call.__name__, **NETWORK_QUEUE
            )


def _finish(job: Stream[object]) -> None:
    for _ in interruptible(job):
        pass
