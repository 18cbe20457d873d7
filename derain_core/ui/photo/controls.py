"""The controls for a photo's settings."""

from typing import Any, NamedTuple

import gradio as gr

from derain_core.photo.settings import RANGES, PhotoSettings
from derain_core.ui.link import Drawing, Moved
from derain_core.ui.typed import number, whole_number


class SliderSpec(NamedTuple):
    symbol: str
    label: str
    hint: str
    low: float
    high: float
    step: float
    sweep: tuple[float, ...]


SLIDERS = {
    "lambda1": SliderSpec("λ1", "Rain removal", "Higher removes more.", 0, 219, 1, (0, 73, 146, 219)),
    "lambda2": SliderSpec("λ2", "Faithfulness", "Higher keeps more original.", 0, 2.88, 0.01, (0, 0.72, 2.16, 2.88)),
    "ts": SliderSpec("Ts", "Start time", "Later trades detail for stubborn rain.", 0.05, 1, 0.01, (0.05, 0.4, 0.7, 1)),
    "steps": SliderSpec("N", "Steps", "More are smoother, but slower.", 1, 50, 1, (1, 4, 8, 16)),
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
                spec.low,
                spec.high,
                getattr(defaults, name),
                step=spec.step,
                label=f"{spec.symbol} · {spec.label}",
                info=spec.hint,
                buttons=[],
            )
            for name, spec in SLIDERS.items()
        }
        with gr.Row(elem_classes="seed-row"):
            self.seed = gr.Number(defaults.seed, label="Seed", min_width=100)
            self.reset = gr.Button("Reset", size="md", min_width=100)
        self.inputs = [self.preset, self.seed, *self.sliders.values()]  # in the order that `read_settings` takes
        released = [slider.release for slider in self.sliders.values()]
        self.changes: list[Any] = [*released, self.seed.submit, self.seed.blur, self.preset.input]

    def draw(self, settings: PhotoSettings, moves: int) -> Drawing:
        numbers = {
            control: {"value": Moved(getattr(settings, name), moves), "interactive": settings.preset != "fast"}
            for name, control in {**self.sliders, "seed": self.seed}.items()
        }
        return numbers | {self.preset: {"value": Moved(settings.preset, moves), "info": PRESET_HINTS[settings.preset]}}


def read_settings(preset: str, seed: Any, *sliders: Any) -> PhotoSettings:
    values: dict[str, Any] = {
        name: (whole_number if name == "steps" else number)(spec.symbol, typed, spec.low, spec.high)
        for (name, spec), typed in zip(SLIDERS.items(), sliders, strict=True)
    }
    return PhotoSettings(preset=preset, seed=whole_number("the seed", seed, *RANGES["seed"]), **values)


def describe(settings: PhotoSettings) -> str:
    if settings.preset == "fast":
        return "Fast"
    values = (f"{spec.symbol} = {getattr(settings, name):g}" for name, spec in SLIDERS.items())
    return f"{', '.join(values)}, seed {settings.seed}"
