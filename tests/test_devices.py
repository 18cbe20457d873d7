"""What can be checked of the CUDA path without a GPU. On the meta device, a stray CPU tensor or a wait is an error."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from scenery import psnr, rainy_clip

from derain_core import PhotoSettings
from derain_core.photo import sampler
from derain_core.photo.estimate import Estimator
from derain_core.photo.evidence import gather
from derain_core.photo.pipeline import PhotoDerainer
from derain_core.runtime import devices, tiling, transfer
from derain_core.video import passes
from derain_core.video.passes import FirstPass, SecondPass
from derain_core.video.pipeline import VideoDerainer

META = torch.device("meta")


@pytest.mark.usefixtures("meta_is_true")
def test_a_guided_step_stays_on_the_device():
    derainer, rainy = PhotoDerainer("cpu"), torch.empty(1, 3, 240, 300, device=META)
    derainer.device = META
    estimator = Estimator(derainer.estimator, tiling.Budget(0, 256))
    guide = derainer.guide(rainy, estimator.rain(rainy))
    *_, (sample, _) = sampler.sample(guide, estimator, gather(estimator, guide, rainy.mean()), PhotoSettings(steps=2))
    assert (sample.more.shape, sample.more.device) == (rainy.shape, META)


def test_clip_runs_without_tf32_and_leaves_the_hosts_choice(monkeypatch):
    allowed, convolve = set(), torch.nn.functional.conv2d
    monkeypatch.setattr(
        "torch.nn.functional.conv2d", lambda *a: allowed.add(torch.backends.cudnn.allow_tf32) or convolve(*a)
    )
    PhotoDerainer("cpu").encoder(torch.zeros(1, 3, 224, 224))
    assert allowed == {False} and torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(("count", "large"), [(1, 0), (3, passes.LARGE)])
def test_a_video_step_stays_on_the_device(monkeypatch, count, large):
    monkeypatch.setattr(passes, "LARGE", large)
    derainer, frames = VideoDerainer("cpu"), dict.fromkeys(range(5), np.zeros((90, 300, 3), np.uint16))
    derainer.device = META
    drafts = dict(enumerate(FirstPass(derainer.network, META)(frames, range(5), 256)))
    restored = SecondPass(derainer.network, strength=2)(drafts, range(count), 256)
    pixels = transfer.to_levels(restored[..., :90, :300], frames[0].dtype)
    assert (pixels.shape, pixels.dtype, pixels.device) == ((count, 90, 300, 3), torch.uint16, META)
    assert (drafts[0].step.shape, drafts[0].step.device) == ((3,), META)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gives_the_same_pictures(monkeypatch, dtype):
    frames, fast = rainy_clip(np.arange(3), height=48, width=64)[0], PhotoSettings(preset="fast")

    def results():
        return PhotoDerainer("cpu").run(frames[0], fast), next(VideoDerainer("cpu").stream(frames)).pixels

    monkeypatch.setattr(devices, "half_precision", lambda _: nullcontext())
    single = results()
    monkeypatch.setattr(devices, "half_precision", lambda _: torch.autocast("cpu", dtype))
    assert min(map(psnr, results(), single)) > 55
