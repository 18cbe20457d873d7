"""What can be checked of the CUDA path without a GPU. On the meta device, a stray CPU tensor or a wait is an error."""

import numpy as np
import pytest
import torch
from scenery import psnr, rainy_clip

from derain_core import PhotoSettings, runtime
from derain_core.photo import estimate
from derain_core.photo.clip import Prompts
from derain_core.photo.clip_encoder import ImageEncoder
from derain_core.photo.estimate import rain_layers
from derain_core.photo.guidance import Guided
from derain_core.photo.networks import CleanPrior, RainEstimator
from derain_core.photo.pipeline import PhotoDerainer
from derain_core.video.pipeline import VideoDerainer

META = torch.device("meta")


def test_a_guided_step_stays_on_the_device():
    rainy = torch.empty(1, 3, 240, 300, device=META)
    prior = runtime.ready(CleanPrior, None, META)
    layers = rain_layers(runtime.ready(RainEstimator, None, META), rainy, large=True)[0]
    parts = ImageEncoder(META), runtime.ready(Prompts, None, META), PhotoSettings(), {}
    guided = Guided(rainy, layers, lambda noisy, sigma: prior(noisy, noisy.new_full((1, 1, 1, 1), sigma)), *parts)
    assert guided(guided(rainy, 0.3), 0.1).shape == rainy.shape


@pytest.mark.parametrize("count", [1, 3])
def test_a_video_step_stays_on_the_device(count):
    derainer, frames = VideoDerainer("cpu"), dict.fromkeys(range(5), np.zeros((90, 300, 3), np.uint16))
    derainer.device, derainer._budget.side = META, 256
    pixels, rolls = derainer._restore(range(count), len(frames), frames, {})
    assert (pixels.shape, pixels.dtype, pixels.device) == ((count, 90, 300, 3), torch.uint16, META)
    assert (rolls.shape, rolls.device) == ((count,), META)


def test_half_precision_gives_the_same_pictures(monkeypatch):
    frames, fast = rainy_clip(np.arange(3), height=48, width=64)[0], PhotoSettings(preset="fast")

    def results():
        return PhotoDerainer("cpu").run(frames[0], fast), next(VideoDerainer("cpu").stream(frames)).pixels

    single = results()
    for module in (runtime, estimate):
        monkeypatch.setattr(module, "half_precision", lambda _: torch.autocast("cpu", torch.float16))
    assert min(map(psnr, results(), single)) > 55
