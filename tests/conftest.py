"""Shared fixtures. Codecs and Gradio are imported inside them, so that the networks' tests run without either."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scenery import scene


@dataclass
class Inverted:
    pixels: np.ndarray
    source: np.ndarray
    angle_deg: float = 0.0
    velocity_deg: float = 0.0


class Inverter:
    """Stands in for both derainers. An inverted picture shows that every pixel went through, once."""

    def __init__(self):
        self.settings = []

    def run(self, pixels, settings):
        self.settings.append(settings)
        return np.invert(pixels)

    def steps(self, pixels, settings):
        yield SimpleNamespace(picture=None, share=0.5)
        yield SimpleNamespace(picture=self.run(pixels, settings), share=1.0)

    def stream(self, frames, *, strength=1.0, keep=None):
        from derain_core.video.controls import Controls

        held = []  # reads ahead, as the network does
        for pixels in frames:
            held.append(Inverted(Controls(strength, keep).hold_back(pixels, np.invert(pixels)), pixels))
            if len(held) > 2:
                yield held.pop(0)
        yield from held


@pytest.fixture
def inverter(monkeypatch):
    stand_in = Inverter()
    monkeypatch.setattr("derain_core.jobs.photo_derainer", lambda *_: stand_in)
    monkeypatch.setattr("derain_core.jobs.video_derainer", lambda *_: stand_in)
    return stand_in


@pytest.fixture
def clean(tmp_path):
    """A folder of dry photos to train on."""
    (folder := tmp_path / "clean").mkdir()
    for seed in range(3):
        Image.fromarray(scene(seed)).save(folder / f"{seed}.png")
    return folder


@pytest.fixture
def meta_is_true(monkeypatch):
    """A meta tensor has no value to branch on. With this, code runs on as if each such condition held."""
    monkeypatch.setattr("torch.Tensor.__bool__", lambda tensor: tensor.is_meta or tensor.is_nonzero())
