"""The controls for a photo's settings."""

from dataclasses import fields
from typing import Any, NamedTuple

import gradio as gr

from derain_core.errors import DerainError
from derain_core.photo.settings import RANGES, PhotoSettings
from derain_core.ui.desk import PAGE_ONLY


class Dial(NamedTuple):
    symbol: str
    label: str
    hint: str
    low: float
    high: float
    step: float
    sweep: tuple[float, ...]


DIALS = {
    "lambda1": Dial("λ1", "Rain removal", "Higher removes more.", 0, 219, 1, (0, 73, 146, 219)),
    "lambda2": Dial("λ2", "Faithfulness", "Higher keeps more original.", 0, 2.88, 0.01, (0, 0.72, 2.16, 2.88)),
    "ts": Dial("Ts", "Start time", "Later trades detail for stubborn rain.", 0.05, 1, 0.01, (0.05, 0.4, 0.7, 1)),
    "steps": Dial("N", "Steps", "More are smoother, but slower.", 1, 50, 1, (1, 4, 8, 16)),
}
PRESET_HINTS = {
    "fast": "The rain estimator alone. The sliders do not apply.",
    "guided": "Diffusion takes the rain that is left, and CLIP spares what is not rain.",
}


class PhotoControls:
    def __init__(self) -> None:
        defaults = PhotoSettings()
        self.preset = gr.Radio(
            [("Fast", "fast"), ("Guided", "guided")],
            value=defaults.preset,
            label="Preset",
            info=PRESET_HINTS[defaults.preset],
            elem_classes="segments",
        )
        self.sliders = {
            name: gr.Slider(
                dial.low,
                dial.high,
                getattr(defaults, name),
                step=dial.step,
                label=f"{dial.symbol} · {dial.label}",
                info=dial.hint,
                buttons=[],
            )
            for name, dial in DIALS.items()
        }
        with gr.Row(elem_classes="seed-row"):
            self.seed = gr.Number(defaults.seed, label="Seed", precision=0, min_width=100)
            self.reset = gr.Button("Reset", size="md", min_width=100)
        by_name = {**self.sliders, "seed": self.seed, "preset": self.preset}
        self.inputs = [by_name[field.name] for field in fields(PhotoSettings)]  # in the order that `read` takes

        quick = {"outputs": self.inputs, "queue": False, **PAGE_ONLY}
        chosen = self.preset.input(lambda preset: self._set({"preset": preset}), self.preset, **quick)
        was_reset = self.reset.click(lambda: self._set(vars(defaults)), **quick)
        released = [slider.release for slider in self.sliders.values()]
        self.changes: list[Any] = [*released, self.seed.submit, self.seed.blur, chosen.then, was_reset.then]

    def _set(self, values: dict[str, Any]) -> dict[Any, Any]:
        preset = values["preset"]
        updates: dict[Any, Any] = {self.preset: gr.update(value=preset, info=PRESET_HINTS[preset])}
        for name, control in {**self.sliders, "seed": self.seed}.items():
            value = {"value": values[name]} if name in values else {}
            updates[control] = gr.update(interactive=preset != "fast", **value)
        return updates


def read_settings(values: tuple[Any, ...]) -> PhotoSettings:
    """From the values of `PhotoControls.inputs`."""
    for name, value in zip(RANGES, values, strict=False):
        if value is None:
            raise DerainError(f"{name} needs a number")
    return PhotoSettings(*values)
